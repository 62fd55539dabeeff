//! What a run records about itself: the events of its log, the reasons for its decisions, and the remarks in its
//! result.
//!
//! These types are part of the stored journal, so never rename a variant or a field. Journals of format 2 stored
//! sentences, which each type reads as its `Text` variant. An `error` field holds Nomad's answer to a request.

use plimsoll_cluster::health::HealthProblem;
use plimsoll_cluster::model::NotPlannable;
use plimsoll_cluster::side_effects::SideEffect;
use plimsoll_shared::domain::PlacementOutcome;
use plimsoll_shared::ids::{AllocId, AllocName, JobKey};
use plimsoll_shared::time::Timestamp;
use serde::{Deserialize, Serialize};

use super::Phase;
use crate::plan::BlockReason;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogEntry {
    pub at: Timestamp,
    #[serde(alias = "text")]
    pub event: Event,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[rustfmt::skip]
pub enum Event {
    Approved { moves: usize, by: String },
    Waiting { why: Reason },
    Pausing { why: Reason },
    Halting { why: Reason },
    Stopping { why: Reason },
    Resuming { why: Reason },
    Stepping { why: Reason },
    CleaningUp,

    Skipped { alloc: AllocName, why: Reason },
    Placed { alloc: AllocName, node: String, placement: PlacementOutcome },
    OldEnded { alloc: AllocName },
    Healthy { alloc: AllocName },
    Superseded { alloc: AllocName, why: Reason },

    Fenced { nodes: Vec<String> },
    Stopped { alloc: AllocName, node: String },
    NotStopped { alloc: AllocName, why: Reason },
    StopUnanswered { alloc: AllocName, error: String },
    NotPlaced { seconds: u64 },
    /// `is_complete` means that every node of the fence is eligible again.
    Lifted { is_complete: bool },
    NotLifted { why: Reason },
    KeptIneligible { nodes: Sample<String> },
    IneligibleByOthers { nodes: Sample<String> },

    Pinned { job: JobKey, version: u64 },
    Promoted { job: JobKey },
    BackingOut { job: JobKey, why: Reason },
    /// `original` is the version that the job equals again.
    Restored { job: JobKey, original: u64 },
    NotRestored { why: Reason },
    /// Recovery has found that a job which the run had left pinned no longer is.
    Unpinned { job: JobKey },

    Evaluating { node: String },
    NotEvaluated { why: Reason },
    GapClosed { job: JobKey, node: String },
    GapNotStarted { job: JobKey, node: String },
    GapOpen { job: JobKey, node: String },

    #[serde(untagged)]
    Text(String),
}

/// Why a run waits, pauses or ends, or why a move was not completed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[rustfmt::skip]
pub enum Reason {
    /// `moved` is left out if every move was for a gap. `only_gap` is set if exactly one was closed.
    Done { moved: Option<usize>, gaps: usize, only_gap: Option<JobOnNode> },
    MovesFailed { reasons: Sample<Reason> },
    GapsOpen { gaps: Sample<JobOnNode> },
    /// An operator's command or a shutdown. `clause` says who asked for it.
    Requested { clause: String },
    StepMode,
    TimeLimit,
    TokenExpiring,
    NotResumed { seconds: u64 },
    EndedWhilePaused { paused_for: Box<Reason>, ended_for: Box<Reason> },
    Crashed,
    LockLost { error: String },
    JournalFailed { error: String },
    UnexpectedResult { phase: Phase },
    RequestFailed { error: String },
    Unreachable { error: String },
    NotPlannable { cause: NotPlannable },
    Blocked { reason: BlockReason },

    OldNotEnded { alloc: AllocName, seconds: u64 },
    NoReplacement { alloc: AllocName },
    NoNode { alloc: AllocName },
    ReplacementFailed { alloc: AllocName, id: AllocId },
    ReplacementUnhealthy { alloc: AllocName, id: AllocId },
    ReplacementSlow { alloc: AllocName, id: AllocId, seconds: u64 },
    ReplacementStopped,
    JobPurged { job: JobKey },
    JobStopped { job: JobKey },
    JobChanged { job: JobKey },

    FenceFailed { error: String },
    FenceSlow,
    SourceIneligible { node: String },
    StopRefused { alloc: AllocName, error: String },
    StopLost { alloc: AllocName },
    PlacedBack { alloc: AllocName, node: String },
    RepeatedMisses { count: u32 },
    OthersStopped { losses: Sample<JobOnNodes> },
    LiftFailed { nodes: Sample<String>, error: String },
    FenceTooOld { nodes: Sample<String> },
    LiftHarmful { nodes: Sample<String> },
    EvaluationHarmful { node: String, effect: SideEffect },

    PinFailed { job: JobKey, error: String },
    /// Nomad has started a canary on another node, or for another allocation, than was planned.
    UnexpectedCanary { alloc: AllocName },
    CanaryNotWorking { alloc: AllocName, problem: HealthProblem },
    SiblingLost { alloc: AllocName },
    PinDeploymentFailed { job: JobKey },
    NotPromoted { job: JobKey, error: String },
    /// The job was restored before the promotion, so the old allocation runs on.
    Undone { why: Box<Reason> },
    OldNotStopped { job: JobKey },
    /// The group lost another allocation just after the promotion, so Nomad had none too many.
    OldKept { alloc: AllocName },
    RestoreFailed { job: JobKey, error: String },
    PinKept { job: JobKey },
    /// The run left a job pinned for this reason, and the pin has been removed since.
    RestoredLater { why: Box<Reason> },
    RestoreUnhealthy { job: JobKey },

    /// Stands in for a reason that the viewer's token may not see. It is never stored.
    Hidden,
    #[serde(untagged)]
    Text(String),
}

/// Something that a run made worse, or that its result should mention.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[rustfmt::skip]
pub enum Remark {
    ResultUnknown { why: Reason },
    HealthUnknown { job: JobKey, group: String, error: String },
    GroupDegraded { job: JobKey, group: String, working: usize, count: usize, cause: Option<(AllocName, HealthProblem)> },
    StillBlocked { allocs: usize },
    OthersStopped { losses: Sample<JobOnNodes> },
    LaunchSkipped { launch: JobOnNodes },
    Regressed { metric: ProblemMetric, before: usize, after: usize },
    /// There are this many further remarks, which do not fit in the journal.
    More { count: usize },
    /// Stands in for remarks that the viewer's token may not see. It is never stored.
    Hidden { is_harm: bool },
    #[serde(untagged)]
    Text(String),
}

/// A count of problems that a missed placement can raise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProblemMetric {
    Gaps,
    Stacked,
    OffSpread,
    Drifted,
    Imbalanced,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobOnNode {
    pub job: JobKey,
    pub node: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobOnNodes {
    pub job: JobKey,
    pub nodes: Sample<String>,
}

/// The first items of a list that could be too long for a journal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sample<T> {
    pub first: Vec<T>,
    /// How many items there are in all.
    pub count: usize,
}

impl<T> Sample<T> {
    /// Keeps `limit` items. If there is only one more, it is kept too: it is no longer than "and 1 more".
    pub fn of(items: impl IntoIterator<Item = T>, limit: usize) -> Self {
        let mut items = items.into_iter();
        let mut first: Vec<_> = items.by_ref().take(limit + 1).collect();
        let count = first.len() + items.count();
        if count > first.len() {
            first.truncate(limit);
        }
        Self { first, count }
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }
}

impl From<BlockReason> for Reason {
    fn from(reason: BlockReason) -> Self {
        Self::Blocked { reason }
    }
}

impl From<NotPlannable> for Reason {
    fn from(cause: NotPlannable) -> Self {
        Self::NotPlannable { cause }
    }
}
