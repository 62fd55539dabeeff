//! The goal `pack`: empty nodes, least loaded first, onto nodes that stay in use. By default, those keep enough
//! capacity to lose the largest of them.

use std::cmp::Reverse;

use itertools::Itertools;
use plimsoll_shared::domain::Goal;

use super::GoalSpec;
use crate::plan::explain::immovable::{
    MOST_PERMISSIVE_GOAL, consent_offers, immovable_allocs, needs_consent, try_with_consent,
};
use crate::plan::explain::purpose::MovePurpose;
use crate::plan::explain::unmet::{MAX_RETRIED_SEARCHES, PlacementProblem, UnmetGoal, UnmetReason};
use crate::plan::headroom;
use crate::plan::search::draft::Draft;
use crate::plan::search::failure::SearchFailure;
use crate::plan::search::relocate::Relocation;
use crate::plan::state::{AllocIx, Amounts, CandidateMove, GoalRules, NodeIx, SearchState};

const GOAL: Goal = Goal::Pack;
/// Up to this many moves are planned again from the start, if that could empty one more node.
const MAX_REPLANNED_MOVES: usize = 24;

pub(super) static SPEC: GoalSpec = GoalSpec {
    rules: GoalRules { move_gain, allows_destination, is_served_by, balance_slack: |_, _| 0 },
    is_planned_last: true,
    add_moves,
    possible_gain: |_| 0,
    purpose,
    explain_unmet: |draft| explain_next_node(draft).into_iter().collect(),
};

/// Emptying the source gains one node, and using an empty destination loses one.
fn move_gain(state: &SearchState, _alloc: AllocIx, from: NodeIx, to: NodeIx) -> i64 {
    if !state.has_goal(GOAL) {
        return 0;
    }
    i64::from(state[from].non_system_count == 1) - i64::from(!state[to].stays_in_use())
}

fn allows_destination(state: &SearchState, alloc: AllocIx, to: NodeIx) -> bool {
    !state.has_gap(to)
        && !state.worsens_stacking(alloc, to)
        && !state.worsens_balance(alloc, to)
        && suits_the_job(state, alloc, to)
}

fn suits_the_job(state: &SearchState, alloc: AllocIx, to: NodeIx) -> bool {
    !state.violates_preferences(alloc, to)
        && !stacks_entire_group(state, alloc, to)
        && !leaves_datacenter(state, alloc, to)
}

/// Whether the move would put every allocation of a group on one node, when they started on several.
fn stacks_entire_group(state: &SearchState, alloc: AllocIx, to: NodeIx) -> bool {
    let group = state.group_of(alloc);
    group.allocs().all(|member| member == alloc || state[member].location == Some(to))
        && group.allocs().any(|member| state[member].source != state[alloc].source)
}

/// Whether the move breaks the rule that allocations stay in their datacenter. The rule is off with `no_headroom`, and
/// when a single node is being emptied.
fn leaves_datacenter(state: &SearchState, alloc: AllocIx, to: NodeIx) -> bool {
    let rule_applies = !state.objective.no_headroom && state.objective.scope.node.is_none();
    rule_applies && state[to].node.datacenter != state.source_of(alloc).node.datacenter
}

/// The destination must stay in use, so no later move may be emptying it.
fn is_served_by(state: &SearchState, mv: CandidateMove, later: &[CandidateMove]) -> bool {
    state[mv.to].stays_in_use() && later.iter().all(|next| state[next.alloc].source != mv.to)
}

fn purpose(state: &SearchState, mv: CandidateMove, later: &[CandidateMove]) -> Option<MovePurpose> {
    let source = state[mv.alloc].source;
    let is_refilled = later.iter().any(|next| next.to == source);
    (!is_refilled).then(|| MovePurpose::EmptiesNode { last: state[source].non_system_count == 1 })
}

fn add_moves(draft: &mut Draft) {
    let state = &draft.state;
    let nodes = state.nodes().filter(|node| state[*node].in_scope && could_be_emptied(state, *node));
    let size_key = |node: &NodeIx| {
        (state[*node].capacity.memory(), state[*node].non_system_count, state[*node].allocated.memory())
    };
    let by_size = nodes.sorted_by_key(size_key).collect_vec();
    // With a move limit, it is best to start with the nodes that have the fewest allocations. Without one, the smallest
    // nodes take the least capacity away. The order that empties more nodes is kept.
    let by_alloc_count = by_size.iter().copied().sorted_by_key(|node| state[*node].non_system_count).collect_vec();
    let start = draft.checkpoint();
    let emptied = empty_in_order(draft, &by_alloc_count);
    if by_size != by_alloc_count {
        draft.try_alternative(start, |draft| empty_in_order(draft, &by_size) > emptied);
    }
}

