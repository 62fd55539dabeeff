//! The page data that goes with [`crate::api::frame`].

use serde::{Deserialize, Serialize};

use crate::api::{Admission, Reads, Role};
use crate::domain::{Feed, Tone};
use crate::ids::RunId;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Frame {
    /// The region's name. Empty until Nomad has answered once.
    pub region: String,
    pub regions: Vec<String>,
    #[serde(rename = "feed")]
    pub feed: Feed,
    pub role: Role,
    #[serde(rename = "admission")]
    pub admission: Admission,
    pub reads: Reads,
    pub notices: Vec<Notice>,
    /// The run that is in progress, if any.
    pub running: Option<RunId>,
    /// The run is paused, and waits for an operator.
    pub paused: bool,
    /// A run has left a node fenced for longer than any move should need.
    pub stalled: bool,
    /// The base URL of Nomad's UI.
    pub nomad_ui: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    pub id: String,
    pub tone: Tone,
    pub title: String,
    pub text: String,
    /// Commands that fix the problem, already quoted for a shell.
    pub commands: Vec<String>,
}
