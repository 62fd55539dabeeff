//! The page data that goes with [`crate::api::frame`].

use serde::{Deserialize, Serialize};

use crate::api::{Admission, Reads, Role};
use crate::domain::{Feed, Tone};
use crate::ids::RunId;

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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    pub id: String,
    pub tone: Tone,
    pub title: String,
    pub text: String,
    /// Shell commands that mend it, already quoted.
    pub commands: Vec<String>,
}
