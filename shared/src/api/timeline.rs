//! The timeline of imbalance and coverage.

use serde::{Deserialize, Serialize};

use super::GapLink;
use crate::domain::{TimelineMarkKind, TimelinePoint};
use crate::ids::RunId;
use crate::time::{Period, Timestamp};

/// The output of `GET /api/v1/timeline`. Each list is sorted oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Timeline {
    /// When the history starts. Null if there is none, as for a snapshot.
    pub began: Option<Timestamp>,
    /// When the range starts. Null if there is no history.
    pub from: Option<Timestamp>,
    /// When the range ends. Null if it goes on to the present.
    pub to: Option<Timestamp>,
    /// Each point's values apply until the next point.
    pub points: Vec<TimelinePoint>,
    /// The times in the range that were not recorded, because Plimsoll or Nomad was away.
    pub unknown: Vec<Period>,
    pub marks: Vec<TimelineMark>,
    /// If the range has too many marks, the time before which they are left out.
    pub marked_since: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(rename = "TimeMark"))]
pub struct TimelineMark {
    pub at: Timestamp,
    pub kind: TimelineMarkKind,
    pub text: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<RunId>,
    /// The first of the gaps that the mark stands for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gap: Option<GapLink>,
}
