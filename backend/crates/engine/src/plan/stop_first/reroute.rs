//! Finds other destinations for the same allocations. A replacement need not be placed on its planned node if the
//! later moves can compensate, and more acceptable nodes mean a smaller fence.

use itertools::Itertools;

use crate::plan::state::{CandidateMove, Gain, NodeIx, SearchState};

/// How many of the next moves may get another destination. It also limits how many underloaded nodes are tried.
const MAX_REROUTED_MOVES: usize = 32;
/// How many changes one search may evaluate.
const REROUTE_BUDGET_LIMIT: usize = 3_000;

/// Changes the destinations of the moves that `may_reroute` allows, one or two at a time, until the gain `is_enough`
/// or no change improves it. Returns `None` if the resulting moves are not permitted.
pub fn reroute(
    state: &mut SearchState,
    mut moves: Vec<CandidateMove>,
    may_reroute: impl Fn(usize) -> bool,
    is_enough: impl Fn(Gain) -> bool,
) -> Option<(Vec<CandidateMove>, Gain)> {
    // `move_gain` leaves out the system jobs that a move lets start, so this search would not notice losing one.
    let reroutable = (0..moves.len()).filter(|index| may_reroute(*index) && !moves[*index].goal.closes_gaps());
    // A start-first move always goes to its previewed node.
    let reroutable = reroutable.filter(|index| !state.may_start_first(moves[*index].alloc));
    let reroutable = reroutable.take(MAX_REROUTED_MOVES).collect_vec();
    state.try_then_undo(|state| {
        let mut gain: Gain = moves.iter().map(|mv| state.apply(*mv)).sum();
        let mut budget = REROUTE_BUDGET_LIMIT;
        while !is_enough(gain)
            && let Some(more) = improve(state, &mut moves, &reroutable, &mut budget)
        {
            gain = gain + more;
        }
    });
    let gain = state.gain_if_permitted(&moves)?;
    Some((moves, gain))
}

/// Makes the first change that gains anything, both in the state and in the list of moves.
fn improve(
    state: &mut SearchState,
    moves: &mut [CandidateMove],
    reroutable: &[usize],
    budget: &mut usize,
) -> Option<Gain> {
    let is_underloaded =
        |node: &NodeIx| state.load_ranges.of(*node).is_some_and(|range| range.is_below(state[*node].allocated));
    let underloaded = state.nodes().filter(is_underloaded).take(MAX_REROUTED_MOVES).collect_vec();
    let nodes =
        reroutable.iter().map(|index| moves[*index].to).chain(underloaded.iter().copied()).unique().collect_vec();
    for &index in reroutable {
        let mv = moves[index];
        let could_gain = could_do_better(state, mv);
        for &to in if could_gain { &nodes } else { &underloaded } {
            *budget = budget.checked_sub(1)?;
            let gain = state.move_gain(mv.alloc, to);
            if gain > Gain::ZERO && state.destination_accepts(CandidateMove { to, ..mv }) {
                state.put(mv.alloc, Some(to));
                moves[index].to = to;
                return Some(gain);
            }
        }
    }
    let improvable = reroutable.iter().copied().filter(|index| could_do_better(state, moves[*index])).collect_vec();
    for (one, &other) in improvable.into_iter().cartesian_product(reroutable) {
        *budget = budget.checked_sub(1)?;
        let first = CandidateMove { to: moves[other].to, ..moves[one] };
        let second = CandidateMove { to: moves[one].to, ..moves[other] };
        if let Some(gain) = swap(state, first, second) {
            moves[one] = first;
            moves[other] = second;
            return Some(gain);
        }
    }
    None
}

/// Another destination might be better if this one is imbalanced or stacked, or if the group has a `spread`.
fn could_do_better(state: &SearchState, CandidateMove { alloc, to, .. }: CandidateMove) -> bool {
    state.imbalance(to) > 0
        || state[to].count_of(state[alloc].group) > 1
        || !state.group_of(alloc).spread_targets.is_empty()
}

/// Swaps the destinations of two allocations that have been moved, if that gains anything.
fn swap(state: &mut SearchState, first: CandidateMove, second: CandidateMove) -> Option<Gain> {
    let is_feasible =
        |mv: CandidateMove| mv.to != state[mv.alloc].source && state.may_host(state[mv.alloc].group, mv.to);
    if first.to == second.to || !is_feasible(first) || !is_feasible(second) {
        return None;
    }
    let undo_point = state.undo_point();
    let put = |mv: CandidateMove| {
        let gain = state.move_gain(mv.alloc, mv.to);
        state.put(mv.alloc, Some(mv.to));
        gain
    };
    let gain: Gain = [first, second].into_iter().map(put).sum();
    if gain > Gain::ZERO && [first, second].iter().all(|mv| !state.breaks_distinct(mv.alloc, mv.to)) {
        return Some(gain);
    }
    state.rewind(undo_point);
    None
}
