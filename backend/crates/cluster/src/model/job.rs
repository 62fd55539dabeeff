use std::collections::{BTreeMap, BTreeSet};

use plimsoll_shared::ids::JobKey;
use plimsoll_shared::time::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Constraint, DeviceRequest, Node, Phase, VolumeRequest};

/// One version of a job.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Job {
    #[serde(flatten)]
    pub key: JobKey,
    pub kind: JobKind,
    pub version: u64,
    pub priority: i64,
    pub stopped: bool,
    pub datacenters: Vec<String>,
    pub pool: String,
    pub constraints: Vec<Constraint>,
    pub groups: Vec<Group>,
    /// Only the keys that start with `plimsoll.`.
    pub meta: BTreeMap<String, String>,
    /// When this version was registered.
    #[serde(default)]
    pub submitted_at: Option<Timestamp>,
    /// It is periodic or parameterized: only its children run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub launches: bool,
    /// Kept only for a sysbatch job whose launches are on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub periodic: Option<Periodic>,
    /// The ID of the job that launched it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
}

impl Job {
    pub fn group(&self, name: &str) -> Option<&Group> {
        self.groups.iter().find(|group| group.name == name)
    }

    /// The groups of which the job wants any copy.
    pub fn wanted_groups(&self) -> impl Iterator<Item = &Group> {
        self.groups.iter().filter(|group| !self.stopped && !self.launches && group.count > 0)
    }

    pub fn has_coverage(&self) -> bool {
        self.kind.is_per_node() && self.wanted_groups().next().is_some()
    }

    pub fn uses_volumes(&self) -> bool {
        self.wanted_groups().any(|group| !group.volumes.is_empty())
    }

    /// Every rule about nodes: its constraints and its affinities.
    pub fn rules_mut(&mut self) -> impl Iterator<Item = &mut Constraint> {
        let of_groups = self.groups.iter_mut().flat_map(|Group { constraints, tasks, affinities, .. }| {
            let of_tasks = tasks.iter_mut().flat_map(|task| &mut task.constraints);
            constraints.iter_mut().chain(of_tasks).chain(affinities.iter_mut().map(|affinity| &mut affinity.rule))
        });
        self.constraints.iter_mut().chain(of_groups)
    }

    /// Its own key, or its parent's: the name that lasts from one launch to the next.
    pub fn family(&self) -> JobKey {
        self.parent.as_ref().map_or_else(|| self.key.clone(), |parent| JobKey::new(&self.key.namespace, parent))
    }
}

/// A job's `periodic` block.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Periodic {
    pub crons: Vec<String>,
    /// Empty for UTC.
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
    /// It wants one copy of each group on every node.
    pub fn is_per_node(self) -> bool {
        matches!(self, Self::System | Self::Sysbatch)
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Service => "service",
            Self::Batch => "batch",
            Self::System => "system",
            Self::Sysbatch => "sysbatch",
            Self::Other => "other",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Group {
    pub name: String,
    pub count: usize,
    pub constraints: Vec<Constraint>,
    pub tasks: Vec<Task>,
    pub disk: i64,
    pub network: Network,
    pub volumes: Vec<VolumeRequest>,
    pub traits: BTreeSet<Trait>,
    /// With those of the job.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub spreads: Vec<Spread>,
    /// With those of the job and of the tasks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub affinities: Vec<Affinity>,
    /// How many allocations a drain stops at a time, from the `migrate` block. See [`Group::max_parallel`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub migrate_max_parallel: Option<usize>,
    /// How long a replacement gets to become healthy, and has to be so, from the `migrate` block.
    pub healthy_deadline_seconds: u64,
    #[serde(default)]
    pub min_healthy_seconds: u64,
    /// The `shutdown_delay` of the group and of its tasks, added up.
    #[serde(default)]
    pub shutdown_delay_seconds: u64,
    /// Only the keys that start with `plimsoll.`.
    pub meta: BTreeMap<String, String>,
}

impl Group {
    pub fn has(&self, wanted: Trait) -> bool {
        self.traits.contains(&wanted)
    }

    /// How many of its allocations a drain lets be unhealthy or missing.
    pub fn max_parallel(&self) -> usize {
        self.migrate_max_parallel.unwrap_or(usize::from(!self.has(Trait::NeverMigrates)))
    }

    /// The sum of the weights of the affinities that a node meets.
    pub fn affinity_for(&self, node: &Node) -> i64 {
        let met = self.affinities.iter().filter(|affinity| affinity.rule.holds(node) == Some(true));
        met.map(|affinity| affinity.weight).fold(0, i64::saturating_add)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spread {
    /// A target such as `${node.datacenter}`.
    pub attribute: String,
    pub weight: i64,
    /// The percentage of the copies for each value. Without any, the spread is even.
    pub targets: BTreeMap<String, i64>,
}

impl Spread {
    /// Stands for the values that have no target of their own.
    const OTHERS: &str = "*";

    /// The targets for single values.
    pub fn named(&self) -> impl Iterator<Item = (&str, i64)> {
        self.targets.iter().map(|(value, percent)| (value.as_str(), *percent)).filter(|(v, _)| *v != Self::OTHERS)
    }

    /// The percentage for all other values.
    pub fn remainder(&self) -> i64 {
        let unassigned = self.targets.values().fold(100, |left: i64, percent| left.saturating_sub(*percent));
        if unassigned > 0 { unassigned } else { self.targets.get(Self::OTHERS).copied().unwrap_or(0) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Affinity {
    pub rule: Constraint,
    pub weight: i64,
}

/// Something that a group or one of its tasks uses, of which only the fact is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trait {
    /// An affinity or a spread block, on the job too. A snapshot may have this without the blocks.
    Preferences,
    /// `ephemeral_disk` with `sticky` or `migrate`.
    StickyDisk,
    /// A `migrate` block with `max_parallel = 0`.
    NeverMigrates,
    /// A `reschedule` block that allows no attempt.
    NeverReschedules,
    /// The job's own `update` block has `max_parallel = 0`.
    NoJobUpdate,
    LocalMounts,
    CsiPlugin,
    Vault,
    ConsulService,
    ConsulPartition,
    Connect,
    TransparentProxy,
    NomadService,
    /// A service with a `check` block, by its provider.
    ConsulChecks,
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
    pub phase: Phase,
    pub cpu: i64,
    pub cores: usize,
    /// With the secrets folder, which counts as memory.
    pub memory: i64,
    pub constraints: Vec<Constraint>,
    pub devices: Vec<DeviceRequest>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub network: Option<TaskNetwork>,
}

/// The old `network` block inside a task's `resources`.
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
    /// Unset for a dynamic port.
    pub number: Option<u16>,
    /// An alias, or a target such as `${meta.net}`.
    pub host_network: String,
    pub ignore_collision: bool,
}

/// An evaluation that the scheduler has yet to finish.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Evaluation {
    pub id: String,
    #[serde(flatten)]
    pub key: JobKey,
    /// It waits for room, not merely for its turn.
    pub blocked: bool,
}
