//! Blocked jobs that compete for what a drain frees: a `distinct_property` value, or capacity left after a preemption.

use std::collections::HashSet;

use itertools::Itertools;
use plimsoll_cluster::fit::{Load, PlacementRequest};
use plimsoll_cluster::model::{Alloc, AllocStatus, Cluster, Group, Job, Node};

use crate::plan::scheduler_model::SchedulerModel;
use crate::plan::state::{AllocIx, SearchState};

/// The trials include at most this many missing allocations of one group.
const MAX_MISSING_PER_GROUP: usize = 64;

/// Makes up the allocations that blocked jobs wait for. They are put on a drained node so that the search state has
/// entries for them.
pub fn missing_allocs(cluster: &Cluster, drained: &Node) -> Vec<Alloc> {
    let groups = cluster.blocked_jobs().flat_map(|job| job.groups.iter().map(move |group| (job, group)));
    let allocs = groups.flat_map(|(job, group)| {
        let canary = cluster.awaits_promotion(job, &group.name);
        let alloc = Alloc {
            canary,
            status: AllocStatus::Running,
            ..PlacementRequest::new(cluster, job, group).new_alloc(drained, Load::EMPTY)
        };
        let missing = match cluster.unfinished_deployment(job) {
            Some(deployment) if canary && deployment.is_running() => max_missing_canaries(cluster, job, group),
            Some(deployment) if deployment.suspends_placements(&group.name) => 0,
            _ => cluster.unplaced_count(job, group),
        };
        std::iter::repeat_n(alloc, missing.min(MAX_MISSING_PER_GROUP))
    });
    let named = |(index, alloc): (usize, Alloc)| Alloc { id: (&format!("missing/{index}")).into(), ..alloc };
    allocs.enumerate().map(named).collect()
}

/// An upper bound, since the data does not say how many canaries are wanted. Blue-green has one for each allocation.
fn max_missing_canaries(cluster: &Cluster, job: &Job, group: &Group) -> usize {
    let canaries = cluster.allocs_of_group(&job.key, &group.name).filter(|alloc| alloc.canary && alloc.is_live());
    group.count.saturating_sub(canaries.count())
}

/// Keeps the missing allocations that fit nowhere before the drain. Nomad would have placed the others if it wanted to.
pub fn blocked_now(state: &mut SearchState, missing: Vec<AllocIx>) -> Vec<AllocIx> {
    let mut scheduler = SchedulerModel::new(true);
    let one_of_each = missing.iter().copied().unique_by(|alloc| state[*alloc].group).collect_vec();
    let blocked = one_of_each
        .into_iter()
        .filter(|alloc| scheduler.place_best_case(state, &[*alloc]).placements[alloc].is_none())
        .collect_vec();
    let groups: HashSet<_> = blocked.into_iter().map(|alloc| state[alloc].group).collect();
    missing.into_iter().filter(|alloc| groups.contains(&state[*alloc].group)).collect()
}

/// Allocations that the drain does not replace, but that Nomad may place at the same time.
pub struct WaitingAllocs {
    pub missing: Vec<AllocIx>,
    /// Drained allocations that are only replaced if their job's canary finds a node.
    pub behind_canary: Vec<AllocIx>,
}

impl WaitingAllocs {
    /// The waiting allocations that could take capacity once the drained ones have been removed from the state.
    pub fn competitors(
        &self,
        state: &mut SearchState,
        scheduler: &mut SchedulerModel,
        after_preemptions: bool,
    ) -> Vec<AllocIx> {
        let alone = scheduler.place_best_case(state, &self.missing);
        let finds_node = |alloc: &&AllocIx| after_preemptions || alone.placements[*alloc].is_some();
        let missing = self.missing.iter().filter(finds_node).copied().collect_vec();
        let placed = self.missing.iter().filter(|alloc| alone.placements[*alloc].is_some());
        let unblocked: HashSet<_> = placed.map(|alloc| &state[*alloc].alloc.key).collect();
        let released = self.behind_canary.iter().filter(|alloc| unblocked.contains(&state[**alloc].alloc.key));
        missing.into_iter().chain(released.copied()).collect()
    }
}
