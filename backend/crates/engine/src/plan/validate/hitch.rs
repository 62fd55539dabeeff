//! Why an approved move cannot be made right now, and what a run does about it.

use plimsoll_cluster::model::DeploymentStatus;
use plimsoll_shared::domain::{Consent, Goal, Move};

use crate::plan::Obstacle;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hitch {
    pub cause: Cause,
    pub course: Course,
    /// The explanation for the operator, as a clause without a full stop.
    pub why: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The move is possible, but would gain nothing.
    Needless,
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
pub enum Course {
    Skip,
    /// The blocker will probably clear by itself within a minute or two.
    Wait,
    Pause,
}

impl Hitch {
    pub fn new(cause: Cause, course: Course, why: impl ToString) -> Self {
        Self { cause, course, why: why.to_string() }
    }

    pub(crate) fn needless(why: impl ToString) -> Self {
        Self::new(Cause::Needless, Course::Skip, why)
    }

    pub(crate) fn of(planned: &Move, obstacle: &Obstacle) -> Self {
        // If a less urgent move has no destination or fence, the rest of the run can still be useful.
        let for_lack_of_a_node = if planned.goal == Goal::Coverage { Course::Pause } else { Course::Skip };
        let (cause, course) = match obstacle {
            Obstacle::Deploying | Obstacle::Rollout { .. } => (Cause::Deployment, Course::Wait),
            Obstacle::FailedDeployment => (Cause::Deployment, Course::Pause),
            Obstacle::SideEffect(effect) => {
                let has_failed = effect.deployment == Some(DeploymentStatus::Failed);
                let why = format!("{} {obstacle}. {}", planned.label(), effect.advice().trim_end_matches('.'));
                return Self::new(Cause::SideEffect, if has_failed { Course::Pause } else { Course::Wait }, why);
            }
            Obstacle::SiblingStarting => (Cause::Health, Course::Wait),
            Obstacle::GroupDegraded => (Cause::Health, Course::Pause),
            Obstacle::NoDestination
            | Obstacle::FenceTooLarge(_)
            | Obstacle::RivalSticky(_)
            | Obstacle::NeedsConsent(Consent::StickyNeighbour) => (Cause::Stale, for_lack_of_a_node),
            Obstacle::System
            | Obstacle::Batch
            | Obstacle::NeverMigrates
            | Obstacle::StickyDisk
            | Obstacle::Volume
            | Obstacle::Excluded
            | Obstacle::NeedsConsent(_) => (Cause::Forbidden, Course::Pause),
            _ => (Cause::Other, Course::Pause),
        };
        Self::new(cause, course, format!("{} {obstacle}", planned.label()))
    }
}
