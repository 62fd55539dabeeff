//! A plan under construction: the moves chosen so far, each with its method.

use std::collections::{BTreeSet, HashMap};

use plimsoll_shared::domain::{Goal, Method};

use super::failure::UnclosedGap;
use crate::plan::draft_move::DraftMove;
use crate::plan::obstacle::Obstacle;
use crate::plan::state::{AllocIx, CandidateMove, GroupIx, NodeIx, SearchState, UndoPoint};
use crate::plan::stop_first::{self, DestinationPolicy};

pub struct Draft<'a> {
    pub state: SearchState<'a>,
    pub moves: Vec<DraftMove>,
    max_moves: usize,
    /// The budget that all searches share: how many more nodes they may examine after their first attempts.
    pub budget: usize,
    /// A search ran out of budget, so it may have missed a shorter plan.
    pub budget_exhausted: bool,
    /// The goals that needed more moves than the limit allows.
    pub capped_goals: BTreeSet<Goal>,
    /// The gaps that the goal `coverage` failed to close. They are kept to explain why.
    pub unclosed_gaps: Vec<UnclosedGap>,
    /// Why no fence was found for a group's allocations on a node.
    fence_failures: HashMap<(GroupIx, NodeIx), Obstacle>,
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
            unclosed_gaps: Vec::new(),
            fence_failures: HashMap::new(),
        }
    }

    pub fn moves_left(&self) -> usize {
        self.max_moves.saturating_sub(self.moves.len())
    }

    /// Whether the limit allows one more move. If it does not, the goal is recorded as capped.
    pub fn check_move_limit(&mut self, goal: Goal) -> bool {
        if self.moves_left() == 0 {
            self.capped_goals.insert(goal);
        }
        self.moves_left() > 0
    }

    pub fn fence_failure(&self, alloc: AllocIx) -> Option<&Obstacle> {
        self.fence_failures.get(&self.fence_failure_key(alloc))
    }

    /// Why an allocation may not move, or why no fence was found for it.
    pub fn obstacle(&self, alloc: AllocIx) -> Option<&Obstacle> {
        self.state[alloc].obstacle.as_ref().or(self.fence_failure(alloc))
    }

    fn fence_failure_key(&self, alloc: AllocIx) -> (GroupIx, NodeIx) {
        (self.state[alloc].group, self.state[alloc].source)
    }

    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint(self.state.undo_point(), self.moves.len())
    }

    /// Undoes the moves made since the checkpoint, and returns them.
    pub fn rewind(&mut self, Checkpoint(undo_point, move_count): Checkpoint) -> Vec<DraftMove> {
        self.state.rewind(undo_point);
        self.moves.split_off(move_count)
    }

    /// Runs `search` and undoes its moves. If it succeeded, returns the allocations that it moved.
    pub fn try_then_undo<E>(&mut self, search: impl FnOnce(&mut Self) -> Result<(), E>) -> Result<Vec<AllocIx>, E> {
        let start = self.checkpoint();
        let found = search(self);
        let draft_moves = self.rewind(start);
        found.map(|()| draft_moves.into_iter().map(|drafted| drafted.candidate.alloc).collect())
    }

    /// Replaces the moves since `start` with an alternative. If the alternative fails, the moves are restored.
    pub fn try_alternative(&mut self, start: Checkpoint, alternative: impl FnOnce(&mut Self) -> bool) -> bool {
        let previous_moves = self.rewind(start);
        if alternative(self) {
            return true;
        }
        self.rewind(start);
        for drafted in previous_moves {
            self.push(drafted);
        }
        false
    }

    pub fn push(&mut self, drafted: DraftMove) {
        self.state.apply(drafted.candidate);
        self.moves.push(drafted);
    }

    /// Adds all of the moves or none. Each must be permitted and have a fence, and the state must then be `done`.
    pub fn commit(
        &mut self,
        moves: &[CandidateMove],
        policy: DestinationPolicy,
        done: impl Fn(&SearchState) -> bool,
    ) -> bool {
        let start = self.checkpoint();
        let mut moves = moves.to_vec();
        let made = (0..moves.len()).all(|index| self.try_push(moves[index], &mut moves[index + 1..], policy))
            && done(&self.state);
        if !made {
            self.rewind(start);
        }
        made
    }

    /// Adds one move if it is permitted and can be made. This may change the destinations of the `later` moves.
    fn try_push(&mut self, mv: CandidateMove, later: &mut [CandidateMove], policy: DestinationPolicy) -> bool {
        if !self.state.permits(mv) {
            return false;
        }
        let drafted = draft_move(&mut self.state, mv, later, policy);
        self.push_or_record_failure(mv.alloc, drafted)
    }

    /// Adds the move if a fence was found for it. Otherwise records why none was found.
    pub fn push_or_record_failure(&mut self, alloc: AllocIx, drafted: Result<DraftMove, Obstacle>) -> bool {
        match drafted {
            Ok(drafted) => {
                self.push(drafted);
                true
            }
            Err(obstacle) => {
                self.fence_failures.insert(self.fence_failure_key(alloc), obstacle);
                false
            }
        }
    }
}

/// Works out how a permitted move is made: start-first if possible, and otherwise behind a fence.
pub fn draft_move(
    state: &mut SearchState,
    mv: CandidateMove,
    later: &mut [CandidateMove],
    policy: DestinationPolicy,
) -> Result<DraftMove, Obstacle> {
    match state.method_for(mv.alloc, mv.to).map_err(Obstacle::CannotStartFirst)? {
        Method::StartFirst => Ok(DraftMove::start_first(mv)),
        Method::StopFirst => stop_first::fence_move(state, mv, later, policy),
    }
}
