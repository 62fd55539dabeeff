//! Why an approved move cannot be made right now, and what a run does about it.

use plimsoll_cluster::health::GroupProblem;
use plimsoll_cluster::model::{DeploymentStatus, RehearsalProblem};
use plimsoll_shared::domain::{Consent, Goal, Move, SchedulingStatus};
use plimsoll_shared::ids::{AllocName, JobKey};
use serde::{Deserialize, Serialize};

use crate::plan::obstacle::{Obstacle, StartFirstObstacle};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MoveBlocker {
    pub cause: BlockerCause,
    pub action: OnBlocked,
    pub reason: BlockReason,
}

/// What blocks a move. Each message is a clause without a full stop. This type is part of the stored journal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum BlockReason {
    #[error("{alloc} {obstacle}{}", advice_for(obstacle))]
    Obstacle { alloc: AllocName, obstacle: Obstacle },
    #[error("{alloc} writes to a path that is shared only in the plan; give the same --shared-path as for the plan")]
    PathNotShared { alloc: AllocName },
    #[error("{job} has been stopped")]
    JobStopped { job: JobKey },
    #[error("{job} has been updated or scaled since version {version}")]
    JobChanged { job: JobKey, version: u64 },
    #[error("{alloc} no longer runs on {node}")]
    AllocGone { alloc: AllocName, node: String },
    #[error("{node}, where {alloc} runs, is {}", status.into_str())]
    SourceUnavailable { alloc: AllocName, node: String, status: SchedulingStatus },
    #[error("{alloc} no longer fits on {node}")]
    NoLongerFits { alloc: AllocName, node: String },
    #[error("{node} is no longer a good destination for {alloc}")]
    PoorDestination { alloc: AllocName, node: String },
    #[error("moving {alloc} would no longer help with {goal}")]
    NoLongerHelps { alloc: AllocName, goal: Goal },
    #[error("{node} no longer needs capacity freed")]
    CapacityNotNeeded { node: String },
    #[error("the approved moves would no longer free enough capacity on {node}")]
    NotEnoughCapacity { node: String },
    #[error("once some capacity is freed, Nomad could preempt {victim} to get the rest for {job}")]
    WouldPreempt { job: JobKey, victim: AllocName },
    #[error("the planner and the placement check disagree on where {alloc} fits")]
    ChecksDisagree { alloc: AllocName },
    #[error("Nomad's scheduler has evaluations queued")]
    EvaluationsQueued,
    #[error("{job} is due to launch around now, and would skip the fenced nodes")]
    LaunchDue { job: JobKey },
    #[error("{problem}")]
    Unhealthy { problem: GroupProblem },
    #[error("{job} cannot be moved start-first: {problem}")]
    Rehearsal { job: JobKey, problem: RehearsalProblem },
    #[error("there is no such move")]
    NoSuchMove,
}

fn advice_for(obstacle: &Obstacle) -> String {
    match obstacle {
        Obstacle::SideEffect(effect) => format!(". {}", effect.advice().trim_end_matches('.')),
        Obstacle::Pinned => "; run plimsoll recover".to_owned(),
        _ => String::new(),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BlockerCause {
    /// The move is possible, but would gain nothing.
    Unnecessary,
    /// The allocation, its job's version, its source or its possible destinations have changed.
    Stale,
    Deployment,
    /// Lifting the fence would make Nomad stop or restart something else.
    SideEffect,
    /// An allocation of the group is unhealthy, or its health is not known.
    Health,
    /// Nomad has evaluations queued, or is about to launch a job.
    Scheduler,
    /// The planner would never make this move for this version of the job.
    Forbidden,
    Other,
}

/// What a run does when a move is blocked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnBlocked {
    Skip,
    /// The blocker will probably clear by itself within a minute or two.
    Wait,
    Pause,
}

impl MoveBlocker {
    pub fn new(cause: BlockerCause, action: OnBlocked, reason: BlockReason) -> Self {
        Self { cause, action, reason }
    }

    pub(crate) fn unnecessary(reason: BlockReason) -> Self {
        Self::new(BlockerCause::Unnecessary, OnBlocked::Skip, reason)
    }

    pub(crate) fn from_obstacle(planned: &Move, obstacle: &Obstacle) -> Self {
        // If a less urgent move has no destination or fence, the rest of the run can still be useful.
        let without_destination = if planned.goal.closes_gaps() { OnBlocked::Pause } else { OnBlocked::Skip };
        let (cause, action) = match obstacle {
            Obstacle::Deploying | Obstacle::Rollout { .. } => (BlockerCause::Deployment, OnBlocked::Wait),
            Obstacle::FailedDeployment | Obstacle::Pinned => (BlockerCause::Deployment, OnBlocked::Pause),
            Obstacle::SideEffect(effect) => {
                let has_failed = effect.deployment == Some(DeploymentStatus::Failed);
                (BlockerCause::SideEffect, if has_failed { OnBlocked::Pause } else { OnBlocked::Wait })
            }
            Obstacle::SiblingStarting
            | Obstacle::SiblingRestarting { .. }
            | Obstacle::CannotStartFirst(StartFirstObstacle::GroupStarting) => (BlockerCause::Health, OnBlocked::Wait),
            Obstacle::GroupDegraded | Obstacle::CannotStartFirst(StartFirstObstacle::GroupDegraded) => {
                (BlockerCause::Health, OnBlocked::Pause)
            }
            // Nomad marks a version stable a moment after its deployment has succeeded.
            Obstacle::CannotStartFirst(StartFirstObstacle::NotStable) => (BlockerCause::Other, OnBlocked::Wait),
            Obstacle::NeedsConsent(Consent::LocalMounts, _) if planned.has_shared_path => {
                let reason = BlockReason::PathNotShared { alloc: planned.alloc_name() };
                return Self::new(BlockerCause::Forbidden, OnBlocked::Pause, reason);
            }
            Obstacle::NoDestination
            | Obstacle::FenceTooLarge(_)
            | Obstacle::OtherNodeHasStickyDisk(_)
            | Obstacle::CannotStartFirst(_)
            | Obstacle::NeedsConsent(Consent::StickyNeighbour, _) => (BlockerCause::Stale, without_destination),
            Obstacle::System
            | Obstacle::Batch
            | Obstacle::NeverMigrates
            | Obstacle::StickyDisk
            | Obstacle::HostVolume
            | Obstacle::CsiPlugin
            | Obstacle::StartFirstOnly
            | Obstacle::Excluded
            | Obstacle::NeedsConsent(..) => (BlockerCause::Forbidden, OnBlocked::Pause),
            _ => (BlockerCause::Other, OnBlocked::Pause),
        };
        Self::new(cause, action, BlockReason::Obstacle { alloc: planned.alloc_name(), obstacle: obstacle.clone() })
    }
}
