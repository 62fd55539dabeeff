//! The goal `drift`: move allocations that Nomad would no longer place where they are.

use itertools::Itertools;
use plimsoll_shared::domain::Goal;

use super::GoalSpec;
use crate::plan::explain::immovable::{MOST_PERMISSIVE_GOAL, has_destination};
use crate::plan::explain::purpose::MovePurpose;
use crate::plan::explain::unmet::{PlacementProblem, UnmetGoal, UnmetReason, unmet_for_allocs};
use crate::plan::search::draft::Draft;
use crate::plan::search::failure::SearchFailure;
use crate::plan::search::relocate::Relocation;
use crate::plan::state::{AllocIx, CandidateMove, GoalRules, MAX_BALANCE_SLACK, NodeIx, SearchState};

const GOAL: Goal = Goal::Drift;
/// How many moves a search may use beyond its lower bound.
const MAX_EXTRA_DEPTH: usize = 2;

pub(super) static SPEC: GoalSpec = GoalSpec {
    rules: GoalRules {
        move_gain,
        allows_destination: |state, alloc, to| {
            !state.has_gap(to) && !state.worsens_stacking(alloc, to) && respects_preferences(state, alloc, to)
        },
        is_served_by: |_, _, _| true,
        balance_slack: |_, _| MAX_BALANCE_SLACK,
    },
    is_planned_last: false,
    add_moves,
    possible_gain: |state| state.allocs_in_scope().filter(|alloc| state.has_drifted(*alloc)).count() as i64,
    purpose: |state, mv, _| fixes_drift(state, mv.alloc, mv.to).then_some(MovePurpose::FixesDrift),
    explain_unmet,
};

/// Violating a job's preferences counts against a move even if this goal is not chosen, so that the least harmful of
/// otherwise equal moves wins.
fn move_gain(state: &SearchState, alloc: AllocIx, _from: NodeIx, to: NodeIx) -> i64 {
    if state.has_goal(GOAL) && fixes_drift(state, alloc, to) {
        1
    } else if state.violates_preferences(alloc, to) {
        -1
    } else {
        0
    }
}

fn fixes_drift(state: &SearchState, alloc: AllocIx, to: NodeIx) -> bool {
    state.breaks_constraints(alloc) || state.is_clearly_preferred(alloc, to)
}

/// A constraint matters more than an affinity, so an allocation that breaks one may leave a preferred node.
fn respects_preferences(state: &SearchState, alloc: AllocIx, to: NodeIx) -> bool {
    if state.breaks_constraints(alloc) {
        return !state.is_below_memory_max(alloc, to);
    }
    !state.violates_preferences(alloc, to)
        && (!state[alloc].has_preferred_node || state.is_clearly_preferred(alloc, to))
}

/// First moves every allocation that needs no other move. Only then frees capacity for the rest.
fn add_moves(draft: &mut Draft) {
    let state = &draft.state;
    let allocs = state.allocs().filter(|alloc| state.may_move(*alloc, GOAL) && state.source_of(*alloc).in_scope);
    let drifted = allocs.filter(|alloc| state.has_drifted(*alloc));
    // The highest priority goes first, and then the largest, while the most capacity is free.
    let drifted = drifted.sorted_by_cached_key(|alloc| state.move_cost(*alloc)).rev().collect_vec();
    for (extra_depth, &alloc) in [0, MAX_EXTRA_DEPTH].into_iter().cartesian_product(&drifted) {
        let relocation = Relocation { goal: GOAL, leaving: vec![alloc], extra_depth, ..Relocation::default() };
        // An affinity is not worth moving other jobs for.
        let should_move =
            if extra_depth == 0 { draft.state.has_drifted(alloc) } else { draft.state.breaks_constraints(alloc) };
        if should_move && relocation.run(draft, draft.moves_left()) == Err(SearchFailure::OutOfMoves) {
            draft.capped_goals.insert(GOAL);
        }
    }
}

fn explain_unmet(draft: &mut Draft) -> Vec<UnmetGoal> {
    let state = &draft.state;
    let explain = |alloc: AllocIx| {
        let problem = PlacementProblem::Drifted(state[alloc].alloc.clone());
        unmet_for_allocs(draft, problem, &[alloc], GOAL, |alloc| why_no_destination(state, alloc))
    };
    state.drifted_allocs_in_scope().map(explain).collect()
}

/// Why this goal accepts none of the nodes that the allocation fits on. Returns `None` if it accepts one.
fn why_no_destination(state: &SearchState, alloc: AllocIx) -> Option<UnmetReason> {
    if has_destination(state, alloc, GOAL) {
        return None;
    }
    let suits_the_job = |to| {
        state.destination_accepts(CandidateMove { alloc, to, goal: MOST_PERMISSIVE_GOAL })
            && respects_preferences(state, alloc, to)
    };
    Some(if state.nodes().any(suits_the_job) {
        UnmetReason::WouldWorsen(Goal::Stacking)
    } else {
        UnmetReason::NotPreferred
    })
}
