//! Recent activity: placements, stops, preemptions and drains.

use serde::{Deserialize, Serialize};

use super::TextSpan;
use crate::domain::{ActivityEventKind, Status};
use crate::time::Timestamp;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Activity {
    /// The events, newest first.
    #[serde(rename = "happenings")]
    pub events: Vec<ActivityEvent>,
    /// When this server started watching. Before that time, only placements and drains are known.
    pub watched_since: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(rename = "Happening"))]
pub struct ActivityEvent {
    pub id: String,
    pub at: Timestamp,
    /// False if the event happened some time before `at`, while Nomad could not be read.
    pub exact: bool,
    pub kind: ActivityEventKind,
    pub sentence: Vec<TextSpan>,
    /// The current state of the allocations that the event is about.
    pub outcome: Option<(Status, String)>,
}
