//! What surrounds every page: where the picture comes from, and how far it can be trusted.

use serde::{Deserialize, Serialize};

use super::{Admission, Reads, Tone};
use crate::names::RunId;
use crate::time::Timestamp;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Frame {
    /// Empty until Nomad has answered once.
    pub region: String,
    pub regions: Vec<String>,
    pub feed: Feed,
    pub role: Role,
    pub admission: Admission,
    pub reads: Reads,
    pub notices: Vec<Notice>,
    /// The run that is under way, if any.
    pub running: Option<RunId>,
    /// It waits for an operator.
    pub paused: bool,
    /// A run has left a fence standing for longer than any move takes.
    pub stalled: bool,
    /// Where a browser finds Nomad's own UI, without a path.
    pub nomad_ui: Option<String>,
}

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "engine", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Must sign in before seeing anything.
    Stranger,
    /// The server has no write routes.
    ReadOnly,
    Viewer,
    Operator,
    /// May write without signing in, as in a demo that has no operator key.
    Guest,
}

impl Role {
    pub fn may_write(self) -> bool {
        matches!(self, Self::Operator | Self::Guest)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    pub id: String,
    pub tone: Tone,
    pub title: String,
    pub text: String,
    /// Shell commands that mend it, already quoted.
    pub commands: Vec<String>,
}
