//! The preview of a drain or a rolling maintenance, and the report of one that has begun.

use serde::{Deserialize, Serialize};

use super::Headline;
use crate::domain::{
    Consent, DrainEffect, LogLine, MaintenanceCommand, MaintenanceKind, MaintenanceRequest, MaintenanceStage, Method,
};
use crate::ids::{AllocId, JobKey, NodeId, RunId};
use crate::time::Timestamp;

/// The output of `plimsoll drain --json` and `GET /api/v1/maintenance-preview`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct MaintenancePreview {
    pub answer: Headline,
    /// The body that starts it.
    pub request: MaintenanceRequest,
    /// It can start with the consent in `request`.
    pub ready: bool,
    /// A sentence for each node that cannot be drained, whatever it runs.
    pub blockers: Vec<String>,
    /// How many allocations have each effect, worst first.
    pub effects: Vec<(DrainEffect, usize)>,
    /// The allocations that are stopped. Those that hold their node back come first.
    pub allocations: Vec<DrainedAllocRow>,
    pub consents: Vec<ConsentNeed>,
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct DrainedAllocRow {
    pub id: AllocId,
    pub name: String,
    #[serde(flatten)]
    pub key: JobKey,
    pub from: String,
    pub effect: DrainEffect,
    pub to: Option<String>,
    /// Plimsoll chooses the destination. Otherwise `to` is only one node that Nomad could choose.
    pub exact: bool,
    /// The risks that the operator must accept.
    pub consent: Vec<Consent>,
    /// It keeps its node from being drained, with the consent that was given.
    pub holds_back: bool,
    /// Sentences that explain its effect, or what is in the way.
    pub remark: String,
}

/// One consent that a preview needs: a risk for `accept`, or a job for `allow`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct ConsentNeed {
    #[serde(flatten)]
    pub subject: ConsentSubject,
    pub warning: String,
    pub given: bool,
    /// It means downtime or lost data, so a page has the operator type it.
    pub grave: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum ConsentSubject {
    Accept(Consent),
    Allow(String),
}

impl ConsentSubject {
    /// The name of the flag or the parameter, and its value.
    pub fn parameter(&self) -> (&'static str, &str) {
        match self {
            Self::Accept(risk) => ("accept", risk.word()),
            Self::Allow(job) => ("allow", job),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::VariantArray)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum MaintenanceState {
    Running,
    /// An operator or a problem has paused it, or its process has gone.
    Paused,
    Done,
    Stopped,
}

/// The output of `plimsoll maintenance status --id ID --json` and `GET /api/v1/maintenance/{id}`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct MaintenanceReport {
    pub id: RunId,
    pub kind: MaintenanceKind,
    pub state: MaintenanceState,
    pub answer: Headline,
    pub owner: String,
    pub reason: String,
    pub method: Method,
    /// The process that last drove it had a hand-over command, which a resume must pass again.
    pub has_command: bool,
    pub started_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    pub nodes: Vec<MaintenanceNode>,
    /// The run that is making moves now, that has paused it, or that has closed it.
    pub run: Option<RunId>,
    /// What an operator can do now, apart from saying that a node is done.
    pub choices: Vec<MaintenanceChoice>,
    /// Empty for a token that cannot read every namespace.
    pub log: Vec<LogLine>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct MaintenanceNode {
    pub id: NodeId,
    pub name: String,
    pub stage: MaintenanceStage,
    /// Its state in a few words.
    pub activity: String,
    /// It is drained, and waits for the command `done`.
    pub handed_over: bool,
    /// It is ineligible, and the maintenance will not make it eligible.
    pub left_ineligible: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct MaintenanceChoice {
    /// The body to send.
    pub command: MaintenanceCommand,
    pub label: String,
    pub effect: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct MaintenanceList {
    /// Newest first.
    pub maintenances: Vec<MaintenanceReport>,
}
