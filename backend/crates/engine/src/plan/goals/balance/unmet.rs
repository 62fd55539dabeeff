//! Explains why a node is still imbalanced after a plan.

use std::cmp::Reverse;

use itertools::Itertools;
use plimsoll_shared::domain::{Goal, Method};

use super::GOAL;
use crate::plan::explain::immovable::{
    MOST_PERMISSIVE_GOAL, consent_offers, immovable_allocs, needs_consent, without_last_resort,
};
use crate::plan::explain::unmet::{PlacementProblem, UnmetGoal, UnmetReason};
use crate::plan::search::draft::Draft;
use crate::plan::state::{
    AllocIx, AllocRole, Amounts, CandidateMove, LoadRange, NodeIx, PERCENTAGE_POINT, SearchState,
};

/// How many moves that need consent are offered for one imbalanced node.
const MAX_OFFERS_PER_NODE: usize = 6;

/// Explains each imbalanced node, starting with the furthest from average.
pub fn explain_imbalanced_nodes(draft: &Draft) -> Vec<UnmetGoal> {
    let state = &draft.state;
    let needing_consent = state
        .service_groups()
        .flat_map(|group| state[group].allocs())
        .filter(|alloc| needs_consent(state, *alloc) && state.source_of(*alloc).is_destination)
        .sorted_by_key(|alloc| state.leaves_data(*alloc))
        .collect_vec();
    let explain = |node: NodeIx| {
        let range = state.load_ranges.of(node)?;
        let [cpu_deviation, memory_deviation] = range.deviation(state[node].allocated);
        let memory = memory_deviation.abs() >= cpu_deviation.abs();
        let points = 100.0 * if memory { memory_deviation } else { cpu_deviation };
        let problem = PlacementProblem::Imbalanced { node: state.node_id(node), memory, points };
        if draft.capped_goals.contains(&GOAL) {
            return Some(UnmetGoal { problem, reason: UnmetReason::OutOfMoves, offer: Vec::new() });
        }
        let helpful = needing_consent.iter().copied().filter(|alloc| would_improve_balance(state, *alloc, node));
        let offered = without_last_resort(state, helpful.take(MAX_OFFERS_PER_NODE));
        let reason = match offered.is_empty() {
            true => why_imbalanced(draft, node, range, points > 0.0),
            false => UnmetReason::Immovable(immovable_allocs(draft, offered.iter().copied(), GOAL)),
        };
        Some(UnmetGoal { problem, reason, offer: consent_offers(state, offered.into_iter()) })
    };
    let imbalanced = state.nodes().filter(|node| state.imbalance(*node) > 0);
    imbalanced.sorted_by_key(|node| Reverse(state.imbalance(*node))).filter_map(explain).collect()
}

/// Whether moving the allocation off the node, or onto it, could improve the node's balance.
fn would_improve_balance(state: &SearchState, alloc: AllocIx, node: NodeIx) -> bool {
    let is_worthwhile = |to| {
        state.balance_gain(alloc, to) >= PERCENTAGE_POINT
            && state.serves_goal(CandidateMove { alloc, to, goal: GOAL }, &[])
    };
    match state[alloc].source == node {
        true => state.balance_gain_at_source(alloc) > 0 && state.nodes().any(is_worthwhile),
        false => state.balance_gain_at(node, state[alloc].size) > 0 && is_worthwhile(node),
    }
}

fn why_imbalanced(draft: &Draft, node: NodeIx, range: &LoadRange, is_overloaded: bool) -> UnmetReason {
    let state = &draft.state;
    if is_overloaded {
        let immovable = immovable_allocs(draft, state.non_system_allocs(node), GOAL);
        let system = state[node].allocs().filter(|alloc| state[*alloc].role != AllocRole::ServiceOrBatch);
        let system_load: Amounts = system.map(|alloc| state[alloc].size).sum();
        let immovable_load: Amounts = immovable.iter().map(|(alloc, _)| Amounts::of(alloc.size)).sum();
        if !immovable.is_empty() && range.is_above(system_load + immovable_load) {
            return UnmetReason::Immovable(immovable);
        }
    } else if state.has_gap(node) {
        return UnmetReason::HasGap;
    }
    let comparable = &state.load_ranges.comparable_sets[range.set_index][..];
    if state.options.method == Method::StopFirst && comparable.len() > state.options.limits.max_fence + 1 {
        return UnmetReason::FenceTooSmall;
    }

    let this_node = &[node][..];
    let (sources, destinations) = if is_overloaded { (this_node, comparable) } else { (comparable, this_node) };
    let feasible_moves = || {
        sources
            .iter()
            .flat_map(|source| state.movable_allocs(*source, GOAL))
            .cartesian_product(destinations)
            .map(|(alloc, &to)| CandidateMove { alloc, to, goal: MOST_PERMISSIVE_GOAL })
            .filter(|mv| !state.has_gap(mv.to) && state.accepts_ignoring_capacity(*mv))
    };
    let helps =
        |mv: CandidateMove| state.destination_accepts(mv) && state.move_gain(mv.alloc, mv.to)[GOAL] >= PERCENTAGE_POINT;
    if let Some(mv) = feasible_moves().find(|mv| helps(*mv) && !state.violates_preferences(mv.alloc, mv.to)) {
        match draft.fence_failure(mv.alloc) {
            Some(obstacle) => UnmetReason::Immovable(vec![(state[mv.alloc].alloc.clone(), obstacle.clone())]),
            None if state.worsens_stacking(mv.alloc, mv.to) => UnmetReason::WouldWorsen(Goal::Stacking),
            None => UnmetReason::NoSuitableSize,
        }
    } else if feasible_moves().any(helps) {
        UnmetReason::NotPreferred
    } else if !is_overloaded && feasible_moves().next().is_none() {
        UnmetReason::NothingFeasible
    } else {
        UnmetReason::NoSuitableSize
    }
}
