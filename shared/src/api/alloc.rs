//! The page of an allocation: above all, why it landed where it did.

use serde::{Deserialize, Serialize};

use super::{AllocUse, Answer, Block, Span};
use crate::domain::Score;
use crate::time::Timestamp;

/// Also `GET /api/v1/allocations/{id}`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct AllocPage {
    pub answer: Answer,
    #[serde(flatten)]
    pub block: Block,
    pub group: String,
    pub node: String,
    pub created_at: Option<Timestamp>,
    /// The allocation that it replaced, and the one that replaced it, while Nomad has them.
    pub previous: Vec<Span>,
    pub next: Vec<Span>,
    /// Unset unless it runs.
    pub used: Option<AllocUse>,
    /// Unset until the scores have been read, and where there are none. The answer says which.
    pub decision: Option<Decision>,
    /// Its path in Nomad's UI.
    pub ui: String,
}

/// What Nomad recorded when it chose the node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Decision {
    /// How many nodes were looked at, and what became of them.
    pub funnel: String,
    /// Those that some candidate has.
    pub parts: Vec<ScorePart>,
    /// The best first. Nomad keeps five at most.
    pub candidates: Vec<Scored>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct ScorePart {
    /// As Nomad has it.
    pub name: String,
    pub label: String,
    pub meaning: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Scored {
    pub node: String,
    pub chosen: bool,
    pub score: Score,
    /// In the order of [`Decision::parts`].
    pub parts: Vec<Score>,
}
