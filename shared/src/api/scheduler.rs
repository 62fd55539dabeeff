//! The scheduler's settings, and a change to them.

use serde::{Deserialize, Serialize};

use super::{Answer, Shortcut};
use crate::domain::{SchedulerChange, Setting, Tone};

/// `GET /api/v1/scheduler`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct SchedulerPage {
    pub answer: Answer,
    /// Empty where the token may not read them.
    pub settings: Vec<SettingReport>,
    pub pools: Vec<PoolReport>,
    /// The versions that the servers run.
    pub servers: Vec<String>,
    /// What those versions mean for the settings.
    pub remarks: Vec<Remark>,
    /// Set if the link asks for settings that differ from the present ones.
    pub proposal: Option<SchedulerProposal>,
    /// What brings running work in line with the algorithm.
    pub rebalance: Option<Shortcut>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct SettingReport {
    pub setting: Setting,
    pub value: String,
    /// In this cluster.
    pub meaning: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct PoolReport {
    pub name: String,
    pub nodes: usize,
    /// As in effect.
    pub algorithm: String,
    pub memory_oversubscription: String,
    /// The settings that the pool has of its own.
    pub overrides: Vec<Setting>,
    pub meaning: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Remark {
    pub tone: Tone,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct SchedulerProposal {
    pub change: SchedulerChange,
    pub remarks: Vec<Remark>,
    /// The same change by hand. Unset if the servers are too old for it.
    pub command: Option<String>,
}

/// The answer to a change that has been made and read back, or only tried.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Configured {
    pub changed: bool,
    /// After a dry run: why the change would be refused.
    pub obstacle: Option<String>,
}
