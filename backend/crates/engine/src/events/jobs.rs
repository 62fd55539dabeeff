//! The events of jobs. The launches of periodic and parameterized jobs have none, because there can be thousands.

use plimsoll_cluster::model::{Cluster, DeploymentStatus, Job, JobKind, changed_values};

use super::Found;
use crate::history::event::{Detail, ScaledGroup};

pub(super) fn find(old: &Cluster, new: &Cluster, found: &mut Found) {
    // A job that could not be read seems to come and go.
    let were_all_read = old.region_info.unreadable.is_empty() && new.region_info.unreadable.is_empty();
    for (before, after) in changed_values(&old.jobs, &new.jobs) {
        let Some(job) = after.or(before).filter(|job| job.parent.is_none()) else { continue };
        let detail = match (before, after) {
            (Some(before), Some(after)) => change(before, after),
            _ if job.stopped || !were_all_read => None,
            (None, _) => Some(Detail::JobDeployed { version: job.version }),
            // The mirror drops a batch job when it has finished.
            (_, None) => {
                (job.kind != JobKind::Batch || job.is_parent).then_some(Detail::JobStopped { was_purged: true })
            }
        };
        if let Some(detail) = detail {
            found.push(Some(&job.key), None, detail);
        }
    }
    for (before, after) in changed_values(&old.deployments, &new.deployments) {
        let Some(failed) = after.filter(|deployment| deployment.status == DeploymentStatus::Failed) else { continue };
        if before.is_none_or(|before| (before.create_index, before.status) != (failed.create_index, failed.status)) {
            found.push(Some(&failed.key), None, Detail::JobDeploymentFailed { version: failed.job_version });
        }
    }
}

fn change(before: &Job, after: &Job) -> Option<Detail> {
    if after.stopped {
        return (!before.stopped).then_some(Detail::JobStopped { was_purged: false });
    }
    // The two temporary versions of a start-first move belong to its run.
    let is_pin = after.pin_marker().is_some()
        || before.pin_marker().is_some_and(|marker| after.version <= marker.restored_version());
    let is_same_version = (before.version, before.submitted_at) == (after.version, after.submitted_at);
    if is_pin || (is_same_version && !before.stopped) {
        return None;
    }
    let scaled = after.groups.iter().filter_map(|group| {
        let from = before.group(&group.name)?.count;
        (from != group.count).then(|| ScaledGroup { name: group.name.clone(), from, to: group.count })
    });
    Some(match scaled.collect::<Vec<_>>() {
        groups if groups.is_empty() || before.stopped => Detail::JobDeployed { version: after.version },
        groups => Detail::JobScaled { version: after.version, groups },
    })
}
