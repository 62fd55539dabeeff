//! The page of a service or batch job: where its copies are, and where one more would fit.

use serde::{Deserialize, Serialize};

use super::{Activity, Answer, Block, Cells, FitReport, Tone};
use crate::names::{JobKey, NodeId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobPage {
    pub answer: Answer,
    pub key: JobKey,
    /// Its copies are stacked or off a spread, and a plan may move them.
    pub uneven: bool,
    /// The nodes of its pool and datacenters, and any other that has a copy.
    pub cells: Cells,
    pub hosts: Vec<Host>,
    pub spreads: Vec<SpreadReport>,
    pub fit: FitReport,
    pub activity: Activity,
}

/// A node with copies of the job. Those with the most come first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "engine", derive(schemars::JsonSchema))]
pub struct Host {
    pub id: NodeId,
    pub name: String,
    pub copies: Vec<Block>,
}

/// How one group meets one `spread` block.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "engine", derive(schemars::JsonSchema))]
pub struct SpreadReport {
    pub group: String,
    pub attribute: String,
    pub tone: Tone,
    pub verdict: String,
    pub shares: Vec<SpreadShare>,
}

/// A fair share is seldom a whole number, so any number from `least` to `most` meets it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "engine", derive(schemars::JsonSchema))]
pub struct SpreadShare {
    pub value: String,
    /// Unset in an even spread.
    pub percent: Option<i64>,
    pub has: i64,
    pub least: i64,
    pub most: i64,
}
