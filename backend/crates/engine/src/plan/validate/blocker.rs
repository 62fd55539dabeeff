//! Why an approved move cannot be made right now, and what a run does about it.

use plimsoll_cluster::model::DeploymentStatus;
use plimsoll_shared::domain::{Consent, Move};

use crate::plan::obstacle::Obstacle;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MoveBlocker {
    pub cause: BlockerCause,
    pub action: OnBlocked,
    /// The explanation for the operator, as a clause without a full stop.
    pub reason: String,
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
    pub fn new(cause: BlockerCause, action: OnBlocked, reason: impl ToString) -> Self {
        Self { cause, action, reason: reason.to_string() }
    }

    pub(crate) fn unnecessary(reason: impl ToString) -> Self {
        Self::new(BlockerCause::Unnecessary, OnBlocked::Skip, reason)
    }

    pub(crate) fn from_obstacle(planned: &Move, obstacle: &Obstacle) -> Self {
        // If a less urgent move has no destination or fence, the rest of the run can still be useful.
        let without_destination = if planned.goal.closes_gaps() { OnBlocked::Pause } else { OnBlocked::Skip };
        let (cause, action) = match obstacle {
            Obstacle::Deploying | Obstacle::Rollout { .. } => (BlockerCause::Deployment, OnBlocked::Wait),
            Obstacle::FailedDeployment => (BlockerCause::Deployment, OnBlocked::Pause),
            Obstacle::SideEffect(effect) => {
                let has_failed = effect.deployment == Some(DeploymentStatus::Failed);
                let reason = format!("{} {obstacle}. {}", planned.label(), effect.advice().trim_end_matches('.'));
                let action = if has_failed { OnBlocked::Pause } else { OnBlocked::Wait };
                return Self::new(BlockerCause::SideEffect, action, reason);
            }
            Obstacle::SiblingStarting => (BlockerCause::Health, OnBlocked::Wait),
            Obstacle::GroupDegraded => (BlockerCause::Health, OnBlocked::Pause),
            Obstacle::NoDestination
            | Obstacle::FenceTooLarge(_)
            | Obstacle::OtherNodeHasStickyDisk(_)
            | Obstacle::NeedsConsent(Consent::StickyNeighbour) => (BlockerCause::Stale, without_destination),
            Obstacle::System
            | Obstacle::Batch
            | Obstacle::NeverMigrates
            | Obstacle::StickyDisk
            | Obstacle::Volume
            | Obstacle::Excluded
            | Obstacle::NeedsConsent(_) => (BlockerCause::Forbidden, OnBlocked::Pause),
            _ => (BlockerCause::Other, OnBlocked::Pause),
        };
        Self::new(cause, action, format!("{} {obstacle}", planned.label()))
    }
}
