//! The move of one allocation that an operator has picked.

use serde::{Deserialize, Serialize};

use super::Headline;
use crate::domain::{Method, Plan, PlanOffer};
use crate::ids::{AllocId, JobKey, NodeId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct MoveReport {
    pub answer: Headline,
    pub alloc: AllocId,
    pub label: String,
    #[serde(flatten)]
    pub key: JobKey,
    pub from: String,
    pub from_id: NodeId,
    /// The method that was asked for. A move that cannot start first is still made `stop-first`.
    pub method: Method,
    /// The plan with the one move, which lists the consent that it needs. Null if the move is not possible.
    pub plan: Option<Plan>,
    /// What `start-first` would do, if it was not asked for and is possible.
    pub offer: Option<PlanOffer>,
    /// The nodes that fit, best first. At most 100 are listed, and the chosen one.
    pub destinations: Vec<MoveDestination>,
    /// How many nodes fit in all.
    pub fitting: usize,
    /// The nodes that do not fit, grouped by reason, largest group first.
    pub refused: Vec<RefusedNodes>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct MoveDestination {
    pub id: NodeId,
    pub name: String,
    pub datacenter: String,
    /// The method that a move to this node would use.
    pub method: Method,
    pub before: AllocatedShares,
    pub after: AllocatedShares,
    /// What speaks against the node, a few words each.
    pub drawbacks: Vec<String>,
}

/// The shares of a node's resources that are allocated, from 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct AllocatedShares {
    pub cpu: f64,
    pub memory: f64,
}

/// Nodes that the allocation cannot go to, for the same reason.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct RefusedNodes {
    /// The reason in a few words.
    pub label: String,
    pub count: usize,
    /// The first 20 nodes, by name.
    pub nodes: Vec<RefusedNode>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct RefusedNode {
    pub id: NodeId,
    pub name: String,
    /// The reasons, as sentences.
    pub why: String,
}
