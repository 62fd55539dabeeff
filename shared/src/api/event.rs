//! The events of the history.

use serde::{Deserialize, Serialize};

use super::{PageLink, TextSpan};
use crate::domain::{EventKind, Status};
use crate::ids::JobKey;
use crate::time::Timestamp;

/// The output of `GET /api/v1/events`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct EventList {
    /// The events, newest first.
    pub events: Vec<Event>,
    /// If there are older events, the value of `before` that lists them.
    pub before: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Event {
    /// An ID that is unique on this server. Another replica has other IDs.
    pub id: String,
    pub at: Timestamp,
    /// False if the event happened some time before `at`, while nothing was recorded.
    pub exact: bool,
    pub kind: EventKind,
    pub tone: Status,
    pub namespace: Option<String>,
    pub job: Option<String>,
    /// The node's name.
    pub node: Option<String>,
    pub message: String,
    /// The message, split into plain parts, links and times.
    pub spans: Vec<TextSpan>,
    /// The page of the gap, the run or the maintenance.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub link: Option<PageLink>,
}

/// Identifies a gap by names and a time, so that every replica finds it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct GapLink {
    #[serde(flatten)]
    pub key: JobKey,
    pub node: String,
    pub opened_at: Timestamp,
}
