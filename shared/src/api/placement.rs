//! The heatmap's cells, one for each node, and the placement page.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Activity, AllocUsage, Headline, NodeUsage};
use crate::domain::{Gauge, MaintenanceStage, SchedulingStatus};
use crate::ids::{AllocId, JobKey, NodeId};
use crate::text::NaturalOrder;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A heatmap's cells, sorted by name. There can be ten thousand, so views share them instead of cloning them.
pub type NodeCells = Arc<Vec<NodeCell>>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(rename = "Cell"))]
pub struct NodeCell {
    pub id: NodeId,
    pub name: String,
    pub datacenter: String,
    pub pool: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub class: String,
    #[serde(rename = "standing")]
    pub status: SchedulingStatus,
    #[serde(default, skip_serializing_if = "is_default")]
    pub maintenance: Option<MaintenanceStage>,
    pub cpu: Gauge,
    pub memory: Gauge,
    pub disk: Gauge,
    /// How many more MB the node's allocations may use, up to their `memory_max`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub burst: i64,
    /// How many of the node's healthy devices are allocated.
    #[serde(default, skip_serializing_if = "is_default")]
    pub devices: Option<Gauge>,
    pub allocs: usize,
    /// The system jobs that should run on the node and do not.
    #[serde(rename = "lacks")]
    pub missing_jobs: Vec<String>,
    /// Some of the node's allocations may not be visible to this token, so the real load may be higher.
    pub uncertain: bool,

    // The remaining fields are filled in only if the heatmap's query needs them.
    /// The node's meta and attributes, keyed by `meta.KEY` and `attr.KEY`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tags: BTreeMap<String, String>,
    /// For each `job=` or `namespace=` term of the filter, a job on the node that matches it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub matching_jobs: Vec<JobKey>,
    /// Comparable nodes have the same number. The balance goal compares them with each other.
    #[serde(rename = "peers", default, skip_serializing_if = "is_default")]
    pub comparison_group: Option<usize>,
    /// How many allocations of the highlighted job are on the node.
    #[serde(rename = "copies", default, skip_serializing_if = "is_default")]
    pub highlighted_allocs: usize,
    /// The node's allocations, grouped by job.
    #[serde(default, skip_serializing_if = "is_default")]
    pub blocks: Option<Vec<AllocBlock>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub usage: Option<Box<NodeUsage>>,
}

impl NodeCell {
    /// The key that cells are sorted by.
    pub fn sort_key(&self) -> (NaturalOrder<'_>, &NodeId) {
        (NaturalOrder(&self.name), &self.id)
    }

    pub fn block(&self, id: &AllocId) -> Option<&AllocBlock> {
        self.blocks.iter().flatten().find(|block| block.id == *id)
    }
}

/// An allocation that holds resources on a node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(rename = "Block"))]
pub struct AllocBlock {
    pub id: AllocId,
    pub name: String,
    /// The allocation's job. Null if the job is not visible to this token.
    pub job: Option<JobKey>,
    pub status: String,
    /// The allocation is running, and its desired status is `run`.
    pub settled: bool,
    /// The allocation is a running service's, so its move can be previewed. The preview may still find an obstacle.
    #[serde(default, skip_serializing_if = "is_default")]
    pub movable: bool,
    pub cpu: i64,
    pub memory: i64,
    pub disk: i64,
    /// The measured use. Present only on a heatmap that is coloured by it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub usage: Option<Box<AllocUsage>>,
}

/// Totals for a region. `cpu` and `memory` count only the nodes that are up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct ClusterTotals {
    pub nodes: usize,
    #[serde(rename = "open")]
    pub schedulable: usize,
    pub allocs: usize,
    pub cpu: Gauge,
    pub memory: Gauge,
    pub uncertain: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct PlacementPage {
    pub answer: Headline,
    pub totals: ClusterTotals,
    /// Every node. The browser filters them itself, so that a filter applies without a round trip.
    pub cells: NodeCells,
    /// Changes whenever the query that this page answers needs a different layout of the cells.
    #[serde(rename = "basis")]
    pub layout_key: String,
    /// The meta keys and attributes that nodes can be grouped by.
    pub tags: Vec<String>,
    /// The jobs that can be highlighted.
    pub jobs: Vec<JobKey>,
    #[serde(rename = "picked")]
    pub highlighted_job: Option<JobKey>,
    /// The URL's `job` parameter, if no job has that name.
    pub unknown_job: Option<String>,
    pub grid: Option<Arc<JobGrid>>,
    pub activity: Activity,
}

/// Allocation counts by task group and node. If there are too many of either, only the most stacked are included.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct JobGrid {
    /// The task groups, most stacked first.
    pub rows: Vec<JobGridRow>,
    /// The nodes, most stacked first, so that a narrow screen can drop the last ones.
    pub columns: Vec<NodeId>,
    /// How many task groups have an allocation on a node that passes the filter.
    pub groups: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct JobGridRow {
    pub id: Arc<str>,
    pub job: JobKey,
    pub group: String,
    /// The job's name, followed by the group's name if the job has several groups.
    pub label: String,
    /// The group's allocations on all nodes that pass the filter, including nodes that have no column.
    pub total: usize,
    /// How many of those allocations are not the group's first on their node.
    pub stacked: usize,
    #[serde(rename = "copies")]
    pub allocs_per_node: BTreeMap<NodeId, usize>,
}

impl JobGridRow {
    pub fn count_on(&self, node: &NodeId) -> usize {
        self.allocs_per_node.get(node).copied().unwrap_or(0)
    }
}
