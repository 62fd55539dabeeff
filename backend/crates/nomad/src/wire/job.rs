//! Decodes jobs, keeping only what placement depends on.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_cluster::model::{
    Affinity, Constraint, DeviceRequest, Group, GroupFeature, Job, JobKind, Network, Periodic, PinMarker, Port, Spread,
    Task, TaskNetwork, Update, VolumeKind, VolumeModes, VolumeRequest,
};
use plimsoll_shared::ids::JobKey;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::mounts::DriverConfig;
use super::{Lifecycle, List, Map, Nullable, Present, Wire, job_key, or_default, phase, timestamp_from_nanos, wire};
use crate::SharedPaths;

const DEFAULT_HEALTHY_DEADLINE_SECONDS: u64 = 300;

wire! {
    pub struct JobStub {
        #[serde(rename = "ID")]
        id: String,
        namespace: String,
        r#type: String,
        status: String,
        job_modify_index: u64,
        modify_index: u64,
    }
    pub struct WireJob {
        #[serde(rename = "ID")]
        id: String,
        name: Nullable<String>,
        namespace: String,
        r#type: String,
        status: String,
        job_modify_index: u64,
        modify_index: u64,
        version: u64,
        priority: i64,
        stop: bool,
        stable: bool,
        multiregion: Present,
        submit_time: i64,
        #[serde(rename = "ParentID")]
        parent_id: String,
        periodic: Option<WirePeriodic>,
        parameterized_job: Present,
        dispatched: bool,
        datacenters: List<String>,
        node_pool: String,
        constraints: List<WireConstraint>,
        affinities: List<WireAffinity>,
        spreads: List<WireSpread>,
        task_groups: List<WireGroup>,
        update: Option<WireUpdate>,
        meta: Nullable<Meta>,
    }
    pub struct JobVersions {
        /// The versions of the job, newest first.
        versions: List<WireJob>,
    }
    struct WireUpdate {
        max_parallel: i64,
        canary: usize,
        health_check: String,
        min_healthy_time: u64,
        healthy_deadline: u64,
    }
    struct Disconnect {
        replace: Option<bool>,
        stop_on_client_after: Nullable<i64>,
    }
    struct WirePeriodic {
        enabled: bool,
        spec: String,
        specs: List<String>,
        time_zone: String,
    }
    struct WireConstraint {
        l_target: String,
        operand: String,
        r_target: String,
    }
    struct WireAffinity {
        l_target: String,
        operand: String,
        r_target: String,
        weight: i64,
    }
    struct WireSpread {
        attribute: String,
        weight: i64,
        spread_target: List<SpreadTarget>,
    }
    struct SpreadTarget {
        value: String,
        percent: i64,
    }
    struct WireGroup {
        name: String,
        count: usize,
        constraints: List<WireConstraint>,
        affinities: List<WireAffinity>,
        spreads: List<WireSpread>,
        tasks: List<WireTask>,
        ephemeral_disk: Nullable<EphemeralDisk>,
        networks: List<WireNetwork>,
        volumes: Map<WireVolume>,
        services: List<Service>,
        consul: Nullable<Consul>,
        migrate: Option<Migrate>,
        update: Option<WireUpdate>,
        disconnect: Nullable<Disconnect>,
        /// Before Nomad 1.8, this and the next field stood in for the `disconnect` block.
        stop_after_client_disconnect: Nullable<i64>,
        prevent_reschedule_on_lost: Nullable<bool>,
        reschedule_policy: Option<Reschedule>,
        shutdown_delay: Nullable<i64>,
        meta: Nullable<Meta>,
    }
    struct EphemeralDisk {
        #[serde(rename = "SizeMB")]
        size_mb: i64,
        sticky: bool,
        migrate: bool,
    }
    struct Migrate {
        max_parallel: Option<usize>,
        min_healthy_time: u64,
        healthy_deadline: u64,
    }
    struct Reschedule {
        attempts: i64,
        unlimited: bool,
    }
    struct WireNetwork {
        mode: String,
        #[serde(rename = "MBits")]
        mbits: i64,
        reserved_ports: List<WirePort>,
        dynamic_ports: List<WirePort>,
    }
    struct WirePort {
        label: String,
        value: u16,
        host_network: String,
        ignore_collision: bool,
    }
    struct WireVolume {
        r#type: String,
        source: String,
        read_only: bool,
        per_alloc: bool,
        sticky: bool,
        access_mode: String,
        attachment_mode: String,
    }
    struct Service {
        provider: String,
        checks: List<Check>,
        identity: Present,
        connect: Option<Connect>,
    }
    struct Connect {
        sidecar_service: Nullable<SidecarService>,
    }
    struct SidecarService {
        proxy: Nullable<Proxy>,
    }
    struct Proxy {
        transparent_proxy: Present,
    }
    struct Consul {
        partition: String,
    }
    struct WireTask {
        name: String,
        driver: String,
        config: Nullable<DriverConfig>,
        lifecycle: Option<Lifecycle>,
        resources: Nullable<TaskResources>,
        constraints: List<WireConstraint>,
        affinities: List<WireAffinity>,
        services: List<Service>,
        consul: Nullable<Consul>,
        vault: Option<TemplateOrVault>,
        templates: List<TemplateOrVault>,
        artifacts: List<Artifact>,
        kill_signal: String,
        shutdown_delay: Nullable<i64>,
        identities: List<IgnoredAny>,
        secrets: List<IgnoredAny>,
        schedule: Present,
        #[serde(rename = "CSIPluginConfig")]
        csi_plugin: Present,
    }
    /// A `template` or `vault` block. Only its change mode and its destination are decoded.
    struct TemplateOrVault {
        change_mode: String,
        dest_path: String,
    }
    struct Artifact {
        relative_dest: String,
    }
    struct TaskResources {
        #[serde(rename = "CPU")]
        cpu: i64,
        cores: usize,
        #[serde(rename = "MemoryMB")]
        memory_mb: i64,
        #[serde(rename = "SecretsMB")]
        secrets_mb: i64,
        networks: List<WireNetwork>,
        devices: List<Device>,
        #[serde(rename = "NUMA")]
        numa: Present,
    }
    struct Device {
        name: String,
        count: usize,
        constraints: List<WireConstraint>,
    }
}

