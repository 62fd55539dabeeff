//! The node page.

use serde::{Deserialize, Serialize};

use super::{Activity, AllocBlock, AllocUsage, Headline, NodeCell, NodeCoverage, NodeUsage};
use crate::domain::{Gauge, LogLine};
use crate::ids::JobKey;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct NodePage {
    pub answer: Headline,
    /// Every node with this name; nodes that are up come first.
    /// A replaced node stays listed until Nomad garbage-collects it.
    pub nodes: Vec<NodeDetail>,
    /// The most similar names, if no node has this name.
    pub similar: Vec<String>,
    pub activity: Activity,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct NodeDetail {
    #[serde(flatten)]
    pub cell: NodeCell,
    pub address: String,
    pub version: String,
    /// The node's path in Nomad's UI.
    pub ui: String,
    pub measured: NodeUsage,
    pub budgets: Vec<ResourceBreakdown>,
    /// Why `nomad node status` shows other allocated amounts. Absent if it shows the same.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cli_difference: Option<String>,
    /// The rebalance that refills the node, if it is back from a drain and still has no service allocation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refill: Option<super::PageLink>,
    pub gaps: Vec<NodeGap>,
    /// The allocations, with those that use the most first.
    pub allocations: Vec<AllocRow>,
    pub drivers: Vec<DriverRow>,
    pub meta: Vec<(String, String)>,
    /// The node's events, newest first.
    pub events: Vec<LogLine>,
}

/// How one resource of a node is divided: `total = reserved + allocated + free`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(rename = "Budget"))]
pub struct ResourceBreakdown {
    pub name: String,
    pub unit: String,
    pub total: i64,
    pub reserved: i64,
    pub gauge: Gauge,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct NodeGap {
    pub job: JobKey,
    pub coverage: NodeCoverage,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct AllocRow {
    #[serde(flatten)]
    pub block: AllocBlock,
    pub kind: String,
    /// The measured usage. Null unless the allocation is running.
    pub used: Option<AllocUsage>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct DriverRow {
    pub name: String,
    pub healthy: bool,
    pub message: String,
}
