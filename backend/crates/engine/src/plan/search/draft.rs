//! The moves that are settled so far, each with its way of landing.

use std::collections::{BTreeSet, HashMap};

use plimsoll_shared::domain::Goal;

use crate::plan::Obstacle;
use crate::plan::placement::field::{Field, Odds, Route};
use crate::plan::placement::steering::{Aim, steer};
use crate::plan::state::{Board, Hop, Mark, SiteId, TeamId, TenantId};

pub struct Draft<'a> {
    pub board: Board<'a>,
    pub legs: Vec<Leg>,
    max_moves: usize,
    /// How many more sites the searches may look at, once their first attempt has failed.
    pub effort: usize,
    /// A search ran out of effort, so it may have passed over a shorter way.
    pub hurried: bool,
    /// The goals for which there was more to do than the plan has moves for.
    pub capped: BTreeSet<Goal>,
    /// Why the copies of a team on a site could not be steered.
    unsteerable: HashMap<(TeamId, SiteId), Obstacle>,
}

#[derive(Clone, Debug)]
pub struct Leg {
    pub hop: Hop,
    pub fence: Vec<SiteId>,
    pub odds: Odds,
}

impl Leg {
    pub fn new(hop: Hop, Route { to, fence, odds, .. }: Route) -> Self {
        Self { hop: Hop { to, ..hop }, fence, odds }
    }
}

#[derive(Clone, Copy)]
pub struct Checkpoint(Mark, usize);

impl<'a> Draft<'a> {
    pub fn new(board: Board<'a>, max_moves: usize, effort: usize) -> Self {
        Self {
            board,
            legs: Vec::new(),
            max_moves,
            effort,
            hurried: false,
            capped: BTreeSet::new(),
            unsteerable: HashMap::new(),
        }
    }

    pub fn moves_left(&self) -> usize {
        self.max_moves.saturating_sub(self.legs.len())
    }

    /// Whether one more move may be made. If not, that is noted against the goal.
    pub fn affords_a_move(&mut self, goal: Goal) -> bool {
        self.capped.extend((self.moves_left() == 0).then_some(goal));
        self.moves_left() > 0
    }

    pub fn unsteerable(&self, tenant: TenantId) -> Option<&Obstacle> {
        self.unsteerable.get(&self.kind(tenant))
    }

    /// Why a tenant may not move, or could not be steered.
    pub fn obstacle(&self, tenant: TenantId) -> Option<&Obstacle> {
        self.board[tenant].obstacle.as_ref().or(self.unsteerable(tenant))
    }

    fn kind(&self, tenant: TenantId) -> (TeamId, SiteId) {
        (self.board[tenant].team, self.board[tenant].home)
    }

    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint(self.board.mark(), self.legs.len())
    }

    /// Returns the moves that it takes back.
    pub fn rewind(&mut self, Checkpoint(mark, legs): Checkpoint) -> Vec<Leg> {
        self.board.rewind(mark);
        self.legs.split_off(legs)
    }

    /// The tenants that `search` moves, if it succeeds. The draft is left as it was.
    pub fn suppose<E>(&mut self, search: impl FnOnce(&mut Self) -> Result<(), E>) -> Result<Vec<TenantId>, E> {
        let start = self.checkpoint();
        let found = search(self);
        let legs = self.rewind(start);
        found.map(|()| legs.into_iter().map(|leg| leg.hop.tenant).collect())
    }

    /// Tries another way from `start`, and goes back to the present one if that fails.
    pub fn reconsider(&mut self, start: Checkpoint, other_way: impl FnOnce(&mut Self) -> bool) -> bool {
        let legs = self.rewind(start);
        other_way(self) || {
            self.rewind(start);
            legs.into_iter().for_each(|leg| self.take(leg));
            false
        }
    }

    pub fn take(&mut self, leg: Leg) {
        self.board.make(leg.hop);
        self.legs.push(leg);
    }

    /// Makes all the moves, if each can be steered and the board is then `done`; else none.
    pub fn commit(&mut self, hops: &[Hop], aim: Aim, done: impl Fn(&Board) -> bool) -> bool {
        let start = self.checkpoint();
        let mut hops = hops.to_vec();
        let made =
            (0..hops.len()).all(|place| self.try_leg(hops[place], &mut hops[place + 1..], aim)) && done(&self.board);
        if !made {
            self.rewind(start);
        }
        made
    }

    /// It may give the later moves other destinations.
    fn try_leg(&mut self, hop: Hop, later: &mut [Hop], aim: Aim) -> bool {
        if !self.board.permits(hop) {
            return false;
        }
        let field = Field::of(&self.board, hop.tenant);
        let steered = steer(&mut self.board, &field, hop, later, aim);
        if let Some(rerouted) = steered.as_ref().ok().and_then(|route| route.detours.get(&route.to)) {
            later.copy_from_slice(rerouted);
        }
        self.settle(hop, steered)
    }

    /// Takes a move that has found its route, or notes why it has not.
    pub fn settle(&mut self, hop: Hop, steered: Result<Route, Obstacle>) -> bool {
        let found = steered.is_ok();
        match steered {
            Ok(route) => self.take(Leg::new(hop, route)),
            Err(obstacle) => drop(self.unsteerable.insert(self.kind(hop.tenant), obstacle)),
        }
        found
    }
}
