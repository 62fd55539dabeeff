//! Stored format: the events of the history. Never rename a variant or a field, and give a new field a default.

use plimsoll_cluster::model::{Resources, TaskEvent};
use plimsoll_shared::domain::{EventKind, MaintenanceKind, Outcome, ReasonKind, SchedulingStatus, SettingEdit};
use plimsoll_shared::ids::{JobKey, RunId};
use plimsoll_shared::time::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{maintenance, run};

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub at: Timestamp,
    /// False if the event happened some time before `at`, while nothing was recorded.
    pub is_exact: bool,
    pub job: Option<JobKey>,
    /// The node's name.
    pub node: Option<String>,
    pub detail: Detail,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[rustfmt::skip]
pub enum Detail {
    /// `since` is earlier than the event if the job was first given time to start.
    GapOpened { since: Timestamp, causes: GapCauses },
    GapChanged { opened_at: Timestamp, causes: GapCauses },
    /// `opened_at` is the time of the gap's first event, and `since` is as in that event. `ended_at` is earlier than
    /// the event if the ending first had to last.
    GapClosed { opened_at: Timestamp, since: Timestamp, ended_at: Timestamp, ending: GapEnding },

    NodeJoined,
    NodeIneligible,
    /// `by` is known only for a drain by Plimsoll.
    NodeDraining { by: Option<String> },
    NodeDrained { was_cancelled: bool },
    NodeDown { status: SchedulingStatus },
    NodeReturned { status: SchedulingStatus },
    NodeRemoved,

    JobDeployed { version: u64 },
    JobDeploymentFailed { version: Option<u64> },
    JobScaled { version: u64, groups: Vec<ScaledGroup> },
    JobStopped { was_purged: bool },

    FindingAppeared(FindingTopic),
    FindingCleared(FindingTopic),

    RunStarted { id: RunId, by: String, moves: usize },
    RunPaused { id: RunId, why: run::Reason },
    RunResumed { id: RunId },
    RunEnded { id: RunId, outcome: Outcome, why: run::Reason },

    MaintenanceStarted { id: RunId, by: String, kind: MaintenanceKind, nodes: usize },
    MaintenancePaused { id: RunId, pause: maintenance::Pause },
    MaintenanceResumed { id: RunId },
    MaintenanceEnded { id: RunId, done: usize, nodes: usize, stopped_by: Option<String> },

    SchedulerChanged { edits: Vec<SettingEdit>, is_paused: Option<bool> },
    HistoryInterrupted { since: Timestamp, cause: Interruption },
}

impl Detail {
    pub fn kind(&self) -> EventKind {
        match self {
            Self::GapOpened { .. } => EventKind::GapOpened,
            Self::GapChanged { .. } => EventKind::GapChanged,
            Self::GapClosed { .. } => EventKind::GapClosed,
            Self::NodeJoined => EventKind::NodeJoined,
            Self::NodeIneligible => EventKind::NodeIneligible,
            Self::NodeDraining { .. } => EventKind::NodeDraining,
            Self::NodeDrained { .. } => EventKind::NodeDrained,
            Self::NodeDown { .. } => EventKind::NodeDown,
            Self::NodeReturned { .. } => EventKind::NodeReturned,
            Self::NodeRemoved => EventKind::NodeRemoved,
            Self::JobDeployed { .. } => EventKind::JobDeployed,
            Self::JobDeploymentFailed { .. } => EventKind::JobDeploymentFailed,
            Self::JobScaled { .. } => EventKind::JobScaled,
            Self::JobStopped { .. } => EventKind::JobStopped,
            Self::FindingAppeared(_) => EventKind::FindingAppeared,
            Self::FindingCleared(_) => EventKind::FindingCleared,
            Self::RunStarted { .. } => EventKind::RunStarted,
            Self::RunPaused { .. } => EventKind::RunPaused,
            Self::RunResumed { .. } => EventKind::RunResumed,
            Self::RunEnded { .. } => EventKind::RunEnded,
            Self::MaintenanceStarted { .. } => EventKind::MaintenanceStarted,
            Self::MaintenancePaused { .. } => EventKind::MaintenancePaused,
            Self::MaintenanceResumed { .. } => EventKind::MaintenanceResumed,
            Self::MaintenanceEnded { .. } => EventKind::MaintenanceEnded,
            Self::SchedulerChanged { .. } => EventKind::SchedulerChanged,
            Self::HistoryInterrupted { .. } => EventKind::HistoryInterrupted,
        }
    }
}

impl Event {
    /// For the last event of a gap, when the gap ended.
    pub fn gap_ended_at(&self) -> Option<Timestamp> {
        if let Detail::GapClosed { ended_at, .. } = self.detail { Some(ended_at) } else { None }
    }

    /// For an event of a gap, the time of the gap's first event. With the job and the node, it identifies the gap.
    pub fn gap_opened_at(&self) -> Option<Timestamp> {
        match self.detail {
            Detail::GapOpened { .. } => Some(self.at),
            Detail::GapChanged { opened_at, .. } | Detail::GapClosed { opened_at, .. } => Some(opened_at),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GapCauses {
    pub reasons: Vec<GapReason>,
    /// If the node is out of capacity: the jobs that were placed there just before, the likeliest cause first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub arrivals: Vec<Arrival>,
}

/// A reason for a gap, reduced to what can be said without the cluster. It never has the value of a node's meta.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GapReason {
    pub kind: ReasonKind,
    /// The driver, volume, device, network or port that the job asks for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shortage: Option<Shortage>,
    /// The job that has the port.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub holder: Option<JobKey>,
    /// What the failing task last reported.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task_event: Option<TaskEvent>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shortage {
    pub needs: i64,
    pub free: i64,
}

/// The allocations of one job version that were placed on a node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Arrival {
    pub job: JobKey,
    pub version: Option<u64>,
    pub size: Resources,
    /// When the last of them was placed.
    pub at: Timestamp,
}

/// The allocations of one job that ended on a node while a gap was open there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Departure {
    pub job: JobKey,
    pub size: Resources,
    /// When the last of them ended.
    pub at: Timestamp,
    /// False if that was some time before `at`, while nothing was recorded.
    pub is_exact: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GapEnding {
    /// The job runs on the node.
    Started(GapFix),
    /// The job's datacenters, pool or constraints no longer include the node.
    Excluded,
    NodeUnavailable(SchedulingStatus),
    NodeRemoved,
    JobStopped,
}

/// What is known of why a job could start. It may be nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct GapFix {
    /// The run that freed capacity on the node, and who started it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<(RunId, String)>,
    /// Who had the job evaluated through this server.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evaluated_by: Option<String>,
    /// The job's version, if it was deployed while the gap was open.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub new_version: Option<u64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub departures: Vec<Departure>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScaledGroup {
    pub name: String,
    pub from: usize,
    pub to: usize,
}

/// What a finding says about one job, one node, one pool or the region. A `String` is the name of a pool.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FindingTopic {
    /// A service has no working allocation.
    Down,
    BelowCount,
    Blocked,
    SysbatchFailed,
    NoMatchingNode,
    LeftoverPin,
    CannotPreempt,
    Stacked,
    InOneDatacenter,
    GroupsNotSpread,
    Drifted,
    OffAffinity,
    OffSpread,
    IdleNode,
    Imbalance(String),
    NoHeadroom(String),
    PoolOverride(String),
    UnsupportedSettings,
}

/// Why nothing was recorded for a while.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Interruption {
    NotRunning,
    NomadUnreachable,
    WriteFailed,
}
