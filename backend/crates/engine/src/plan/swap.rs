//! Finds other moves that serve a plan as well as one of its own, and makes the swaps that the operator has chosen.

use std::sync::Arc;

use itertools::Itertools;
use plimsoll_cluster::model::Alloc;
use plimsoll_shared::domain::{Consent, Method};
use plimsoll_shared::ids::{AllocId, NodeId};

use super::draft_move::DraftMove;
use super::options::Swap;
use super::search::draft::draft_move;
use super::state::{AllocIx, CandidateMove, NodeIx, SearchState};
use super::stop_first::DestinationPolicy;

/// How many other destinations, and how many other allocations, are listed for one move.
const MAX_ALTERNATIVES: usize = 3;
/// How many of each are tried. Each try replays the rest of the plan.
const MAX_TRIES: usize = 8;

#[derive(Clone, Debug)]
pub struct AlternativeMove {
    pub alloc: Arc<Alloc>,
    pub to: NodeId,
    pub method: Method,
    pub consent: Vec<Consent>,
}

/// Other destinations for a move, and other allocations from its source. The earlier moves must be applied.
pub fn alternatives(state: &mut SearchState, mv: CandidateMove, later: &[CandidateMove]) -> Vec<AlternativeMove> {
    let gain = state.for_chosen_goals(state.move_gain(mv.alloc, mv.to));
    let is_promising = |other: &CandidateMove| {
        state.for_chosen_goals(state.move_gain(other.alloc, other.to)).is_at_least(gain) && state.permits(*other)
    };
    let load_on = |node: NodeIx| (state[node].allocated.largest_share_of(state[node].capacity) * 1e6) as i64;
    let destinations =
        state.nodes().filter(|to| *to != mv.to && !state.has_gap(*to)).map(|to| CandidateMove { to, ..mv });
    let destinations = destinations
        .filter(is_promising)
        .k_smallest_by_key(MAX_TRIES, |other| (load_on(other.to), other.to))
        .collect_vec();
    let is_other = |alloc: &AllocIx| {
        state[*alloc].group != state[mv.alloc].group && (state.leaves_data(mv.alloc) || !state.leaves_data(*alloc))
    };
    let allocs = state.movable_allocs(state[mv.alloc].source, mv.goal).into_iter().filter(is_other);
    let allocs = allocs.map(|alloc| CandidateMove { alloc, ..mv }).filter(is_promising).take(MAX_TRIES).collect_vec();

    let mut found = Vec::new();
    for others in [allocs, destinations] {
        found
            .extend(others.into_iter().filter_map(|other| replacement(state, mv, other, later)).take(MAX_ALTERNATIVES));
    }
    let describe = |DraftMove { candidate, method, .. }| AlternativeMove {
        alloc: state[candidate.alloc].alloc.clone(),
        to: state.node_id(candidate.to),
        method,
        consent: state.risks(candidate.alloc, method).for_operator,
    };
    found.into_iter().map(describe).collect()
}

/// Replaces a move, and returns false if the plan has no such move or would gain less. No move may be applied.
pub fn apply_swap(state: &mut SearchState, moves: &mut [DraftMove], swap: &Swap) -> bool {
    let has_id = |alloc: AllocIx, id: &AllocId| state[alloc].alloc.matches_name_or_id(id.as_str());
    let Some(index) = moves.iter().position(|drafted| has_id(drafted.candidate.alloc, &swap.replaced)) else {
        return false;
    };
    let mv = moves[index].candidate;
    let alloc = state.source_of(mv.alloc).allocs().find(|alloc| has_id(*alloc, &swap.alloc));
    let to = state.nodes().find(|node| state[*node].node.id.as_str() == swap.to || state[*node].node.name == swap.to);
    let Some((alloc, to)) = alloc.zip(to) else { return false };
    let later = moves[index + 1..].iter().map(|drafted| drafted.candidate).collect_vec();
    let swapped = state.try_then_undo(|state| {
        moves[..index].iter().for_each(|drafted| _ = state.apply(drafted.candidate));
        replacement(state, mv, CandidateMove { alloc, to, ..mv }, &later)
    });
    swapped.map(|swapped| moves[index] = swapped).is_some()
}

/// Works out how `other` is made, if the rest of the plan gains as much after it as after `mv`.
fn replacement(
    state: &mut SearchState,
    mv: CandidateMove,
    other: CandidateMove,
    later: &[CandidateMove],
) -> Option<DraftMove> {
    let required = state.total_gain(&[&[mv], later].concat())?;
    state.total_gain(&[&[other], later].concat()).filter(|gain| gain.is_at_least(required))?;
    let has_chosen_destination = other.to != mv.to;
    let policy = if has_chosen_destination { DestinationPolicy::Exact } else { DestinationPolicy::Fixed };
    let drafted = draft_move(state, other, &mut [], policy).ok()?;
    Some(DraftMove { has_chosen_destination, ..drafted })
}
