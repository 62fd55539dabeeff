//! What the API serves and the pages show: plain data, already judged and already in words.
//!
//! A row that has an `id` is patched by it (see [`crate::live::patch`]).

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Activity, Answer, Usage};
use crate::domain::{Gauge, Standing};
use crate::ids::{AllocId, JobKey, NodeId};

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// By name. There can be ten thousand, so they are shared and not copied.
pub type Cells = Arc<Vec<Cell>>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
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
    pub fn rank(&self) -> (&str, &NodeId) {
        (&self.name, &self.id)
    }

    pub fn block(&self, id: &AllocId) -> Option<&Block> {
        self.blocks.iter().flatten().find(|block| block.id == *id)
    }
}

/// An allocation that holds room.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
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

/// The gauges count the nodes that are up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Totals {
    pub nodes: usize,
    pub open: usize,
    pub allocs: usize,
    pub cpu: Gauge,
    pub memory: Gauge,
    pub uncertain: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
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
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Grid {
    /// The most stacked first.
    pub rows: Vec<GridRow>,
    /// Likewise, so that a narrow screen can leave the last out.
    pub columns: Vec<NodeId>,
    /// How many groups have a copy on a node that passes the filter.
    pub groups: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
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
