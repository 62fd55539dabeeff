//! Jobs, task groups and tasks, reduced to the fields that affect placement.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_shared::domain::HostData;
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::time::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Constraint, LifecyclePhase, Node, VolumeRequest};

/// One version of a job.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Job {
    #[serde(flatten)]
    pub key: JobKey,
    /// The job's `name`, if it differs from its ID.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    pub kind: JobKind,
    pub version: u64,
    pub priority: i64,
    pub stopped: bool,
    /// Whether this is a service, and Nomad has marked this version stable after its deployment succeeded.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub stable: bool,
    pub datacenters: Vec<String>,
    pub pool: String,
    pub constraints: Vec<Constraint>,
    pub groups: Vec<Group>,
    /// The job's meta keys that start with `plimsoll.`. Other keys may hold secrets.
    pub meta: BTreeMap<String, String>,
    /// When this version was registered.
    #[serde(default)]
    pub submitted_at: Option<Timestamp>,
    /// Whether the job is periodic or parameterized, so that only its child jobs run.
    #[serde(rename = "launches", default, skip_serializing_if = "std::ops::Not::not")]
    pub is_parent: bool,
    /// The launch schedule. It is kept only for a sysbatch job whose `periodic` block is enabled.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub periodic: Option<Periodic>,
    /// The ID of the parent job that launched this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
}

impl Job {
    pub fn group(&self, name: &str) -> Option<&Group> {
        self.groups.iter().find(|group| group.name == name)
    }

    /// Returns the groups that should have at least one allocation.
    pub fn active_groups(&self) -> impl Iterator<Item = &Group> {
        self.groups.iter().filter(|group| !self.stopped && !self.is_parent && group.count > 0)
    }

    /// Whether this is a system or sysbatch job that should be running, so that its coverage is tracked.
    pub fn has_coverage(&self) -> bool {
        self.kind.is_per_node() && self.active_groups().next().is_some()
    }

    pub fn uses_volumes(&self) -> bool {
        self.active_groups().any(|group| !group.volumes.is_empty())
    }

    /// Returns every condition on nodes in the job: its constraints and the conditions of its affinities.
    pub fn constraints_mut(&mut self) -> impl Iterator<Item = &mut Constraint> {
        let of_groups = self.groups.iter_mut().flat_map(|Group { constraints, tasks, affinities, .. }| {
            let of_tasks = tasks.iter_mut().flat_map(|task| &mut task.constraints);
            constraints.iter_mut().chain(of_tasks).chain(affinities.iter_mut().map(|affinity| &mut affinity.rule))
        });
        self.constraints.iter_mut().chain(of_groups)
    }

    /// Returns the parent's key for a child job, and otherwise the job's own. It is the same for every launch.
    pub fn root_key(&self) -> JobKey {
        self.parent.as_ref().map_or_else(|| self.key.clone(), |parent| JobKey::new(&self.key.namespace, parent))
    }
}

/// A job's `periodic` block.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Periodic {
    pub crons: Vec<String>,
    /// The time zone's name. Empty means UTC.
    pub time_zone: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobKind {
    Service,
    Batch,
    System,
    Sysbatch,
    Other,
}

impl JobKind {
    /// Whether jobs of this type run one allocation of each group on every node.
    pub fn is_per_node(self) -> bool {
        matches!(self, Self::System | Self::Sysbatch)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Service => "service",
            Self::Batch => "batch",
            Self::System => "system",
            Self::Sysbatch => "sysbatch",
            Self::Other => "other",
        }
    }
}

/// A task group.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Group {
    pub name: String,
    pub count: usize,
    pub constraints: Vec<Constraint>,
    pub tasks: Vec<Task>,
    pub disk: i64,
    pub network: Network,
    pub volumes: Vec<VolumeRequest>,
    #[serde(rename = "traits")]
    pub features: BTreeSet<GroupFeature>,
    /// The `spread` blocks of the group and of its job.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub spreads: Vec<Spread>,
    /// The `affinity` blocks of the group, its job and its tasks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub affinities: Vec<Affinity>,
    /// How many allocations a drain stops at a time, from the `migrate` block. See [`Group::max_parallel`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub migrate_max_parallel: Option<usize>,
    /// The `migrate` block's `healthy_deadline`: how long a replacement may take to become healthy.
    pub healthy_deadline_seconds: u64,
    /// The `migrate` block's `min_healthy_time`: how long a replacement must stay healthy.
    #[serde(default)]
    pub min_healthy_seconds: u64,
    /// The sum of the `shutdown_delay` of the group and of its tasks.
    #[serde(default)]
    pub shutdown_delay_seconds: u64,
    /// A service's `update` block. `None` if its `max_parallel` is 0, which turns deployments off.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub update: Option<Update>,
    /// The group's meta keys that start with `plimsoll.`.
    pub meta: BTreeMap<String, String>,
}

impl Group {
    pub fn has(&self, feature: GroupFeature) -> bool {
        self.features.contains(&feature)
    }

