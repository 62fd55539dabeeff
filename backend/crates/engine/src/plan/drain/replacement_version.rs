//! Checks the job version of a replacement. During a deployment, a drain can replace a working allocation with one of
//! another version, which may not work.

use plimsoll_cluster::model::{Alloc, AllocStatus, Cluster, Deployment, Job, JobKind};

use super::AllocOutcome;

/// Returns the outcome if the replacement's version is failing or unproven, and `None` if it can be expected to run.
pub fn version_outcome(cluster: &Cluster, alloc: &Alloc) -> Option<AllocOutcome> {
    let job = cluster.replacement_job(alloc).filter(|job| job.kind == JobKind::Service)?;
    if alloc.job_version? == job.version && !blocks_rolling_update(cluster, job, alloc) {
        return None;
    }
    let of_version = || group_allocs(cluster, alloc).filter(|other| other.job_version == Some(job.version));
    if of_version().any(is_failing) {
        Some(AllocOutcome::FailingVersion(job.version))
    } else if of_version().any(|other| other.healthy == Some(true)) {
        None
    } else {
        Some(AllocOutcome::UnprovenVersion(job.version))
    }
}

/// Whether a rolling update is waiting for this allocation to become healthy. Once it migrates, the update stops the
/// next old allocation.
pub fn blocks_rolling_update(cluster: &Cluster, job: &Job, alloc: &Alloc) -> bool {
    let is_rolling = cluster.unfinished_deployment(job).is_some_and(Deployment::is_running)
        && !cluster.awaits_promotion(job, &alloc.group);
    let is_old = |other: &Alloc| other.is_live() && other.job_version != alloc.job_version;
    is_rolling && alloc.healthy != Some(true) && group_allocs(cluster, alloc).any(is_old)
}

/// All allocations of the same group, including this one.
fn group_allocs<'a>(cluster: &'a Cluster, alloc: &'a Alloc) -> impl Iterator<Item = &'a Alloc> {
    cluster.allocs_of_group(&alloc.key, &alloc.group).map(|other| &**other)
}

fn is_failing(alloc: &Alloc) -> bool {
    alloc.is_current() && (alloc.status == AllocStatus::Failed || alloc.healthy == Some(false) || alloc.is_restarting())
}
