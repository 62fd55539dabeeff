//! What differs between two moments of a cluster.

use serde::{Deserialize, Serialize};

use super::Headline;
use crate::domain::SchedulingStatus;
use crate::ids::{JobKey, NodeId};
use crate::time::Timestamp;

/// The output of `GET /api/v1/changes`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct ChangeReport {
    pub from: Timestamp,
    pub to: Timestamp,
    /// False if Nomad could be read only in part at either moment.
    pub complete: bool,
    pub answer: Headline,
    /// The nodes that differ, with the largest change first.
    pub nodes: Vec<NodeChange>,
    /// The jobs that differ, with the largest change first.
    pub jobs: Vec<JobChange>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct NodeChange {
    pub id: NodeId,
    pub name: String,
    /// Null if the node had not joined yet.
    pub before: Option<NodeFigures>,
    /// Null if the node has been removed.
    pub after: Option<NodeFigures>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct NodeFigures {
    pub status: SchedulingStatus,
    /// How many system jobs are missing from the node.
    pub gaps: usize,
    #[serde(flatten)]
    pub allocated: Allocated,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct JobChange {
    #[serde(flatten)]
    pub key: JobKey,
    /// Null if the job was not registered yet, or was stopped.
    pub before: Option<JobFigures>,
    /// Null if the job has been stopped or has finished.
    pub after: Option<JobFigures>,
    /// How many allocations of a service are now on another node.
    pub moved: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct JobFigures {
    pub version: u64,
    #[serde(flatten)]
    pub allocated: Allocated,
}

/// The allocations that hold resources, and their sums in MHz and MB.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Allocated {
    pub allocations: usize,
    pub cpu: i64,
    pub memory: i64,
}
