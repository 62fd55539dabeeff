//! Where each system job runs, and why not elsewhere.

use serde::{Deserialize, Serialize};

use super::{Answer, Tone};
use crate::names::{JobKey, NodeId};

/// `plimsoll check --json`, and `GET /api/v1/coverage`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CoverageReport {
    pub region: String,
    /// False if the picture is stale, partial or holds something unreadable.
    pub complete: bool,
    pub jobs: Vec<JobCoverage>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CoverageList {
    pub answer: Answer,
    pub jobs: Vec<JobCoverage>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobCoverage {
    pub id: String,
    #[serde(flatten)]
    pub key: JobKey,
    pub covered: usize,
    pub expected: usize,
    pub excluded: usize,
    pub unavailable: usize,
    /// False if the picture is stale, partial or holds something unreadable.
    pub complete: bool,
    pub tone: Tone,
    /// `11/12`, or `11/11, 1 ineligible`.
    pub headline: String,
    pub summary: String,
    /// Missing nodes first. A page may get only some, and a list none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nodes: Option<Vec<NodeCoverage>>,
}

impl JobCoverage {
    pub fn missing(&self) -> usize {
        self.expected.saturating_sub(self.covered)
    }

    pub fn listed(&self) -> &[NodeCoverage] {
        self.nodes.as_deref().unwrap_or_default()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeCoverage {
    pub name: String,
    pub id: NodeId,
    pub state: State,
    /// It counts as missing, but a rule that could not be judged might exclude it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub doubtful: bool,
    pub reasons: Vec<Explanation>,
    /// A run has made it ineligible for a moment. It is judged as eligible.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub fenced: bool,
    /// Present where the node lacks nothing but room.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remedy: Option<Remedy>,
}

/// Ordered as a list shows them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Missing,
    Unavailable,
    Excluded,
    Covered,
}

impl State {
    pub fn word(self) -> &'static str {
        match self {
            Self::Missing => "missing",
            Self::Unavailable => "unavailable",
            Self::Excluded => "excluded",
            Self::Covered => "covered",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Explanation {
    pub kind: ReasonKind,
    /// Unset where the reason holds for the whole job.
    pub group: Option<String>,
    /// Asked minus free, in MHz, cores or MB.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub short: Option<i64>,
    pub message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub room: Option<Room>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReasonKind {
    Datacenter,
    NodePool,
    Constraint,
    Down,
    Disconnected,
    Initializing,
    Draining,
    Ineligible,
    ImpliedConstraint,
    Driver,
    HostVolume,
    Network,
    Cpu,
    Cores,
    Memory,
    Disk,
    Port,
    MaxAllocs,
    Failed,
    Pending,
    NotPlaced,
    Unknown,
}

/// One resource of a node that is short of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Room {
    pub unit: String,
    pub allocatable: i64,
    pub needs: i64,
    /// Largest first. They add up to all that is allocated.
    pub holders: Vec<Holder>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Holder {
    pub name: String,
    pub amount: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Remedy {
    /// How many moves make room: zero if none do, unset if no plan has been tried.
    pub moves: Option<usize>,
    pub message: String,
}
