//! One search for each goal. Each adds moves to a draft, and leaves what the goals before it did.

mod balance;
mod coverage;
mod drift;
mod leveller;
mod pack;
mod stacking;

pub use self::coverage::{Open, attempt};
use super::board::Role;
use super::draft::Draft;
use crate::view::Goal;

/// One pass over the goals. It gives the gaps that it leaves open.
pub fn pursue(draft: &mut Draft) -> Vec<Open> {
    let open = if draft.board.pursues(Goal::Coverage) { coverage::pursue(draft) } else { Vec::new() };
    for goal in draft.board.aims.goals.clone() {
        match goal {
            Goal::Coverage => {}
            Goal::Stacking => stacking::pursue(draft),
            Goal::Drift => drift::pursue(draft),
            // A system job that starts raises the mean, so the bands are drawn anew first.
            Goal::Balance if has_placed_a_seat(draft) => break,
            Goal::Balance => balance::pursue(draft),
            Goal::Pack => pack::pursue(draft),
        }
    }
    open
}

fn has_placed_a_seat(Draft { board, legs, .. }: &Draft) -> bool {
    let mut seats = legs.iter().flat_map(|leg| &board[board[leg.hop.tenant].home].seats);
    seats.any(|seat| board[*seat].role == Role::StarvedSeat && board[*seat].at.is_some())
}
