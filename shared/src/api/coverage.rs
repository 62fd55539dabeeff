//! Where each system job runs, and why not elsewhere.

use serde::{Deserialize, Serialize};

use super::{Explanation, PreemptionNote};
use crate::domain::{Since, State, Tone};
use crate::ids::{JobKey, NodeId};

/// `plimsoll check --json`, and `GET /api/v1/coverage`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct CoverageReport {
    pub region: String,
    /// False if the picture is stale, partial or holds something unreadable.
    pub complete: bool,
    pub jobs: Vec<JobCoverage>,
    /// Of a periodic or parameterized job, the newest launch.
    pub sysbatch: Vec<JobCoverage>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct JobCoverage {
    pub id: String,
    #[serde(flatten)]
    pub key: JobKey,
    /// A copy covers its node by having completed, not by running.
    pub sysbatch: bool,
    pub covered: usize,
    pub expected: usize,
    pub excluded: usize,
    pub unavailable: usize,
    /// Of the missing nodes: those within the time that a fresh job, node or copy is given.
    pub starting: usize,
    /// Of the missing nodes: those that a rule which could not be judged might exclude.
    pub doubtful: usize,
    /// Of the covered nodes: those that run an older version.
    pub outdated: usize,
    /// Of the covered nodes: those that would not take the job again.
    pub at_risk: usize,
    /// Evaluating the job again could close a gap.
    pub evaluable: bool,
    /// False if the picture is stale, partial or holds something unreadable.
    pub complete: bool,
    pub tone: Tone,
    /// `11/12`, or `11/11, 1 ineligible`.
    pub headline: String,
    pub summary: String,
    /// Its path in Nomad's UI.
    pub ui: String,
    /// Missing nodes first. A page may get only some, and a list none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nodes: Option<Vec<NodeCoverage>>,
}

impl JobCoverage {
    /// How many nodes are in each state, by its word.
    pub fn parts(&self) -> [(&'static str, usize); 5] {
        [
            (State::Covered.word(), self.covered),
            ("starting", self.starting),
            (State::Missing.word(), self.missing() - self.starting),
            (State::Unavailable.word(), self.unavailable),
            (State::Excluded.word(), self.excluded),
        ]
    }

    pub fn missing(&self) -> usize {
        self.expected.saturating_sub(self.covered)
    }

    pub fn listed(&self) -> &[NodeCoverage] {
        self.nodes.as_deref().unwrap_or_default()
    }

    pub fn in_state(&self, state: State) -> impl Iterator<Item = &NodeCoverage> {
        self.listed().iter().filter(move |node| node.state == state)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct NodeCoverage {
    pub name: String,
    pub id: NodeId,
    pub state: State,
    /// It counts as missing, but a rule that could not be judged might exclude it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub doubtful: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub starting: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Since>,
    pub reasons: Vec<Explanation>,
    /// Why a covered node would not take the job again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub risks: Vec<Explanation>,
    /// The version that covers the node, if that is not the current one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub old_version: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preemption: Option<PreemptionNote>,
    /// Evaluating the job again could close this gap.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub evaluable: bool,
    /// A run has made it ineligible for a moment. It is judged as eligible.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub fenced: bool,
    /// Present where the node lacks nothing but room.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remedy: Option<Remedy>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Remedy {
    /// How many moves make room: zero if none do, unset if no plan has been tried.
    pub moves: Option<usize>,
    pub message: String,
}

impl Remedy {
    /// The label of the link to its plan.
    pub fn invitation(&self) -> &'static str {
        match self.moves {
            None => "Look for a move",
            Some(0) => "See why",
            Some(moves) => crate::text::agree(moves, "Review the move", "Review the moves"),
        }
    }
}
