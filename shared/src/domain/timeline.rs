//! The points and marks that the timeline records.

use serde::{Deserialize, Serialize};

use crate::time::Timestamp;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(rename = "Point"))]
pub struct TimelinePoint {
    pub at: Timestamp,
    /// The values. Null while Nomad could not be read, or could be read only in part.
    pub level: Option<TimelineValues>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(rename = "Level"))]
pub struct TimelineValues {
    /// The largest distance of a node from its pool's average CPU or memory load, in percentage points.
    pub imbalance: u32,
    /// The covered nodes, summed over all system jobs.
    pub covered: usize,
    pub expected: usize,
}

impl TimelineValues {
    pub fn missing(self) -> usize {
        self.expected.saturating_sub(self.covered)
    }
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "schema", schemars(rename = "MarkKind"))]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum TimelineMarkKind {
    Drain,
    Down,
    Join,
    #[strum(serialize = "rebalance")]
    Run,
}
