//! Stored format: what an operator approves for a drain or a rolling maintenance, and the commands that control one.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Consent, Method};
use crate::ids::NodeId;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum MaintenanceKind {
    /// Empty all the nodes together, and leave them ineligible.
    Drain,
    /// Empty each node in turn, hand it over to the operator, and return it to service.
    #[default]
    Rolling,
}

impl MaintenanceKind {
    pub fn noun(self) -> &'static str {
        match self {
            Self::Drain => "drain",
            Self::Rolling => "maintenance",
        }
    }
}

/// What an operator approves. Each node's moves are planned when its turn comes, within this consent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct MaintenanceRequest {
    pub region: String,
    /// The nodes, in the order in which they are tried.
    pub nodes: Vec<NamedNode>,
    pub options: MaintenanceOptions,
}

impl MaintenanceRequest {
    /// More nodes would not fit in one Nomad Variable.
    pub const MAX_NODES: usize = 300;
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct NamedNode {
    pub id: NodeId,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
// A misspelt `method` would otherwise mean stop-first.
#[serde(default, deny_unknown_fields)]
pub struct MaintenanceOptions {
    pub kind: MaintenanceKind,
    /// Why the nodes are drained. It is written to Nomad's drain meta.
    pub reason: String,
    pub method: Method,
    /// The risks that are accepted for every allocation.
    pub accept: BTreeSet<Consent>,
    /// The jobs and allocations whose every risk is accepted.
    pub allow: Vec<String>,
    /// How long a node's drain waits for batch allocations.
    pub deadline_seconds: u64,
    /// The most nodes that are out of service at the same time.
    pub parallel: usize,
    /// How long a node must stay ready after its hand-over, unless it was seen to go down and come back.
    pub min_ready_seconds: u64,
    /// How long a node gets to return after its hand-over, and its jobs to become healthy.
    pub return_timeout_seconds: u64,
    /// Whether a rolling maintenance closes with a rebalance.
    pub rebalance: bool,
}

impl MaintenanceOptions {
    pub const MAX_PARALLEL: usize = 16;
    pub const MAX_REASON_LENGTH: usize = 200;

    pub fn deadline(&self) -> Duration {
        Duration::from_secs(self.deadline_seconds)
    }

    pub fn min_ready_time(&self) -> Duration {
        Duration::from_secs(self.min_ready_seconds)
    }

    pub fn return_timeout(&self) -> Duration {
        Duration::from_secs(self.return_timeout_seconds)
    }
}

impl Default for MaintenanceOptions {
    fn default() -> Self {
        Self {
            kind: MaintenanceKind::default(),
            reason: String::new(),
            method: Method::default(),
            accept: BTreeSet::new(),
            allow: Vec::new(),
            deadline_seconds: 3_600,
            parallel: 1,
            // Nomad takes up to 30 s to notice that a node of a small cluster has begun to reboot.
            min_ready_seconds: 45,
            return_timeout_seconds: 900,
            rebalance: true,
        }
    }
}

/// Where a node is in a maintenance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum MaintenanceStage {
    InProgress,
    Waiting,
    Done,
    Skipped,
}

impl MaintenanceStage {
    pub fn label(self) -> &'static str {
        match self {
            Self::InProgress => "in maintenance",
            Self::Waiting => "waiting",
            Self::Done => "done",
            Self::Skipped => "skipped",
        }
    }
}

/// What an operator can tell a maintenance.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(tag = "command", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum MaintenanceCommand {
    Pause,
    /// Go on, with this further consent.
    Resume {
        #[serde(default)]
        accept: Vec<Consent>,
        #[serde(default)]
        allow: Vec<String>,
    },
    Stop,
    /// The work on this node is done, so it can return to service.
    Done {
        node: String,
    },
    /// Go on without this node, and leave it as it is.
    Skip {
        node: String,
    },
}

/// What a guided drain does to one allocation, worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum DrainEffect {
    /// It is stopped and not replaced, as a batch allocation is at the deadline.
    Lost,
    /// No other node can run it, so it is down until its node returns.
    WaitsForNode,
    /// It stops before its replacement starts.
    Dip,
    /// Its replacement is healthy before it stops.
    NoDowntime,
}

impl DrainEffect {
    pub const ALL: [Self; 4] = [Self::Lost, Self::WaitsForNode, Self::Dip, Self::NoDowntime];

    pub fn label(self) -> &'static str {
        match self {
            Self::Lost => "lost",
            Self::WaitsForNode => "waits for its node",
            Self::Dip => "stops before its replacement starts",
            Self::NoDowntime => "moves with no downtime",
        }
    }
}
