//! The page of a service or batch job: where its copies are, and where one more would fit.

use serde::{Deserialize, Serialize};

use super::Block;
use crate::domain::Tone;
use crate::ids::NodeId;

/// A node with copies of the job. Those with the most come first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Host {
    pub id: NodeId,
    pub name: String,
    pub copies: Vec<Block>,
}

/// How one group meets one `spread` block.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct SpreadReport {
    pub group: String,
    pub attribute: String,
    pub tone: Tone,
    pub verdict: String,
    pub shares: Vec<SpreadShare>,
}

/// A fair share is seldom a whole number, so any number from `least` to `most` meets it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct SpreadShare {
    pub value: String,
    /// Unset in an even spread.
    pub percent: Option<i64>,
    pub has: i64,
    pub least: i64,
    pub most: i64,
}
