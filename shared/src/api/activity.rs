//! Recent activity: placements, stops, preemptions and drains.

use serde::{Deserialize, Serialize};

use super::Span;
use crate::domain::{HappeningKind, Tone};
use crate::time::Timestamp;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Activity {
    /// The events, newest first.
    #[serde(rename = "happenings")]
    pub happenings: Vec<Happening>,
    /// When this server started watching. Before that time, only placements and drains are known.
    pub watched_since: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Happening {
    pub id: String,
    pub at: Timestamp,
    /// False if the event happened some time before `at`, while Nomad could not be read.
    pub exact: bool,
    pub kind: HappeningKind,
    pub sentence: Vec<Span>,
    /// The current state of the allocations that the event is about.
    pub outcome: Option<(Tone, String)>,
}