/// Whether a `check` block contains `${…}`. Nothing else is kept, because its headers and body may hold secrets.
#[derive(Deserialize)]
#[serde(from = "Value")]
struct Check {
    is_interpolated: bool,
}

impl From<Value> for Check {
    fn from(check: Value) -> Self {
        // The name is filled in when the job is registered.
        let mut fields = check.as_object().into_iter().flatten().filter(|(field, _)| *field != "Name");
        Self { is_interpolated: fields.any(|(_, value)| value.to_string().contains("${")) }
    }
}

/// The `plimsoll.*` keys of a `meta` block. All other keys are dropped.
#[derive(Default, Deserialize)]
#[serde(from = "BTreeMap<String, String>")]
struct Meta(BTreeMap<String, String>);

impl From<BTreeMap<String, String>> for Meta {
    fn from(mut all: BTreeMap<String, String>) -> Self {
        all.retain(|key, _| key.starts_with("plimsoll."));
        Self(all)
    }
}

/// The index that changes whenever the model of a job does. Marking a service stable changes only its `ModifyIndex`.
fn change_index(job_type: &str, job_modify_index: u64, modify_index: u64) -> u64 {
    if job_type == "service" { modify_index.max(job_modify_index) } else { job_modify_index }
}

/// Finished batch jobs are not mirrored: there can be thousands, and they hold no resources.
fn is_mirrored(kind: &str, status: &str) -> bool {
    (kind, status) != ("batch", "dead")
}

impl Wire for JobStub {
    const KIND: &str = "job";
    /// The job's key and `JobModifyIndex`, or `None` if the job is not mirrored.
    type Model = Option<(JobKey, u64)>;

