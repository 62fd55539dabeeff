//! How the search state asks a goal about a single move. Each module in `goals` supplies its own rules.

use plimsoll_shared::domain::Goal;

use super::{AllocIx, CandidateMove, Gain, NodeIx, PERCENTAGE_POINT, SearchState};

/// The most balance that any move may give up. It is less than the cost of an imbalanced node, so a plan that balances
/// every node still does.
pub const MAX_BALANCE_SLACK: i64 = PERCENTAGE_POINT - 1;

#[derive(Clone, Copy)]
pub struct GoalRules {
    /// What the goal gains if an allocation moves from one node to another, whichever goal the move is for.
    pub move_gain: fn(&SearchState, AllocIx, NodeIx, NodeIx) -> i64,
    /// Whether a move for the goal may send an allocation to a feasible node. This protects the higher goals.
    pub allows_destination: fn(&SearchState, AllocIx, NodeIx) -> bool,
    /// Whether a move helps the goal by itself, given the later moves.
    pub is_served_by: fn(&SearchState, CandidateMove, &[CandidateMove]) -> bool,
    /// How much balance a move for the goal may give up, so that more destinations are acceptable. Without this, nodes
    /// of slightly different sizes would all have to be fenced.
    pub balance_slack: fn(&SearchState, CandidateMove) -> i64,
}

impl SearchState<'_> {
    pub(super) fn rules_of(&self, goal: Goal) -> &GoalRules {
        &self.goal_rules[goal as usize]
    }

    /// What one move gains for each goal, without the placeholders that then fit.
    pub fn move_gain(&self, alloc: AllocIx, to: NodeIx) -> Gain {
        match self[alloc].location {
            Some(from) if from != to => Gain::from_fn(|goal| (self.rules_of(goal).move_gain)(self, alloc, from, to)),
            _ => Gain::ZERO,
        }
    }

    /// Whether the destination accepts the move, and the move helps its goal by itself.
    pub fn serves_goal(&self, mv: CandidateMove, later: &[CandidateMove]) -> bool {
        (self.rules_of(mv.goal).is_served_by)(self, mv, later) && !self.has_gap(mv.to) && self.destination_accepts(mv)
    }

    pub fn balance_slack(&self, mv: CandidateMove) -> i64 {
        (self.rules_of(mv.goal).balance_slack)(self, mv)
    }

    /// Whether the move gains something by itself, or lets the later moves gain more.
    pub fn move_helps(&mut self, mv: CandidateMove, later: &[CandidateMove]) -> bool {
        let as_urgent: Vec<_> = later.iter().copied().filter(|next| next.goal <= mv.goal).collect();
        [&[][..], &as_urgent, later]
            .into_iter()
            .any(|later| self.gain_of_permitted(&[&[mv], later].concat()) > self.gain_of_permitted(later))
    }

    /// What the permitted moves among these would gain: the system allocations started, and then the gain for the
    /// chosen goals. Starting a system job counts even if `coverage` is not one of them.
    fn gain_of_permitted(&mut self, moves: &[CandidateMove]) -> (i64, Gain) {
        let gain: Gain =
            self.try_then_undo(|state| moves.iter().filter_map(|mv| state.apply_if_permitted([*mv])).sum());
        (gain[Goal::Coverage], self.for_chosen_goals(gain))
    }
}
