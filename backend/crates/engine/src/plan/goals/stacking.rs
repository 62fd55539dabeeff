//! The goal `stacking`: separate allocations of one group that share a node, and restore each job's `spread`. No move
//! makes one of these worse to improve the other.

use std::cmp::Reverse;

use itertools::Itertools;
use plimsoll_shared::domain::Goal;

use super::GoalSpec;
use crate::plan::explain::purpose::MovePurpose;
use crate::plan::explain::unmet::{PlacementProblem, UnmetGoal, unmet_for_allocs};
use crate::plan::search::draft::Draft;
use crate::plan::state::{AllocIx, AllocRole, CandidateMove, GoalRules, GroupIx, MAX_BALANCE_SLACK, SearchState};
use crate::plan::stop_first::DestinationPolicy;

const GOAL: Goal = Goal::Stacking;

pub(super) static SPEC: GoalSpec = GoalSpec {
    rules: GoalRules {
        // This counts even if the goal is not chosen, so that the least harmful of otherwise equal moves wins.
        move_gain: |state, alloc, from, to| state.stacking_gains(alloc, from, to).sum(),
        allows_destination: |state, alloc, to| !state.has_gap(to) && state.is_harmless(alloc, to),
        is_served_by: |state, mv, _| state.move_gain(mv.alloc, mv.to)[GOAL] > 0,
        balance_slack: |_, _| MAX_BALANCE_SLACK,
    },
    is_planned_last: false,
    add_moves,
    possible_gain: |state| state.service_groups().map(|group| state.stacking(group).possible_gain).sum(),
    purpose,
    explain_unmet,
};

/// The groups take turns at one move each, so that a plan that hits the move limit has helped most of them.
fn add_moves(draft: &mut Draft) {
    let state = &draft.state;
    let groups = state.groups().filter(|group| !allocs_to_try(state, *group).is_empty());
    let urgency = |group: &GroupIx| {
        let move_cost = state[*group].allocs().next().map(|alloc| state.move_cost(alloc));
        (Reverse(largest_percent_on_one_node(state, *group)), move_cost)
    };
    let mut groups = groups.sorted_by_cached_key(urgency).collect_vec();
    while !groups.is_empty() {
        groups.retain(|group| add_one_move(draft, *group));
    }
}

/// The largest percentage of the group's allocations that is on a single node.
fn largest_percent_on_one_node(state: &SearchState, group: GroupIx) -> usize {
    let largest_count =
        state[group].allocs().filter_map(|alloc| state[alloc].location).map(|node| state[node].count_of(group)).max();
    100 * largest_count.unwrap_or(0) / state[group].allocs().len().max(1)
}

fn add_one_move(draft: &mut Draft, group: GroupIx) -> bool {
    if draft.moves_left() == 0 && draft.capped_goals.contains(&GOAL) {
        return false;
    }
    let state = &draft.state;
    let best_for = |alloc: AllocIx| {
        let moves =
            state.nodes().map(|to| CandidateMove { alloc, to, goal: GOAL }).filter(|mv| state.destination_accepts(*mv));
        let gains = moves.map(|mv| (state.move_gain(alloc, mv.to), Reverse(mv.to), mv));
        gains.filter(|(gain, ..)| gain[GOAL] > 0).max_by_key(|(gain, to, _)| (*gain, *to))
    };
    let options = allocs_to_try(state, group)
        .into_iter()
        .filter(|member| draft.fence_failure(*member).is_none())
        .filter_map(best_for);
    let options = options.sorted_by_key(|(gain, ..)| Reverse(*gain)).map(|(.., mv)| mv).collect_vec();
    !options.is_empty()
        && draft.check_move_limit(GOAL)
        && options.iter().any(|mv| draft.commit(&[*mv], DestinationPolicy::Best, |_| true))
}

/// The allocations whose move could help. Of equivalent ones, only the one that helps the lower goals most is listed.
fn allocs_to_try(state: &SearchState, group: GroupIx) -> Vec<AllocIx> {
    let off_spread = state[group].spread_targets.iter().any(|target| target.over_and_under() != [0, 0]);
    // Two allocations are equivalent if they are stacked as much, and count towards the same shares of each spread.
    let equivalence_key = |alloc: &AllocIx| {
        let source = state[*alloc].source;
        let shares = state[group].spread_targets.iter().map(|target| target.share_index(source));
        (state[source].count_of(group), shares.collect_vec())
    };
    let source_load = |alloc: AllocIx| {
        let source = state[alloc].source;
        let [cpu, memory] = state.load_ranges.of(source)?.deviation(state[source].allocated);
        Some(((cpu + memory) * 1e6) as i64)
    };
    state[group]
        .allocs()
        .filter(|alloc| state.may_move(*alloc, GOAL) && state.source_of(*alloc).in_scope)
        .filter(|alloc| off_spread || state.source_of(*alloc).count_of(group) > 1)
        .filter(|alloc| state.preemption_risk(*alloc).is_none())
        .sorted_by_cached_key(|alloc| {
            Reverse((state.has_drifted(*alloc), state.balance_gain_at_source(*alloc), source_load(*alloc)))
        })
        .unique_by(equivalence_key)
        .collect()
}

fn purpose(state: &SearchState, mv: CandidateMove, _later: &[CandidateMove]) -> Option<MovePurpose> {
    let source = state[mv.alloc].source;
    let improved_spread = state.group_of(mv.alloc).spread_targets.iter().find(|target| target.gain(source, mv.to) > 0);
    Some(match improved_spread {
        Some(target) => MovePurpose::RestoresSpread(target.attribute().to_owned()),
        None => MovePurpose::Unstacks(state[source].count_of(state[mv.alloc].group) - 1),
    })
}

fn explain_unmet(draft: &mut Draft) -> Vec<UnmetGoal> {
    let state = &draft.state;
    let explain = |group: GroupIx| {
        let stacking = state.stacking(group);
        let request = &state[group].request;
        let stacked = stacking.stacked;
        let off_spread = stacking.off_spread;
        if stacked + off_spread == 0 {
            return None;
        }
        let allocs = state[group].allocs().filter(|alloc| state[*alloc].role == AllocRole::ServiceOrBatch);
        let allocs = allocs.filter(|alloc| off_spread > 0 || state.source_of(*alloc).count_of(group) > 1);
        let problem = PlacementProblem::Stacked {
            job: request.job.key.clone(),
            group: request.group.name.clone(),
            stacked,
            off_spread,
        };
        Some(unmet_for_allocs(draft, problem, &allocs.collect_vec(), GOAL, |_| None))
    };
    state.service_groups().filter_map(explain).collect()
}
