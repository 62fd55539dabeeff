//! If these nodes are drained or lost, does their work fit elsewhere?

use serde::{Deserialize, Serialize};

use super::Answer;
use crate::ids::{AllocId, JobKey};

/// `plimsoll what-if --json`, and `GET /api/v1/what-if`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct DrainReport {
    pub answer: Answer,
    pub region: String,
    pub nodes: Vec<String>,
    /// True: a drain ends by itself, and every allocation then runs elsewhere. Unset if that cannot be told, or is `tight`.
    pub fits: Option<bool>,
    /// Most likely it fits, but that depends on the order and the nodes that Nomad picks.
    pub tight: bool,
    /// The drain would wait until its deadline.
    pub hangs: bool,
    /// Those that are lost first.
    pub allocations: Vec<Displaced>,
    /// The service groups that would have no working allocation for a time.
    pub downtime: Vec<DownGroup>,
    pub warnings: Vec<String>,
}

/// An allocation of a drained node, or one that a replacement evicts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Displaced {
    pub id: AllocId,
    pub name: String,
    #[serde(flatten)]
    pub key: JobKey,
    pub canary: bool,
    pub cpu: i64,
    pub memory: i64,
    pub from: String,
    pub outcome: DrainOutcome,
    /// A node that would take it. Nomad may pick another.
    pub to: Option<String>,
    /// Why none would.
    pub why: Option<String>,
    /// The allocation whose replacement would evict it.
    pub evicted_by: Option<String>,
    /// With other choices of Nomad's, it is left without a node or evicted.
    pub at_risk: bool,
    /// Why the drain would wait for it until the deadline.
    pub waits: Option<String>,
}

/// Ordered worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum DrainOutcome {
    NoNode,
    /// Its job's deployment keeps Nomad from replacing it.
    NotReplaced,
    /// Its replacement would be a version whose update has failed or is failing.
    FailedVersion,
    /// Batch work that is killed at the deadline, unless it finishes first.
    Killed,
    Unknown,
    Moves,
    /// It is not on a drained node, and is only at risk of being evicted.
    Stays,
}

impl DrainOutcome {
    pub fn is_loss(self) -> bool {
        self <= Self::Killed
    }
}

impl Displaced {
    pub fn label(&self) -> String {
        self.key.qualify(&self.name) + if self.canary { " (canary)" } else { "" }
    }

    /// Whole sentences on all that is not a plain move.
    pub fn remarks(&self) -> Vec<String> {
        let evicted = self.evicted_by.as_ref().map(|evictor| format!("Evicted by {evictor}."));
        let risk = self.at_risk.then(|| match self.outcome {
            DrainOutcome::Stays => "It could be evicted.".to_owned(),
            _ => "It could be left without a node, or evicted.".to_owned(),
        });
        [evicted, self.why.clone(), self.waits.clone(), risk].into_iter().flatten().collect()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct DownGroup {
    #[serde(flatten)]
    pub key: JobKey,
    pub group: String,
    /// The job's name, with the group's if it has several.
    pub label: String,
    /// None of its allocations is replaced, so it does not come back by itself.
    pub stays_down: bool,
}
