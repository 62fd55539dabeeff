//! The kinds of event in the activity log.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "schema", schemars(rename = "HappeningKind"))]
pub enum ActivityEventKind {
    Placed,
    Stopped,
    Preempted,
    Failed,
    Lost,
    Drain,
    Joined,
    Removed,
}

impl ActivityEventKind {
    pub fn into_str(self) -> &'static str {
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
