//! Blocked jobs compete for what a drain frees: a value of a `distinct_property`, or what an eviction leaves over.

use std::collections::HashSet;

use itertools::Itertools;
use plimsoll_cluster::fit::{Ask, Load};
use plimsoll_cluster::model::{Alloc, AllocStatus, Cluster, Group, Job, Node};

use crate::plan::placer::Placer;
use crate::plan::state::{Board, TenantId};

/// The trials have at most this many missing allocations of one group.
const MOST_PER_GROUP: usize = 64;

/// The allocations that blocked jobs wait for. They are on a drained node, so that the board has tenants for them.
pub fn missing_allocs(cluster: &Cluster, drained: &Node) -> Vec<Alloc> {
    let groups = cluster.blocked_jobs().flat_map(|job| job.groups.iter().map(move |group| (job, group)));
    let allocs = groups.flat_map(|(job, group)| {
        let canary = cluster.is_canarying(job, &group.name);
        let alloc = Alloc {
            canary,
            status: AllocStatus::Running,
            ..Ask::new(cluster, job, group).placed(drained, Load::EMPTY)
        };
        let missing = match cluster.unfinished_deployment(job) {
            Some(deployment) if canary && deployment.is_running() => most_missing_canaries(cluster, job, group),
            Some(deployment) if deployment.suspends_placements(&group.name) => 0,
            _ => cluster.unplaced(job, group),
        };
        std::iter::repeat_n(alloc, missing.min(MOST_PER_GROUP))
    });
    let named = |(place, alloc): (usize, Alloc)| Alloc { id: (&format!("missing/{place}")).into(), ..alloc };
    allocs.enumerate().map(named).collect()
}

/// The cluster does not say how many are wanted. A blue-green deployment has one for each allocation.
fn most_missing_canaries(cluster: &Cluster, job: &Job, group: &Group) -> usize {
    let canaries = cluster.allocs_of(&job.key).filter(|it| it.group == group.name && it.canary && it.is_live());
    group.count.saturating_sub(canaries.count())
}

/// Those that find no node before the drain. Nomad would have placed the others, if it wanted them.
pub fn blocked_now(board: &mut Board, missing: Vec<TenantId>) -> Vec<TenantId> {
    let mut placer = Placer::new(true);
    let one_of_each = missing.iter().copied().unique_by(|tenant| board[*tenant].team).collect_vec();
    let blocked = one_of_each.into_iter().filter(|it| placer.at_best(board, &[*it]).places[it].is_none()).collect_vec();
    let teams: HashSet<_> = blocked.into_iter().map(|tenant| board[tenant].team).collect();
    missing.into_iter().filter(|tenant| teams.contains(&board[*tenant].team)).collect()
}

/// Work that is not among the displaced, and may be placed all the same.
pub struct Waiting {
    pub missing: Vec<TenantId>,
    /// Drained, and replaced only if their job's canary finds a node.
    pub behind_canary: Vec<TenantId>,
}

impl Waiting {
    /// Those that could take capacity, once the displaced have left the board.
    pub fn rivals(&self, board: &mut Board, placer: &mut Placer, after_evictions: bool) -> Vec<TenantId> {
        let alone = placer.at_best(board, &self.missing);
        let finds_node = |tenant: &&TenantId| after_evictions || alone.places[*tenant].is_some();
        let missing = self.missing.iter().filter(finds_node).copied().collect_vec();
        let placed = self.missing.iter().filter(|tenant| alone.places[*tenant].is_some());
        let unblocked: HashSet<_> = placed.map(|tenant| &board[*tenant].alloc.key).collect();
        let released = self.behind_canary.iter().filter(|tenant| unblocked.contains(&board[**tenant].alloc.key));
        missing.into_iter().chain(released.copied()).collect()
    }
}