    fn into_model(self) -> Result<Self::Model, String> {
        let key = job_key(&self.namespace, &self.id)?;
        Ok(is_mirrored(&self.r#type, &self.status)
            .then_some((key, change_index(&self.r#type, self.job_modify_index, self.modify_index))))
    }
}

impl Wire for WireJob {
    const KIND: &str = "job";
    type Model = JobRecord;

    fn into_model(self) -> Result<JobRecord, String> {
        Ok(JobRecord { key: job_key(&self.namespace, &self.id)?, wire: self })
    }
}

/// A job that has been decoded, but whose mounts have not been reduced to their kinds yet.
pub struct JobRecord {
    key: JobKey,
    wire: WireJob,
}

/// A job's key and, if the job is mirrored, the job with its `JobModifyIndex`.
pub type JobPayload = (JobKey, Option<(Job, u64)>);

impl JobRecord {
    pub fn into_job(self, shared_paths: &SharedPaths) -> JobPayload {
        self.wire.into_job(self.key, shared_paths)
    }
}

impl WireJob {
    fn into_job(self, key: JobKey, shared_paths: &SharedPaths) -> JobPayload {
        let groups = self.task_groups.iter().map(|group| group.to_model(&self, shared_paths)).collect();
        let mirrored = is_mirrored(&self.r#type, &self.status);
        let periodic = self.launch_schedule();
        let job = Job {
            key: key.clone(),
            name: Some(self.name.0).filter(|name| !name.is_empty() && *name != self.id),
            kind: match self.r#type.as_str() {
                "service" => JobKind::Service,
                "batch" => JobKind::Batch,
                "system" => JobKind::System,
                "sysbatch" => JobKind::Sysbatch,
                _ => JobKind::Other,
            },
            version: self.version,
            priority: self.priority,
            stopped: self.stop,
            stable: self.stable && self.r#type == "service",
            datacenters: if self.datacenters.is_empty() { vec!["*".to_owned()] } else { self.datacenters.0 },
            pool: or_default(&self.node_pool).to_owned(),
            constraints: constraints(&self.constraints),
            groups,
            meta: self.meta.0.0,
            submitted_at: timestamp_from_nanos(self.submit_time),
            is_parent: self.periodic.is_some() || (self.parameterized_job.is_some() && !self.dispatched),
            periodic,
            parent: Some(self.parent_id).filter(|parent| !parent.is_empty()),
        };
        (key, mirrored.then_some((job, change_index(&self.r#type, self.job_modify_index, self.modify_index))))
    }

    /// Returns the schedule of a periodic sysbatch job. A parameterized job has no schedule itself: it passes its
    /// `periodic` block on to each dispatched job.
    fn launch_schedule(&self) -> Option<Periodic> {
        let is_template = self.parameterized_job.is_some() && !self.dispatched;
        let periodic =
            self.periodic.as_ref().filter(|block| block.enabled && self.r#type == "sysbatch" && !is_template)?;
        let crons = [&periodic.spec].into_iter().chain(periodic.specs.iter()).filter(|cron| !cron.is_empty());
        Some(Periodic { crons: crons.cloned().collect(), time_zone: periodic.time_zone.clone() })
    }
}

impl Wire for JobVersions {
    const KIND: &str = WireJob::KIND;
    /// The versions of the job, newest first.
    type Model = Vec<JobRecord>;

    fn into_model(self) -> Result<Self::Model, String> {
        self.versions.0.into_iter().map(WireJob::into_model).collect()
    }
}

impl WireGroup {
    fn to_model(&self, job: &WireJob, shared_paths: &SharedPaths) -> Group {
        let volumes = self.volumes.values().map(|volume| VolumeRequest {
            kind: match volume.r#type.as_str() {
                "host" => VolumeKind::Host,
                "csi" => VolumeKind::Csi,
                _ => VolumeKind::Other,
            },
            source: volume.source.clone(),
            read_only: volume.read_only,
            per_alloc: volume.per_alloc,
            sticky: volume.sticky,
            modes: VolumeModes { access: volume.access_mode.clone(), attachment: volume.attachment_mode.clone() },
        });
        let migrate_seconds =
            |nanos: fn(&Migrate) -> u64| self.migrate.as_ref().map(|migrate| nanos(migrate).div_ceil(1_000_000_000));
        let task_affinities = self.tasks.iter().flat_map(|task| task.affinities.iter());
        let affinities = job.affinities.iter().chain(self.affinities.iter()).chain(task_affinities);
        let affinities: Vec<_> = affinities.map(WireAffinity::to_model).collect();
        let spreads: Vec<_> = job.spreads.iter().chain(self.spreads.iter()).map(WireSpread::to_model).collect();
        let mut features = self.features(!affinities.is_empty() || !spreads.is_empty(), job);
        features.extend(self.tasks.iter().flat_map(|task| task.mount_features(shared_paths)));
        let update = self.update.as_ref().filter(|update| job.r#type == "service" && update.max_parallel > 0);
        Group {
            name: self.name.clone(),
            count: self.count,
            constraints: constraints(&self.constraints),
            tasks: self.tasks.iter().map(WireTask::to_model).collect(),
            disk: self.ephemeral_disk.size_mb,
            network: self.networks.first().map(WireNetwork::to_model).unwrap_or_default(),
            volumes: volumes.collect(),
            features,
            update: update.map(WireUpdate::to_model),
            spreads,
            affinities,
            migrate_max_parallel: self.migrate.as_ref().and_then(|migrate| migrate.max_parallel),
            healthy_deadline_seconds: migrate_seconds(|migrate| migrate.healthy_deadline)
                .unwrap_or(DEFAULT_HEALTHY_DEADLINE_SECONDS),
            min_healthy_seconds: migrate_seconds(|migrate| migrate.min_healthy_time).unwrap_or(0),
            shutdown_delay_seconds: self.shutdown_delay_seconds(),
            meta: self.meta.0.0.clone(),
        }
    }

    /// Sums the group's and the tasks' shutdown delays, because Nomad may stop the tasks one after another.
    fn shutdown_delay_seconds(&self) -> u64 {
        let delays = self.tasks.iter().map(|task| *task.shutdown_delay).chain([*self.shutdown_delay]);
        delays.map(|nanos| u64::try_from(nanos).unwrap_or(0).div_ceil(1_000_000_000)).fold(0, u64::saturating_add)
    }

    fn forbids_overlap(&self) -> bool {
        self.disconnect.replace == Some(false)
            || *self.disconnect.stop_on_client_after > 0
            || *self.stop_after_client_disconnect > 0
            || *self.prevent_reschedule_on_lost
    }

    fn features(&self, has_preferences: bool, job: &WireJob) -> BTreeSet<GroupFeature> {
        let any_task = |test: fn(&WireTask) -> bool| self.tasks.iter().any(test);
        let any_service = |test: fn(&Service) -> bool| {
            self.services.iter().chain(self.tasks.iter().flat_map(|task| task.services.iter())).any(test)
        };
        let is_service = job.r#type == "service";
        let features = [
            (GroupFeature::Preferences, has_preferences),
            (GroupFeature::StickyDisk, self.ephemeral_disk.sticky || self.ephemeral_disk.migrate),
            (GroupFeature::NeverMigrates, self.migrate.as_ref().is_some_and(|migrate| migrate.max_parallel == Some(0))),
            (
                GroupFeature::NeverReschedules,
                is_service
                    && self.reschedule_policy.as_ref().is_some_and(|policy| policy.attempts == 0 && !policy.unlimited),
            ),
            (
                GroupFeature::NoJobUpdate,
                is_service && job.update.as_ref().is_some_and(|update| update.max_parallel == 0),
            ),
            (GroupFeature::ForbidsOverlap, self.forbids_overlap()),
            (GroupFeature::Multiregion, job.multiregion.is_some()),
            (
                GroupFeature::InterpolatedChecks,
                any_service(|service| {
                    service.provider == "nomad" && service.checks.iter().any(|check| check.is_interpolated)
                }),
            ),
            (GroupFeature::CsiPlugin, any_task(|task| task.csi_plugin.is_some())),
            (GroupFeature::Vault, any_task(|task| task.vault.is_some())),
            (GroupFeature::ConsulService, any_service(Service::is_in_consul)),
            (GroupFeature::ConsulChecks, any_service(|service| service.is_in_consul() && !service.checks.is_empty())),
            (
                GroupFeature::NomadChecks,
                any_service(|service| service.provider == "nomad" && !service.checks.is_empty()),
            ),
            (
                GroupFeature::ConsulPartition,
                !self.consul.partition.is_empty() || any_task(|task| !task.consul.partition.is_empty()),
            ),
            (GroupFeature::Connect, any_service(|service| service.connect.is_some())),
            (GroupFeature::TransparentProxy, any_service(Service::has_transparent_proxy)),
            (GroupFeature::NomadService, any_service(|service| service.provider == "nomad")),
            (GroupFeature::Signals, any_task(WireTask::uses_signals)),
            (
                GroupFeature::Identities,
                any_task(|task| !task.identities.is_empty()) || any_service(|service| service.identity.is_some()),
            ),
            // Nomad adds the implicit constraint of a `secret` block to every group of the job.
            (
                GroupFeature::Secrets,
                job.task_groups.iter().flat_map(|group| group.tasks.iter()).any(|task| !task.secrets.is_empty()),
            ),
            (GroupFeature::Numa, any_task(|task| task.resources.numa.is_some())),
            (GroupFeature::Schedule, any_task(|task| task.schedule.is_some())),
        ];
        features.into_iter().filter_map(|(name, present)| present.then_some(name)).collect()
    }
}

impl WireUpdate {
    fn to_model(&self) -> Update {
        Update {
            canary: self.canary,
            manual_health: self.health_check == "manual",
            min_healthy_seconds: self.min_healthy_time.div_ceil(1_000_000_000),
            healthy_deadline_seconds: self.healthy_deadline.div_ceil(1_000_000_000),
        }
    }
}

impl WireAffinity {
    fn to_model(&self) -> Affinity {
        Affinity { rule: Constraint::new(&self.l_target, &self.operand, &self.r_target), weight: self.weight }
    }
}

impl WireSpread {
    fn to_model(&self) -> Spread {
        let targets = self.spread_target.iter().map(|target| (target.value.clone(), target.percent));
        Spread { attribute: self.attribute.clone(), weight: self.weight, targets: targets.collect() }
    }
}

impl WireNetwork {
    fn to_model(&self) -> Network {
        let port = |port: &WirePort, number| Port {
            label: port.label.clone(),
            number,
            host_network: or_default(&port.host_network).to_owned(),
            ignore_collision: port.ignore_collision,
        };
        let static_ports = self.reserved_ports.iter().map(|wire| port(wire, Some(wire.value)));
        let ports = static_ports.chain(self.dynamic_ports.iter().map(|wire| port(wire, None))).collect();
        if self.mode.is_empty() {
            Network { ports, ..Network::default() }
        } else {
            Network { mode: self.mode.clone(), ports }
        }
    }
}

impl Service {
    fn is_in_consul(&self) -> bool {
        matches!(self.provider.as_str(), "" | "consul")
    }

    fn has_transparent_proxy(&self) -> bool {
        self.connect.as_ref().is_some_and(|connect| connect.sidecar_service.proxy.transparent_proxy.is_some())
    }
}

impl WireTask {
    fn to_model(&self) -> Task {
        let resources = &self.resources;
        let device = |wire: &Device| DeviceRequest {
            name: wire.name.clone(),
            count: wire.count,
            constraints: constraints(&wire.constraints),
        };
        Task {
            name: self.name.clone(),
            driver: self.driver.clone(),
            phase: phase(self.lifecycle.as_ref()),
            cpu: resources.cpu,
            cores: resources.cores,
            memory: resources.memory_mb.saturating_add(resources.secrets_mb),
            constraints: constraints(&self.constraints),
            devices: resources.devices.iter().map(device).collect(),
            network: resources
                .networks
                .first()
                .map(|wire| TaskNetwork { mbits: wire.mbits, ports: wire.to_model().ports }),
        }
    }

    fn mount_features(&self, shared_paths: &SharedPaths) -> BTreeSet<GroupFeature> {
        let templates = self.templates.iter().map(|template| template.dest_path.as_str());
        let own_files: Vec<_> =
            templates.chain(self.artifacts.iter().map(|artifact| artifact.relative_dest.as_str())).collect();
        self.config.features(&own_files, shared_paths)
    }

    fn uses_signals(&self) -> bool {
        !self.kill_signal.is_empty()
            || self.templates.iter().chain(&self.vault).any(|block| block.change_mode == "signal")
    }
}

/// Leaves out a pin's record of how to undo it. Every node meets it, and it quotes values that may have to be redacted.
fn constraints(rules: &[WireConstraint]) -> Vec<Constraint> {
    rules
        .iter()
        .filter(|rule| !rule.r_target.starts_with(PinMarker::UNDO_PREFIX))
        .map(|rule| Constraint::new(&rule.l_target, &rule.operand, &rule.r_target))
        .collect()
}
