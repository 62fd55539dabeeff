//! Which allocations Nomad preempts on one node: the lowest priority first, and among those the closest in size.

use std::cmp::Reverse;

use fastrand::Rng;
use itertools::Itertools;
use plimsoll_cluster::fit::Preemption;

use crate::plan::state::{AllocIx, Amounts, NodeIx, SearchState};

/// Returns the allocations that Nomad would preempt to fit this one, or `None` if no choice is enough. Ties are broken
/// at random, as they are in Nomad.
///
/// Nomad leaves the job's own allocations out of this calculation. If the node has any, Nomad can preempt too little,
/// and the leader then rejects its plan. So the allocation may still not fit.
pub fn choose_victims(state: &mut SearchState, alloc: AllocIx, node: NodeIx, ties: &mut Rng) -> Option<Vec<AllocIx>> {
    let cluster = state.analysis.cluster();
    let request = &state.group_of(alloc).request;
    let on_node = state[node].allocs().filter(|other| !state[*other].is_placeholder());
    let (own, mut candidates): (Vec<_>, Vec<_>) = on_node.partition(|other| state[*other].alloc.key == request.job.key);
    candidates.retain(|other| request.job.can_preempt(&state[*other].alloc, cluster));
    if candidates.is_empty() || state.breaks_distinct(alloc, node) {
        return None;
    }
    ties.shuffle(&mut candidates);
    let mut port_holders = Vec::new();
    if state.needs_full_fit(alloc, node) {
        let load = state.load(node, |other| !other.is_placeholder());
        let outcome = request.preemption(state[node].node, &load)?;
        if !outcome.may_preempt() && outcome != Preemption::VictimsTooSmall {
            return None;
        }
        let holders = request.port_holders(&load).concat();
        let holds_a_port = |other: &mut AllocIx| holders.iter().any(|holder| holder.id == state[*other].alloc.id);
        port_holders.extend(candidates.extract_if(.., holds_a_port));
    }
    state.try_then_undo(|state| {
        port_holders.iter().for_each(|holder| state.put(*holder, None));
        if fits(state, alloc, node) {
            return Some(port_holders);
        }
        own.iter().for_each(|sibling| state.put(*sibling, None));
        let enough = state.try_then_undo(|state| take_closest_in_size(state, alloc, node, candidates))?;
        Some([port_holders, drop_unneeded_victims(state, alloc, node, enough)].concat())
    })
}

pub fn fits(state: &SearchState, alloc: AllocIx, node: NodeIx) -> bool {
    state.nomad_might_place(alloc, node) == Some(true)
}

/// Takes at least one victim, and more until the allocation fits.
fn take_closest_in_size(
    state: &mut SearchState,
    alloc: AllocIx,
    node: NodeIx,
    mut candidates: Vec<AllocIx>,
) -> Option<Vec<AllocIx>> {
    let mut chosen = Vec::new();
    let mut missing = state.group_of(alloc).size;
    while chosen.is_empty() || !fits(state, alloc, node) {
        let priority = |other: AllocIx| state.analysis.cluster().job_of(&state[other].alloc).map(|job| job.priority);
        let rank = |other: &AllocIx| (priority(*other), size_distance(state[*other].size, missing));
        let victim = candidates.swap_remove(candidates.iter().position_min_by_key(rank)?);
        missing = missing - state[victim].size;
        state.put(victim, None);
        chosen.push(victim);
    }
    Some(chosen)
}

/// Nomad goes over its victims again, least similar first, and keeps only as many as it needs.
fn drop_unneeded_victims(
    state: &mut SearchState,
    alloc: AllocIx,
    node: NodeIx,
    mut chosen: Vec<AllocIx>,
) -> Vec<AllocIx> {
    chosen.sort_by_key(|victim| Reverse(size_distance(state[*victim].size, state.group_of(alloc).size)));
    let is_last = |victim: &AllocIx| {
        state.put(*victim, None);
        fits(state, alloc, node)
    };
    let last = chosen.iter().position(is_last);
    chosen.truncate(last.map_or(usize::MAX, |last| last + 1));
    chosen
}

/// How much an allocation differs from the request in CPU, memory and disk. Only meaningful in comparisons.
fn size_distance(size: Amounts, requested: Amounts) -> i64 {
    let parts = size.0.into_iter().zip(requested.0).take(3).filter(|(_, requested)| *requested > 0);
    (parts.map(|(size, requested)| (1.0 - size as f64 / requested as f64).powi(2)).sum::<f64>() * 1e6) as i64
}
