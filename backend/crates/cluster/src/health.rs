//! Checks whether the allocations of a group are healthy right now.
//!
//! Nomad's own status is not enough. It sets an allocation's health once, at the start, and reports it as running while
//! any task runs. So an allocation whose main task is down but whose sidecar is up is both "running" and "healthy".

use std::collections::BTreeMap;
use std::time::Duration;

use plimsoll_shared::ids::{AllocId, JobKey};
use plimsoll_shared::time::Timestamp;

use crate::model::{Alloc, Group, LifecyclePhase};

/// How long a task must stay up after one recent restart before it counts as healthy.
const MIN_UPTIME_AFTER_ONE_RESTART: Duration = Duration::from_secs(30);
/// How long a task must stay up after several recent restarts before it counts as healthy.
const MIN_UPTIME_AFTER_SEVERAL_RESTARTS: Duration = Duration::from_secs(90);
/// Restarts older than this are ignored.
const MAX_RESTART_AGE: Duration = Duration::from_secs(600);

/// A job and the name of one of its groups.
pub type GroupKey = (JobKey, String);

/// The health of each group's live allocations, or the error from reading them.
pub type HealthByGroup = BTreeMap<GroupKey, Result<Vec<AllocHealth>, String>>;

#[derive(Clone, Debug)]
pub struct AllocHealth {
    pub alloc: Alloc,
    pub tasks: Vec<TaskHealth>,
    /// The problem with the allocation's service checks, or `None` if all the checks that were read pass.
    pub check_problem: Option<HealthProblem>,
}

#[derive(Clone, Debug)]
pub struct TaskHealth {
    pub name: String,
    pub state: TaskState,
    pub started_at: Option<Timestamp>,
    /// The times of the task's restarts, as far back as Nomad keeps its events.
    pub restarts: Vec<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TaskState {
    Pending,
    Running,
    Finished,
    Failed,
}

/// Why an allocation is not healthy. Each message is written to follow the allocation's name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum HealthProblem {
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
    /// Returns the allocation's most important problem, if it has one. Restarts before `since` are ignored.
    pub fn problem(&self, group: &Group, since: Timestamp, now: Timestamp) -> Option<HealthProblem> {
        if !self.alloc.is_healthy() || self.tasks.is_empty() {
            return Some(HealthProblem::NotHealthy);
        }
        let phase = |task: &TaskHealth| group.tasks.iter().find(|spec| spec.name == task.name).map(|spec| spec.phase);
        if let Some(task) = self.tasks.iter().find(|task| task.is_down(phase(task))) {
            return Some(HealthProblem::TaskDown(task.name.clone()));
        }
        if let Some(problem) = &self.check_problem {
            return Some(problem.clone());
        }
        let restarted = self.tasks.iter().find(|task| task.has_just_restarted(since, now))?;
        Some(HealthProblem::Restarted(restarted.name.clone()))
    }
}

impl TaskHealth {
    /// Whether the task is not running when it should be. `phase` is `None` if the newest job version has no such task.
    fn is_down(&self, phase: Option<LifecyclePhase>) -> bool {
        match phase {
            Some(LifecyclePhase::Poststop) => false,
            Some(LifecyclePhase::Main | LifecyclePhase::PrestartSidecar) => self.state != TaskState::Running,
            Some(LifecyclePhase::Prestart | LifecyclePhase::Poststart) | None => {
                matches!(self.state, TaskState::Pending | TaskState::Failed)
            }
        }
    }

    /// Whether the task restarted too recently to be trusted. A crash-looping task looks fine between its crashes.
    fn has_just_restarted(&self, since: Timestamp, now: Timestamp) -> bool {
        let min_uptime =
            match self.restarts.iter().filter(|at| **at > since && now.since(**at) < MAX_RESTART_AGE).count() {
                0 => return false,
                1 => MIN_UPTIME_AFTER_ONE_RESTART,
                _ => MIN_UPTIME_AFTER_SEVERAL_RESTARTS,
            };
        self.state == TaskState::Running && self.started_at.is_none_or(|started| now.since(started) < min_uptime)
    }
}

/// Checks that the group is healthy enough for one allocation to be stopped now. The error is a clause that says why.
pub fn check_safe_to_stop(
    health: &HealthByGroup,
    job: &JobKey,
    group: &Group,
    alloc: &AllocId,
    now: Timestamp,
) -> Result<(), String> {
    let name = &group.name;
    let allocs = match health.get(&(job.clone(), name.clone())) {
        Some(Ok(allocs)) => allocs,
        Some(Err(cause)) => return Err(format!("the health of {job}.{name} cannot be read: {cause}")),
        None => return Err(format!("the health of {job}.{name} has not been read")),
    };
    for sibling in allocs {
        if let Some(problem) = sibling.problem(group, Timestamp::default(), now) {
            return Err(format!("{} {problem}", sibling.alloc.label()));
        }
    }
    if allocs.len() < group.count || allocs.iter().all(|sibling| sibling.alloc.id != *alloc) {
        return Err(format!("the allocations of {job}.{name} have just changed"));
    }
    Ok(())
}
