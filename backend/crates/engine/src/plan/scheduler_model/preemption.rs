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
pub fn choose_victims(board: &mut SearchState, tenant: AllocIx, site: NodeIx, ties: &mut Rng) -> Option<Vec<AllocIx>> {
    let cluster = board.analysis.cluster();
    let ask = &board.group_of(tenant).request;
    let residents = board[site].allocs().filter(|other| !board[*other].is_placeholder());
    let (own, mut candidates): (Vec<_>, Vec<_>) = residents.partition(|other| board[*other].alloc.key == ask.job.key);
    candidates.retain(|other| ask.job.can_preempt(&board[*other].alloc, cluster));
    if candidates.is_empty() || board.breaks_distinct(tenant, site) {
        return None;
    }
    ties.shuffle(&mut candidates);
    let mut port_holders = Vec::new();
    if board.needs_full_fit(tenant, site) {
        let load = board.load(site, |other| !other.is_placeholder());
        let outcome = ask.preemption(board[site].node, &load)?;
        (outcome.may_evict() || outcome == Preemption::VictimsTooSmall).then_some(())?;
        let holders = ask.port_holders(&load).concat();
        let holds_a_port = |other: &mut AllocIx| holders.iter().any(|holder| holder.id == board[*other].alloc.id);
        port_holders.extend(candidates.extract_if(.., holds_a_port));
    }
    board.try_then_undo(|board| {
        port_holders.iter().for_each(|holder| board.put(*holder, None));
        if fits(board, tenant, site) {
            return Some(port_holders);
        }
        own.iter().for_each(|sibling| board.put(*sibling, None));
        let enough = board.try_then_undo(|board| take_closest_in_size(board, tenant, site, candidates))?;
        Some([port_holders, drop_unneeded_victims(board, tenant, site, enough)].concat())
    })
}

pub fn fits(board: &SearchState, tenant: AllocIx, site: NodeIx) -> bool {
    board.nomad_might_place(tenant, site) == Some(true)
}

/// Takes at least one victim, and more until the allocation fits.
fn take_closest_in_size(
    board: &mut SearchState,
    tenant: AllocIx,
    site: NodeIx,
    mut candidates: Vec<AllocIx>,
) -> Option<Vec<AllocIx>> {
    let mut chosen = Vec::new();
    let mut missing = board.group_of(tenant).size;
    while chosen.is_empty() || !fits(board, tenant, site) {
        let priority = |other: AllocIx| board.analysis.cluster().job_of(&board[other].alloc).map(|job| job.priority);
        let rank = |other: &AllocIx| (priority(*other), size_distance(board[*other].size, missing));
        let victim = candidates.swap_remove(candidates.iter().position_min_by_key(rank)?);
        missing = missing - board[victim].size;
        board.put(victim, None);
        chosen.push(victim);
    }
    Some(chosen)
}

/// Nomad goes over its victims again, least similar first, and keeps only as many as it needs.
fn drop_unneeded_victims(
    board: &mut SearchState,
    tenant: AllocIx,
    site: NodeIx,
    mut chosen: Vec<AllocIx>,
) -> Vec<AllocIx> {
    chosen.sort_by_key(|victim| Reverse(size_distance(board[*victim].size, board.group_of(tenant).size)));
    let is_last = |victim: &AllocIx| {
        board.put(*victim, None);
        fits(board, tenant, site)
    };
    let last = chosen.iter().position(is_last);
    chosen.truncate(last.map_or(usize::MAX, |last| last + 1));
    chosen
}

/// How much an allocation differs from the request in CPU, memory and disk. Only meaningful in comparisons.
fn size_distance(size: Amounts, asked: Amounts) -> i64 {
    let parts = size.0.into_iter().zip(asked.0).take(3).filter(|(_, asked)| *asked > 0);
    (parts.map(|(size, asked)| (1.0 - size as f64 / asked as f64).powi(2)).sum::<f64>() * 1e6) as i64
}
