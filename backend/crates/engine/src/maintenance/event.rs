//! The events of a maintenance's log, and its reasons for waiting or pausing. They are stored, so never rename a
//! variant or a field.

use plimsoll_cluster::model::NotPlannable;
use plimsoll_cluster::side_effects::SideEffect;
use plimsoll_shared::domain::{Consent, SchedulingStatus};
use plimsoll_shared::ids::{AllocName, JobKey, RunId};
use plimsoll_shared::time::Timestamp;
use serde::{Deserialize, Serialize};

use crate::plan::AllocProblem;
use crate::run::{self, Sample};

const MAX_NAMES: usize = 6;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LogEntry {
    pub at: Timestamp,
    pub event: Event,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[rustfmt::skip]
pub enum Event {
    Approved { by: String, nodes: usize },
    Waiting { why: Reason },
    Pausing { why: Reason },
    Paused { by: String },
    Resumed { by: String, accept: Vec<Consent>, allow: Vec<String> },
    Stopping { by: String },
    Skipped { node: String, by: String },
    TakenOver,
    #[serde(rename = "closed")]
    MadeIneligible { nodes: Sample<String> },
    Moved { run: RunId, allocs: usize },
    LeftToDrain { allocs: Sample<AllocName> },
    Draining { nodes: Sample<String> },
    Forcing { allocs: Sample<AllocName> },
    Drained { nodes: Sample<String> },
    HandedBack { node: String, by: String },
    #[serde(rename = "opened")]
    MadeEligible { node: String },
    Returned { node: String },
    KeptIneligible { node: String },
    Rebalanced { run: RunId, allocs: usize },
}

/// Why a maintenance waits or pauses.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[rustfmt::skip]
pub enum Reason {
    NotPlannable { cause: NotPlannable },
    /// `holder` is a subject for "holds the lock".
    Locked { holder: String },
    RequestFailed { error: String },

    NodeGone { node: String },
    NodeUnavailable { node: String, status: SchedulingStatus },
    NodeOptedOut { node: String },
    OtherDrain { node: String },
    #[serde(rename = "closed_by_others")]
    MadeIneligibleByOthers { node: String },
    #[serde(rename = "opened_by_others")]
    MadeEligibleByOthers { node: String },
    SideEffect { node: String, effect: SideEffect },
    NeedsConsent { alloc: AllocName, node: String, risks: Vec<Consent> },
    Forbidden { alloc: AllocName, node: String, problem: AllocProblem },
    /// The allocation's job is being deployed or is not healthy, which should soon be over.
    CannotStartFirstYet { alloc: AllocName },

    RunNotStarted { error: String },
    RunEnded { run: RunId, why: Box<run::Reason> },
    RunDidHarm { run: RunId },
    TooManyRuns,
    BatchRunning { alloc: AllocName, node: String },
    StillRunning { alloc: AllocName, node: String },
    DrainNotComplete { node: String },
    GroupNotHealthy { job: JobKey, group: String },

    CommandFailed { node: String, error: String },
    NotBack { node: String },
    JustBack { node: String },
    SystemJobMissing { job: JobKey, node: String },
}

impl Reason {
    /// The job that the operator can name to make the maintenance go on regardless.
    pub fn job_to_allow(&self) -> Option<&JobKey> {
        match self {
            Self::SideEffect { effect, .. } => Some(&effect.job),
            Self::Forbidden { alloc, problem, .. } => problem.can_be_allowed().then_some(&alloc.key),
            Self::NeedsConsent { alloc, .. } | Self::BatchRunning { alloc, .. } => Some(&alloc.key),
            Self::GroupNotHealthy { job, .. } | Self::SystemJobMissing { job, .. } => Some(job),
            _ => None,
        }
    }

    /// The node that is held up, if it is one node.
    pub fn node(&self) -> Option<&str> {
        match self {
            Self::NodeGone { node }
            | Self::NodeUnavailable { node, .. }
            | Self::NodeOptedOut { node }
            | Self::MadeIneligibleByOthers { node }
            | Self::MadeEligibleByOthers { node }
            | Self::SideEffect { node, .. }
            | Self::NeedsConsent { node, .. }
            | Self::Forbidden { node, .. }
            | Self::BatchRunning { node, .. }
            | Self::StillRunning { node, .. }
            | Self::DrainNotComplete { node }
            | Self::CommandFailed { node, .. }
            | Self::NotBack { node }
            | Self::JustBack { node }
            | Self::SystemJobMissing { node, .. } => Some(node),
            _ => None,
        }
    }
}

pub(super) fn names<T>(names: impl IntoIterator<Item = T>) -> Sample<T> {
    Sample::of(names, MAX_NAMES)
}
