//! The data for the header and banners around every page: where the data comes from, and how reliable it is.

use serde::{Deserialize, Serialize};

use crate::api::{AuthStatus, ReadPermissions, Role};
use crate::domain::{Status, SyncStatus};
use crate::ids::RunId;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Chrome {
    /// The region's name. Empty until Nomad has answered once.
    pub region: String,
    pub regions: Vec<String>,
    #[serde(rename = "feed")]
    pub sync_status: SyncStatus,
    pub role: Role,
    #[serde(rename = "admission")]
    pub auth_status: AuthStatus,
    pub reads: ReadPermissions,
    /// Whether a link to the present moment will work later.
    pub has_history: bool,
    pub notices: Vec<Notice>,
    /// The run that is in progress, if any.
    pub running: Option<RunId>,
    /// The run is paused, and waits for an operator.
    pub paused: bool,
    /// A run has left a node fenced for longer than any move should need.
    pub stalled: bool,
    /// The domain, with its leading dot, that the name of every node ends in. Links leave it out.
    pub node_domain: Option<String>,
    /// The base URL of Nomad's UI.
    pub nomad_ui: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    pub id: String,
    pub tone: Status,
    pub title: String,
    pub text: String,
    /// Commands that fix the problem, already quoted for a shell.
    pub commands: Vec<String>,
}
