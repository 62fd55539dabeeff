//! The points, marks and ranges of the timeline.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::time::Timestamp;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(rename = "Point"))]
pub struct TimelinePoint {
    pub at: Timestamp,
    /// The values. Null for a time that was not recorded, or in which Nomad could be read only in part.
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
    Gap,
    Drain,
    Down,
    Join,
    #[strum(serialize = "rebalance")]
    Run,
}

/// How much time the timeline shows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, strum::Display, strum::EnumString, strum::VariantArray)]
#[strum(ascii_case_insensitive)]
pub enum TimelineRange {
    #[strum(serialize = "1h")]
    Hour,
    #[strum(serialize = "6h")]
    SixHours,
    #[default]
    #[strum(to_string = "1d", serialize = "24h")]
    Day,
    #[strum(serialize = "7d")]
    Week,
    #[strum(serialize = "all")]
    All,
}

impl TimelineRange {
    /// `None` for the entire history.
    pub fn length(self) -> Option<Duration> {
        Some(Duration::from_hours(match self {
            Self::Hour => 1,
            Self::SixHours => 6,
            Self::Day => 24,
            Self::Week => 7 * 24,
            Self::All => return None,
        }))
    }
}
