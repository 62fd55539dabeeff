//! The fewest moves that place some seats, or take some tenants away, with room made on their
//! destinations where that is needed.

mod search;

use std::collections::HashSet;

use plimsoll_shared::domain::Goal;

use self::search::Search;
use super::draft::Draft;
use crate::plan::state::{Board, Eviction, SiteId, TenantId};

#[derive(Clone, Default)]
pub struct Errand {
    pub goal: Goal,
    pub seats: Vec<TenantId>,
    /// The seat of a blocked service, and the site on which it is to get capacity.
    pub arrival: Option<(TenantId, SiteId)>,
    pub leaving: Vec<TenantId>,
    /// How many more moves it may take than seem to be needed at first sight.
    pub detours: usize,
    /// A site may take work although a seat goes on waiting there.
    pub last_resort: bool,
    /// No move may stack copies or go against their job, although its goal ranks higher.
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
    /// The nodes that stay in use could not lose one of them.
    NoHeadroom,
}

impl Errand {
    /// Adds its moves to the draft, if `most` are enough.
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

    /// The fewest moves that it could take. Unset if none would do.
    pub fn least(&self, draft: &mut Draft) -> Option<usize> {
        Search::new(self, draft).bound()
    }

    fn is_done(&self, board: &Board) -> bool {
        self.seats.iter().all(|seat| !board.is_waiting(*seat))
            && self.arrival.is_none_or(|(seat, _)| board[seat].at.is_some())
            && self.leaving.iter().all(|one| !board[*one].is_home())
    }
}
