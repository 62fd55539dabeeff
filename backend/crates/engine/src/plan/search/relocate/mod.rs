//! Finds the fewest moves that let some placeholders fit, or that take some allocations off their nodes. If
//! necessary, it first frees capacity on the destinations.

mod deepening;

use std::collections::HashSet;

use plimsoll_shared::domain::Goal;

use self::deepening::DeepeningSearch;
use super::draft::Draft;
use super::failure::SearchFailure;
use crate::plan::state::{AllocIx, NodeIx, SearchState};

/// What a search for moves has to achieve, and within which limits.
#[derive(Clone, Default)]
pub struct Relocation {
    pub goal: Goal,
    /// The placeholders of system jobs that must fit on their nodes.
    pub placeholders: Vec<AllocIx>,
    /// A blocked service's placeholder, and the node on which to free capacity for it.
    pub blocked_placement: Option<(AllocIx, NodeIx)>,
    /// The allocations that must leave their nodes.
    pub leaving: Vec<AllocIx>,
    /// The moves are meant to empty nodes. They go only to nodes that stay in use, and keep the search's destinations.
    pub is_packing: bool,
    /// How many moves the search may use beyond the lower bound.
    pub extra_depth: usize,
    /// Allocations may move to a node that will still have a gap afterwards.
    pub may_use_gap_nodes: bool,
    /// No move may stack allocations or violate job preferences, even if its goal is urgent enough for that.
    pub harmless_only: bool,
    /// Nodes to use as destinations only if no other node will do.
    pub avoid: HashSet<NodeIx>,
}

impl Relocation {
    /// Adds the moves to the draft, if `max_moves` are enough. Of equally short solutions, it prefers a harmless one.
    pub fn run(&self, draft: &mut Draft, max_moves: usize) -> Result<(), SearchFailure> {
        let start = draft.checkpoint();
        DeepeningSearch::new(self, draft).run(max_moves)?;
        let draft_moves = draft.rewind(start);
        let mut harms = false;
        let moves = draft_moves.len();
        for drafted in draft_moves {
            harms |= !draft.state.is_harmless(drafted.candidate.alloc, drafted.candidate.to);
            draft.push(drafted);
        }
        if harms {
            let harmless = Self { harmless_only: true, ..self.clone() };
            draft.try_alternative(start, |draft| DeepeningSearch::new(&harmless, draft).run(moves).is_ok());
        }
        Ok(())
    }

    /// A lower bound on the number of moves. Returns `None` if no number of moves is enough.
    pub fn min_moves(&self, draft: &mut Draft) -> Option<usize> {
        DeepeningSearch::new(self, draft).lower_bound()
    }

    fn is_done(&self, state: &SearchState) -> bool {
        self.placeholders.iter().all(|placeholder| !state.is_waiting(*placeholder))
            && self.blocked_placement.is_none_or(|(placeholder, _)| state[placeholder].location.is_some())
            && self.leaving.iter().all(|alloc| !state[*alloc].is_on_source())
    }
}
