//! Pre-flight checks of health: whether the plan's groups work now, and which of their checks Plimsoll cannot read.

use itertools::Itertools;
use plimsoll_cluster::health::{GroupKey, check_safe_to_stop};
use plimsoll_cluster::model::{Alloc, Cluster, GroupFeature};
use plimsoll_shared::domain::{PreflightCheck, PreflightTopic, Status};
use plimsoll_shared::text;

use super::{PreflightInput, check};
use crate::plan::Approved;

const MAX_NAMES: usize = 3;

/// One allocation for each group that has a valid move.
fn first_of_each_group<'a>(approved: &'a Approved, cluster: &'a Cluster) -> impl Iterator<Item = &'a Alloc> {
    let valid = approved.moves().filter(|(_, check_result)| check_result.is_some_and(Result::is_ok));
    let allocs = valid.filter_map(|(planned, _)| cluster.alloc(&planned.alloc)).map(|alloc| &**alloc);
    allocs.unique_by(|alloc| (&alloc.key, &alloc.group))
}

pub fn groups_to_read(approved: &Approved, cluster: &Cluster) -> Vec<GroupKey> {
    first_of_each_group(approved, cluster).map(|alloc| (alloc.key.clone(), alloc.group.clone())).collect()
}

pub(super) fn checks(approved: &Approved, input: &PreflightInput) -> Vec<PreflightCheck> {
    let PreflightInput { analysis, health, reads_consul, now, .. } = *input;
    let cluster = analysis.cluster();
    let problems = first_of_each_group(approved, cluster)
        .filter_map(|alloc| check_safe_to_stop(health, &alloc.key, cluster.group_of(alloc)?, &alloc.id, now).err());
    let problems = Some(text::list(problems, MAX_NAMES)).filter(|list| !list.is_empty()).map(|list| {
        let text = format!(
            "Some moves will wait for their group to become healthy, and be skipped after two minutes: {list}."
        );
        check(PreflightTopic::Health, Status::Warning, text)
    });

    let allocs = approved.plan().moves.iter().filter_map(|planned| cluster.alloc(&planned.alloc));
    let unreadable = allocs.filter(|alloc| {
        !reads_consul && cluster.group_of(alloc).is_some_and(|group| group.has(GroupFeature::ConsulChecks))
    });
    let unreadable = text::list(unreadable.map(|alloc| format!("{}.{}", alloc.key, alloc.group)).unique(), usize::MAX);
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
