//! How current the cluster data is, and how good or bad a result is.

use serde::{Deserialize, Serialize};

use crate::time::Timestamp;

/// Where the cluster state comes from, and whether it is being kept up to date.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum SyncStatus {
    #[default]
    Connecting,
    Streaming,
    Polling {
        why: String,
    },
    /// Nomad cannot be read. `since` is when the data was last known to be current, if there is any data.
    #[serde(rename = "away")]
    Unreachable {
        since: Option<Timestamp>,
        cause: String,
    },
    Snapshot {
        taken_at: Timestamp,
    },
    /// The state was rebuilt from the history.
    Past {
        at: Timestamp,
    },
    Demo,
}

impl SyncStatus {
    /// Whether the data is as current as its source allows.
    pub fn is_current(&self) -> bool {
        !matches!(self, Self::Connecting | Self::Unreachable { .. })
    }
}

/// How good or bad something is. It decides the colour on a page. The variants are ordered worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "schema", schemars(rename = "Tone"))]
pub enum Status {
    Bad,
    Unknown,
    Warning,
    Busy,
    Good,
    Neutral,
}
