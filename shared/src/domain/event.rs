//! The kinds of event in the history.

use serde::{Deserialize, Serialize};

/// Stored format: the history keeps these names. The first word of each is its topic.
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
pub enum EventKind {
    GapOpened,
    /// An open gap has a new reason.
    GapChanged,
    GapClosed,
    NodeJoined,
    NodeIneligible,
    NodeDraining,
    NodeDrained,
    NodeDown,
    NodeReturned,
    NodeRemoved,
    JobDeployed,
    JobDeploymentFailed,
    JobScaled,
    JobStopped,
    FindingAppeared,
    FindingCleared,
    RunStarted,
    RunPaused,
    RunResumed,
    RunEnded,
    MaintenanceStarted,
    MaintenancePaused,
    MaintenanceResumed,
    MaintenanceEnded,
    SchedulerChanged,
    /// Recording has resumed after a time of which nothing is known.
    HistoryInterrupted,
}

impl EventKind {
    /// What the event is about, such as `gap` or `node`.
    pub fn topic(self) -> &'static str {
        self.into_str().split_once('_').map_or("", |(topic, _)| topic)
    }
}
