//! The goal `drift`: move allocations that Nomad would no longer place where they are.

use itertools::Itertools;
use plimsoll_shared::domain::Goal;

use crate::plan::search::draft::Draft;
use crate::plan::search::errand::{Errand, Failure};

const GOAL: Goal = Goal::Drift;
const DETOURS: usize = 2;

/// First moves every allocation that needs no other move. Only then frees capacity for the rest.
pub fn pursue(draft: &mut Draft) {
    let board = &draft.board;
    let tenants = board.tenants().filter(|tenant| board.may_move(*tenant, GOAL) && board[board[*tenant].home].wanted);
    let drifted = tenants.filter(|tenant| board.has_drifted(*tenant));
    // The largest go first, while the most capacity is free.
    let drifted = drifted.sorted_by_cached_key(|tenant| board.reluctance(*tenant)).rev().collect_vec();
    for (detours, &tenant) in [0, DETOURS].into_iter().cartesian_product(&drifted) {
        let errand = Errand { goal: GOAL, leaving: vec![tenant], detours, ..Errand::default() };
        // An affinity is not worth moving other jobs for.
        let is_due =
            if detours == 0 { draft.board.has_drifted(tenant) } else { draft.board.breaks_constraints(tenant) };
        if is_due && errand.run(draft, draft.moves_left()) == Err(Failure::OutOfMoves) {
            draft.capped.insert(GOAL);
        }
    }
}
