//! Nodes as the cells of a heatmap, and the page that is made of those.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Activity, Answer, Usage, is_default};
use crate::names::{AllocId, JobKey, NodeId};

/// By name. There can be ten thousand, so they are shared and not copied.
pub type Cells = Arc<Vec<Cell>>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "engine", derive(schemars::JsonSchema))]
pub struct Cell {
    pub id: NodeId,
    pub name: String,
    pub datacenter: String,
    pub pool: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub class: String,
    pub standing: Standing,
    pub cpu: Gauge,
    pub memory: Gauge,
    pub disk: Gauge,
    /// How many MB more its allocations may take, up to their `memory_max`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub burst: i64,
    /// Of its healthy ones.
    #[serde(default, skip_serializing_if = "is_default")]
    pub devices: Option<Gauge>,
    pub allocs: usize,
    /// The system jobs that should run here and do not.
    pub lacks: Vec<String>,
    /// Some of its allocations may be out of sight, so the gauges are a floor.
    pub uncertain: bool,

    // The rest is there only for a lens that needs it.
    /// By `meta.KEY` and `attr.KEY`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tags: BTreeMap<String, String>,
    /// The same number for nodes that a plan for balance compares with each other.
    #[serde(default, skip_serializing_if = "is_default")]
    pub peers: Option<usize>,
    /// Of the picked job.
    #[serde(default, skip_serializing_if = "is_default")]
    pub copies: usize,
    /// Those of one job lie together.
    #[serde(default, skip_serializing_if = "is_default")]
    pub blocks: Option<Vec<Block>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub usage: Option<Box<Usage>>,
}

impl Cell {
    /// What cells are in order of.
    pub(crate) fn rank(&self) -> (&str, &NodeId) {
        (&self.name, &self.id)
    }

    pub fn block(&self, id: &AllocId) -> Option<&Block> {
        self.blocks.iter().flatten().find(|block| block.id == *id)
    }
}

/// An allocation that holds room.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "engine", derive(schemars::JsonSchema))]
pub struct Block {
    pub id: AllocId,
    pub name: String,
    /// Unset for work that the audience may not see.
    pub job: Option<JobKey>,
    pub status: String,
    /// It runs, and is meant to.
    pub settled: bool,
    pub cpu: i64,
    pub memory: i64,
    pub disk: i64,
}

/// Whether Nomad would place work on a node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "engine", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    #[default]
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

    /// Whether what runs there is going to stay.
    pub fn keeps_work(self) -> bool {
        matches!(self, Self::Ready | Self::Fenced | Self::Ineligible)
    }

    /// Whether its client is in touch with the servers.
    pub fn is_up(self) -> bool {
        !matches!(self, Self::Initializing | Self::Disconnected | Self::Down)
    }
}

/// Allocated, against allocatable.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "engine", derive(schemars::JsonSchema))]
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
#[cfg_attr(feature = "engine", derive(schemars::JsonSchema))]
pub struct Totals {
    pub nodes: usize,
    pub open: usize,
    pub allocs: usize,
    pub cpu: Gauge,
    pub memory: Gauge,
    pub uncertain: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "engine", derive(schemars::JsonSchema))]
pub struct Placement {
    pub answer: Answer,
    pub totals: Totals,
    /// Every node: the browser filters them, so that it need not wait for that.
    pub cells: Cells,
    /// Differs whenever the lens that this answers would lay the cells out otherwise.
    pub basis: String,
    /// The meta keys and attributes that nodes can be grouped by.
    pub tags: Vec<String>,
    /// The jobs that can be picked.
    pub jobs: Vec<JobKey>,
    pub picked: Option<JobKey>,
    /// What the link has in place of a job.
    pub unknown_job: Option<String>,
    pub grid: Option<Arc<Grid>>,
    pub activity: Activity,
}

/// Groups against nodes. Of many, it has those with the most stacking.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "engine", derive(schemars::JsonSchema))]
pub struct Grid {
    /// The most stacked first.
    pub rows: Vec<GridRow>,
    /// Likewise, so that a narrow screen can leave the last out.
    pub columns: Vec<NodeId>,
    /// How many groups have a copy on a node that passes the filter.
    pub groups: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "engine", derive(schemars::JsonSchema))]
pub struct GridRow {
    pub id: Arc<str>,
    pub job: JobKey,
    pub group: String,
    /// It names the group only if the job has several.
    pub label: String,
    /// On all nodes that pass the filter, whether or not they have a column.
    pub total: usize,
    /// Of those, the copies that are not the first on their node.
    pub stacked: usize,
    pub copies: BTreeMap<NodeId, usize>,
}

impl GridRow {
    pub fn on(&self, node: &NodeId) -> usize {
        self.copies.get(node).copied().unwrap_or(0)
    }
}