    /// Where the group's tasks keep data on their node, apart from volumes and sticky disks.
    pub fn host_data(&self) -> Option<HostData> {
        match (self.has(GroupFeature::HostPath), self.has(GroupFeature::DockerVolume)) {
            (true, true) => Some(HostData::HostPathAndDockerVolume),
            (true, false) => Some(HostData::HostPath),
            (false, true) => Some(HostData::DockerVolume),
            (false, false) => None,
        }
    }

    /// Returns how many of the group's allocations may be unhealthy or missing during a drain.
    pub fn max_parallel(&self) -> usize {
        self.migrate_max_parallel.unwrap_or(usize::from(!self.has(GroupFeature::NeverMigrates)))
    }

    /// Sums the weights of the affinities that the node matches.
    pub fn affinity_for(&self, node: &Node) -> i64 {
        let matching = self.affinities.iter().filter(|affinity| affinity.rule.matches(node) == Some(true));
        matching.map(|affinity| affinity.weight).fold(0, i64::saturating_add)
    }
}

/// The settings of an `update` block that affect a start-first move.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Update {
    pub canary: usize,
    /// `health_check = "manual"`: only an operator can mark an allocation healthy.
    pub manual_health: bool,
    pub min_healthy_seconds: u64,
    pub healthy_deadline_seconds: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spread {
    /// The node attribute to spread over, such as `${node.datacenter}`.
    pub attribute: String,
    pub weight: i64,
    /// The target percentage of allocations for each value. If there are no targets, the spread is even.
    pub targets: BTreeMap<String, i64>,
}

impl Spread {
    /// The target that matches all values without a target of their own.
    const OTHERS: &str = "*";

    /// Returns the targets for specific values, without `*`.
    pub fn named_targets(&self) -> impl Iterator<Item = (&str, i64)> {
        let targets = self.targets.iter().map(|(value, percent)| (value.as_str(), *percent));
        targets.filter(|(value, _)| *value != Self::OTHERS)
    }

    /// Returns the percentage for the values that have no target of their own.
    pub fn remaining_percent(&self) -> i64 {
        let unassigned = self.targets.values().fold(100, |left: i64, percent| left.saturating_sub(*percent));
        if unassigned > 0 { unassigned } else { self.targets.get(Self::OTHERS).copied().unwrap_or(0) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Affinity {
    pub rule: Constraint,
    pub weight: i64,
}

/// A jobspec feature that a group or one of its tasks uses. Only its presence is kept, not its settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GroupFeature {
    /// An `affinity` or `spread` block on the group or the job. A snapshot may have this flag without the blocks.
    Preferences,
    /// `ephemeral_disk` with `sticky` or `migrate`.
    StickyDisk,
    /// A `migrate` block with `max_parallel = 0`.
    NeverMigrates,
    /// A `reschedule` block that allows no attempts.
    NeverReschedules,
    /// A job-level `update` block with `max_parallel = 0`.
    NoJobUpdate,
    /// A writable bind mount of a path on the node. A snapshot of format 1 has this for a mount of any kind.
    #[serde(rename = "local_mounts")]
    HostPath,
    /// A named Docker or Podman volume.
    DockerVolume,
    /// A writable bind mount of a path that the operator has declared to be the same on every node.
    SharedPath,
    /// A device of the node that the task driver passes through, without a `device` block.
    HostDevice,
    /// A `disconnect` block, or an older setting, that keeps Nomad from running an allocation twice.
    ForbidsOverlap,
    /// A Nomad check that contains `${…}`.
    InterpolatedChecks,
    Multiregion,
    CsiPlugin,
    Vault,
    ConsulService,
    ConsulPartition,
    Connect,
    TransparentProxy,
    NomadService,
    /// A Consul service with a `check` block.
    ConsulChecks,
    /// A Nomad service with a `check` block.
    NomadChecks,
    Signals,
    Identities,
    Secrets,
    Numa,
    Schedule,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Task {
    pub name: String,
    pub driver: String,
    pub phase: LifecyclePhase,
    pub cpu: i64,
    pub cores: usize,
    /// The task's memory in MB, including its secrets directory.
    pub memory: i64,
    pub constraints: Vec<Constraint>,
    pub devices: Vec<DeviceRequest>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub network: Option<TaskNetwork>,
}

/// A task's `device` block.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeviceRequest {
    /// The device name: `type`, `vendor/type` or `vendor/type/model`.
    pub name: String,
    pub count: usize,
    pub constraints: Vec<Constraint>,
}

/// The deprecated `network` block inside a task's `resources`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskNetwork {
    pub mbits: i64,
    pub ports: Vec<Port>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Network {
    pub mode: String,
    pub ports: Vec<Port>,
}

impl Default for Network {
    fn default() -> Self {
        Self { mode: "host".to_owned(), ports: Vec::new() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Port {
    pub label: String,
    /// The static port number, or `None` for a dynamic port.
    pub number: Option<u16>,
    /// The host network's name, or a variable such as `${meta.net}`.
    pub host_network: String,
    pub ignore_collision: bool,
}
