//! The allocation page, which mainly explains why Nomad placed the allocation on its node.

use serde::{Deserialize, Serialize};

use super::{AllocBlock, AllocUsage, Headline, TextSpan};
use crate::domain::Score;
use crate::time::Timestamp;

/// The output of `GET /api/v1/allocations/{id}`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct AllocPage {
    pub answer: Headline,
    #[serde(flatten)]
    pub block: AllocBlock,
    pub group: String,
    pub node: String,
    pub created_at: Option<Timestamp>,
    /// A link to the allocation that this one replaced, if Nomad still has it.
    pub previous: Vec<TextSpan>,
    /// A link to the allocation that replaced this one, if Nomad still has it.
    pub next: Vec<TextSpan>,
    /// The measured usage. Null unless the allocation is running.
    pub used: Option<AllocUsage>,
    /// Nomad's placement scores. Null if they have not been read yet, or if there are none; `answer` says which.
    pub decision: Option<PlacementDecision>,
    /// The allocation's path in Nomad's UI.
    pub ui: String,
}

/// What Nomad recorded when it chose the node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(rename = "Decision"))]
pub struct PlacementDecision {
    /// A sentence on how many nodes Nomad evaluated, filtered and found exhausted.
    pub funnel: String,
    /// The score components that at least one candidate has.
    pub parts: Vec<ScorePart>,
    /// The scored nodes, best first. Nomad keeps at most five.
    pub candidates: Vec<ScoredCandidate>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct ScorePart {
    /// Nomad's name for the score component.
    pub name: String,
    pub label: String,
    pub meaning: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(rename = "Scored"))]
pub struct ScoredCandidate {
    pub node: String,
    pub chosen: bool,
    pub score: Score,
    /// The score components, in the same order as the decision's `parts`.
    pub parts: Vec<Score>,
}