/// Tries to empty each of the nodes in turn, and returns how many it emptied.
fn empty_in_order(draft: &mut Draft, nodes: &[NodeIx]) -> usize {
    let start = draft.checkpoint();
    let max_moves = draft.moves_left();
    let mut emptied = Vec::new();
    for (index, &node) in nodes.iter().enumerate() {
        // Avoid filling the nodes that will be emptied next.
        let next = &nodes[index + 1..];
        let next = &next[..next.len().min(estimate_removable_nodes(&draft.state, node))];
        let result =
            could_be_emptied(&draft.state, node).then(|| empty_nodes(draft, &[node], next, draft.moves_left()));
        if result == Some(Ok(())) {
            emptied.push(node);
            continue;
        }
        // The earlier moves may have taken the capacity that this node needs, so plan for all the nodes together.
        let all = emptied.iter().copied().chain([node]).collect_vec();
        let moves_made = max_moves - draft.moves_left();
        let may_replan =
            moves_made > 0 && moves_made + draft.state[node].non_system_count <= MAX_REPLANNED_MOVES.min(max_moves);
        if may_replan && draft.try_alternative(start, |draft| empty_nodes(draft, &all, next, max_moves).is_ok()) {
            emptied.push(node);
        } else if result == Some(Err(SearchFailure::OutOfMoves)) {
            draft.capped_goals.insert(GOAL);
        }
    }
    emptied.len()
}

/// Adds the moves that empty these nodes to the draft, if `max_moves` are enough and the headroom is kept.
fn empty_nodes(draft: &mut Draft, nodes: &[NodeIx], avoid: &[NodeIx], max_moves: usize) -> Result<(), SearchFailure> {
    let state = &draft.state;
    if !shortfall_without(state, nodes).fits_in(Amounts::ZERO) {
        return Err(SearchFailure::NoSolution);
    }
    let allocs = nodes.iter().flat_map(|node| state.non_system_allocs(*node));
    let largest_first = allocs.sorted_by_key(|alloc| Reverse((state[*alloc].size.memory(), state[*alloc].size.cpu())));
    let relocation = Relocation {
        goal: GOAL,
        leaving: largest_first.collect(),
        is_packing: true,
        extra_depth: 1,
        avoid: avoid.iter().copied().collect(),
        ..Relocation::default()
    };
    // The nodes that are being emptied must not receive each other's allocations.
    let were_destinations = nodes.iter().copied().filter(|node| state[*node].is_destination).collect_vec();
    were_destinations.iter().for_each(|node| draft.state.set_destination(*node, false));
    let start = draft.checkpoint();
    let result = relocation.run(draft, max_moves);
    were_destinations.iter().for_each(|node| draft.state.set_destination(*node, true));
    result?;
    let idle = draft.state.idle_nodes().collect_vec();
    if !draft.state.objective.no_headroom
        && !nodes.iter().all(|node| headroom::has_headroom(&mut draft.state, *node, &idle))
    {
        draft.rewind(start);
        return Err(SearchFailure::NoHeadroom);
    }
    Ok(())
}

/// Estimates how many more nodes of this size could be emptied into the remaining free capacity.
fn estimate_removable_nodes(state: &SearchState, node: NodeIx) -> usize {
    let free = Amounts::ZERO - shortfall_without(state, &[node]);
    let capacity = state[node].capacity;
    let by_cpu = free.cpu() / capacity.cpu().max(1);
    let by_memory = free.memory() / capacity.memory().max(1);
    by_cpu.min(by_memory).max(0) as usize
}

/// Whether the node has service or batch allocations, and all of them may move.
fn could_be_emptied(state: &SearchState, node: NodeIx) -> bool {
    let movable = state[node].allocs().filter(|alloc| state.may_move(*alloc, GOAL));
    state[node].non_system_count > 0 && movable.count() == state[node].non_system_count
}

/// The size of these nodes' service and batch allocations, minus the free capacity of the other nodes in use.
fn shortfall_without(state: &SearchState, nodes: &[NodeIx]) -> Amounts {
    let allocs = nodes.iter().flat_map(|node| state.non_system_allocs(*node));
    let needed: Amounts = allocs.map(|alloc| state[alloc].size).sum();
    let in_use = state.nodes().filter(|node| state[*node].is_destination && state[*node].stays_in_use());
    let free: Amounts = in_use.filter(|node| !nodes.contains(node)).map(|node| state[node].free()).sum();
    needed - free
}

