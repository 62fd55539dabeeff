//! Nodes: as cells of a heatmap, and one to a page.

use serde::{Deserialize, Serialize};

use super::{Answer, NodeCoverage};
use crate::names::{AllocId, JobKey, NodeId};
use crate::time::Timestamp;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cell {
    pub id: NodeId,
    pub name: String,
    pub datacenter: String,
    pub pool: String,
    pub standing: Standing,
    pub cpu: Gauge,
    pub memory: Gauge,
    pub allocs: usize,
    /// The system jobs that should run here and do not.
    pub lacks: Vec<String>,
    /// Some of its allocations may be out of sight, so the gauges are a floor.
    pub uncertain: bool,
}

/// Whether Nomad would place work on a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    Ready,
    /// Ineligible for a moment, by a run's doing.
    Fenced,
    Ineligible,
    Draining,
    Initializing,
    Disconnected,
    Down,
}

impl Standing {
    pub fn word(self) -> &'static str {
        match self {
            Self::Ready => "ready",
            Self::Fenced => "fenced",
            Self::Ineligible => "ineligible",
            Self::Draining => "draining",
            Self::Initializing => "initializing",
            Self::Disconnected => "disconnected",
            Self::Down => "down",
        }
    }

    /// Whether the node counts as one that takes work.
    pub fn is_open(self) -> bool {
        matches!(self, Self::Ready | Self::Fenced)
    }

    /// Whether its client is in touch with the servers.
    pub fn is_up(self) -> bool {
        !matches!(self, Self::Initializing | Self::Disconnected | Self::Down)
    }
}

/// Allocated, against allocatable.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gauge {
    pub used: i64,
    pub of: i64,
}

impl Gauge {
    /// `None` where nothing is allocatable.
    pub fn share(self) -> Option<f64> {
        (self.of > 0).then(|| self.used as f64 / self.of as f64)
    }

    pub fn free(self) -> i64 {
        self.of.saturating_sub(self.used)
    }
}

impl std::iter::Sum for Gauge {
    fn sum<I: Iterator<Item = Self>>(gauges: I) -> Self {
        gauges.fold(Self::default(), |a, b| Self { used: a.used.saturating_add(b.used), of: a.of.saturating_add(b.of) })
    }
}

/// The gauges count the nodes that are up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Totals {
    pub nodes: usize,
    pub open: usize,
    pub allocs: usize,
    pub cpu: Gauge,
    pub memory: Gauge,
    pub uncertain: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodePage {
    pub answer: Answer,
    /// Every node of this name, those that are up first. A replaced node lingers until Nomad collects it.
    pub nodes: Vec<NodeDetail>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeDetail {
    #[serde(flatten)]
    pub cell: Cell,
    pub class: String,
    pub budgets: Vec<Budget>,
    pub gaps: Vec<NodeGap>,
    pub allocations: Vec<AllocRow>,
    pub drivers: Vec<DriverRow>,
    pub meta: Vec<(String, String)>,
    /// Newest first.
    pub events: Vec<LogLine>,
}

/// One resource, where `total = reserved + allocated + free`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Budget {
    pub name: String,
    pub unit: String,
    pub total: i64,
    pub reserved: i64,
    pub gauge: Gauge,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeGap {
    pub job: JobKey,
    pub coverage: NodeCoverage,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AllocRow {
    pub id: AllocId,
    pub name: String,
    pub kind: String,
    pub status: String,
    pub cpu: i64,
    pub memory: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DriverRow {
    pub name: String,
    pub healthy: bool,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogLine {
    pub at: Timestamp,
    pub text: String,
}
