//! The result of a pre-flight: whether a run may start, and what it would change.

use serde::{Deserialize, Serialize};

use super::{Status, TemporaryVersions};
use crate::ids::AllocId;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Preflight {
    /// No check has failed.
    pub ready: bool,
    pub checks: Vec<PreflightCheck>,
    /// The allocations that would be stopped: those in the plan, except for moves that are out of date.
    #[serde(default)]
    pub stops: Vec<AllocId>,
    /// The nodes that would be made ineligible, longest total time first.
    pub fences: Vec<NodeFence>,
    /// The jobs that would get temporary versions.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub versions: Vec<TemporaryVersions>,
    /// Sentences that describe the stops and their duration, the fences, and the load that they put on Nomad.
    pub touches: Vec<String>,
}

impl Preflight {
    pub fn failures(&self) -> impl Iterator<Item = &PreflightCheck> {
        self.checks.iter().filter(|check| check.tone == Status::Bad)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(rename = "Check"))]
pub struct PreflightCheck {
    pub topic: PreflightTopic,
    /// The check's status. Only `bad` prevents the run from starting.
    pub tone: Status,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "schema", schemars(rename = "Topic"))]
pub enum PreflightTopic {
    Rights,
    Expiry,
    #[serde(rename = "picture")]
    ClusterState,
    Lock,
    Drains,
    Deployments,
    Moves,
    Health,
    Launches,
    Release,
    /// Whether Nomad would register the jobs of start-first moves again without restarting or changing anything.
    Rehearsal,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct NodeFence {
    pub node: String,
    pub times: usize,
    /// The estimated total time for which the node is ineligible.
    pub millis: u64,
}
