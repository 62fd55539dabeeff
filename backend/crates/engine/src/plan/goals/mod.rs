//! One module for each goal. Each module defines a [`GoalSpec`], and [`spec`] is the planner's only list of them.

mod balance;
mod coverage;
mod drain;
mod drift;
mod manual;
mod pack;
mod stacking;
mod unblock;

use std::rc::Rc;

use plimsoll_cluster::analysis::Analysis;
use plimsoll_shared::domain::Goal;

use super::explain::purpose::MovePurpose;
use super::explain::unmet::UnmetGoal;
use super::options::PlanOptions;
use super::search::draft::Draft;
use super::state::{CandidateMove, Gain, GoalRules, SearchState};
use super::stop_first::FenceRules;

/// Everything that the planner needs to know about one goal.
struct GoalSpec {
    /// How single moves are scored and restricted for the goal.
    rules: GoalRules,
    /// The goal uses up capacity, so it waits for a round in which no higher goal finds a move.
    is_planned_last: bool,
    /// Adds the goal's moves to a draft, keeping the moves of the goals before it.
    add_moves: fn(&mut Draft),
    /// What fixing all of the goal's problems would gain, or zero if that is not known in advance.
    possible_gain: fn(&SearchState) -> i64,
    /// How a move serves the goal, given the later moves. `None` means that it only prepares for a later move.
    purpose: fn(&SearchState, CandidateMove, &[CandidateMove]) -> Option<MovePurpose>,
    /// Explains the goal's problems that are left in a draft to which no goal can add a move.
    explain_unmet: fn(&mut Draft) -> Vec<UnmetGoal>,
}

fn spec(goal: Goal) -> &'static GoalSpec {
    match goal {
        Goal::Coverage => &coverage::SPEC,
        Goal::Unblock => &unblock::SPEC,
        Goal::Stacking => &stacking::SPEC,
        Goal::Drift => &drift::SPEC,
        Goal::Balance => &balance::SPEC,
        Goal::Pack => &pack::SPEC,
        Goal::Manual => &manual::SPEC,
        Goal::Drain => &drain::SPEC,
    }
}

/// Builds the state for a search, with the rules of every goal and of fences.
pub fn search_state<'a>(analysis: &'a Analysis, options: &'a PlanOptions) -> SearchState<'a> {
    let goal_rules = Goal::ALL.map(|goal| spec(goal).rules);
    SearchState::new(analysis, options, goal_rules, Rc::new(FenceRules::of(analysis)))
}

/// Makes one pass over the chosen goals, in order of priority.
pub fn add_moves(draft: &mut Draft) {
    for goal in draft.state.objective.goals.clone() {
        if is_planned_last(goal) && !draft.moves.is_empty() {
            break;
        }
        (spec(goal).add_moves)(draft);
    }
}

pub fn is_planned_last(goal: Goal) -> bool {
    spec(goal).is_planned_last
}

pub fn possible_gain(state: &SearchState) -> Gain {
    Gain::from_fn(|goal| (spec(goal).possible_gain)(state))
}

pub fn purpose(state: &SearchState, mv: CandidateMove, later: &[CandidateMove]) -> Option<MovePurpose> {
    (spec(mv.goal).purpose)(state, mv, later)
}

/// Lists the problems that are left for the chosen goals. No goal may have any moves left to add to `draft`.
pub fn explain_unmet(draft: &mut Draft) -> Vec<UnmetGoal> {
    let goals = draft.state.objective.goals.clone();
    goals.into_iter().flat_map(|goal| (spec(goal).explain_unmet)(draft)).collect()
}
