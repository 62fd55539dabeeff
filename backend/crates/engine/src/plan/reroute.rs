//! Finds other destinations for the same allocations. A replacement need not be placed on its planned node if the
//! later moves can compensate, and more acceptable nodes mean a smaller fence.

use itertools::Itertools;
use plimsoll_shared::domain::Goal;

use super::state::{Board, Gain, Hop, SiteId};

/// How many of the next moves may get another destination. It also limits how many underloaded nodes are tried.
const REROUTED: usize = 32;
/// How many changes one search may evaluate.
const EFFORT: usize = 3_000;

/// Changes the destinations of the moves that `is_free` allows, one or two at a time, until the gain `is_enough` or no
/// change improves it. Returns `None` if the resulting moves are not permitted.
pub fn reroute(
    board: &mut Board,
    mut hops: Vec<Hop>,
    is_free: impl Fn(usize) -> bool,
    is_enough: impl Fn(Gain) -> bool,
) -> Option<(Vec<Hop>, Gain)> {
    // `move_gain` leaves out the system jobs that a move lets start, so this search would not notice losing one.
    let free = (0..hops.len()).filter(|place| is_free(*place) && hops[*place].goal != Goal::Coverage);
    let free = free.take(REROUTED).collect_vec();
    board.suppose(|board| {
        let mut gain: Gain = hops.iter().map(|hop| board.make(*hop)).sum();
        let mut effort = EFFORT;
        while !is_enough(gain)
            && let Some(more) = improve(board, &mut hops, &free, &mut effort)
        {
            gain = gain + more;
        }
    });
    let gain = board.suppose(|board| board.play(hops.iter().copied()))?;
    Some((hops, gain))
}

/// Makes the first change that gains anything, both in the state and in the list of moves.
fn improve(board: &mut Board, hops: &mut [Hop], free: &[usize], effort: &mut usize) -> Option<Gain> {
    let is_cold = |site: &SiteId| board.bands.of(*site).is_some_and(|band| band.is_below(board[*site].used));
    let cold = board.sites().filter(is_cold).take(REROUTED).collect_vec();
    let sites = free.iter().map(|place| hops[*place].to).chain(cold.iter().copied()).unique().collect_vec();
    for &place in free {
        let hop = hops[place];
        let could_gain = could_do_better(board, hop);
        for &to in if could_gain { &sites } else { &cold } {
            *effort = effort.checked_sub(1)?;
            let gain = board.effect(hop.tenant, to);
            if gain > Gain::NONE && board.welcomes(Hop { to, ..hop }) {
                board.put(hop.tenant, Some(to));
                hops[place].to = to;
                return Some(gain);
            }
        }
    }
    let unsatisfied = free.iter().copied().filter(|place| could_do_better(board, hops[*place])).collect_vec();
    for (one, &other) in unsatisfied.into_iter().cartesian_product(free) {
        *effort = effort.checked_sub(1)?;
        let (first, second) = (Hop { to: hops[other].to, ..hops[one] }, Hop { to: hops[one].to, ..hops[other] });
        if let Some(gain) = swap(board, first, second) {
            (hops[one], hops[other]) = (first, second);
            return Some(gain);
        }
    }
    None
}

/// Another destination might be better if this one is imbalanced or stacked, or if the group has a `spread`.
fn could_do_better(board: &Board, Hop { tenant, to, .. }: Hop) -> bool {
    board.excess(to) > 0 || board[to].copies_of(board[tenant].team) > 1 || !board.team_of(tenant).quotas.is_empty()
}

/// Swaps the destinations of two allocations that have been moved, if that gains anything.
fn swap(board: &mut Board, first: Hop, second: Hop) -> Option<Gain> {
    let suits = |hop: Hop| hop.to != board[hop.tenant].home && board.may_host(board[hop.tenant].team, hop.to);
    if first.to == second.to || !suits(first) || !suits(second) {
        return None;
    }
    let mark = board.mark();
    let put = |hop: Hop| {
        let gain = board.effect(hop.tenant, hop.to);
        board.put(hop.tenant, Some(hop.to));
        gain
    };
    let gain: Gain = [first, second].into_iter().map(put).sum();
    if gain > Gain::NONE && [first, second].iter().all(|hop| !board.is_crowded(hop.tenant, hop.to)) {
        return Some(gain);
    }
    board.rewind(mark);
    None
}
