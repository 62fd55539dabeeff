//! The what-if report: whether the allocations of some nodes fit elsewhere if the nodes are drained or lost.

use serde::{Deserialize, Serialize};

use super::Headline;
use crate::ids::{AllocId, JobKey};

/// The output of `plimsoll what-if --json` and `GET /api/v1/what-if`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct DrainReport {
    pub answer: Headline,
    pub region: String,
    pub nodes: Vec<String>,
    /// The names of the nodes that the what-if adds.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub added: Vec<String>,
    /// True if a drain would finish by itself, with every allocation running elsewhere. If nodes are only added, it is
    /// true if no allocation stays blocked. Null if that is unknown, or if `tight` is true.
    pub fits: Option<bool>,
    /// The allocations probably fit, but that depends on the order and the nodes that Nomad picks.
    pub tight: bool,
    /// The drain would wait until its deadline.
    pub hangs: bool,
    /// The affected allocations. Lost allocations come first.
    pub allocations: Vec<DisplacedAlloc>,
    /// The service groups that would have no working allocation for some time.
    pub downtime: Vec<DownGroup>,
    pub warnings: Vec<String>,
}

/// An allocation on a drained node, or an allocation that a replacement would preempt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(rename = "Displaced"))]
pub struct DisplacedAlloc {
    pub id: AllocId,
    pub name: String,
    #[serde(flatten)]
    pub key: JobKey,
    pub canary: bool,
    pub cpu: i64,
    pub memory: i64,
    pub from: String,
    pub outcome: DrainOutcome,
    /// A node where the replacement fits. Nomad may pick another.
    pub to: Option<String>,
    /// The reason why the replacement fits on no node.
    pub why: Option<String>,
    /// The allocation whose replacement would preempt this one.
    pub evicted_by: Option<String>,
    /// If Nomad picks other nodes, this allocation could be left unplaced or be preempted.
    pub at_risk: bool,
    /// The reason why the drain would wait for this allocation until the deadline.
    pub waits: Option<String>,
}

/// What a drain would do to an allocation. The variants are ordered worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum DrainOutcome {
    NoNode,
    /// The job's deployment prevents Nomad from replacing the allocation.
    NotReplaced,
    /// The replacement would run a job version whose deployment has failed or is failing.
    FailedVersion,
    /// A batch allocation that is killed at the deadline, unless it finishes first.
    Killed,
    Unknown,
    Moves,
    /// The allocation is not on a drained node, but could be preempted.
    Stays,
}

impl DrainOutcome {
    pub fn is_loss(self) -> bool {
        self <= Self::Killed
    }
}

impl DisplacedAlloc {
    pub fn label(&self) -> String {
        self.key.qualify(&self.name) + if self.canary { " (canary)" } else { "" }
    }

    /// A sentence for each problem or risk. Empty if the allocation simply moves.
    pub fn remarks(&self) -> Vec<String> {
        let preempted = self.evicted_by.as_ref().map(|preemptor| format!("Preempted by {preemptor}."));
        let risk = self.at_risk.then(|| match self.outcome {
            DrainOutcome::Stays => "It could be preempted.".to_owned(),
            _ => "It could be left without a node, or preempted.".to_owned(),
        });
        [preempted, self.why.clone(), self.waits.clone(), risk].into_iter().flatten().collect()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct DownGroup {
    #[serde(flatten)]
    pub key: JobKey,
    pub group: String,
    /// The job's name, followed by the group's name if the job has several groups.
    pub label: String,
    /// None of the group's allocations is replaced, so it does not come back by itself.
    pub stays_down: bool,
}
