//! Nomad's scheduler settings, and a change to them.

use serde::{Deserialize, Serialize};
use strum::VariantArray;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum Setting {
    Algorithm,
    PreemptSystem,
    PreemptSysbatch,
    PreemptService,
    PreemptBatch,
    MemoryOversubscription,
}

impl Setting {
    /// The settings that Plimsoll can change.
    pub const CHANGEABLE: [Self; 5] =
        [Self::Algorithm, Self::PreemptSystem, Self::PreemptSysbatch, Self::PreemptService, Self::PreemptBatch];

    pub fn all() -> impl Iterator<Item = Self> {
        Self::VARIANTS.iter().copied()
    }

    /// The setting's name for use in a sentence.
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

    /// The setting's field in Nomad's scheduler configuration.
    pub fn nomad_field(self) -> &'static str {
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
        if self == Self::Algorithm { ["binpack", "spread"] } else { [false, true].map(Self::on_off) }
    }

    pub fn on_off(is_on: bool) -> &'static str {
        if is_on { "on" } else { "off" }
    }
}

/// The body of `POST /api/v1/scheduler`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct SchedulerChange {
    pub region: String,
    /// The modify index of the settings that the operator saw. The change is refused if they have changed since.
    pub index: u64,
    pub edits: Vec<SettingEdit>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(rename = "Edit"))]
pub struct SettingEdit {
    pub setting: Setting,
    pub from: String,
    pub to: String,
}
