//! The goal `stacking`: separate allocations of one group that share a node, and restore each job's `spread`. No move
//! makes one of these worse to improve the other.

use std::cmp::Reverse;

use itertools::Itertools;
use plimsoll_shared::domain::Goal;

use crate::plan::placement::destinations::DestinationPolicy;
use crate::plan::search::draft::Draft;
use crate::plan::state::{AllocIx, CandidateMove, GroupIx, LoadRange, SearchState};

const GOAL: Goal = Goal::Stacking;

/// The groups take turns at one move each, so that a plan that hits the move limit has helped most of them.
pub fn add_moves(draft: &mut Draft) {
    let board = &draft.state;
    let teams = board.groups().filter(|team| !allocs_to_try(board, *team).is_empty());
    let mut teams = teams
        .sorted_by_cached_key(|team| {
            (
                Reverse(largest_percent_on_one_node(board, *team)),
                board[*team].allocs().next().map(|copy| board.move_cost(copy)),
            )
        })
        .collect_vec();
    while !teams.is_empty() {
        teams.retain(|team| add_one_move(draft, *team));
    }
}

/// The largest percentage of the group's allocations that is on a single node.
fn largest_percent_on_one_node(board: &SearchState, team: GroupIx) -> usize {
    let most =
        board[team].allocs().filter_map(|copy| board[copy].location).map(|site| board[site].count_of(team)).max();
    100 * most.unwrap_or(0) / board[team].allocs().len().max(1)
}

fn add_one_move(draft: &mut Draft, team: GroupIx) -> bool {
    let board = &draft.state;
    let best_for = |alloc: AllocIx| {
        let hops = board
            .nodes()
            .map(|to| CandidateMove { alloc, to, goal: GOAL })
            .filter(|hop| board.destination_accepts(*hop));
        let gains = hops.map(|hop| (board.move_gain(alloc, hop.to), Reverse(hop.to), hop));
        gains.filter(|(gain, ..)| gain[GOAL] > 0).max_by_key(|(gain, to, _)| (*gain, *to))
    };
    let options =
        allocs_to_try(board, team).into_iter().filter(|copy| draft.fence_failure(*copy).is_none()).filter_map(best_for);
    let options = options.sorted_by_key(|(gain, ..)| Reverse(*gain)).map(|(.., hop)| hop).collect_vec();
    !options.is_empty()
        && draft.check_move_limit(GOAL)
        && options.iter().any(|hop| draft.commit(&[*hop], DestinationPolicy::Best, |_| true))
}

/// The allocations whose move could help. Of equivalent ones, only the one that helps the lower goals most is listed.
fn allocs_to_try(board: &SearchState, team: GroupIx) -> Vec<AllocIx> {
    let off_spread = board[team].spread_targets.iter().any(|quota| quota.over_and_under() != [0, 0]);
    let kind = |copy: AllocIx| {
        let home = board[copy].source;
        (
            board[home].count_of(team),
            board[team].spread_targets.iter().map(|quota| quota.share_index(home)).collect_vec(),
        )
    };
    let copies = board[team].allocs().filter(|copy| board.may_move(*copy, GOAL) && board[board[*copy].source].in_scope);
    let troubled = copies.filter(|copy| off_spread || board[board[*copy].source].count_of(team) > 1);
    let fullness = |copy: AllocIx| {
        let home = board[copy].source;
        let parts = |band: &LoadRange, used| band.deviation(used).iter().sum::<f64>();
        board.load_ranges.of(home).map(|band| (parts(band, board[home].used) * 1e6) as i64)
    };
    let willing = troubled.filter(|copy| board.preemption_risk(*copy).is_none()).sorted_by_cached_key(|copy| {
        Reverse((board.has_drifted(*copy), board.balance_gain_at_source(*copy), fullness(*copy)))
    });
    willing.unique_by(|copy| kind(*copy)).collect()
}
