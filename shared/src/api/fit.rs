//! The fit report: where one more allocation of a task group would fit, and why it would not fit elsewhere.

use serde::{Deserialize, Serialize};

use super::{Explanation, Headline, PreemptionNote};
use crate::ids::{JobKey, NodeId};

/// The output of `plimsoll fit --json`, `GET /api/v1/jobs/{namespace}/{job}` and `GET /api/v1/fit`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct FitReport {
    pub answer: Headline,
    pub complete: bool,
    /// The job. Absent if the report is about a size instead of a job.
    #[serde(flatten)]
    pub key: Option<JobKey>,
    /// The job has a blocked evaluation: Nomad could not place it, and is waiting for capacity.
    pub blocked: bool,
    /// The job's path in Nomad's UI.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ui: Option<String>,
    pub groups: Vec<GroupFit>,
}

impl FitReport {
    pub fn without_groups(answer: Headline, complete: bool) -> Self {
        Self { answer, complete, key: None, blocked: false, ui: None, groups: Vec::new() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct GroupFit {
    pub group: String,
    /// How many of the group's allocations Nomad has not placed.
    pub unplaced: usize,
    /// In a report about a size: how many allocations of that size fit in total.
    #[serde(rename = "copies", default, skip_serializing_if = "Option::is_none")]
    pub allocs_that_fit: Option<i64>,
    /// Every node, with those that come closest to fitting first.
    pub nodes: Vec<NodeFit>,
}

impl GroupFit {
    pub fn nodes_with(&self, outlook: FitStatus) -> impl Iterator<Item = &NodeFit> {
        self.nodes.iter().filter(move |node| node.outlook == outlook)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(rename = "Candidate"))]
pub struct NodeFit {
    pub name: String,
    pub id: NodeId,
    pub outlook: FitStatus,
    /// The group would fit if the node were ready and eligible.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub fits_if_available: bool,
    /// In a report about a size: how many allocations of that size fit on this node.
    #[serde(rename = "copies", default, skip_serializing_if = "Option::is_none")]
    pub allocs_that_fit: Option<i64>,
    pub reasons: Vec<Explanation>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preemption: Option<PreemptionNote>,
}

/// Whether an allocation fits on a node. The variants are in display order.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "schema", schemars(rename = "Outlook"))]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum FitStatus {
    Fits,
    Unknown,
    Exhausted,
    Filtered,
    Unavailable,
    Excluded,
}

/// A service or batch job that is waiting for capacity.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct BlockedJob {
    pub id: String,
    #[serde(flatten)]
    pub key: JobKey,
    pub unplaced: usize,
}
