//! The goal `balance`: bring each node's load close to the average of its comparable nodes.
//!
//! In a small set of comparable nodes, any allocation can be sent to any of them, and [`local_search`] looks for the
//! fewest moves. In a larger set, or one that no fence can cover, [`greedy`] chooses one move at a time, and
//! with `start-first`, [`exchange`] fixes the nodes that are left.

mod exchange;
mod greedy;
mod local_search;
mod unmet;

use std::cmp::Reverse;

use itertools::Itertools;
use plimsoll_shared::domain::{Goal, Method};

use super::GoalSpec;
use crate::plan::explain::purpose::MovePurpose;
use crate::plan::search::draft::Draft;
use crate::plan::state::{Amounts, CandidateMove, GoalRules, MAX_BALANCE_SLACK, NodeIx, PERCENTAGE_POINT, SearchState};
use crate::plan::stop_first::DestinationPolicy;

const GOAL: Goal = Goal::Balance;
/// The local search tries every allocation on every node for each move, which is too slow for more nodes than this.
const MAX_LOCAL_SEARCH_NODES: usize = 128;
/// As many as `stop-first` has with its default fence. Beyond that the search takes seconds, and [`exchange`] does
/// well.
const MAX_START_FIRST_LOCAL_SEARCH_NODES: usize = 65;
/// Five percentage points of CPU plus five of memory.
const MIN_NOTICEABLE_GAIN: i64 = 10 * PERCENTAGE_POINT;

pub(super) static SPEC: GoalSpec = GoalSpec {
    rules: GoalRules {
        move_gain: |state, alloc, _, to| state.balance_gain(alloc, to),
        allows_destination: |state, alloc, to| !state.has_gap(to) && state.is_harmless(alloc, to),
        is_served_by: |state, mv, _| moves_towards_average(state, mv) && state.balance_gain(mv.alloc, mv.to) >= 0,
        balance_slack: |state, mv| (state.balance_gain(mv.alloc, mv.to) / 10).clamp(0, MAX_BALANCE_SLACK),
    },
    is_planned_last: true,
    add_moves,
    possible_gain: |state| state.total_imbalance(),
    purpose: |state, mv, _| Some(purpose(state, mv)),
    explain_unmet: |draft| unmet::explain_imbalanced_nodes(draft),
};

fn add_moves(draft: &mut Draft) {
    let sets = draft.state.load_ranges.comparable_sets.clone().into_iter();
    let worst_first = sets.sorted_by_cached_key(|nodes| Reverse(total_imbalance(&draft.state, nodes)));
    for nodes in worst_first {
        if total_imbalance(&draft.state, &nodes) == 0 || draft.capped_goals.contains(&GOAL) {
            continue;
        }
        let max_nodes = match draft.state.options.method {
            Method::StopFirst => MAX_LOCAL_SEARCH_NODES.min(draft.state.options.limits.max_fence.saturating_add(1)),
            Method::StartFirst => MAX_START_FIRST_LOCAL_SEARCH_NODES,
        };
        let are_few = nodes.len() <= max_nodes;
        let start = draft.checkpoint();
        let moves_left = draft.moves_left();
        let excess_before = total_excess(&draft.state, &nodes);
        let before = nodes.iter().map(|node| draft.state.imbalance(*node)).collect_vec();
        if !(are_few && add_local_search_moves(draft, &nodes)) {
            while greedy::add_moves(draft, &nodes) {}
            let may_exchange = draft.state.options.method == Method::StartFirst && !draft.capped_goals.contains(&GOAL);
            while may_exchange && exchange::add_moves(draft, &nodes) {}
        }
        // If the operator limited the moves or named them, even a small gain is wanted.
        let is_asked_for = draft.capped_goals.contains(&GOAL) || !draft.state.options.allow.is_empty();
        let helps = |(node, before): (&NodeIx, i64)| is_worth_a_restart(before, draft.state.imbalance(*node));
        let left = total_excess(&draft.state, &nodes);
        let move_count = (moves_left - draft.moves_left()) as i64;
        // Nudging one node just inside the tolerance is pointless while others stay outside it.
        let is_marginal = are_few && left > 0 && excess_before - left < move_count * PERCENTAGE_POINT;
        if !is_asked_for && (is_marginal || !nodes.iter().zip(before).any(helps)) {
            draft.rewind(start);
        }
    }
}

