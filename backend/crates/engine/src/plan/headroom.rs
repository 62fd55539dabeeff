//! Headroom: whether a pool could lose its largest node and still run all of its services, and which idle nodes must
//! stay on for that.

use std::cmp::Reverse;
use std::sync::Arc;

use itertools::Itertools;
use plimsoll_cluster::fit::{Load, Reason};
use plimsoll_cluster::model::{Alloc, JobKind, Resources};
use plimsoll_shared::ids::{JobKey, NodeId};

use super::scheduler_model::SchedulerModel;
use super::state::{AllocIx, Amounts, NodeIx, SearchState};

/// How many nodes the search for a tight packing may examine in each pool.
const PACKING_BUDGET_LIMIT: usize = 100_000;
/// The packing search recurses once for each allocation, so it is skipped for more allocations than this.
const MAX_PACKING_DEPTH: usize = 400;
/// A `pack` plan relies on Nomad's own placement only if it succeeds in this many random trials out of as many.
const MIN_SUCCESSFUL_TRIALS: usize = 20;

/// A node that its pool cannot afford to lose.
#[derive(Clone, Debug)]
pub struct NoHeadroom {
    pub node: NodeId,
    /// The node's allocations that would fit nowhere else.
    pub unplaceable: Vec<Arc<Alloc>>,
    /// The total size of their replacements, which can be of another job version and so of another size.
    pub needed: Resources,
}

/// Finds the pools that could not lose their largest node, even with the tightest packing.
pub fn pools_without_headroom(board: &mut SearchState) -> Vec<NoHeadroom> {
    let pools =
        board.nodes().filter(|site| board[*site].schedulable).into_group_map_by(|site| board[*site].node.pool.as_str());
    let candidates = pools.into_iter().sorted().map(|(_, sites)| largest_nodes(board, sites)).collect_vec();
    let mut fragile = |site: NodeIx| {
        let stranded = with_node_lost(board, site, &[], unplaceable_in_best_case);
        (!stranded.is_empty()).then(|| NoHeadroom {
            node: board[site].node.id.clone(),
            unplaceable: stranded.iter().map(|tenant| board[*tenant].alloc.clone()).collect(),
            needed: stranded.iter().map(|tenant| board.group_of(*tenant).size.resources()).sum(),
        })
    };
    candidates.into_iter().filter_map(|sites| sites.into_iter().find_map(&mut fragile)).collect()
}

/// Whether Nomad could replace the services of the largest node in the pool of `near`, and those of the largest in
/// its datacenter, once the nodes in `off` are switched off.
pub fn has_headroom(board: &mut SearchState, near: NodeIx, off: &[NodeIx]) -> bool {
    let node = board[near].node;
    let pool = board.nodes().filter(|site| {
        board[*site].schedulable && board[*site].non_system_count > 0 && board[*site].node.pool == node.pool
    });
    let pool = pool.collect_vec();
    let datacenter = pool.iter().copied().filter(|site| board[*site].node.datacenter == node.datacenter).collect();
    let sites = [largest_nodes(board, pool), largest_nodes(board, datacenter)].concat();
    sites.into_iter().unique().all(|site| {
        with_node_lost(board, site, off, |board, displaced| {
            let mut placer = SchedulerModel::new(false);
            (0..MIN_SUCCESSFUL_TRIALS).all(|_| placer.place_randomly(board, displaced).unplaced().next().is_none())
        })
    })
}

/// Removes from `off`, and returns, the nodes that must stay on to keep the headroom. The largest are taken first.
pub fn take_headroom_nodes(board: &mut SearchState, off: &mut Vec<NodeIx>) -> Vec<NodeIx> {
    let place = |site: &NodeIx| (&board[*site].node.pool, &board[*site].node.datacenter);
    let by_place =
        off.iter().copied().sorted_by_key(|site| Reverse(size_key(board[*site].capacity))).into_group_map_by(place);
    let mut spares = Vec::new();
    for sites in by_place.into_values().sorted() {
        for site in sites {
            if has_headroom(board, site, off) {
                break;
            }
            off.retain(|other| *other != site);
            spares.push(site);
        }
    }
    spares
}

/// Removes from `off`, and returns, each node that is the last on which a blocked, periodic or parameterized job
/// could run.
pub fn take_last_feasible_nodes(board: &SearchState, off: &mut Vec<NodeIx>) -> Vec<(NodeId, JobKey)> {
    let cluster = board.analysis.cluster();
    let mut kept = Vec::new();
    for team in board.groups() {
        let ask = &board[team].request;
        let has_run = ask.job.kind == JobKind::Batch && !ask.job.is_parent && !cluster.is_blocked(&ask.job.key);
        if off.is_empty() || has_run || cluster.unplaced_count(ask.job, ask.group) == 0 {
            continue;
        }
        let could_host =
            |site: NodeIx| board.may_host(team, site) && ask.load_reasons(board[site].node, Load::EMPTY).is_empty();
        if !board.nodes().any(|site| could_host(site) && !off.contains(&site))
            && let Some(place) = off.iter().position(|site| could_host(*site))
        {
            kept.push((board[off.remove(place)].node.id.clone(), ask.job.key.clone()));
        }
    }
    kept
}

