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
/// A `pack` plan relies on Nomad's own placement only if this many random trials all succeed.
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
pub fn pools_without_headroom(state: &mut SearchState) -> Vec<NoHeadroom> {
    let pools =
        state.nodes().filter(|node| state[*node].schedulable).into_group_map_by(|node| state[*node].node.pool.as_str());
    let candidates = pools.into_iter().sorted().map(|(_, nodes)| largest_nodes(state, nodes)).collect_vec();
    let mut check_node = |node: NodeIx| {
        let unplaceable = with_node_lost(state, node, &[], unplaceable_in_best_case);
        (!unplaceable.is_empty()).then(|| NoHeadroom {
            node: state.node_id(node),
            unplaceable: unplaceable.iter().map(|alloc| state[*alloc].alloc.clone()).collect(),
            needed: unplaceable.iter().map(|alloc| state.group_of(*alloc).size.resources()).sum(),
        })
    };
    candidates.into_iter().filter_map(|nodes| nodes.into_iter().find_map(&mut check_node)).collect()
}

/// Whether Nomad could replace the services of the largest node in the pool of `near`, and those of the largest in
/// its datacenter, once the nodes in `off` are switched off.
pub fn has_headroom(state: &mut SearchState, near: NodeIx, off: &[NodeIx]) -> bool {
    let node = state[near].node;
    let pool = state.nodes().filter(|node_ix| {
        state[*node_ix].schedulable && state[*node_ix].non_system_count > 0 && state[*node_ix].node.pool == node.pool
    });
    let pool = pool.collect_vec();
    let datacenter =
        pool.iter().copied().filter(|node_ix| state[*node_ix].node.datacenter == node.datacenter).collect();
    let nodes = [largest_nodes(state, pool), largest_nodes(state, datacenter)].concat();
    nodes.into_iter().unique().all(|node_ix| {
        with_node_lost(state, node_ix, off, |state, displaced| {
            let mut scheduler = SchedulerModel::new(false);
            (0..MIN_SUCCESSFUL_TRIALS).all(|_| scheduler.place_randomly(state, displaced).unplaced().next().is_none())
        })
    })
}

/// Removes from `off`, and returns, the nodes that must stay on to keep the headroom. The largest are taken first.
pub fn take_headroom_nodes(state: &mut SearchState, off: &mut Vec<NodeIx>) -> Vec<NodeIx> {
    let location = |node: &NodeIx| (&state[*node].node.pool, &state[*node].node.datacenter);
    let by_location =
        off.iter().copied().sorted_by_key(|node| Reverse(size_key(state[*node].capacity))).into_group_map_by(location);
    let mut kept_on = Vec::new();
    for nodes in by_location.into_values().sorted() {
        for node in nodes {
            if has_headroom(state, node, off) {
                break;
            }
            off.retain(|other| *other != node);
            kept_on.push(node);
        }
    }
    kept_on
}

/// Removes from `off`, and returns, each node that is the last on which a blocked, periodic or parameterized job
/// could run.
pub fn take_last_feasible_nodes(state: &SearchState, off: &mut Vec<NodeIx>) -> Vec<(NodeId, JobKey)> {
    let cluster = state.analysis.cluster();
    let mut kept = Vec::new();
    for group in state.groups() {
        let request = &state[group].request;
        let has_run =
            request.job.kind == JobKind::Batch && !request.job.is_parent && !cluster.is_blocked(&request.job.key);
        if off.is_empty() || has_run || cluster.unplaced_count(request.job, request.group) == 0 {
            continue;
        }
        let could_host = |node: NodeIx| {
            state.may_host(group, node) && request.load_reasons(state[node].node, Load::EMPTY).is_empty()
        };
        if !state.nodes().any(|node| could_host(node) && !off.contains(&node))
            && let Some(index) = off.iter().position(|node| could_host(*node))
        {
            kept.push((state[off.remove(index)].node.id.clone(), request.job.key.clone()));
        }
    }
    kept
}

fn size_key(Amounts([cpu, memory, ..]): Amounts) -> (i64, i64) {
    (memory, cpu)
}

/// Among the nodes of the largest size, picks the fullest one and the one with the largest service allocation.
fn largest_nodes(state: &SearchState, nodes: Vec<NodeIx>) -> Vec<NodeIx> {
    let same_size = nodes.into_iter().max_set_by_key(|node| size_key(state[*node].capacity));
    let largest_service =
        |node: NodeIx| state.allocs_of_kind(node, JobKind::Service).map(|alloc| size_key(state[alloc].size)).max();
    let fullest = same_size.iter().max_by_key(|node| (size_key(state[**node].allocated), Reverse(**node)));
    let with_largest_service = same_size
        .iter()
        .max_by_key(|node| (largest_service(**node), size_key(state[**node].allocated), Reverse(**node)));
    fullest.into_iter().chain(with_largest_service).copied().dedup().collect()
}

