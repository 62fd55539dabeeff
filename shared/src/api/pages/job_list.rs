//! The job and allocation lists, for a token that can read jobs but not nodes.

use serde::{Deserialize, Serialize};

use crate::api::{Activity, AllocBlock, Headline};
use crate::ids::JobKey;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobList {
    pub answer: Headline,
    pub jobs: Vec<JobRow>,
    pub activity: Activity,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobRow {
    pub key: JobKey,
    pub kind: String,
    pub running: usize,
    /// The number of nodes that the running allocations are on.
    pub nodes: usize,
    /// A summary of the allocations that are not running, such as `1 pending, 2 not placed`.
    pub others: String,
}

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