fn size_key(Amounts([cpu, memory, ..]): Amounts) -> (i64, i64) {
    (memory, cpu)
}

/// Among the nodes of the largest size, picks the fullest one and the one with the largest service allocation.
fn largest_nodes(board: &SearchState, sites: Vec<NodeIx>) -> Vec<NodeIx> {
    let alike = sites.into_iter().max_set_by_key(|site| size_key(board[*site].capacity));
    let bulk =
        |site: NodeIx| board.allocs_of_kind(site, JobKind::Service).map(|tenant| size_key(board[tenant].size)).max();
    let fullest = alike.iter().max_by_key(|site| (size_key(board[**site].used), Reverse(**site)));
    let bulkiest = alike.iter().max_by_key(|site| (bulk(**site), size_key(board[**site].used), Reverse(**site)));
    fullest.into_iter().chain(bulkiest).copied().dedup().collect()
}

/// Runs `trial` as if this node were lost and those in `off` were switched off. The trial gets the lost node's service
/// allocations that only need capacity to be replaced. All changes are undone afterwards.
fn with_node_lost<T>(
    board: &mut SearchState,
    site: NodeIx,
    off: &[NodeIx],
    trial: impl FnOnce(&mut SearchState, &[AllocIx]) -> T,
) -> T {
    board.set_schedulable(site, false);
    let displaced =
        board.allocs_of_kind(site, JobKind::Service).filter(|tenant| needs_only_capacity(board, *tenant)).collect_vec();
    off.iter().for_each(|site| board.set_schedulable(*site, false));
    let found = board.try_then_undo(|board| {
        displaced.iter().for_each(|tenant| board.put(*tenant, None));
        trial(board, &displaced)
    });
    off.iter().chain([&site]).for_each(|site| board.set_schedulable(*site, true));
    found
}

fn unplaceable_in_best_case(board: &mut SearchState, displaced: &[AllocIx]) -> Vec<AllocIx> {
    let mut placer = SchedulerModel::new(false);
    // Most pools have plenty of free capacity, and then no node needs to be scored.
    if board.try_then_undo(|board| first_fit(board, &mut placer, displaced)) {
        return Vec::new();
    }
    let trial = placer.place_best_case(board, displaced);
    let is_packed = |board: &mut SearchState| {
        let order = placer.hardest_first(board, displaced);
        pack_exhaustively(board, &mut placer, &order, &mut { PACKING_BUDGET_LIMIT })
    };
    if trial.unplaced().next().is_none() || (displaced.len() <= MAX_PACKING_DEPTH && board.try_then_undo(is_packed)) {
        return Vec::new();
    }
    trial.placements.iter().for_each(|(tenant, site)| board.put(*tenant, *site));
    trial.unplaced().filter(|tenant| needs_only_capacity(board, *tenant)).collect()
}

/// Puts each allocation on the first node where it fits. Returns whether all of them fit.
fn first_fit(board: &mut SearchState, placer: &mut SchedulerModel, tenants: &[AllocIx]) -> bool {
    tenants.iter().all(|&tenant| {
        let site = placer.fitting_nodes(board, tenant).next();
        board.put(tenant, site);
        site.is_some()
    })
}

/// Tries every node for each allocation, tightest fit first, until all of them fit or the budget is used up.
fn pack_exhaustively(
    board: &mut SearchState,
    placer: &mut SchedulerModel,
    tenants: &[AllocIx],
    effort: &mut usize,
) -> bool {
    let Some((&tenant, rest)) = tenants.split_first() else { return true };
    *effort = effort.saturating_sub(board.nodes().len());
    let tightness = |site: &NodeIx| (board.group_of(tenant).size.largest_share_of(board[*site].free()) * 1e6) as i64;
    let sites = placer.fitting_nodes(board, tenant).sorted_by_cached_key(|site| Reverse(tightness(site))).collect_vec();
    for site in sites {
        let mark = board.undo_point();
        board.put(tenant, Some(site));
        if pack_exhaustively(board, placer, rest, effort) {
            return true;
        }
        board.rewind(mark);
        if *effort == 0 {
            break;
        }
    }
    false
}

/// Whether free capacity is all that the allocation needs to be replaced. That is false if it is tied to its node, or
/// if the rest of its job keeps it off every other node. No headroom would help then, and the job's author chose that.
fn needs_only_capacity(board: &SearchState, tenant: AllocIx) -> bool {
    let team = board[tenant].group;
    let ask = &board.group_of(tenant).request;
    board.nodes().filter(|site| board.may_host(team, *site) && !board.breaks_distinct(tenant, *site)).any(|site| {
        let node = board[site].node;
        let siblings = Load::of(board.analysis.load(&node.id).allocs().filter(|alloc| alloc.key == ask.job.key));
        ask.load_reasons(node, &siblings)
            .iter()
            .all(|reason| matches!(reason, Reason::Insufficient { .. } | Reason::MaxAllocs(_)))
    })
}
