//! A list of allocations: those of a job's launches, or what a token sees that can read jobs but not nodes.

use serde::{Deserialize, Serialize};

use crate::api::{Activity, AllocBlock, Headline};

/// The allocations of one job, or on one node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AllocList {
    pub answer: Headline,
    pub allocations: Vec<PlacedAlloc>,
    /// `None` for launches, whose list is their history.
    pub activity: Option<Activity>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlacedAlloc {
    #[serde(flatten)]
    pub block: AllocBlock,
    pub node: String,
}
