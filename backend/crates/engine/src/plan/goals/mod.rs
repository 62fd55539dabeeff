//! One module for each goal. Each adds moves to a draft, and keeps the moves of the goals before it.

mod balance;
mod coverage;
mod drift;
mod local_search;
pub mod pack;
mod stacking;
pub mod unblock;

use plimsoll_shared::domain::Goal;

pub use self::coverage::{UnclosedGap, close_gap};
use super::search::draft::Draft;

/// Makes one pass over the goals. Returns the gaps that stay open.
pub fn add_moves(draft: &mut Draft) -> Vec<UnclosedGap> {
    let open = if draft.state.has_goal(Goal::Coverage) { coverage::add_moves(draft) } else { Vec::new() };
    for goal in draft.state.objective.goals.clone() {
        match goal {
            Goal::Coverage => {}
            Goal::Unblock => unblock::add_moves(draft),
            Goal::Stacking => stacking::add_moves(draft),
            Goal::Drift => drift::add_moves(draft),
            // These goals use up capacity, so they wait for a round in which no higher goal finds a move.
            Goal::Balance | Goal::Pack if !draft.moves.is_empty() => break,
            Goal::Balance => balance::add_moves(draft),
            Goal::Pack => pack::add_moves(draft),
        }
    }
    open
}
