//! Finds services that have fewer working allocations than their count. Blocked jobs are handled in `blocked`.

use std::cmp::Reverse;
use std::time::Duration;

use itertools::Itertools;
use plimsoll_cluster::model::{Alloc, AllocStatus, Cluster, DeploymentStatus, Group, Job, JobKind};
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::time::Timestamp;

/// Jobs and allocations are read in separate requests, so a job submitted this recently can seem to be missing some.
const NEW_JOB_GRACE_PERIOD: Duration = Duration::from_secs(10);

pub struct DegradedService<'a> {
    pub job: &'a Job,
    pub group: &'a Group,
    pub working: usize,
    /// Why allocations are missing or not working, most serious first. An allocation that is starting is no failure.
    pub failures: Vec<AllocFailure<'a>>,
    /// Whether the deployment of the job's newest version has failed.
    pub has_failed_update: bool,
}

#[derive(Clone, Copy)]
pub enum AllocFailure<'a> {
    /// The allocation has failed, and Nomad will not reschedule it.
    Failed(&'a Alloc),
    /// This many allocations are missing, and Nomad is not trying to place them.
    NotPlaced(usize),
    /// The allocation is unhealthy, and either never started or belongs to a failed deployment. A failed deployment
    /// can also leave allocations with no health result at all.
    Unhealthy(&'a Alloc),
    Restarting(&'a Alloc),
    /// The allocation has failed, and Nomad is going to reschedule it.
    Rescheduling(&'a Alloc),
    Disconnected(&'a Alloc),
}

impl<'a> AllocFailure<'a> {
    /// Whether the failure stays until an operator acts.
    pub fn needs_operator(self) -> bool {
        matches!(self, Self::Failed(_) | Self::NotPlaced(_) | Self::Unhealthy(_))
    }

    pub fn alloc(self) -> Option<&'a Alloc> {
        match self {
            Self::NotPlaced(_) => None,
            Self::Failed(alloc)
            | Self::Unhealthy(alloc)
            | Self::Restarting(alloc)
            | Self::Rescheduling(alloc)
            | Self::Disconnected(alloc) => Some(alloc),
        }
    }
}

impl DegradedService<'_> {
    pub fn is_critical(&self) -> bool {
        self.working == 0 || self.failures.iter().any(|failure| failure.needs_operator())
    }
}

/// Returns the service groups that are below their count. Groups with no working allocation come first.
pub fn degraded_services<'a>(
    cluster: &'a Cluster,
    now: Timestamp,
    is_visible: &dyn Fn(&JobKey) -> bool,
) -> Vec<DegradedService<'a>> {
    let services = cluster.jobs.values().filter(|job| job.kind == JobKind::Service && is_visible(&job.key));
    let degraded = services.flat_map(|job| {
        let is_new = job.submitted_at.is_some_and(|at| at <= now && now.since(at) < NEW_JOB_GRACE_PERIOD);
        let is_blocked = cluster.is_blocked(&job.key);
        let is_evaluating = cluster.has_pending_evaluation(&job.key);
        job.active_groups().filter_map(move |group| {
            let is_suspended = cluster.suspends_placements(&job.key, &group.name);
            let is_scheduling = is_evaluating || (is_blocked && !is_suspended);
            check_group(cluster, job, effective_group(cluster, job, group), is_scheduling, is_new && !is_suspended)
        })
    });
    degraded
        .sorted_by_key(|service| {
            (service.working > 0, !service.is_critical(), Reverse(service.group.count - service.working))
        })
        .collect()
}

/// The version of the group whose count applies now. A higher count applies only once the canaries are promoted.
pub(super) fn effective_group<'a>(cluster: &'a Cluster, job: &'a Job, group: &'a Group) -> &'a Group {
    if !cluster.awaits_promotion(job, &group.name) {
        return group;
    }
    let old = cluster.allocs_of_group(&job.key, &group.name).filter(|alloc| alloc.is_current());
    std::iter::once(group)
        .chain(old.filter_map(|alloc| cluster.group_of(alloc)))
        .filter(|version| version.count > 0)
        .min_by_key(|version| version.count)
        .unwrap_or(group)
}

/// Returns the group's failures, if it has any. `is_scheduling` means that Nomad is trying to place the job, and
/// `is_new` that the job was just submitted.
fn check_group<'a>(
    cluster: &'a Cluster,
    job: &'a Job,
    group: &'a Group,
    is_scheduling: bool,
    is_new: bool,
) -> Option<DegradedService<'a>> {
    let has_failed_update =
        cluster.unfinished_deployment(job).is_some_and(|deployment| deployment.status == DeploymentStatus::Failed);
    let allocs = cluster.allocs_of_group(&job.key, &group.name).filter(|alloc| alloc.is_current() && !alloc.canary);
    let mut working = 0;
    let mut starting = 0;
    let mut failures = Vec::new();
    for alloc in allocs.sorted_by_key(|alloc| Reverse(alloc.create_index)) {
        let is_of_failed_update = has_failed_update && alloc.job_version == Some(job.version);
        match classify_failure(alloc, is_of_failed_update) {
            Some(AllocFailure::Failed(_)) if is_scheduling => {}
            Some(failure) => failures.push(failure),
            None if alloc.is_main_task_running() => working += 1,
            None => starting += usize::from(alloc.holds_resources()),
        }
    }
    // A group that was scaled down or run again can have more failed allocations than missing ones.
    let missing = group.count.saturating_sub(working + starting);
    failures.sort_by_key(|failure| failure.alloc().is_none_or(|alloc| !alloc.holds_resources()));
    failures.truncate(missing);
    let unexplained = missing - failures.len();
    // The evaluation that reschedules one allocation may place the others too.
    let has_follow_up = failures.iter().any(|failure| matches!(failure, AllocFailure::Rescheduling(_)));
    if unexplained > 0 && !is_scheduling && !is_new && !has_follow_up {
        failures.push(AllocFailure::NotPlaced(unexplained));
    }
    failures.sort_by_key(|failure| !failure.needs_operator());
    (!failures.is_empty()).then_some(DegradedService { job, group, working, failures, has_failed_update })
}

fn classify_failure(alloc: &Alloc, is_of_failed_update: bool) -> Option<AllocFailure<'_>> {
    // Nomad sets an allocation's health only once. One that was slow to start stays "unhealthy" even when it works.
    let is_unhealthy = match alloc.healthy {
        Some(is_healthy) => !is_healthy && (is_of_failed_update || !alloc.is_main_task_running()),
        None => is_of_failed_update && !alloc.is_main_task_running(),
    };
    match alloc.status {
        AllocStatus::Complete | AllocStatus::Lost => None,
        AllocStatus::Failed if alloc.has_follow_up && !is_of_failed_update => Some(AllocFailure::Rescheduling(alloc)),
        AllocStatus::Failed => Some(AllocFailure::Failed(alloc)),
        AllocStatus::Unknown => Some(AllocFailure::Disconnected(alloc)),
        _ if alloc.is_restarting() => Some(AllocFailure::Restarting(alloc)),
        _ => is_unhealthy.then_some(AllocFailure::Unhealthy(alloc)),
    }
}
