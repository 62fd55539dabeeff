//! What has lately been placed, stopped, preempted and drained.

use serde::{Deserialize, Serialize};

use super::{Destination, Tone};
use crate::time::Timestamp;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Activity {
    /// Newest first.
    pub happenings: Vec<Happening>,
    /// When this server began to watch. Of the time before, Nomad tells only placements and drains.
    pub watched_since: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HappeningKind {
    Placed,
    Stopped,
    Preempted,
    Failed,
    Lost,
    Drain,
    Joined,
    Removed,
}

impl HappeningKind {
    pub fn word(self) -> &'static str {
        match self {
            Self::Placed => "placed",
            Self::Stopped => "stopped",
            Self::Preempted => "preempted",
            Self::Failed => "failed",
            Self::Lost => "lost",
            Self::Drain => "drain",
            Self::Joined => "joined",
            Self::Removed => "removed",
        }
    }
}

/// A stretch of a sentence, which may be a link.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    pub text: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub to: Option<Destination>,
}

impl Span {
    pub fn node(name: &str) -> Self {
        Self { text: name.to_owned(), to: Some(Destination::Node(name.to_owned())) }
    }
}

impl From<&str> for Span {
    fn from(text: &str) -> Self {
        Self { text: text.to_owned(), to: None }
    }
}
