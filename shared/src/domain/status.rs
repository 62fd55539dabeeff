//! How current the cluster data is, and how good or bad a result is.

use serde::{Deserialize, Serialize};

use crate::time::Timestamp;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum Feed {
    #[default]
    Connecting,
    Streaming,
    Polling {
        why: String,
    },
    /// `since` is when the picture was last known to be right, if there is a picture.
    Away {
        since: Option<Timestamp>,
        cause: String,
    },
    Snapshot {
        taken_at: Timestamp,
    },
    Demo,
}

impl Feed {
    /// Whether the picture is as good as its source can give.
    pub fn is_current(&self) -> bool {
        !matches!(self, Self::Connecting | Self::Away { .. })
    }
}

/// Ordered worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Tone {
    Bad,
    Unknown,
    Warning,
    Busy,
    Good,
    Neutral,
}
