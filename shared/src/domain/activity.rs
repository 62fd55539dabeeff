//! The kinds of event in the activity log.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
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
