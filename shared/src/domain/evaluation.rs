//! Re-evaluating system jobs: the preview that an operator approves, and the result.

use serde::{Deserialize, Serialize};

use crate::ids::{JobKey, NodeId};

/// The response of `GET /api/v1/evaluation`, and the body of the `POST` that applies it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(rename = "Evaluation"))]
pub struct ReevaluationPreview {
    pub region: String,
    pub jobs: Vec<JobReevaluation>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(rename = "JobEvaluation"))]
pub struct JobReevaluation {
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

/// What an evaluation would do on a node, most disruptive first.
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
    pub fn is_disruptive(self) -> bool {
        self != Self::Starts
    }

    /// Describes the effect. The caller appends the names of the nodes.
    pub fn phrase(self) -> &'static str {
        match self {
            Self::Preempts => "may preempt lower-priority allocations on",
            Self::StopsOutdated => "stops an old version without replacing it on ineligible",
            Self::StopsUnwanted => "stops an allocation that is no longer needed on",
            Self::Updates => "may stop and replace an old version on",
            Self::Starts => "starts an allocation on",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(rename = "Evaluated"))]
pub struct ReevaluationResult {
    pub evaluations: Vec<SubmittedEvaluation>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(rename = "Receipt"))]
pub struct SubmittedEvaluation {
    #[serde(flatten)]
    pub key: JobKey,
    pub id: String,
    /// The last status that Nomad reported: `complete`, `failed`, or `pending` if it did not finish within seconds.
    pub status: String,
}
