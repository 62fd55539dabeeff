//! Finds the fewest moves that let some placeholders fit, or that take some allocations off their nodes. If
//! necessary, it first frees capacity on the destinations.

mod search;

use std::collections::HashSet;

use plimsoll_shared::domain::Goal;

use self::search::Search;
use super::draft::Draft;
use crate::plan::state::{Board, Eviction, SiteId, TenantId};

/// What a search for moves has to achieve, and within which limits.
#[derive(Clone, Default)]
pub struct Errand {
    pub goal: Goal,
    pub seats: Vec<TenantId>,
    /// A blocked service's placeholder, and the node on which to free capacity for it.
    pub arrival: Option<(TenantId, SiteId)>,
    pub leaving: Vec<TenantId>,
    /// How many moves the search may use beyond the lower bound.
    pub detours: usize,
    /// Allocations may move to a node that will still have a gap afterwards.
    pub last_resort: bool,
    /// No move may stack allocations or violate job preferences, even if its goal is urgent enough for that.
    pub gentle: bool,
    /// Nodes to use as destinations only if no other node will do.
    pub shunned: HashSet<SiteId>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Failure {
    NoWay,
    OutOfMoves,
    OutOfEffort,
    Evicts(Eviction),
    /// The nodes that stay in use could not afford to lose one of them.
    NoHeadroom,
}

impl Errand {
    /// Adds the moves to the draft, if `max_moves` are enough. Of equally short solutions, it prefers a harmless one.
    pub fn run(&self, draft: &mut Draft, most: usize) -> Result<(), Failure> {
        let start = draft.checkpoint();
        Search::new(self, draft).deepen(most)?;
        let (legs, mut harms) = (draft.rewind(start), false);
        let moves = legs.len();
        for leg in legs {
            harms |= !draft.board.is_harmless(leg.hop.tenant, leg.hop.to);
            draft.take(leg);
        }
        if harms {
            let gentle = Self { gentle: true, ..self.clone() };
            draft.reconsider(start, |draft| Search::new(&gentle, draft).deepen(moves).is_ok());
        }
        Ok(())
    }

    /// A lower bound on the number of moves. Returns `None` if no number of moves is enough.
    pub fn least(&self, draft: &mut Draft) -> Option<usize> {
        Search::new(self, draft).bound()
    }

    fn is_done(&self, board: &Board) -> bool {
        self.seats.iter().all(|seat| !board.is_waiting(*seat))
            && self.arrival.is_none_or(|(seat, _)| board[seat].at.is_some())
            && self.leaving.iter().all(|one| !board[*one].is_home())
    }
}
