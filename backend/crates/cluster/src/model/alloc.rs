//! Allocations, their status, and the events of tasks that are not running.

use plimsoll_shared::ids::{AllocId, AllocName, JobKey, NodeId};
use plimsoll_shared::time::Timestamp;
use serde::{Deserialize, Serialize};

use super::{AllocatedDevice, Dimension, Node, Resources};

/// An allocation of a task group on a node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Alloc {
    pub id: AllocId,
    pub name: String,
    #[serde(flatten)]
    pub key: JobKey,
    pub group: String,
    pub node: NodeId,
    /// The job version that the allocation runs. Nomad's events omit this, so it is `None` briefly after an event.
    pub job_version: Option<u64>,
    pub status: AllocStatus,
    /// Whether the desired status is `run`.
    #[serde(rename = "wanted")]
    pub desired_run: bool,
    /// Whether the allocation is marked to be migrated or replaced.
    pub migrating: bool,
    /// The deployment health, which the client reports only once, after the allocation starts.
    pub healthy: Option<bool>,
    pub canary: bool,
    /// The allocation that replaces this one.
    pub next: Option<AllocId>,
    /// Whether the allocation has failed and Nomad has scheduled its replacement for later.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_follow_up: bool,
    /// Whether `max_run_duration` killed the allocation. Nomad reports such an allocation as complete.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub timed_out: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preempted_by: Option<AllocId>,
    /// The nodes on which earlier attempts failed. Nomad scores them lower when it places a replacement.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failed_on: Vec<NodeId>,
    pub size: Resources,
    /// The most MB that the tasks may use, if any task sets `memory_max`. A negative value means no limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory_max: Option<i64>,
    pub cores: Vec<u16>,
    pub ports: Vec<BoundPort>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub devices: Vec<AllocatedDevice>,
    /// The allocated MBit/s on each network device. Only a task-level `network` block allocates bandwidth.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub bandwidth: Vec<(String, i64)>,
    pub create_index: u64,
    #[serde(default)]
    pub created_at: Option<Timestamp>,
    /// Why the allocation failed, or why its main task is not running. Not kept for batch or replaced allocations.
    #[serde(rename = "trouble", default, skip_serializing_if = "Option::is_none")]
    pub task_failure: Option<Box<TaskFailure>>,
}

impl Alloc {
    /// Whether the allocation counts against its node's capacity. A stopped one does until its client reports the end.
    pub fn holds_resources(&self) -> bool {
        !matches!(self.status, AllocStatus::Complete | AllocStatus::Failed | AllocStatus::Lost)
    }

    /// Whether the allocation holds resources and its desired status is `run`.
    pub fn is_live(&self) -> bool {
        self.desired_run && self.holds_resources()
    }

    /// Returns the index in the allocation's name, such as 2 for `web.main[2]`.
    pub fn index(&self) -> Option<usize> {
        self.name.strip_suffix(']')?.rsplit_once('[')?.1.parse().ok()
    }

    /// Whether the allocation is running and is not being stopped or migrated.
    pub fn is_running(&self) -> bool {
        self.status == AllocStatus::Running && self.desired_run && !self.migrating
    }

    pub fn is_healthy(&self) -> bool {
        self.is_running() && self.healthy == Some(true)
    }

    /// Whether the allocation should be running, but its main task has exited or has failed to start.
    pub fn is_restarting(&self) -> bool {
        self.is_live() && self.task_failure.as_ref().is_some_and(|failure| failure.has_run || failure.fault.is_some())
    }

    /// Whether the main task is running. Nomad reports an allocation as running even if only a sidecar is.
    pub fn is_main_task_running(&self) -> bool {
        self.status == AllocStatus::Running && self.task_failure.is_none()
    }

    /// Whether the allocation has been neither stopped nor replaced. It may still have failed.
    pub fn is_current(&self) -> bool {
        self.desired_run && self.next.is_none()
    }

    pub fn belongs_to(&self, key: &JobKey, group: &str) -> bool {
        self.key == *key && self.group == group
    }

    pub fn label(&self) -> String {
        self.key.qualify(&self.name)
    }

    pub fn alloc_name(&self) -> AllocName {
        AllocName { key: self.key.clone(), name: self.name.clone() }
    }

    /// Whether `query` names this allocation or its job.
    pub fn matches_alloc_or_job(&self, query: &str) -> bool {
        self.matches_name_or_id(query) || self.key.matches_name(&self.key.job, query)
    }

    pub fn matches_name_or_id(&self, query: &str) -> bool {
        self.key.matches_alloc(&self.name, &self.id, query)
    }

    /// Returns how many MB the tasks may use above their allocated memory. With no limit, they may use the entire node.
    pub fn burst_memory(&self, node: &Node) -> i64 {
        let ceiling = self.memory_max.map(|limit| if limit < 0 { node.total.memory } else { limit });
        ceiling.map_or(0, |ceiling| ceiling.saturating_sub(self.size.memory).max(0))
    }

    pub fn allocated(&self, dimension: Dimension) -> i64 {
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
    /// Whether the job asked for this exact port number.
    #[serde(rename = "fixed", default, skip_serializing_if = "std::ops::Not::not")]
    pub is_static: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ignore_collision: bool,
}

/// The latest events of the task that keeps an allocation from running, because it failed or has not started yet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskFailure {
    pub task: String,
    /// Whether the task has been started before.
    pub has_run: bool,
    pub last: TaskEvent,
    /// The latest event that reports a fault. The `last` event often says only that the task is restarting.
    pub fault: Option<TaskEvent>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskEvent {
    pub at: Timestamp,
    pub kind: String,
    pub message: String,
}
