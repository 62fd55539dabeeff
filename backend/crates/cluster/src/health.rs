//! Whether the allocations of a group work at this moment.
//!
//! Nomad judges an allocation's health once, when it starts, and calls it running while any task
//! runs. So one whose main task is down beside its sidecar is both running and healthy.

use std::collections::BTreeMap;
use std::time::Duration;

use plimsoll_shared::ids::{AllocId, JobKey};
use plimsoll_shared::time::Timestamp;

use crate::model::{Alloc, Group, Phase};

/// How long a task has to run after a restart, and after the last of several, before it is relied on.
const AFTER_A_RESTART: Duration = Duration::from_secs(30);
const AFTER_RESTARTS: Duration = Duration::from_secs(90);
/// Restarts that lie further back are forgotten.
const RECENT: Duration = Duration::from_secs(600);

/// A job, and the name of one of its groups.
pub type GroupKey = (JobKey, String);

/// The live allocations of each group, or why they could not be read.
pub type Health = BTreeMap<GroupKey, Result<Vec<AllocHealth>, String>>;

#[derive(Clone, Debug)]
pub struct AllocHealth {
    pub alloc: Alloc,
    pub tasks: Vec<TaskHealth>,
    /// Unset if every check that was asked for passes.
    pub checks: Option<Problem>,
}

#[derive(Clone, Debug)]
pub struct TaskHealth {
    pub name: String,
    pub state: TaskState,
    pub started_at: Option<Timestamp>,
    /// As far back as Nomad keeps the task's events.
    pub restarts: Vec<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TaskState {
    Pending,
    Running,
    Finished,
    Failed,
}

/// Each reads on from the allocation's name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Problem {
    #[error("is not running and healthy")]
    NotHealthy,
    #[error("has a task that is not running ({0})")]
    TaskDown(String),
    #[error("has a task that has just restarted ({0})")]
    Restarted(String),
    #[error("has a {0} check that is not passing")]
    CheckFails(&'static str),
    #[error("has checks that cannot be read ({0})")]
    ChecksUnknown(String),
}

impl AllocHealth {
    /// Only restarts after `since` count.
    pub fn problem(&self, group: &Group, since: Timestamp, now: Timestamp) -> Option<Problem> {
        let phase = |task: &TaskHealth| group.tasks.iter().find(|it| it.name == task.name).map(|it| it.phase);
        let down = || self.tasks.iter().find(|task| task.is_down(phase(task)));
        let unsteady = || self.tasks.iter().find(|task| task.has_just_restarted(since, now));
        down()
            .filter(|_| self.alloc.is_healthy())
            .map(|task| Problem::TaskDown(task.name.clone()))
            .or_else(|| (!self.alloc.is_healthy() || self.tasks.is_empty()).then_some(Problem::NotHealthy))
            .or_else(|| self.checks.clone())
            .or_else(|| unsteady().map(|task| Problem::Restarted(task.name.clone())))
    }
}

impl TaskHealth {
    /// The phase is unset for a task that the job's newest version does not have.
    fn is_down(&self, phase: Option<Phase>) -> bool {
        match phase {
            Some(Phase::Poststop) => false,
            Some(Phase::Main | Phase::PrestartSidecar) => self.state != TaskState::Running,
            Some(Phase::Prestart | Phase::Poststart) | None => {
                matches!(self.state, TaskState::Pending | TaskState::Failed)
            }
        }
    }

    /// A task in a crash loop runs for part of the time, and would pass a check that fell into that part.
    fn has_just_restarted(&self, since: Timestamp, now: Timestamp) -> bool {
        let needed = match self.restarts.iter().filter(|at| **at > since && now.since(**at) < RECENT).count() {
            0 => return false,
            1 => AFTER_A_RESTART,
            _ => AFTER_RESTARTS,
        };
        self.state == TaskState::Running && self.started_at.is_none_or(|started| now.since(started) < needed)
    }
}

/// Fails with a clause on why an allocation of the group cannot be spared now.
pub fn can_spare(health: &Health, job: &JobKey, group: &Group, alloc: &AllocId, now: Timestamp) -> Result<(), String> {
    let name = &group.name;
    let allocs = match health.get(&(job.clone(), name.clone())) {
        Some(Ok(allocs)) => allocs,
        Some(Err(cause)) => return Err(format!("the health of {job}.{name} cannot be read: {cause}")),
        None => return Err(format!("the health of {job}.{name} has not been read")),
    };
    for each in allocs {
        if let Some(problem) = each.problem(group, Timestamp::default(), now) {
            return Err(format!("{} {problem}", each.alloc.label()));
        }
    }
    if allocs.len() < group.count || allocs.iter().all(|each| each.alloc.id != *alloc) {
        return Err(format!("the allocations of {job}.{name} have just changed"));
    }
    Ok(())
}
