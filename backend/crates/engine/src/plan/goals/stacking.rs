//! The goal `stacking`: separate allocations of one group that share a node, and restore each job's `spread`. No move
//! makes one of these worse to improve the other.

use std::cmp::Reverse;

use itertools::Itertools;
use plimsoll_shared::domain::Goal;

use crate::plan::placement::steering::Aim;
use crate::plan::search::draft::Draft;
use crate::plan::state::{Band, Board, Hop, TeamId, TenantId};

const GOAL: Goal = Goal::Stacking;

/// The groups take turns at one move each, so that a plan that hits the move limit has helped most of them.
pub fn pursue(draft: &mut Draft) {
    let board = &draft.board;
    let teams = board.teams().filter(|team| !sources(board, *team).is_empty());
    let mut teams = teams
        .sorted_by_cached_key(|team| {
            (Reverse(exposure(board, *team)), board[*team].copies().next().map(|copy| board.reluctance(copy)))
        })
        .collect_vec();
    while !teams.is_empty() {
        teams.retain(|team| part(draft, *team));
    }
}

/// The largest percentage of the group's allocations that is on a single node.
fn exposure(board: &Board, team: TeamId) -> usize {
    let most = board[team].copies().filter_map(|copy| board[copy].at).map(|site| board[site].copies_of(team)).max();
    100 * most.unwrap_or(0) / board[team].copies().len().max(1)
}

fn part(draft: &mut Draft, team: TeamId) -> bool {
    let board = &draft.board;
    let best_for = |tenant: TenantId| {
        let hops = board.sites().map(|to| Hop { tenant, to, goal: GOAL }).filter(|hop| board.welcomes(*hop));
        let gains = hops.map(|hop| (board.effect(tenant, hop.to), Reverse(hop.to), hop));
        gains.filter(|(gain, ..)| gain[GOAL] > 0).max_by_key(|(gain, to, _)| (*gain, *to))
    };
    let options =
        sources(board, team).into_iter().filter(|copy| draft.unsteerable(*copy).is_none()).filter_map(best_for);
    let options = options.sorted_by_key(|(gain, ..)| Reverse(*gain)).map(|(.., hop)| hop).collect_vec();
    !options.is_empty()
        && draft.affords_a_move(GOAL)
        && options.iter().any(|hop| draft.commit(&[*hop], Aim::Best, |_| true))
}

/// The allocations whose move could help. Of equivalent ones, only the one that helps the lower goals most is listed.
fn sources(board: &Board, team: TeamId) -> Vec<TenantId> {
    let off_spread = board[team].quotas.iter().any(|quota| quota.misfit() != [0, 0]);
    let kind = |copy: TenantId| {
        let home = board[copy].home;
        (board[home].copies_of(team), board[team].quotas.iter().map(|quota| quota.share(home)).collect_vec())
    };
    let copies = board[team].copies().filter(|copy| board.may_move(*copy, GOAL) && board[board[*copy].home].wanted);
    let troubled = copies.filter(|copy| off_spread || board[board[*copy].home].copies_of(team) > 1);
    let fullness = |copy: TenantId| {
        let (home, parts) = (board[copy].home, |band: &Band, used| band.deviation(used).iter().sum::<f64>());
        board.bands.of(home).map(|band| (parts(band, board[home].used) * 1e6) as i64)
    };
    let willing = troubled
        .filter(|copy| board.eviction_by(*copy).is_none())
        .sorted_by_cached_key(|copy| Reverse((board.has_drifted(*copy), board.relief_without(*copy), fullness(*copy))));
    willing.unique_by(|copy| kind(*copy)).collect()
}