/// Runs `trial` as if this node were lost and those in `off` were switched off. The trial gets the lost node's service
/// allocations that only need capacity to be replaced. All changes are undone afterwards.
fn with_node_lost<T>(
    state: &mut SearchState,
    node: NodeIx,
    off: &[NodeIx],
    trial: impl FnOnce(&mut SearchState, &[AllocIx]) -> T,
) -> T {
    state.set_schedulable(node, false);
    let displaced =
        state.allocs_of_kind(node, JobKind::Service).filter(|alloc| needs_only_capacity(state, *alloc)).collect_vec();
    off.iter().for_each(|node| state.set_schedulable(*node, false));
    let found = state.try_then_undo(|state| {
        displaced.iter().for_each(|alloc| state.put(*alloc, None));
        trial(state, &displaced)
    });
    off.iter().chain([&node]).for_each(|node| state.set_schedulable(*node, true));
    found
}

fn unplaceable_in_best_case(state: &mut SearchState, displaced: &[AllocIx]) -> Vec<AllocIx> {
    let mut scheduler = SchedulerModel::new(false);
    // Most pools have plenty of free capacity, and then no node needs to be scored.
    if state.try_then_undo(|state| first_fit(state, &mut scheduler, displaced)) {
        return Vec::new();
    }
    let trial = scheduler.place_best_case(state, displaced);
    let is_packed = |state: &mut SearchState| {
        let order = scheduler.hardest_first(state, displaced);
        let mut budget = PACKING_BUDGET_LIMIT;
        pack_exhaustively(state, &mut scheduler, &order, &mut budget)
    };
    if trial.unplaced().next().is_none() || (displaced.len() <= MAX_PACKING_DEPTH && state.try_then_undo(is_packed)) {
        return Vec::new();
    }
    trial.placements.iter().for_each(|(alloc, node)| state.put(*alloc, *node));
    trial.unplaced().filter(|alloc| needs_only_capacity(state, *alloc)).collect()
}

/// Puts each allocation on the first node where it fits. Returns whether all of them fit.
fn first_fit(state: &mut SearchState, scheduler: &mut SchedulerModel, allocs: &[AllocIx]) -> bool {
    allocs.iter().all(|&alloc| {
        let node = scheduler.fitting_nodes(state, alloc).next();
        state.put(alloc, node);
        node.is_some()
    })
}

/// Tries every node for each allocation, tightest fit first, until all of them fit or the budget is used up.
fn pack_exhaustively(
    state: &mut SearchState,
    scheduler: &mut SchedulerModel,
    allocs: &[AllocIx],
    budget: &mut usize,
) -> bool {
    let Some((&alloc, rest)) = allocs.split_first() else { return true };
    *budget = budget.saturating_sub(state.nodes().len());
    let tightness = |node: &NodeIx| (state.group_of(alloc).size.largest_share_of(state[*node].free()) * 1e6) as i64;
    let nodes =
        scheduler.fitting_nodes(state, alloc).sorted_by_cached_key(|node| Reverse(tightness(node))).collect_vec();
    for node in nodes {
        let undo_point = state.undo_point();
        state.put(alloc, Some(node));
        if pack_exhaustively(state, scheduler, rest, budget) {
            return true;
        }
        state.rewind(undo_point);
        if *budget == 0 {
            break;
        }
    }
    false
}

/// Whether free capacity is all that the allocation needs to be replaced. That is false if it is tied to its node, or
/// if the rest of its job keeps it off every other node. No headroom would help then, and the job's author chose that.
pub(super) fn needs_only_capacity(state: &SearchState, alloc: AllocIx) -> bool {
    let request = &state.group_of(alloc).request;
    let only_capacity_could_fail = |node: NodeIx| {
        let node = state[node].node;
        let own_job = Load::of(state.analysis.load(&node.id).allocs().filter(|other| other.key == request.job.key));
        let reasons = request.load_reasons(node, &own_job);
        reasons.iter().all(|reason| matches!(reason, Reason::Insufficient { .. } | Reason::MaxAllocs(_)))
    };
    let is_feasible = |node: &NodeIx| state.may_host(state[alloc].group, *node) && !state.breaks_distinct(alloc, *node);
    state.nodes().filter(is_feasible).any(only_capacity_could_fail)
}
