use serde::{Deserialize, Serialize};

use super::{Dimension, Resources};
use crate::names::{AllocId, JobKey, NodeId};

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
    pub size: Resources,
    pub cores: Vec<u16>,
    pub ports: Vec<BoundPort>,
    pub create_index: u64,
}

impl Alloc {
    /// One that is told to stop holds its room until its client reports that it has.
    pub fn holds_room(&self) -> bool {
        !matches!(self.status, AllocStatus::Complete | AllocStatus::Failed | AllocStatus::Lost)
    }

    /// It runs, and nobody is taking it away.
    pub fn is_settled(&self) -> bool {
        self.status == AllocStatus::Running && self.wanted && !self.migrating
    }

    pub fn is_copy_of(&self, key: &JobKey, group: &str) -> bool {
        self.key == *key && self.group == group
    }

    pub fn label(&self) -> String {
        self.key.qualify(&self.name)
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

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BoundPort {
    pub ip: String,
    pub number: u16,
}
