//! Where the allocations of a service or batch job are, and how well they meet its `spread` blocks.

use serde::{Deserialize, Serialize};

use super::AllocBlock;
use crate::domain::Status;
use crate::ids::NodeId;

/// A node, with the job's allocations on it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct JobNode {
    pub id: NodeId,
    pub name: String,
    #[serde(rename = "copies")]
    pub allocs: Vec<AllocBlock>,
}

/// How well one task group meets one `spread` block.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct SpreadReport {
    pub group: String,
    pub attribute: String,
    pub tone: Status,
    pub verdict: String,
    pub shares: Vec<SpreadShare>,
}

/// The allocations on one value of the spread attribute. The target is rarely a whole number, so any count from
/// `least` to `most` meets it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct SpreadShare {
    pub value: String,
    /// The target percentage. Null for an even spread.
    pub percent: Option<i64>,
    pub has: i64,
    pub least: i64,
    pub most: i64,
}
