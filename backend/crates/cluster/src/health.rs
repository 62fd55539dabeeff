//! Checks whether the allocations of a group are healthy right now.
//!
//! Nomad's own status is not enough. It sets an allocation's health once, at the start, and reports it as running while
//! any task runs. So an allocation whose main task is down but whose sidecar is up is both "running" and "healthy".

use std::collections::BTreeMap;
use std::time::Duration;

use plimsoll_shared::ids::{AllocId, AllocName, JobKey};
use plimsoll_shared::time::Timestamp;
use serde::{Deserialize, Serialize};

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
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum HealthProblem {
    #[error("is not running and healthy")]
    NotHealthy,
    #[error("has a task that is not running ({0})")]
    TaskDown(String),
    #[error("has a task that has just restarted ({0})")]
    Restarted(String),
    #[error("has a {0:?} check that is not passing")]
    CheckFails(CheckProvider),
    #[error("has checks that cannot be read ({0})")]
    ChecksUnknown(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckProvider {
    Nomad,
    Consul,
}

/// Why a group is not known to be healthy. Each message is a clause. This type is part of the stored journal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum GroupProblem {
    #[error("the health of {job}.{group} cannot be read: {error}")]
    Unreadable { job: JobKey, group: String, error: String },
    #[error("the health of {job}.{group} has not been read")]
    NotRead { job: JobKey, group: String },
    #[error("{alloc} {problem}")]
    Unhealthy { alloc: AllocName, problem: HealthProblem },
    #[error("the allocations of {job}.{group} have just changed")]
    Changed { job: JobKey, group: String },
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

/// Checks that the group is healthy enough for one allocation to be stopped now.
pub fn check_safe_to_stop(
    health: &HealthByGroup,
    job: &JobKey,
    group: &Group,
    alloc: &AllocId,
    now: Timestamp,
) -> Result<(), GroupProblem> {
    let allocs = check_group(health, job, group, now)?;
    let is_present = allocs.iter().any(|sibling| sibling.alloc.id == *alloc);
    if is_present { Ok(()) } else { Err(GroupProblem::Changed { job: job.clone(), group: group.name.clone() }) }
}

/// Checks that the group has all its allocations and that they all work now, and returns them.
pub fn check_group<'a>(
    health: &'a HealthByGroup,
    job: &JobKey,
    group: &Group,
    now: Timestamp,
) -> Result<&'a [AllocHealth], GroupProblem> {
    let allocs = health_of(health, job, &group.name)?;
    for sibling in allocs {
        if let Some(problem) = sibling.problem(group, Timestamp::default(), now) {
            return Err(GroupProblem::Unhealthy { alloc: sibling.alloc.alloc_name(), problem });
        }
    }
    if allocs.len() < group.count {
        return Err(GroupProblem::Changed { job: job.clone(), group: group.name.clone() });
    }
    Ok(allocs)
}

pub fn health_of<'a>(health: &'a HealthByGroup, job: &JobKey, group: &str) -> Result<&'a [AllocHealth], GroupProblem> {
    let key @ (job, group) = &(job.clone(), group.to_owned());
    match health.get(key) {
        Some(Ok(allocs)) => Ok(allocs),
        Some(Err(error)) => {
            Err(GroupProblem::Unreadable { job: job.clone(), group: group.clone(), error: error.clone() })
        }
        None => Err(GroupProblem::NotRead { job: job.clone(), group: group.clone() }),
    }
}
