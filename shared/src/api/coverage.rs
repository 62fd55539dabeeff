//! Coverage reports: which nodes each system job runs on, and why it is missing from the others.

use serde::{Deserialize, Serialize};

use super::{Explanation, PreemptionNote};
use crate::domain::{CoverageState, MissingSince, Status};
use crate::ids::{JobKey, NodeId};

/// The output of `plimsoll check --json` and `GET /api/v1/coverage`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct CoverageReport {
    pub region: String,
    /// False if the data is stale or partial, or if some object could not be read.
    pub complete: bool,
    pub jobs: Vec<JobCoverage>,
    /// The sysbatch jobs. Only the newest launch of a periodic or parameterized job is listed.
    pub sysbatch: Vec<JobCoverage>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct JobCoverage {
    pub id: String,
    #[serde(flatten)]
    pub key: JobKey,
    /// True for a sysbatch job, which covers a node when its allocation there has completed.
    pub sysbatch: bool,
    pub covered: usize,
    pub expected: usize,
    pub excluded: usize,
    pub unavailable: usize,
    /// How many of the missing nodes are in the grace period for a new job, node or allocation.
    pub starting: usize,
    /// How many of the missing nodes might be excluded by a rule that could not be checked.
    pub doubtful: usize,
    /// How many of the covered nodes run an older version of the job.
    pub outdated: usize,
    /// How many of the covered nodes could not be given the job again if it had to be replaced.
    pub at_risk: usize,
    /// A new evaluation of the job could close a gap.
    pub evaluable: bool,
    /// False if the data is stale or partial, or if some object could not be read.
    pub complete: bool,
    pub tone: Status,
    /// The coverage in short, such as `11/12` or `11/11, 1 ineligible`.
    pub headline: String,
    pub summary: String,
    /// The job's path in Nomad's UI.
    pub ui: String,
    /// The state of each node, missing nodes first. A page may get only some nodes, and a list of jobs gets none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nodes: Option<Vec<NodeCoverage>>,
}

impl JobCoverage {
    /// The name of each state, with the number of nodes in it.
    pub fn counts_by_state(&self) -> [(&'static str, usize); 5] {
        [
            (CoverageState::Covered.into_str(), self.covered),
            ("starting", self.starting),
            (CoverageState::Missing.into_str(), self.missing() - self.starting),
            (CoverageState::Unavailable.into_str(), self.unavailable),
            (CoverageState::Excluded.into_str(), self.excluded),
        ]
    }

    pub fn missing(&self) -> usize {
        self.expected.saturating_sub(self.covered)
    }

    pub fn listed_nodes(&self) -> &[NodeCoverage] {
        self.nodes.as_deref().unwrap_or_default()
    }

    pub fn in_state(&self, state: CoverageState) -> impl Iterator<Item = &NodeCoverage> {
        self.listed_nodes().iter().filter(move |node| node.state == state)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct NodeCoverage {
    pub name: String,
    pub id: NodeId,
    pub state: CoverageState,
    /// The node counts as missing, but a rule that could not be checked might exclude it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub doubtful: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub starting: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<MissingSince>,
    pub reasons: Vec<Explanation>,
    /// The reasons why Nomad could not place the job on this covered node again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub risks: Vec<Explanation>,
    /// The job version that runs on the node, if it is not the current version.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub old_version: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preemption: Option<PreemptionNote>,
    /// A new evaluation of the job could close this gap.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub evaluable: bool,
    /// A run has fenced the node (made it briefly ineligible). It still counts as eligible.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub fenced: bool,
    /// Whether moves could close the gap. Present only if the node's only problem is free capacity.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remedy: Option<GapRemedy>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(rename = "Remedy"))]
pub struct GapRemedy {
    /// How many moves would free enough capacity. Zero if no moves would, and null if no plan has been tried.
    pub moves: Option<usize>,
    pub message: String,
}

impl GapRemedy {
    /// The label of the link to the plan.
    pub fn link_label(&self) -> &'static str {
        match self.moves {
            None => "Look for a move",
            Some(0) => "See why",
            Some(moves) => crate::text::singular_or_plural(moves, "Review the move", "Review the moves"),
        }
    }
}
