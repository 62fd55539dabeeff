//! The goal `unblock`: free capacity on one node for each missing allocation of a blocked service.

use itertools::Itertools;
use plimsoll_shared::domain::Goal;

use super::GoalSpec;
use crate::plan::explain::immovable::{consent_offers, immovable_allocs, try_with_consent};
use crate::plan::explain::unmet::{MAX_RETRIED_SEARCHES, PlacementProblem, UnmetGoal, UnmetReason};
use crate::plan::search::draft::Draft;
use crate::plan::search::failure::SearchFailure;
use crate::plan::search::relocate::Relocation;
use crate::plan::state::{AllocIx, GoalRules, MAX_BALANCE_SLACK, NodeIx, SearchState};

const GOAL: Goal = Goal::Unblock;
/// How many moves a search may use beyond its lower bound.
const MAX_EXTRA_DEPTH: usize = 2;
/// How many nodes are tried for one allocation, starting with those that need the fewest moves.
const MAX_NODES_TRIED: usize = 8;

pub(super) static SPEC: GoalSpec = GoalSpec {
    rules: GoalRules {
        // The gain comes from the placeholders that fit after the move.
        move_gain: |_, _, _, _| 0,
        allows_destination: |state, _, to| !state.has_gap(to),
        is_served_by: |_, _, _| true,
        balance_slack: |_, _| MAX_BALANCE_SLACK,
    },
    is_planned_last: false,
    add_moves,
    possible_gain: |state| state.placeholders_to_unblock().count() as i64,
    purpose: |_, _, _| None,
    explain_unmet,
};

fn add_moves(draft: &mut Draft) {
    let mut failed_group = None;
    for placeholder in draft.state.placeholders_to_unblock().collect_vec() {
        let group = draft.state[placeholder].group;
        if draft.state[placeholder].location.is_some() || failed_group == Some(group) {
            continue;
        }
        if let Err(failure) = free_capacity_for(draft, placeholder, draft.moves_left()) {
            failed_group = Some(group);
            if failure == SearchFailure::OutOfMoves {
                draft.capped_goals.insert(GOAL);
            }
        }
    }
}

/// Adds the moves that let the placeholder fit to the draft, if `max_moves` are enough.
fn free_capacity_for(draft: &mut Draft, placeholder: AllocIx, max_moves: usize) -> Result<(), SearchFailure> {
    let relocation = |node, extra_depth| Relocation {
        goal: GOAL,
        blocked_placement: Some((placeholder, node)),
        extra_depth,
        ..Relocation::default()
    };
    let nodes = candidate_nodes(&draft.state, placeholder).collect_vec();
    let ranked = nodes
        .into_iter()
        .filter_map(|node| Some((relocation(node, 0).min_moves(draft)?, node)))
        .k_smallest(MAX_NODES_TRIED);
    let ranked = ranked.collect_vec();
    let mut failure = SearchFailure::NoSolution;
    for (extra_depth, &(_, node)) in [0, MAX_EXTRA_DEPTH].into_iter().cartesian_product(&ranked) {
        match relocation(node, extra_depth).run(draft, max_moves) {
            Ok(()) => return Ok(()),
            Err(SearchFailure::NoSolution) => {}
            Err(other) => failure = other,
        }
    }
    Err(failure)
}

/// The nodes in scope where the placeholder would fit if other allocations moved away.
fn candidate_nodes(state: &SearchState, placeholder: AllocIx) -> impl Iterator<Item = NodeIx> {
    state.nodes().filter(move |node| {
        state[*node].in_scope && !state.has_gap(*node) && state.fits_if_others_leave(placeholder, *node)
    })
}

/// Leaves out services that would stay blocked with any amount of free capacity, because no plan can help them.
fn explain_unmet(draft: &mut Draft) -> Vec<UnmetGoal> {
    let state = &draft.state;
    let unplaced = state.placeholders_to_unblock().filter(|placeholder| state[*placeholder].location.is_none());
    let one_per_group = unplaced.dedup_by_with_count(|a, b| state[*a].group == state[*b].group);
    let fixable = one_per_group.filter(|(_, placeholder)| candidate_nodes(state, *placeholder).next().is_some());
    let mut unmet = Vec::new();
    for (index, (waiting, placeholder)) in fixable.collect_vec().into_iter().enumerate() {
        let (reason, offered) = match index < MAX_RETRIED_SEARCHES {
            true => why_still_blocked(draft, placeholder),
            false => (UnmetReason::BudgetExhausted, Vec::new()),
        };
        let problem = PlacementProblem::Blocked { job: draft.state.job_of(placeholder).key.clone(), waiting };
        unmet.push(UnmetGoal { problem, reason, offer: consent_offers(&draft.state, offered.into_iter()) });
    }
    unmet
}

/// Searches again without the move limit. Also returns the allocations that would move if consent were given.
fn why_still_blocked(draft: &mut Draft, placeholder: AllocIx) -> (UnmetReason, Vec<AllocIx>) {
    let search = |draft: &mut Draft| free_capacity_for(draft, placeholder, usize::MAX);
    match draft.try_then_undo(search) {
        Ok(_) => (UnmetReason::OutOfMoves, Vec::new()),
        Err(SearchFailure::BudgetExhausted) => (UnmetReason::BudgetExhausted, Vec::new()),
        Err(SearchFailure::WouldPreempt(risk)) => (UnmetReason::WouldPreempt(risk), Vec::new()),
        Err(_) => {
            let moved = try_with_consent(draft, search).unwrap_or_default();
            let reason = match moved.is_empty() {
                true => UnmetReason::NoCapacityElsewhere,
                false => UnmetReason::Immovable(immovable_allocs(draft, moved.iter().copied(), GOAL)),
            };
            (reason, moved)
        }
    }
}
