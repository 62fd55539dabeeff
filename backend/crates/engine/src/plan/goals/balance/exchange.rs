//! Balances the last nodes of a large set, which no single move helps enough. Such a node is typically too high in one
//! resource and too low in the other, so one allocation leaves it and one of another shape arrives.
//!
//! Only start-first moves are used, because both moves must be placed exactly.

use std::cmp::Reverse;

use itertools::Itertools;

use super::{GOAL, can_start_first};
use crate::plan::draft_move::DraftMove;
use crate::plan::search::draft::Draft;
use crate::plan::state::{AllocIx, Amounts, CandidateMove, NodeIx, PERCENTAGE_POINT, SearchState};

/// About how many other nodes one exchange looks at, so that its cost stops growing with the cluster.
const MAX_PARTNERS: usize = 256;
/// How many of the best exchanges for a node are checked against the rules.
const MAX_TRIES: usize = 32;

/// Makes one pass over the imbalanced nodes. Returns false if another pass would find no move.
pub fn add_moves(draft: &mut Draft, nodes: &[NodeIx]) -> bool {
    let moves_before = draft.moves.len();
    let stride = nodes.len().div_ceil(MAX_PARTNERS);
    for &node in nodes {
        while draft.state.imbalance(node) > 0 {
            // The offset makes successive exchanges look at different nodes.
            let sample = nodes.iter().copied().skip((node.index() + draft.moves.len()) % stride).step_by(stride);
            let partners = sample.filter(|partner| *partner != node).collect_vec();
            let Some(moves) = best_exchange(&mut draft.state, node, &partners) else { break };
            if moves.len() > draft.moves_left() {
                draft.capped_goals.insert(GOAL);
                return false;
            }
            moves.into_iter().for_each(|mv| draft.push(DraftMove::start_first(mv)));
        }
    }
    draft.moves.len() > moves_before
}

/// The move off the node, the move onto it, or both, that help it most and leave no partner worse.
fn best_exchange(state: &mut SearchState, node: NodeIx, partners: &[NodeIx]) -> Option<Vec<CandidateMove>> {
    let or_none = |moves: Vec<CandidateMove>| moves.into_iter().map(Some).chain([None]);
    let size = |mv: Option<CandidateMove>| mv.map_or(Amounts::ZERO, |mv| state[mv.alloc].size);
    let best_first = or_none(departures(state, node, partners))
        .cartesian_product(or_none(arrivals(state, node, partners)))
        .map(|(departure, arrival)| {
            (state.balance_gain_at(node, size(arrival) - size(departure)), [departure, arrival])
        })
        .filter(|(gain, _)| *gain >= PERCENTAGE_POINT)
        .k_smallest_by_key(MAX_TRIES, |(gain, moves)| {
            let restarts = moves.iter().flatten().count() as i64;
            (Reverse(gain - restarts * PERCENTAGE_POINT), moves.map(|mv| mv.map(|mv| mv.alloc)))
        });
    let mut exchanges = best_first.map(|(_, moves)| moves.into_iter().flatten().collect_vec());
    exchanges.find(|moves| {
        let gain: Option<i64> = state.try_then_undo(|state| {
            moves.iter().map(|mv| can_start_first(state, *mv).then(|| state.apply(*mv)[GOAL])).sum()
        });
        gain >= Some(PERCENTAGE_POINT)
    })
}

/// For each size of allocation on the node, a move to the emptiest partner that it does not harm.
fn departures(state: &SearchState, node: NodeIx, partners: &[NodeIx]) -> Vec<CandidateMove> {
    let emptiest_first = partners.iter().copied().sorted_by_cached_key(|partner| load(state, *partner)).collect_vec();
    let best_move = |alloc: AllocIx| {
        let unharmed = emptiest_first.iter().filter(|to| state.balance_gain_at(**to, state[alloc].size) >= 0);
        unharmed.map(|&to| CandidateMove { alloc, to, goal: GOAL }).find(|mv| can_start_first(state, *mv))
    };
    let allocs = state.movable_allocs(node, GOAL).into_iter().filter(|alloc| state.may_start_first(*alloc));
    allocs.filter_map(best_move).unique_by(|mv| state[mv.alloc].size.0).collect()
}

/// For each group, a move onto the node from the fullest partner that can spare an allocation.
fn arrivals(state: &SearchState, node: NodeIx, partners: &[NodeIx]) -> Vec<CandidateMove> {
    let fullest_first = partners.iter().copied().sorted_by_cached_key(|partner| Reverse(load(state, *partner)));
    fullest_first
        .flat_map(|partner| state[partner].allocs())
        .filter(|alloc| state.may_start_first(*alloc) && state.may_move(*alloc, GOAL))
        .filter(|alloc| state.balance_gain_at_source(*alloc) >= 0)
        .unique_by(|alloc| state[*alloc].group)
        .map(|alloc| CandidateMove { alloc, to: node, goal: GOAL })
        .filter(|mv| state.accepts_ignoring_capacity(*mv) && !state.breaks_distinct(mv.alloc, node))
        .collect()
}

/// A node's deviation from the average in CPU plus that in memory, in millionths.
fn load(state: &SearchState, node: NodeIx) -> i64 {
    let [cpu, memory] = state.load_ranges.of(node).map_or([0.0; 2], |range| range.deviation(state[node].allocated));
    ((cpu + memory) * 1e6) as i64
}