/// Whether a node loses a quarter of its imbalance, or at least [`MIN_NOTICEABLE_GAIN`].
fn is_worth_a_restart(before: i64, after: i64) -> bool {
    before > 0 && before - after >= (before / 4).min(MIN_NOTICEABLE_GAIN)
}

fn can_start_first(state: &SearchState, mv: CandidateMove) -> bool {
    state.permits(mv) && state.check_start_first(mv.alloc, mv.to).is_ok()
}

fn total_imbalance(state: &SearchState, nodes: &[NodeIx]) -> i64 {
    nodes.iter().map(|node| state.imbalance(*node)).sum()
}

/// How far the nodes are outside the tolerance, without the point that each such node adds to its imbalance.
fn total_excess(state: &SearchState, nodes: &[NodeIx]) -> i64 {
    nodes.iter().map(|node| (state.imbalance(*node) - PERCENTAGE_POINT).max(0)).sum()
}

/// Returns false if the moves of the local search cannot be fenced.
fn add_local_search_moves(draft: &mut Draft, nodes: &[NodeIx]) -> bool {
    let mut moves = local_search::fewest_moves(&mut draft.state, nodes);
    if moves.len() > draft.moves_left() {
        draft.capped_goals.insert(GOAL);
        moves.truncate(draft.moves_left());
        // Drop trailing moves that only prepare for a move that was cut off.
        let gains = draft.state.try_then_undo(|state| moves.iter().map(|mv| state.apply(*mv)[GOAL]).collect_vec());
        moves.truncate(gains.iter().rposition(|gain| *gain > 0).map_or(0, |last| last + 1));
    }
    let before = total_imbalance(&draft.state, nodes);
    moves.is_empty() || draft.commit(&moves, DestinationPolicy::Best, |state| total_imbalance(state, nodes) < before)
}

/// Whether the move brings its two nodes, taken together, closer to their average. They need not end up balanced.
fn moves_towards_average(state: &SearchState, mv: CandidateMove) -> bool {
    let source = state[mv.alloc].source;
    let size = state[mv.alloc].size;
    let Some(source_range) = state.load_ranges.of(source) else { return false };
    let Some(destination_range) = state.load_ranges.of(mv.to) else { return false };
    let source_load = state[source].allocated;
    let destination_load = state[mv.to].allocated;
    let at_source = source_range.squared_deviation(source_load) - source_range.squared_deviation(source_load - size);
    let at_destination = destination_range.squared_deviation(destination_load)
        - destination_range.squared_deviation(destination_load + size);
    source_range.set_index == destination_range.set_index && at_source + at_destination > 0.0
}

/// Describes the move in the resource, CPU or memory, for which it does most.
fn purpose(state: &SearchState, mv: CandidateMove) -> MovePurpose {
    let source = state[mv.alloc].source;
    let size = state[mv.alloc].size;
    let share_of =
        |node: NodeIx, resource: usize, amount: i64| amount as f64 / state[node].capacity.0[resource].max(1) as f64;
    // A node can be far from average in a resource that the allocation hardly uses, so its size is a factor too.
    let effect_on = |node: NodeIx, resource: usize| {
        let deviation =
            state.load_ranges.of(node).map_or(0.0, |range| range.deviation(state[node].allocated)[resource]);
        deviation * share_of(node, resource, size.0[resource])
    };
    let effect = |resource: usize| effect_on(source, resource) - effect_on(mv.to, resource);
    let memory = effect(Amounts::MEMORY) >= effect(Amounts::CPU);
    let resource = if memory { Amounts::MEMORY } else { Amounts::CPU };
    let before_and_after = |node: NodeIx, change: i64| {
        let allocated = state[node].allocated.0[resource];
        [share_of(node, resource, allocated), share_of(node, resource, allocated + change)]
    };
    MovePurpose::Balances {
        memory,
        from: before_and_after(source, -size.0[resource]),
        to: before_and_after(mv.to, size.0[resource]),
    }
}
