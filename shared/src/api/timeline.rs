//! The timeline of imbalance and coverage over the last day.

use serde::{Deserialize, Serialize};

use crate::domain::{TimelineMarkKind, TimelinePoint};
use crate::ids::RunId;
use crate::time::Timestamp;

/// The output of `GET /api/v1/timeline`. Each list is sorted oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Timeline {
    /// When this server first read the cluster. Null for a snapshot.
    pub began: Option<Timestamp>,
    /// Each point's values apply until the next point.
    pub points: Vec<TimelinePoint>,
    pub marks: Vec<TimelineMark>,
    /// If there were too many marks to keep, the time before which they were dropped.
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
}
