//! Whether a run may start, and what it would touch.

use serde::{Deserialize, Serialize};

use super::Tone;
use crate::ids::AllocId;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Preflight {
    /// No check has failed.
    pub ready: bool,
    pub checks: Vec<Check>,
    /// The allocations that would be stopped: those of the plan, without its stale moves.
    #[serde(default)]
    pub stops: Vec<AllocId>,
    /// The nodes that would be made ineligible, the longest first.
    pub fences: Vec<NodeFence>,
    /// The stops and the time that they take, the fences, and the work that they make for Nomad.
    pub touches: Vec<String>,
}

impl Preflight {
    pub fn failures(&self) -> impl Iterator<Item = &Check> {
        self.checks.iter().filter(|check| check.tone == Tone::Bad)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Check {
    pub topic: Topic,
    /// Only a bad one keeps the run from starting.
    pub tone: Tone,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    Rights,
    Expiry,
    Picture,
    Lock,
    Drains,
    Deployments,
    Moves,
    Health,
    Launches,
    Release,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct NodeFence {
    pub node: String,
    pub times: usize,
    /// In all, as estimated.
    pub millis: u64,
}
