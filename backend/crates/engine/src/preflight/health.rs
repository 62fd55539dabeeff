//! Pre-flight checks of health: whether the plan's groups work now, and which of their checks Plimsoll cannot read.

use itertools::Itertools;
use plimsoll_cluster::health::{GroupKey, check_group};
use plimsoll_cluster::model::{Cluster, Group, GroupFeature};
use plimsoll_shared::domain::{Method, Move, PreflightCheck, PreflightTopic, Status};
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::text;

use super::{MAX_NAMES, PreflightInput, check};
use crate::plan::Approved;

/// The groups that must be healthy for these moves. A start-first move deploys all the groups of its job.
fn affected_groups<'a>(
    moves: impl Iterator<Item = &'a Move>,
    cluster: &'a Cluster,
) -> impl Iterator<Item = (&'a JobKey, &'a Group)> {
    let groups =
        moves.filter_map(|planned| Some((planned, cluster.alloc(&planned.alloc)?))).flat_map(|(planned, alloc)| {
            let of_job = cluster.job_of(alloc).into_iter().flat_map(|job| job.active_groups());
            of_job
                .filter(|group| planned.method == Method::StartFirst || group.name == alloc.group)
                .map(|group| (&planned.key, group))
        });
    groups.unique_by(|(job, group)| (*job, &group.name))
}

fn valid_moves(approved: &Approved) -> impl Iterator<Item = &Move> {
    approved.moves().filter(|(_, check_result)| check_result.is_some_and(Result::is_ok)).map(|(planned, _)| planned)
}

pub fn groups_to_read(approved: &Approved, cluster: &Cluster) -> Vec<GroupKey> {
    affected_groups(valid_moves(approved), cluster).map(|(job, group)| (job.clone(), group.name.clone())).collect()
}

pub(super) fn checks(approved: &Approved, input: &PreflightInput) -> Vec<PreflightCheck> {
    let PreflightInput { analysis, health, reads_consul, now, .. } = *input;
    let cluster = analysis.cluster();
    let problems = affected_groups(valid_moves(approved), cluster)
        .filter_map(|(job, group)| check_group(health, job, group, now).err());
    let problems = Some(text::list(problems, MAX_NAMES)).filter(|list| !list.is_empty()).map(|list| {
        let text = format!(
            "Some moves will wait for their group to become healthy, and be skipped after two minutes: {list}."
        );
        check(PreflightTopic::Health, Status::Warning, text)
    });

    let unreadable = affected_groups(approved.plan().moves.iter(), cluster)
        .filter(|(_, group)| !reads_consul && group.has(GroupFeature::ConsulChecks));
    let unreadable = text::list(unreadable.map(|(job, group)| format!("{job}.{}", group.name)), usize::MAX);
    let unreadable = (!unreadable.is_empty()).then(|| {
        let text = format!(
            "The Consul checks of {unreadable} cannot be read, so an allocation that fails them counts as working. \
             Set CONSUL_HTTP_ADDR for Plimsoll to read them."
        );
        check(PreflightTopic::Health, Status::Unknown, text)
    });
    let is_read = !health.is_empty();
    let all_healthy = is_read.then(|| {
        check(
            PreflightTopic::Health,
            Status::Good,
            "All tasks of the groups to be moved are running, and their checks pass.",
        )
    });
    let found = problems.into_iter().chain(unreadable).collect_vec();
    if found.is_empty() { all_healthy.into_iter().collect() } else { found }
}
