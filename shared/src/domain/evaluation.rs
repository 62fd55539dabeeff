//! Evaluating system jobs again: the preview that an operator approves, and what came of it.

use serde::{Deserialize, Serialize};

use crate::ids::{JobKey, NodeId};

/// `GET /api/v1/evaluation`, and the body of the `POST` that carries it out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Evaluation {
    pub region: String,
    pub jobs: Vec<JobEvaluation>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct JobEvaluation {
    #[serde(flatten)]
    pub key: JobKey,
    pub version: u64,
    pub effects: Vec<Effect>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Effect {
    pub kind: EffectKind,
    pub node: String,
    pub node_id: NodeId,
}

/// Ordered worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum EffectKind {
    Preempts,
    StopsOutdated,
    StopsUnwanted,
    Updates,
    Starts,
}

impl EffectKind {
    pub fn harms(self) -> bool {
        self != Self::Starts
    }

    /// Reads on into the names of nodes.
    pub fn phrase(self) -> &'static str {
        match self {
            Self::Preempts => "may evict work of a lower priority on",
            Self::StopsOutdated => "stops an old version, and starts nothing, on the ineligible",
            Self::StopsUnwanted => "stops a copy that is no longer wanted on",
            Self::Updates => "may stop an old version, to replace it, on",
            Self::Starts => "starts a copy on",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Evaluated {
    pub evaluations: Vec<Receipt>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Receipt {
    #[serde(flatten)]
    pub key: JobKey,
    pub id: String,
    /// As Nomad last gave it: `complete`, `failed`, or `pending` if it was not done within seconds.
    pub status: String,
}
