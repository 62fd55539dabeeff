//! Finds other destinations for the same allocations. A replacement need not be placed on its planned node if the
//! later moves can compensate, and more acceptable nodes mean a smaller fence.

use itertools::Itertools;
use plimsoll_shared::domain::Goal;

use super::state::{CandidateMove, Gain, NodeIx, SearchState};

/// How many of the next moves may get another destination. It also limits how many underloaded nodes are tried.
const MAX_REROUTED_MOVES: usize = 32;
/// How many changes one search may evaluate.
const REROUTE_BUDGET_LIMIT: usize = 3_000;

/// Changes the destinations of the moves that `is_free` allows, one or two at a time, until the gain `is_enough` or no
/// change improves it. Returns `None` if the resulting moves are not permitted.
pub fn reroute(
    board: &mut SearchState,
    mut hops: Vec<CandidateMove>,
    is_free: impl Fn(usize) -> bool,
    is_enough: impl Fn(Gain) -> bool,
) -> Option<(Vec<CandidateMove>, Gain)> {
    // `move_gain` leaves out the system jobs that a move lets start, so this search would not notice losing one.
    let free = (0..hops.len()).filter(|place| is_free(*place) && hops[*place].goal != Goal::Coverage);
    let free = free.take(MAX_REROUTED_MOVES).collect_vec();
    board.try_then_undo(|board| {
        let mut gain: Gain = hops.iter().map(|hop| board.apply(*hop)).sum();
        let mut effort = REROUTE_BUDGET_LIMIT;
        while !is_enough(gain)
            && let Some(more) = improve(board, &mut hops, &free, &mut effort)
        {
            gain = gain + more;
        }
    });
    let gain = board.try_then_undo(|board| board.apply_if_permitted(hops.iter().copied()))?;
    Some((hops, gain))
}

/// Makes the first change that gains anything, both in the state and in the list of moves.
fn improve(board: &mut SearchState, hops: &mut [CandidateMove], free: &[usize], effort: &mut usize) -> Option<Gain> {
    let is_cold = |site: &NodeIx| board.load_ranges.of(*site).is_some_and(|band| band.is_below(board[*site].used));
    let cold = board.nodes().filter(is_cold).take(MAX_REROUTED_MOVES).collect_vec();
    let sites = free.iter().map(|place| hops[*place].to).chain(cold.iter().copied()).unique().collect_vec();
    for &place in free {
        let hop = hops[place];
        let could_gain = could_do_better(board, hop);
        for &to in if could_gain { &sites } else { &cold } {
            *effort = effort.checked_sub(1)?;
            let gain = board.move_gain(hop.alloc, to);
            if gain > Gain::ZERO && board.destination_accepts(CandidateMove { to, ..hop }) {
                board.put(hop.alloc, Some(to));
                hops[place].to = to;
                return Some(gain);
            }
        }
    }
    let unsatisfied = free.iter().copied().filter(|place| could_do_better(board, hops[*place])).collect_vec();
    for (one, &other) in unsatisfied.into_iter().cartesian_product(free) {
        *effort = effort.checked_sub(1)?;
        let first = CandidateMove { to: hops[other].to, ..hops[one] };
        let second = CandidateMove { to: hops[one].to, ..hops[other] };
        if let Some(gain) = swap(board, first, second) {
            hops[one] = first;
            hops[other] = second;
            return Some(gain);
        }
    }
    None
}

/// Another destination might be better if this one is imbalanced or stacked, or if the group has a `spread`.
fn could_do_better(board: &SearchState, CandidateMove { alloc, to, .. }: CandidateMove) -> bool {
    board.imbalance(to) > 0
        || board[to].count_of(board[alloc].group) > 1
        || !board.group_of(alloc).spread_targets.is_empty()
}

/// Swaps the destinations of two allocations that have been moved, if that gains anything.
fn swap(board: &mut SearchState, first: CandidateMove, second: CandidateMove) -> Option<Gain> {
    let suits =
        |hop: CandidateMove| hop.to != board[hop.alloc].source && board.may_host(board[hop.alloc].group, hop.to);
    if first.to == second.to || !suits(first) || !suits(second) {
        return None;
    }
    let mark = board.undo_point();
    let put = |hop: CandidateMove| {
        let gain = board.move_gain(hop.alloc, hop.to);
        board.put(hop.alloc, Some(hop.to));
        gain
    };
    let gain: Gain = [first, second].into_iter().map(put).sum();
    if gain > Gain::ZERO && [first, second].iter().all(|hop| !board.breaks_distinct(hop.alloc, hop.to)) {
        return Some(gain);
    }
    board.rewind(mark);
    None
}
