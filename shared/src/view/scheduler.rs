//! The scheduler's settings, and a change to them.

use serde::{Deserialize, Serialize};

use super::{Answer, Shortcut, Tone};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "engine", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Setting {
    Algorithm,
    PreemptSystem,
    PreemptSysbatch,
    PreemptService,
    PreemptBatch,
    MemoryOversubscription,
}

impl Setting {
    /// Those that Plimsoll can change.
    pub const CHANGEABLE: [Self; 5] =
        [Self::Algorithm, Self::PreemptSystem, Self::PreemptSysbatch, Self::PreemptService, Self::PreemptBatch];

    pub fn all() -> impl Iterator<Item = Self> {
        Self::CHANGEABLE.into_iter().chain([Self::MemoryOversubscription])
    }

    /// Its name in a link.
    pub fn word(self) -> &'static str {
        match self {
            Self::Algorithm => "algorithm",
            Self::PreemptSystem => "preempt_system",
            Self::PreemptSysbatch => "preempt_sysbatch",
            Self::PreemptService => "preempt_service",
            Self::PreemptBatch => "preempt_batch",
            Self::MemoryOversubscription => "memory_oversubscription",
        }
    }

    /// Its name within a sentence.
    pub fn label(self) -> &'static str {
        match self {
            Self::Algorithm => "the algorithm",
            Self::PreemptSystem => "preemption by system jobs",
            Self::PreemptSysbatch => "preemption by sysbatch jobs",
            Self::PreemptService => "preemption by service jobs",
            Self::PreemptBatch => "preemption by batch jobs",
            Self::MemoryOversubscription => "memory oversubscription",
        }
    }

    /// Its path in Nomad's object.
    pub fn field(self) -> &'static str {
        match self {
            Self::Algorithm => "SchedulerAlgorithm",
            Self::PreemptSystem => "PreemptionConfig.SystemSchedulerEnabled",
            Self::PreemptSysbatch => "PreemptionConfig.SysBatchSchedulerEnabled",
            Self::PreemptService => "PreemptionConfig.ServiceSchedulerEnabled",
            Self::PreemptBatch => "PreemptionConfig.BatchSchedulerEnabled",
            Self::MemoryOversubscription => "MemoryOversubscriptionEnabled",
        }
    }

    pub fn choices(self) -> [&'static str; 2] {
        if self == Self::Algorithm { ["binpack", "spread"] } else { [false, true].map(Self::switch) }
    }

    pub fn switch(is_on: bool) -> &'static str {
        if is_on { "on" } else { "off" }
    }
}

/// `GET /api/v1/scheduler`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "engine", derive(schemars::JsonSchema))]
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
#[cfg_attr(feature = "engine", derive(schemars::JsonSchema))]
pub struct SettingReport {
    pub setting: Setting,
    pub value: String,
    /// In this cluster.
    pub meaning: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "engine", derive(schemars::JsonSchema))]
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
#[cfg_attr(feature = "engine", derive(schemars::JsonSchema))]
pub struct Remark {
    pub tone: Tone,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "engine", derive(schemars::JsonSchema))]
pub struct SchedulerProposal {
    pub change: SchedulerChange,
    pub remarks: Vec<Remark>,
    /// The same change by hand. Unset if the servers are too old for it.
    pub command: Option<String>,
}

/// The body of `POST /api/v1/scheduler`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "engine", derive(schemars::JsonSchema))]
pub struct SchedulerChange {
    pub region: String,
    /// Of the settings that the operator saw. The change is made only if they still stand there.
    pub index: u64,
    pub edits: Vec<Edit>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "engine", derive(schemars::JsonSchema))]
pub struct Edit {
    pub setting: Setting,
    pub from: String,
    pub to: String,
}

/// The answer to a change that has been made and read back, or only tried.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "engine", derive(schemars::JsonSchema))]
pub struct Configured {
    pub changed: bool,
    /// After a dry run: why the change would be refused.
    pub obstacle: Option<String>,
}
