//! One module for each goal. Each adds moves to a draft, and keeps the moves of the goals before it.

mod balance;
mod coverage;
mod drift;
mod leveller;
pub mod pack;
mod stacking;
pub mod unblock;

use plimsoll_shared::domain::Goal;

pub use self::coverage::{Open, close};
use super::search::draft::Draft;

/// Makes one pass over the goals. Returns the gaps that stay open.
pub fn pursue(draft: &mut Draft) -> Vec<Open> {
    let open = if draft.board.pursues(Goal::Coverage) { coverage::pursue(draft) } else { Vec::new() };
    for goal in draft.board.aims.goals.clone() {
        match goal {
            Goal::Coverage => {}
            Goal::Unblock => unblock::pursue(draft),
            Goal::Stacking => stacking::pursue(draft),
            Goal::Drift => drift::pursue(draft),
            // These goals use up capacity, so they wait for a round in which no higher goal finds a move.
            Goal::Balance | Goal::Pack if !draft.legs.is_empty() => break,
            Goal::Balance => balance::pursue(draft),
            Goal::Pack => pack::pursue(draft),
        }
    }
    open
}
