//! Imbalance and coverage over the last day.

use serde::{Deserialize, Serialize};

use crate::names::RunId;
use crate::time::Timestamp;

/// `GET /api/v1/timeline`. Each list is oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "engine", derive(schemars::JsonSchema))]
pub struct Timeline {
    /// When this server first read the cluster. Unset for a snapshot.
    pub began: Option<Timestamp>,
    /// Each holds until the next.
    pub points: Vec<Point>,
    pub marks: Vec<TimeMark>,
    /// Set if the marks from before then have been dropped for want of room.
    pub marked_since: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "engine", derive(schemars::JsonSchema))]
pub struct Point {
    pub at: Timestamp,
    /// Unset while Nomad could not be read, or only in part.
    pub level: Option<Level>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "engine", derive(schemars::JsonSchema))]
pub struct Level {
    /// How many points the furthest node lies from its pool's mean, in CPU or memory.
    pub imbalance: u32,
    /// Summed over the system jobs.
    pub covered: usize,
    pub expected: usize,
}

impl Level {
    pub fn missing(self) -> usize {
        self.expected.saturating_sub(self.covered)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "engine", derive(schemars::JsonSchema))]
pub struct TimeMark {
    pub at: Timestamp,
    pub kind: MarkKind,
    pub text: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<RunId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "engine", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum MarkKind {
    Drain,
    Down,
    Join,
    Run,
}

impl MarkKind {
    pub const ALL: [Self; 4] = [Self::Drain, Self::Down, Self::Join, Self::Run];

    pub fn word(self) -> &'static str {
        match self {
            Self::Drain => "drain",
            Self::Down => "down",
            Self::Join => "join",
            Self::Run => "rebalance",
        }
    }
}
