//! The list of allocations, for a token that can read jobs but not nodes.

use serde::{Deserialize, Serialize};

use crate::api::{Activity, AllocBlock, Headline};

/// The allocations of one job, or on one node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AllocList {
    pub answer: Headline,
    pub allocations: Vec<PlacedAlloc>,
    pub activity: Activity,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlacedAlloc {
    #[serde(flatten)]
    pub block: AllocBlock,
    pub node: String,
}
