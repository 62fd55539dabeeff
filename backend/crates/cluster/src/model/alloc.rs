use plimsoll_shared::ids::{AllocId, JobKey, NodeId};
use plimsoll_shared::time::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Dimension, HeldDevice, Node, Resources};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Alloc {
    pub id: AllocId,
    pub name: String,
    #[serde(flatten)]
    pub key: JobKey,
    pub group: String,
    pub node: NodeId,
    /// Events do not carry it, so it is unset for a moment after one.
    pub job_version: Option<u64>,
    pub status: AllocStatus,
    /// The servers want it to run.
    pub wanted: bool,
    /// It is marked to be moved or replaced.
    pub migrating: bool,
    /// The verdict that its client gives once, after it starts.
    pub healthy: Option<bool>,
    pub canary: bool,
    pub next: Option<AllocId>,
    /// It has failed, and Nomad has set a time at which to replace it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_follow_up: bool,
    /// `max_run_duration` has killed it. Nomad calls that complete.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub timed_out: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preempted_by: Option<AllocId>,
    /// The nodes on which the allocations before it failed. Nomad scores them lower for its replacement.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failed_on: Vec<NodeId>,
    pub size: Resources,
    /// The MB that its tasks may take with their `memory_max`, if any has one. Negative: there is no limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory_max: Option<i64>,
    pub cores: Vec<u16>,
    pub ports: Vec<BoundPort>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub devices: Vec<HeldDevice>,
    /// MBit/s by network device, which only a `network` block inside a task books.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub bandwidth: Vec<(String, i64)>,
    pub create_index: u64,
    #[serde(default)]
    pub created_at: Option<Timestamp>,
    /// Kept for one that has failed or whose main task does not run, unless it is batch work or has been replaced.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trouble: Option<Box<Trouble>>,
}

impl Alloc {
    /// One that is told to stop holds its room until its client reports that it has.
    pub fn holds_room(&self) -> bool {
        !matches!(self.status, AllocStatus::Complete | AllocStatus::Failed | AllocStatus::Lost)
    }

    /// It holds room, and is meant to go on doing so.
    pub fn is_live(&self) -> bool {
        self.wanted && self.holds_room()
    }

    /// The number in its name, as in `web.main[2]`.
    pub fn index(&self) -> Option<usize> {
        self.name.strip_suffix(']')?.rsplit_once('[')?.1.parse().ok()
    }

    /// It runs, and nobody is taking it away.
    pub fn is_settled(&self) -> bool {
        self.status == AllocStatus::Running && self.wanted && !self.migrating
    }

    pub fn is_healthy(&self) -> bool {
        self.is_settled() && self.healthy == Some(true)
    }

    /// It should run, and its main task has gone down or has failed to start.
    pub fn is_restarting(&self) -> bool {
        self.is_live() && self.trouble.as_ref().is_some_and(|trouble| trouble.has_run || trouble.fault.is_some())
    }

    /// It runs, and so does its main task.
    pub fn is_working(&self) -> bool {
        self.status == AllocStatus::Running && self.trouble.is_none()
    }

    /// Nobody has stopped it or replaced it, though it may have failed.
    pub fn is_current(&self) -> bool {
        self.wanted && self.next.is_none()
    }

    pub fn is_copy_of(&self, key: &JobKey, group: &str) -> bool {
        self.key == *key && self.group == group
    }

    pub fn label(&self) -> String {
        self.key.qualify(&self.name)
    }

    pub fn answers_to(&self, typed: &str) -> bool {
        self.key.names_alloc(&self.name, &self.id, typed)
    }

    /// How many MB it may take beyond its reservation. Without a limit, that is all of its node.
    pub fn burst(&self, node: &Node) -> i64 {
        let ceiling = self.memory_max.map(|limit| if limit < 0 { node.total.memory } else { limit });
        ceiling.map_or(0, |ceiling| ceiling.saturating_sub(self.size.memory).max(0))
    }

    pub fn holds(&self, dimension: Dimension) -> i64 {
        match dimension {
            Dimension::Cpu => self.size.cpu,
            Dimension::Cores => self.cores.len() as i64,
            Dimension::Memory => self.size.memory,
            Dimension::Disk => self.size.disk,
        }
    }
}

/// Nomad's `ClientStatus`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AllocStatus {
    #[default]
    Pending,
    Running,
    Complete,
    Failed,
    Lost,
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct BoundPort {
    pub ip: String,
    pub number: u16,
    /// The job asked for this very number.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub fixed: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ignore_collision: bool,
}

/// What the task that holds an allocation up has last reported.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trouble {
    pub task: String,
    /// The task has been started before.
    pub has_run: bool,
    pub last: TaskEvent,
    /// The latest event that tells of a fault. The last one often says only that the task restarts.
    pub fault: Option<TaskEvent>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskEvent {
    pub at: Timestamp,
    pub kind: String,
    pub message: String,
}
