//! A plan under construction: the moves chosen so far, each with its fence.

use std::collections::{BTreeSet, HashMap};

use plimsoll_shared::domain::Goal;

use crate::plan::Obstacle;
use crate::plan::placement::candidates::{CandidateNodes, FenceChoice, PlacementOdds};
use crate::plan::placement::destinations::{DestinationPolicy, choose_destination};
use crate::plan::state::{AllocIx, CandidateMove, GroupIx, NodeIx, SearchState, UndoPoint};

pub struct Draft<'a> {
    pub state: SearchState<'a>,
    pub moves: Vec<FencedMove>,
    max_moves: usize,
    /// The budget that all searches share: how many more nodes they may examine after their first attempts.
    pub budget: usize,
    /// A search ran out of budget, so it may have missed a shorter plan.
    pub budget_exhausted: bool,
    /// The goals that needed more moves than the limit allows.
    pub capped_goals: BTreeSet<Goal>,
    /// Why no fence was found for a group's allocations on a node.
    fence_failures: HashMap<(GroupIx, NodeIx), Obstacle>,
}

/// A move together with the nodes that must be fenced for it.
#[derive(Clone, Debug)]
pub struct FencedMove {
    pub candidate: CandidateMove,
    pub fence: Vec<NodeIx>,
    pub odds: PlacementOdds,
}

impl FencedMove {
    pub fn new(hop: CandidateMove, FenceChoice { to, fence, odds, .. }: FenceChoice) -> Self {
        Self { candidate: CandidateMove { to, ..hop }, fence, odds }
    }
}

/// A point to which a draft can be rewound: the state's undo point, and the number of moves.
#[derive(Clone, Copy)]
pub struct Checkpoint(UndoPoint, usize);

impl<'a> Draft<'a> {
    pub fn new(state: SearchState<'a>, max_moves: usize, budget: usize) -> Self {
        Self {
            state,
            moves: Vec::new(),
            max_moves,
            budget,
            budget_exhausted: false,
            capped_goals: BTreeSet::new(),
            fence_failures: HashMap::new(),
        }
    }

    pub fn moves_left(&self) -> usize {
        self.max_moves.saturating_sub(self.moves.len())
    }

    /// Whether the limit allows one more move. If it does not, the goal is recorded as capped.
    pub fn check_move_limit(&mut self, goal: Goal) -> bool {
        self.capped_goals.extend((self.moves_left() == 0).then_some(goal));
        self.moves_left() > 0
    }

    pub fn fence_failure(&self, tenant: AllocIx) -> Option<&Obstacle> {
        self.fence_failures.get(&self.fence_failure_key(tenant))
    }

    /// Why an allocation may not move, or why no fence was found for it.
    pub fn obstacle(&self, tenant: AllocIx) -> Option<&Obstacle> {
        self.state[tenant].obstacle.as_ref().or(self.fence_failure(tenant))
    }

    fn fence_failure_key(&self, tenant: AllocIx) -> (GroupIx, NodeIx) {
        (self.state[tenant].group, self.state[tenant].source)
    }

    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint(self.state.undo_point(), self.moves.len())
    }

    /// Undoes the moves made since the checkpoint, and returns them.
    pub fn rewind(&mut self, Checkpoint(mark, legs): Checkpoint) -> Vec<FencedMove> {
        self.state.rewind(mark);
        self.moves.split_off(legs)
    }

    /// Runs `search` and undoes its moves. If it succeeded, returns the allocations that it moved.
    pub fn try_then_undo<E>(&mut self, search: impl FnOnce(&mut Self) -> Result<(), E>) -> Result<Vec<AllocIx>, E> {
        let start = self.checkpoint();
        let found = search(self);
        let legs = self.rewind(start);
        found.map(|()| legs.into_iter().map(|leg| leg.candidate.alloc).collect())
    }

    /// Replaces the moves since `start` with an alternative. If the alternative fails, the moves are restored.
    pub fn try_alternative(&mut self, start: Checkpoint, other_way: impl FnOnce(&mut Self) -> bool) -> bool {
        let legs = self.rewind(start);
        other_way(self) || {
            self.rewind(start);
            legs.into_iter().for_each(|leg| self.push(leg));
            false
        }
    }

    pub fn push(&mut self, leg: FencedMove) {
        self.state.apply(leg.candidate);
        self.moves.push(leg);
    }

    /// Adds all of the moves or none. Each must be permitted and have a fence, and the state must then be `done`.
    pub fn commit(
        &mut self,
        hops: &[CandidateMove],
        aim: DestinationPolicy,
        done: impl Fn(&SearchState) -> bool,
    ) -> bool {
        let start = self.checkpoint();
        let mut hops = hops.to_vec();
        let made =
            (0..hops.len()).all(|place| self.try_push(hops[place], &mut hops[place + 1..], aim)) && done(&self.state);
        if !made {
            self.rewind(start);
        }
        made
    }

    /// Adds one move if it is permitted and has a fence. This may change the destinations of the `later` moves.
    fn try_push(&mut self, hop: CandidateMove, later: &mut [CandidateMove], aim: DestinationPolicy) -> bool {
        if !self.state.permits(hop) {
            return false;
        }
        let field = CandidateNodes::of(&self.state, hop.alloc);
        let steered = choose_destination(&mut self.state, &field, hop, later, aim);
        if let Some(rerouted) = steered.as_ref().ok().and_then(|route| route.rerouted_moves.get(&route.to)) {
            later.copy_from_slice(rerouted);
        }
        self.push_or_record_failure(hop, steered)
    }

    /// Adds the move if a fence was found for it. Otherwise records why none was found.
    pub fn push_or_record_failure(&mut self, hop: CandidateMove, steered: Result<FenceChoice, Obstacle>) -> bool {
        let found = steered.is_ok();
        match steered {
            Ok(route) => self.push(FencedMove::new(hop, route)),
            Err(obstacle) => drop(self.fence_failures.insert(self.fence_failure_key(hop.alloc), obstacle)),
        }
        found
    }
}
