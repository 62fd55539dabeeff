//! A plan under construction: the moves chosen so far, each with its fence.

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
    /// The budget that all searches share: how many more nodes they may examine after their first attempts.
    pub effort: usize,
    /// A search ran out of budget, so it may have missed a shorter plan.
    pub hurried: bool,
    /// The goals that needed more moves than the limit allows.
    pub capped: BTreeSet<Goal>,
    /// Why no fence was found for a group's allocations on a node.
    unsteerable: HashMap<(TeamId, SiteId), Obstacle>,
}

/// A move together with the nodes that must be fenced for it.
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

/// A point to which a draft can be rewound: the state's undo point, and the number of moves.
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

    /// Whether the limit allows one more move. If it does not, the goal is recorded as capped.
    pub fn affords_a_move(&mut self, goal: Goal) -> bool {
        self.capped.extend((self.moves_left() == 0).then_some(goal));
        self.moves_left() > 0
    }

    pub fn unsteerable(&self, tenant: TenantId) -> Option<&Obstacle> {
        self.unsteerable.get(&self.kind(tenant))
    }

    /// Why an allocation may not move, or why no fence was found for it.
    pub fn obstacle(&self, tenant: TenantId) -> Option<&Obstacle> {
        self.board[tenant].obstacle.as_ref().or(self.unsteerable(tenant))
    }

    fn kind(&self, tenant: TenantId) -> (TeamId, SiteId) {
        (self.board[tenant].team, self.board[tenant].home)
    }

    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint(self.board.mark(), self.legs.len())
    }

    /// Undoes the moves made since the checkpoint, and returns them.
    pub fn rewind(&mut self, Checkpoint(mark, legs): Checkpoint) -> Vec<Leg> {
        self.board.rewind(mark);
        self.legs.split_off(legs)
    }

    /// Runs `search` and undoes its moves. If it succeeded, returns the allocations that it moved.
    pub fn suppose<E>(&mut self, search: impl FnOnce(&mut Self) -> Result<(), E>) -> Result<Vec<TenantId>, E> {
        let start = self.checkpoint();
        let found = search(self);
        let legs = self.rewind(start);
        found.map(|()| legs.into_iter().map(|leg| leg.hop.tenant).collect())
    }

    /// Replaces the moves since `start` with an alternative. If the alternative fails, the moves are restored.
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

    /// Adds all of the moves or none. Each must be permitted and have a fence, and the state must then be `done`.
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

    /// Adds one move if it is permitted and has a fence. This may change the destinations of the `later` moves.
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

    /// Adds the move if a fence was found for it. Otherwise records why none was found.
    pub fn settle(&mut self, hop: Hop, steered: Result<Route, Obstacle>) -> bool {
        let found = steered.is_ok();
        match steered {
            Ok(route) => self.take(Leg::new(hop, route)),
            Err(obstacle) => drop(self.unsteerable.insert(self.kind(hop.tenant), obstacle)),
        }
        found
    }
}
