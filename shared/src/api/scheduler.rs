//! The scheduler's settings, and changes to them.

use serde::{Deserialize, Serialize};

use super::{Headline, PageLink};
use crate::domain::{SchedulerChange, Setting, Status};

/// The output of `GET /api/v1/scheduler`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct SchedulerPage {
    pub answer: Headline,
    /// The current settings. Empty if the token may not read them.
    pub settings: Vec<SettingReport>,
    pub pools: Vec<PoolReport>,
    /// The versions that the servers run.
    pub servers: Vec<String>,
    /// What those versions mean for the settings.
    pub remarks: Vec<SchedulerRemark>,
    /// The change to preview, if the URL asks for settings that differ from the current ones.
    pub proposal: Option<SchedulerProposal>,
    /// A link to a plan that makes the running allocations match the algorithm.
    pub rebalance: Option<PageLink>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct SettingReport {
    pub setting: Setting,
    pub value: String,
    /// What the value means for this cluster.
    pub meaning: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct PoolReport {
    pub name: String,
    pub nodes: usize,
    /// The algorithm that is in effect in the pool.
    pub algorithm: String,
    pub memory_oversubscription: String,
    /// The settings that the pool overrides.
    pub overrides: Vec<Setting>,
    pub meaning: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(rename = "Remark"))]
pub struct SchedulerRemark {
    pub tone: Status,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct SchedulerProposal {
    pub change: SchedulerChange,
    pub remarks: Vec<SchedulerRemark>,
    /// A `nomad` command that makes the same change. Null if the servers are too old for it.
    pub command: Option<String>,
}

/// The result of `POST /api/v1/scheduler`: a change that was made and read back, or a dry run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(rename = "Configured"))]
pub struct SchedulerChangeResult {
    pub changed: bool,
    /// After a dry run, the reason why the change would be refused.
    pub obstacle: Option<String>,
}
