//! Helpers that edit a job, add a constraint or a spread to it, or make its task crash.

use plimsoll_cluster::model::{Cluster, Constraint, Group, Job, Spread, TaskEvent, TaskFailure};
use plimsoll_shared::ids::JobKey;

use crate::scenario::START;

pub fn edit_job(cluster: &mut Cluster, key: JobKey, edit: impl FnOnce(&mut Job)) {
    let mut job = Job::clone(&cluster.jobs[&key]);
    edit(&mut job);
    cluster.put_job(job);
}

/// Constrains a job to the node with this name.
pub fn pinned_to(job: Job, node: &str) -> Job {
    Job { constraints: vec![Constraint::new("${node.unique.name}", "=", node)], ..job }
}

/// Edits the job's first group.
pub fn with_group(mut job: Job, edit: impl FnOnce(&mut Group)) -> Job {
    edit(&mut job.groups[0]);
    job
}

pub fn with_distinct_hosts(job: Job) -> Job {
    with_group(job, |group| group.constraints.push(Constraint::new("", "distinct_hosts", "true")))
}

pub fn spread_over(attribute: &str, job: Job) -> Job {
    with_group(job, |group| group.spreads.push(Spread { attribute: attribute.into(), weight: 50, targets: [].into() }))
}

/// A main task that has exited, and waits to be restarted.
pub fn crashed_task() -> Box<TaskFailure> {
    let event = |kind: &str, message: &str| TaskEvent { at: START, kind: kind.into(), message: message.into() };
    let last = event("Restarting", "in 15s");
    let fault = Some(event("Terminated", "Exit Code: 1"));
    Box::new(TaskFailure { task: "app".into(), has_run: true, last, fault })
}
