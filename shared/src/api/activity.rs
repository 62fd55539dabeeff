//! What has lately been placed, stopped, preempted and drained.

use serde::{Deserialize, Serialize};

use super::Span;
use crate::domain::{HappeningKind, Tone};
use crate::time::Timestamp;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Activity {
    /// Newest first.
    pub happenings: Vec<Happening>,
    /// When this server began to watch. Of the time before, Nomad tells only placements and drains.
    pub watched_since: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Happening {
    pub id: String,
    pub at: Timestamp,
    /// Otherwise it happened at some time before, while Nomad could not be read.
    pub exact: bool,
    pub kind: HappeningKind,
    pub sentence: Vec<Span>,
    /// How the work that it concerns is doing now.
    pub outcome: Option<(Tone, String)>,
}
