//! Finds the fewest moves that let some placeholders fit, or that take some allocations off their nodes. If
//! necessary, it first frees capacity on the destinations.

mod deepening;

use std::collections::HashSet;

use plimsoll_shared::domain::Goal;

use self::deepening::DeepeningSearch;
use super::draft::Draft;
use crate::plan::state::{AllocIx, NodeIx, PreemptionRisk, SearchState};

/// What a search for moves has to achieve, and within which limits.
#[derive(Clone, Default)]
pub struct Relocation {
    pub goal: Goal,
    pub placeholders: Vec<AllocIx>,
    /// A blocked service's placeholder, and the node on which to free capacity for it.
    pub blocked_placement: Option<(AllocIx, NodeIx)>,
    pub leaving: Vec<AllocIx>,
    /// How many moves the search may use beyond the lower bound.
    pub extra_depth: usize,
    /// Allocations may move to a node that will still have a gap afterwards.
    pub may_use_gap_nodes: bool,
    /// No move may stack allocations or violate job preferences, even if its goal is urgent enough for that.
    pub harmless_only: bool,
    /// Nodes to use as destinations only if no other node will do.
    pub avoid: HashSet<NodeIx>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum SearchFailure {
    NoSolution,
    OutOfMoves,
    BudgetExhausted,
    WouldPreempt(PreemptionRisk),
    /// The nodes that stay in use could not afford to lose one of them.
    NoHeadroom,
}

impl Relocation {
    /// Adds the moves to the draft, if `max_moves` are enough. Of equally short solutions, it prefers a harmless one.
    pub fn run(&self, draft: &mut Draft, most: usize) -> Result<(), SearchFailure> {
        let start = draft.checkpoint();
        DeepeningSearch::new(self, draft).run(most)?;
        let legs = draft.rewind(start);
        let mut harms = false;
        let moves = legs.len();
        for leg in legs {
            harms |= !draft.state.is_harmless(leg.candidate.alloc, leg.candidate.to);
            draft.push(leg);
        }
        if harms {
            let gentle = Self { harmless_only: true, ..self.clone() };
            draft.try_alternative(start, |draft| DeepeningSearch::new(&gentle, draft).run(moves).is_ok());
        }
        Ok(())
    }

    /// A lower bound on the number of moves. Returns `None` if no number of moves is enough.
    pub fn min_moves(&self, draft: &mut Draft) -> Option<usize> {
        DeepeningSearch::new(self, draft).lower_bound()
    }

    fn is_done(&self, board: &SearchState) -> bool {
        self.placeholders.iter().all(|seat| !board.is_waiting(*seat))
            && self.blocked_placement.is_none_or(|(seat, _)| board[seat].location.is_some())
            && self.leaving.iter().all(|one| !board[*one].is_on_source())
    }
}
