//! The goal `unblock`: free capacity on one node for each missing allocation of a blocked service.

use itertools::Itertools;
use plimsoll_shared::domain::Goal;

use crate::plan::search::draft::Draft;
use crate::plan::search::errand::{Errand, Failure};
use crate::plan::state::{Board, SiteId, TenantId};

const GOAL: Goal = Goal::Unblock;
const DETOURS: usize = 2;
/// How many nodes are tried for one allocation, starting with those that need the fewest moves.
const TRIED: usize = 8;

pub fn pursue(draft: &mut Draft) {
    let mut hopeless = None;
    for seat in draft.board.sought_seats().collect_vec() {
        let team = draft.board[seat].team;
        if draft.board[seat].at.is_some() || hopeless == Some(team) {
            continue;
        }
        if let Err(failure) = place(draft, seat, draft.moves_left()) {
            hopeless = Some(team);
            draft.capped.extend((failure == Failure::OutOfMoves).then_some(GOAL));
        }
    }
}

/// Adds the moves that let the placeholder fit to the draft, if `max_moves` are enough.
pub fn place(draft: &mut Draft, seat: TenantId, most: usize) -> Result<(), Failure> {
    let errand = |site, detours| Errand { goal: GOAL, arrival: Some((seat, site)), detours, ..Errand::default() };
    let sites = candidates(&draft.board, seat).collect_vec();
    let ranked = sites.into_iter().filter_map(|site| Some((errand(site, 0).least(draft)?, site))).k_smallest(TRIED);
    let (ranked, mut failure) = (ranked.collect_vec(), Failure::NoWay);
    for (detours, &(_, site)) in [0, DETOURS].into_iter().cartesian_product(&ranked) {
        match errand(site, detours).run(draft, most) {
            Ok(()) => return Ok(()),
            Err(Failure::NoWay) => {}
            Err(other) => failure = other,
        }
    }
    Err(failure)
}

/// The nodes in scope where the placeholder would fit if other allocations moved away.
pub fn candidates(board: &Board, seat: TenantId) -> impl Iterator<Item = SiteId> {
    board.sites().filter(move |site| board[*site].wanted && !board.has_gap(*site) && board.could_admit(seat, *site))
}
