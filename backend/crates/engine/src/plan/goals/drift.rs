//! The goal `drift`: move allocations that Nomad would no longer place where they are.

use itertools::Itertools;
use plimsoll_shared::domain::Goal;

use crate::plan::search::draft::Draft;
use crate::plan::search::relocate::{Relocation, SearchFailure};

const GOAL: Goal = Goal::Drift;
const MAX_EXTRA_DEPTH: usize = 2;

/// First moves every allocation that needs no other move. Only then frees capacity for the rest.
pub fn add_moves(draft: &mut Draft) {
    let board = &draft.state;
    let tenants =
        board.allocs().filter(|tenant| board.may_move(*tenant, GOAL) && board[board[*tenant].source].in_scope);
    let drifted = tenants.filter(|tenant| board.has_drifted(*tenant));
    // The largest go first, while the most capacity is free.
    let drifted = drifted.sorted_by_cached_key(|tenant| board.move_cost(*tenant)).rev().collect_vec();
    for (extra_depth, &tenant) in [0, MAX_EXTRA_DEPTH].into_iter().cartesian_product(&drifted) {
        let errand = Relocation { goal: GOAL, leaving: vec![tenant], extra_depth, ..Relocation::default() };
        // An affinity is not worth moving other jobs for.
        let is_due =
            if extra_depth == 0 { draft.state.has_drifted(tenant) } else { draft.state.breaks_constraints(tenant) };
        if is_due && errand.run(draft, draft.moves_left()) == Err(SearchFailure::OutOfMoves) {
            draft.capped_goals.insert(GOAL);
        }
    }
}
