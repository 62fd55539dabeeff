//! Decodes allocations.

use plimsoll_cluster::model::{Alloc, AllocStatus, BoundPort, GroupFootprint, NomadRelease, TaskSize};

use super::device::WireDevices;
use super::task_states::TaskStates;
use super::{
    Cpu, Decoded, Lifecycle, List, Map, Memory, Nullable, UnreadableObject, Wire, job_key, phase, required,
    timestamp_from_nanos, wire,
};

/// The `ClientDescription` of an allocation that Nomad killed for running too long.
const TIMED_OUT_DESCRIPTION: &str = "allocation exceeded max_run_duration";

wire! {
    /// An allocation, from a list or from an event.
    pub struct WireAlloc {
        #[serde(rename = "ID")]
        id: String,
        name: String,
        namespace: String,
        #[serde(rename = "JobID")]
        job_id: String,
        job_version: Option<u64>,
        job_type: String,
        task_group: String,
        #[serde(rename = "NodeID")]
        node_id: String,
        #[serde(rename = "EvalID")]
        eval_id: String,
        client_status: String,
        client_description: String,
        #[serde(rename = "FollowupEvalID")]
        followup_eval_id: String,
        desired_status: String,
        desired_transition: Nullable<DesiredTransition>,
        deployment_status: Nullable<DeploymentStatus>,
        next_allocation: String,
        preempted_by_allocation: String,
        reschedule_tracker: Nullable<RescheduleTracker>,
        allocated_resources: Option<AllocatedResources>,
        task_states: TaskStates,
        create_index: u64,
        modify_index: u64,
        create_time: i64,
    }
    struct RescheduleTracker {
        events: List<Reschedule>,
    }
    struct Reschedule {
        #[serde(rename = "PrevNodeID")]
        prev_node_id: String,
    }
    struct DesiredTransition {
        migrate: Nullable<bool>,
        force_reschedule: Nullable<bool>,
    }
    struct DeploymentStatus {
        healthy: Option<bool>,
        canary: bool,
    }
    struct AllocatedResources {
        tasks: Map<TaskResources>,
        task_lifecycles: Map<Option<Lifecycle>>,
        shared: Nullable<SharedResources>,
    }
    struct TaskResources {
        cpu: Nullable<Cpu>,
        memory: Nullable<Memory>,
        networks: List<LegacyNetwork>,
        devices: List<WireDevices>,
    }
    struct SharedResources {
        #[serde(rename = "DiskMB")]
        disk_mb: i64,
        ports: List<WirePort>,
        networks: List<LegacyNetwork>,
    }
    struct LegacyNetwork {
        #[serde(rename = "IP")]
        ip: String,
        device: String,
        #[serde(rename = "MBits")]
        mbits: i64,
        reserved_ports: List<WirePort>,
        dynamic_ports: List<WirePort>,
    }
    struct WirePort {
        #[serde(rename = "HostIP")]
        host_ip: String,
        label: String,
        value: u16,
        ignore_collision: bool,
    }
}

/// A decoded allocation, with what the mirror needs to complete it and keep it current.
#[derive(Clone, Debug, Default)]
pub struct AllocRecord {
    /// The allocation without its size, which depends on the servers' version, and without its task failure, which
    /// depends on its job.
    pub alloc: Alloc,
    /// The evaluation that last placed or updated the allocation. The job version changes only when this does.
    pub eval_id: String,
    /// The evaluation that was created to reschedule the allocation later. Nomad keeps the ID when that has finished.
    pub follow_up_eval_id: Option<String>,
    /// The allocation's `ModifyIndex`.
    pub index: u64,
    /// The size of each task, and the disk size in MiB. Some of Nomad's lists omit resources.
    pub resources: Option<(Vec<TaskSize>, i64)>,
    /// The size of each task with its memory set to `memory_max`. Empty if no task sets `memory_max`.
    pub sizes_at_memory_max: Vec<TaskSize>,
    /// The task states. Some of Nomad's lists omit them.
    pub tasks: TaskStates,
    /// A task may be failing, which only the task states can show. Set only for system and sysbatch jobs, and for
    /// current allocations of services.
    pub needs_task_states: bool,
}

impl AllocRecord {
    /// Moves the allocation out of the record, with its size computed as the given Nomad release does.
    pub fn take_alloc(&mut self, release: NomadRelease) -> Decoded<Alloc> {
        let GroupFootprint { size, cores } = match &self.resources {
            Some((tasks, disk)) => GroupFootprint::of(tasks, *disk, release),
            // Treating an unknown size as zero would make the node look emptier than it is.
            None if self.alloc.holds_resources() => {
                let object = UnreadableObject::object_name(WireAlloc::KIND, self.alloc.id.as_str());
                return Err(UnreadableObject { object, reason: "it has no AllocatedResources".to_owned() });
            }
            None => GroupFootprint::default(),
        };
        let memory_max = match self.sizes_at_memory_max.iter().map(|task| task.memory).min() {
            Some(0..) => Some(GroupFootprint::of(&self.sizes_at_memory_max, 0, release).size.memory),
            unlimited_or_none => unlimited_or_none,
        };
        Ok(Alloc { size, cores, memory_max, ..std::mem::take(&mut self.alloc) })
    }
}