/// Explains one node that was not emptied: one that consent would empty, or else the one with the least in the way.
fn explain_next_node(draft: &mut Draft) -> Option<UnmetGoal> {
    let state = &draft.state;
    let in_use = state
        .nodes()
        .filter(|node| state[*node].in_scope && state[*node].schedulable && state[*node].non_system_count > 0);
    let difficulty = |node: &NodeIx| {
        (!could_be_emptied(state, *node), state[*node].non_system_count, state[*node].allocated.memory())
    };
    let nodes = in_use.sorted_by_key(difficulty).take(MAX_RETRIED_SEARCHES).collect_vec();
    let easiest = *nodes.first()?;
    if draft.capped_goals.contains(&GOAL) {
        let problem = PlacementProblem::NotEmptied(state.node_id(easiest));
        return Some(UnmetGoal { problem, reason: UnmetReason::OutOfMoves, offer: Vec::new() });
    }

    let try_emptying =
        |draft: &mut Draft, node: NodeIx| try_with_consent(draft, |draft| empty_nodes(draft, &[node], &[], usize::MAX));
    let emptied_with_consent = nodes.iter().find_map(|&node| {
        let moved = try_emptying(draft, node).unwrap_or_default();
        moved.iter().any(|alloc| needs_consent(&draft.state, *alloc)).then_some((node, moved))
    });
    let (node, moved) = emptied_with_consent.unwrap_or((easiest, Vec::new()));
    let reason = match try_emptying(draft, node) {
        Err(SearchFailure::NoHeadroom) => UnmetReason::NoHeadroom,
        _ => why_not_emptied(draft, node, !moved.is_empty()),
    };
    let problem = PlacementProblem::NotEmptied(draft.state.node_id(node));
    Some(UnmetGoal { problem, reason, offer: consent_offers(&draft.state, moved.into_iter()) })
}

fn why_not_emptied(draft: &Draft, node: NodeIx, consent_helps: bool) -> UnmetReason {
    let state = &draft.state;
    if let Some(reason) = UnmetReason::for_shortfall(shortfall_without(state, &[node])) {
        return reason;
    }
    let is_immovable =
        |alloc: &AllocIx| draft.obstacle(*alloc).is_some() && (consent_helps || !needs_consent(state, *alloc));
    let immovable = state.non_system_allocs(node).filter(is_immovable).collect_vec();
    if !immovable.is_empty() {
        return UnmetReason::Immovable(immovable_allocs(draft, immovable.into_iter(), GOAL));
    }
    match state.non_system_allocs(node).find(|alloc| destinations_in_use(state, *alloc, GOAL).next().is_none()) {
        Some(alloc) => why_no_destination(state, alloc),
        None => UnmetReason::NoCapacityElsewhere,
    }
}

/// The nodes that stay in use and accept the allocation in a move for `goal`.
fn destinations_in_use(state: &SearchState, alloc: AllocIx, goal: Goal) -> impl Iterator<Item = NodeIx> {
    let in_use = state.nodes().filter(|to| state[*to].stays_in_use() && !state.has_gap(*to));
    in_use.filter(move |&to| state.destination_accepts(CandidateMove { alloc, to, goal }))
}

/// Why this goal accepts no destination for an allocation that is allowed to move.
fn why_no_destination(state: &SearchState, alloc: AllocIx) -> UnmetReason {
    let fitting = destinations_in_use(state, alloc, MOST_PERMISSIVE_GOAL).collect_vec();
    let named = state[alloc].alloc.clone();
    if fitting.is_empty() {
        return UnmetReason::FitsNowhereElse(named);
    }
    if let Some(&to) = fitting.iter().find(|to| suits_the_job(state, alloc, **to)) {
        return UnmetReason::WouldWorsen(if state.worsens_stacking(alloc, to) {
            Goal::Stacking
        } else {
            Goal::Balance
        });
    }
    let preferred = fitting.into_iter().filter(|to| !state.violates_preferences(alloc, *to)).collect_vec();
    if preferred.is_empty() {
        UnmetReason::NotPreferred
    } else if preferred.iter().all(|to| leaves_datacenter(state, alloc, *to)) {
        UnmetReason::LeavesDatacenter(named)
    } else {
        UnmetReason::StacksEntireGroup(named)
    }
}
