//! The goal `unblock`: free capacity on one node for each missing allocation of a blocked service.

use itertools::Itertools;
use plimsoll_shared::domain::Goal;

use crate::plan::search::draft::Draft;
use crate::plan::search::relocate::{Relocation, SearchFailure};
use crate::plan::state::{AllocIx, NodeIx, SearchState};

const GOAL: Goal = Goal::Unblock;
const MAX_EXTRA_DEPTH: usize = 2;
/// How many nodes are tried for one allocation, starting with those that need the fewest moves.
const MAX_NODES_TRIED: usize = 8;

pub fn add_moves(draft: &mut Draft) {
    let mut hopeless = None;
    for seat in draft.state.placeholders_to_unblock().collect_vec() {
        let team = draft.state[seat].group;
        if draft.state[seat].location.is_some() || hopeless == Some(team) {
            continue;
        }
        if let Err(failure) = free_capacity_for(draft, seat, draft.moves_left()) {
            hopeless = Some(team);
            draft.capped_goals.extend((failure == SearchFailure::OutOfMoves).then_some(GOAL));
        }
    }
}

/// Adds the moves that let the placeholder fit to the draft, if `max_moves` are enough.
pub fn free_capacity_for(draft: &mut Draft, seat: AllocIx, most: usize) -> Result<(), SearchFailure> {
    let errand = |site, extra_depth| Relocation {
        goal: GOAL,
        blocked_placement: Some((seat, site)),
        extra_depth,
        ..Relocation::default()
    };
    let sites = candidate_nodes(&draft.state, seat).collect_vec();
    let ranked = sites
        .into_iter()
        .filter_map(|site| Some((errand(site, 0).min_moves(draft)?, site)))
        .k_smallest(MAX_NODES_TRIED);
    let ranked = ranked.collect_vec();
    let mut failure = SearchFailure::NoSolution;
    for (extra_depth, &(_, site)) in [0, MAX_EXTRA_DEPTH].into_iter().cartesian_product(&ranked) {
        match errand(site, extra_depth).run(draft, most) {
            Ok(()) => return Ok(()),
            Err(SearchFailure::NoSolution) => {}
            Err(other) => failure = other,
        }
    }
    Err(failure)
}

/// The nodes in scope where the placeholder would fit if other allocations moved away.
pub fn candidate_nodes(board: &SearchState, seat: AllocIx) -> impl Iterator<Item = NodeIx> {
    board
        .nodes()
        .filter(move |site| board[*site].in_scope && !board.has_gap(*site) && board.fits_if_others_leave(seat, *site))
}
