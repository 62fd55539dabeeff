//! The fewest moves that place some seats, or take some tenants away, with room made on their
//! destinations where that is needed.

mod search;

use std::collections::HashSet;

use self::search::Search;
use super::board::{Board, Eviction, SiteId, TenantId};
use super::draft::Draft;
use crate::view::Goal;

#[derive(Clone, Default)]
pub struct Errand {
    pub goal: Goal,
    pub seats: Vec<TenantId>,
    pub leaving: Vec<TenantId>,
    /// How many more moves it may take than seem to be needed at first sight.
    pub detours: usize,
    /// A site may take work although a seat goes on waiting there.
    pub last_resort: bool,
    /// No move may stack copies, although its goal ranks higher.
    pub gentle: bool,
    /// Sites that take work only if no other will.
    pub shunned: HashSet<SiteId>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Failure {
    NoWay,
    OutOfMoves,
    OutOfEffort,
    Evicts(Eviction),
}

impl Errand {
    /// Adds its moves to the draft, if `most` are enough.
    pub fn run(&self, draft: &mut Draft, most: usize) -> Result<(), Failure> {
        let start = draft.checkpoint();
        Search::new(self, draft).deepen(most)?;
        let (legs, mut stacks) = (draft.rewind(start), false);
        let moves = legs.len();
        for leg in legs {
            stacks |= !draft.board.spares_higher_goals(leg.hop.tenant, leg.hop.to, Goal::Stacking);
            draft.take(leg);
        }
        if stacks {
            let gentle = Self { gentle: true, ..self.clone() };
            draft.reconsider(start, |draft| Search::new(&gentle, draft).deepen(moves).is_ok());
        }
        Ok(())
    }

    /// The fewest moves that it could take. Unset if none would do.
    pub fn least(&self, draft: &mut Draft) -> Option<usize> {
        Search::new(self, draft).bound()
    }

    fn is_done(&self, board: &Board) -> bool {
        self.seats.iter().all(|seat| !board.is_waiting(*seat)) && self.leaving.iter().all(|one| !board[*one].is_home())
    }
}
