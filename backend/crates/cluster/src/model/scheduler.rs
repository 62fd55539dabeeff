//! The scheduler configuration of a region, and the overrides of node pools.

use plimsoll_shared::domain::Setting;
use serde::{Deserialize, Serialize};

use super::JobKind;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SchedulerConfiguration {
    pub algorithm: Algorithm,
    pub system_jobs_preempt: bool,
    #[serde(default)]
    pub sysbatch_jobs_preempt: bool,
    #[serde(default)]
    pub service_jobs_preempt: bool,
    #[serde(default)]
    pub batch_jobs_preempt: bool,
    /// Whether memory oversubscription is on. `None` in a snapshot that did not record it.
    #[serde(default)]
    pub oversubscribes_memory: Option<bool>,
    /// `PauseEvalBroker`: whether the scheduler has stopped processing evaluations.
    pub paused: bool,
    /// `NodeLimitForFeasibilityChecks`: how many nodes are scored for a group with an affinity or a spread.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node_limit: Option<usize>,
    /// The Raft index of the last change to the configuration.
    #[serde(default)]
    pub index: u64,
}

impl SchedulerConfiguration {
    pub fn allows_preemption_by(self, kind: JobKind) -> bool {
        match kind {
            JobKind::System => self.system_jobs_preempt,
            JobKind::Sysbatch => self.sysbatch_jobs_preempt,
            JobKind::Service => self.service_jobs_preempt,
            JobKind::Batch => self.batch_jobs_preempt,
            JobKind::Other => false,
        }
    }

    /// Returns a setting's value: one of its choices, or `unknown`.
    pub fn value(self, setting: Setting) -> &'static str {
        match setting {
            Setting::Algorithm => self.algorithm.as_str(),
            Setting::MemoryOversubscription => self.oversubscribes_memory.map_or("unknown", Setting::on_off),
            preemption => Setting::on_off(self.allows_preemption_by(JobKind::of_preemption_setting(preemption))),
        }
    }

    pub fn set(&mut self, setting: Setting, value: &str) {
        let is_on = value == Setting::on_off(true);
        match setting {
            Setting::Algorithm => self.algorithm = Algorithm::from_name(value),
            Setting::PreemptSystem => self.system_jobs_preempt = is_on,
            Setting::PreemptSysbatch => self.sysbatch_jobs_preempt = is_on,
            Setting::PreemptService => self.service_jobs_preempt = is_on,
            Setting::PreemptBatch => self.batch_jobs_preempt = is_on,
            Setting::MemoryOversubscription => self.oversubscribes_memory = Some(is_on),
        }
    }
}

impl JobKind {
    pub fn of_preemption_setting(setting: Setting) -> Self {
        match setting {
            Setting::PreemptSystem => Self::System,
            Setting::PreemptSysbatch => Self::Sysbatch,
            Setting::PreemptService => Self::Service,
            Setting::PreemptBatch => Self::Batch,
            Setting::Algorithm | Setting::MemoryOversubscription => Self::Other,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Algorithm {
    #[default]
    Binpack,
    Spread,
    Other,
}

impl Algorithm {
    pub fn from_name(name: &str) -> Self {
        [Self::Binpack, Self::Spread].into_iter().find(|known| known.as_str() == name).unwrap_or(Self::Other)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Binpack => "binpack",
            Self::Spread => "spread",
            Self::Other => "unknown",
        }
    }
}

/// A node pool's overrides of the region's scheduler configuration. They require Nomad Enterprise.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PoolSettings {
    pub algorithm: Option<Algorithm>,
    pub oversubscribes_memory: Option<bool>,
}