impl Wire for WireAlloc {
    const KIND: &str = "allocation";
    type Model = AllocRecord;

    fn into_model(self) -> Result<AllocRecord, String> {
        let has_resources = self.allocated_resources.is_some();
        let resources = self.allocated_resources.unwrap_or_default();
        let tasks = resources.tasks.iter().map(|(name, task)| TaskSize {
            phase: phase(resources.task_lifecycles.get(name).and_then(Option::as_ref)),
            cpu: task.cpu.cpu_shares,
            memory: task.memory.mb,
            cores: task.cpu.reserved_cores.to_vec(),
        });
        // A negative `MemoryMaxMB` means that there is no limit.
        let sizes_at_memory_max = tasks.clone().zip(resources.tasks.values()).map(|(size, task)| TaskSize {
            memory: if task.memory.max_mb < 0 { task.memory.max_mb } else { task.memory.max_mb.max(size.memory) },
            ..size
        });
        let has_memory_max = resources.tasks.values().any(|task| task.memory.max_mb != 0);
        let may_have_failing_task = match self.client_status.as_str() {
            "running" => resources.tasks.len() > 1,
            status => matches!(status, "pending" | "failed"),
        };
        let optional_id = |id: &str| (!id.is_empty()).then(|| id.into());
        let alloc = Alloc {
            id: required(&self.id, "ID")?.into(),
            name: self.name,
            key: job_key(&self.namespace, &self.job_id)?,
            group: self.task_group,
            node: required(&self.node_id, "NodeID")?.into(),
            job_version: self.job_version,
            status: match self.client_status.as_str() {
                "pending" => AllocStatus::Pending,
                "running" => AllocStatus::Running,
                "complete" => AllocStatus::Complete,
                "failed" => AllocStatus::Failed,
                "lost" => AllocStatus::Lost,
                _ => AllocStatus::Unknown,
            },
            desired_run: self.desired_status == "run",
            migrating: *self.desired_transition.migrate || *self.desired_transition.force_reschedule,
            healthy: self.deployment_status.healthy,
            canary: self.deployment_status.canary,
            next: optional_id(&self.next_allocation),
            has_follow_up: !self.followup_eval_id.is_empty(),
            timed_out: self.client_description == TIMED_OUT_DESCRIPTION,
            preempted_by: optional_id(&self.preempted_by_allocation),
            failed_on: self.reschedule_tracker.events.iter().map(|event| (&event.prev_node_id).into()).collect(),
            ports: resources.ports(),
            devices: resources
                .tasks
                .values()
                .flat_map(|task| task.devices.iter())
                .flat_map(WireDevices::allocated_devices)
                .collect(),
            bandwidth: resources
                .legacy_networks()
                .filter(|network| network.mbits > 0)
                .map(|network| (network.device.clone(), network.mbits))
                .collect(),
            create_index: self.create_index,
            created_at: timestamp_from_nanos(self.create_time),
            ..Alloc::default()
        };
        let tracks_failures = match self.job_type.as_str() {
            "service" => alloc.is_current(),
            kind => matches!(kind, "system" | "sysbatch"),
        };
        Ok(AllocRecord {
            alloc,
            eval_id: self.eval_id,
            follow_up_eval_id: Some(self.followup_eval_id).filter(|id| !id.is_empty()),
            index: self.modify_index,
            resources: has_resources.then(|| (tasks.collect(), resources.shared.disk_mb)),
            sizes_at_memory_max: if has_memory_max { sizes_at_memory_max.collect() } else { Vec::new() },
            tasks: self.task_states,
            needs_task_states: may_have_failing_task && tracks_failures,
        })
    }
}

impl AllocatedResources {
    fn ports(&self) -> Vec<BoundPort> {
        let bound = |ip: &str, port: &WirePort, is_static| BoundPort {
            ip: ip.to_owned(),
            number: port.value,
            is_static,
            ignore_collision: port.ignore_collision,
        };
        let is_static_port = |port: &WirePort| {
            let mut reserved_ports = self.shared.networks.iter().flat_map(|network| network.reserved_ports.iter());
            reserved_ports.any(|reserved| reserved.label == port.label)
        };
        let legacy_ports = self.legacy_networks().flat_map(|network| {
            let static_ports = network.reserved_ports.iter().map(|port| bound(&network.ip, port, true));
            static_ports.chain(network.dynamic_ports.iter().map(|port| bound(&network.ip, port, false)))
        });
        let group_ports = self.shared.ports.iter().map(|port| bound(&port.host_ip, port, is_static_port(port)));
        group_ports.chain(legacy_ports).collect()
    }

    /// Returns the networks in the legacy format. Nomad counts them only if the allocation has no group-level ports.
    fn legacy_networks(&self) -> impl Iterator<Item = &LegacyNetwork> {
        let all = self.shared.networks.iter().chain(self.tasks.values().filter_map(|task| task.networks.first()));
        all.filter(|_| self.shared.ports.is_empty())
    }
}
