//! Imbalance and coverage over the last day.

use serde::{Deserialize, Serialize};

use crate::domain::{MarkKind, Point};
use crate::ids::RunId;
use crate::time::Timestamp;

/// `GET /api/v1/timeline`. Each list is oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Timeline {
    /// When this server first read the cluster. Unset for a snapshot.
    pub began: Option<Timestamp>,
    /// Each holds until the next.
    pub points: Vec<Point>,
    pub marks: Vec<TimeMark>,
    /// Set if the marks from before then have been dropped for want of room.
    pub marked_since: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct TimeMark {
    pub at: Timestamp,
    pub kind: MarkKind,
    pub text: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<RunId>,
}
