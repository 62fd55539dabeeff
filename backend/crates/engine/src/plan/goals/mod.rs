//! One search for each goal. Each adds moves to a draft, and leaves what the goals before it did.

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

/// One pass over the goals. It gives the gaps that it leaves open.
pub fn pursue(draft: &mut Draft) -> Vec<Open> {
    let open = if draft.board.pursues(Goal::Coverage) { coverage::pursue(draft) } else { Vec::new() };
    for goal in draft.board.aims.goals.clone() {
        match goal {
            Goal::Coverage => {}
            Goal::Unblock => unblock::pursue(draft),
            Goal::Stacking => stacking::pursue(draft),
            Goal::Drift => drift::pursue(draft),
            // These use up room, so they wait for a round in which no higher goal has found anything.
            Goal::Balance | Goal::Pack if !draft.legs.is_empty() => break,
            Goal::Balance => balance::pursue(draft),
            Goal::Pack => pack::pursue(draft),
        }
    }
    open
}
