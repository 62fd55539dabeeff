//! The goal `coverage`: free capacity for system jobs on the nodes where they do not fit.

use std::cmp::Reverse;
use std::sync::Arc;

use itertools::Itertools;
use plimsoll_shared::domain::Goal;

use super::GoalSpec;
use crate::plan::explain::immovable::{consent_offers, immovable_allocs, try_with_consent};
use crate::plan::explain::unmet::{MAX_RETRIED_SEARCHES, PlacementProblem, UnmetGoal, UnmetReason};
use crate::plan::obstacle::Obstacle;
use crate::plan::search::draft::Draft;
use crate::plan::search::failure::{CapacityGap, SearchFailure, UnclosedGap};
use crate::plan::search::relocate::Relocation;
use crate::plan::state::{AllocRole, AllocState, Amounts, GoalRules, MAX_BALANCE_SLACK, NodeIx, SearchState};

/// The gaps of up to this many nodes are solved as one problem.
const MAX_NODES_SOLVED_TOGETHER: usize = 8;
/// How many moves a search may use beyond its lower bound.
const MAX_EXTRA_DEPTH: usize = 8;
/// How many times a round's budget may be spent on shortening a plan that closes every gap. Few plans need it.
const SHORTENING_BUDGET_FACTOR: usize = 4;

pub(super) static SPEC: GoalSpec = GoalSpec {
    rules: GoalRules {
        // The gain comes from the placeholders that fit after the move.
        move_gain: |_, _, _, _| 0,
        allows_destination: |_, _, _| true,
        is_served_by: |_, _, _| true,
        balance_slack: |_, _| MAX_BALANCE_SLACK,
    },
    is_planned_last: false,
    add_moves,
    possible_gain,
    purpose: |_, _, _| None,
    explain_unmet,
};

fn possible_gain(state: &SearchState) -> i64 {
    state.allocs_in_scope().filter(|alloc| state[*alloc].role == AllocRole::GapPlaceholder).count() as i64
}

fn add_moves(draft: &mut Draft) {
    let gaps = find_gaps(&draft.state).into_iter();
    let with_bounds = gaps.map(|gap| (relocation_for([&gap]).min_moves(draft), gap)).collect_vec();
    let priority =
        |gap: &CapacityGap| gap.placeholders.first().map(|placeholder| draft.state.job_of(*placeholder).priority);
    let mut solvable = Vec::new();
    let mut unsolvable = Vec::new();
    for (min_moves, gap) in
        with_bounds.into_iter().sorted_by_key(|(min_moves, gap)| (Reverse(priority(gap)), *min_moves))
    {
        if min_moves.is_some() { solvable.push(gap) } else { unsolvable.push((gap, SearchFailure::NoSolution)) }
    }
    let mut unclosed = close_gaps(draft, &solvable);
    unclosed.extend(unsolvable);
    unclosed.retain(|(gap, _)| is_open(&draft.state, gap));
    draft.unclosed_gaps = unclosed;
}

/// Solves a few gaps as one problem, and many node by node. Returns the gaps for which a search failed.
fn close_gaps(draft: &mut Draft, gaps: &[CapacityGap]) -> Vec<UnclosedGap> {
    let start = draft.checkpoint();
    let max_moves = draft.moves_left();
    let initial_budget = draft.budget;
    let are_few = gaps.iter().map(|gap| gap.node).unique().count() <= MAX_NODES_SOLVED_TOGETHER;
    let closed_together = gaps.len() >= 2 && are_few && relocation_for(gaps).run(draft, max_moves).is_ok();
    let failed = if closed_together { Vec::new() } else { close_node_by_node(draft, gaps) };
    if !are_few || (failed.is_empty() && !draft.budget_exhausted) {
        return failed;
    }

    // One node's moves may have taken capacity that the next node needed. Or the only free capacity may be on nodes
    // that keep a gap. So each failed gap is tried again, together with the closed ones.
    let closed = |draft: &Draft| gaps.iter().filter(|gap| !is_open(&draft.state, gap)).collect_vec();
    for (gap, _) in &failed {
        if is_open(&draft.state, gap) {
            let all = Relocation { may_use_gap_nodes: true, ..relocation_for(closed(draft).into_iter().chain([gap])) };
            draft.try_alternative(start, |draft| all.run(draft, max_moves).is_ok());
        }
    }

    // Finally, look for a shorter way to close the same gaps.
    let moves_made = max_moves - draft.moves_left();
    if moves_made > 1 {
        let closed = closed(draft);
        if draft.budget_exhausted && closed.len() == gaps.len() {
            draft.budget = SHORTENING_BUDGET_FACTOR * initial_budget;
        }
        let all = relocation_for(closed);
        draft.try_alternative(start, |draft| all.run(draft, moves_made - 1).is_ok());
    }
    failed
}

/// Closes all the gaps of each node together. If that fails, closes as many as possible, by priority.
fn close_node_by_node(draft: &mut Draft, gaps: &[CapacityGap]) -> Vec<UnclosedGap> {
    let mut open = Vec::new();
    for node in gaps.iter().map(|gap| gap.node).unique() {
        let here = gaps.iter().filter(|gap| gap.node == node && is_open(&draft.state, gap)).collect_vec();
        if here.len() > 1 && relocation_for(here.iter().copied()).run(draft, draft.moves_left()).is_ok() {
            continue;
        }
        for gap in here {
            if is_open(&draft.state, gap)
                && let Err(failure) = relocation_for([gap]).run(draft, draft.moves_left())
            {
                open.push((gap.clone(), failure));
            }
        }
    }
    open
}

/// Adds the moves that close one gap to the draft, ignoring the move limit.
fn close_gap(draft: &mut Draft, gap: &CapacityGap) -> Result<(), SearchFailure> {
    Relocation { may_use_gap_nodes: true, ..relocation_for([gap]) }.run(draft, usize::MAX)
}

fn relocation_for<'g>(gaps: impl IntoIterator<Item = &'g CapacityGap>) -> Relocation {
    let placeholders = gaps.into_iter().flat_map(|gap| gap.placeholders.iter().copied()).collect();
    Relocation { goal: Goal::Coverage, placeholders, extra_depth: MAX_EXTRA_DEPTH, ..Relocation::default() }
}

fn is_open(state: &SearchState, gap: &CapacityGap) -> bool {
    gap.placeholders.iter().any(|placeholder| state.is_waiting(*placeholder))
}

fn find_gaps(state: &SearchState) -> Vec<CapacityGap> {
    let gaps_on = |node: NodeIx| {
        let placeholders =
            state.waiting_on(node).filter(|placeholder| state[*placeholder].role == AllocRole::GapPlaceholder);
        let placeholders = placeholders.filter(|placeholder| state.group_of(*placeholder).in_scope).collect_vec();
        let jobs = placeholders.chunk_by(|a, b| state.group_of(*a).is_same_job(state[*b].group));
        jobs.map(|placeholders| CapacityGap { node, placeholders: placeholders.to_vec() }).collect_vec()
    };
    state.nodes().filter(|node| state[*node].in_scope).flat_map(gaps_on).collect()
}

fn explain_unmet(draft: &mut Draft) -> Vec<UnmetGoal> {
    let mut unmet = Vec::new();
    for (index, (gap, mut failure)) in std::mem::take(&mut draft.unclosed_gaps).into_iter().enumerate() {
        let may_retry = index < MAX_RETRIED_SEARCHES;
        // The search stopped at the move limit, but there may be no solution with any number of moves.
        if may_retry
            && failure == SearchFailure::OutOfMoves
            && let Err(without_limit) = draft.try_then_undo(|draft| close_gap(draft, &gap))
        {
            failure = without_limit;
        }
        let reason = why_gap_stays_open(draft, &gap, failure);
        if reason == UnmetReason::OutOfMoves {
            draft.capped_goals.insert(Goal::Coverage);
        }
        let consent_may_help =
            !matches!(reason, UnmetReason::OutOfMoves | UnmetReason::NodeTooSmall | UnmetReason::ClusterOutOf(..));
        let offered = match may_retry && consent_may_help {
            true => try_with_consent(draft, |draft| close_gap(draft, &gap)).unwrap_or_default(),
            false => Vec::new(),
        };
        let state = &draft.state;
        let Some(&placeholder) = gap.placeholders.first() else { continue };
        let problem = PlacementProblem::Gap(state.job_of(placeholder).key.clone(), state.node_id(gap.node));
        unmet.push(UnmetGoal { problem, reason, offer: consent_offers(state, offered.into_iter()) });
    }
    unmet.extend(gaps_larger_than_node(&draft.state));
    unmet
}

fn why_gap_stays_open(draft: &Draft, gap: &CapacityGap, failure: SearchFailure) -> UnmetReason {
    let state = &draft.state;
    let node = &state[gap.node];
    let is_system = |alloc: &AllocState| alloc.role != AllocRole::ServiceOrBatch;
    if !state.placeholders_fit_beside(gap.node, &gap.placeholders, is_system, false) {
        return UnmetReason::NodeTooSmall;
    }
    let needed: Amounts = gap.placeholders.iter().map(|placeholder| state[*placeholder].size).sum();
    let other_nodes = state.nodes().filter(|other| *other != gap.node && state[*other].is_destination);
    let free_elsewhere: Amounts = other_nodes.map(|other| state[other].free()).sum();
    if let Some(reason) = UnmetReason::for_shortfall(node.allocated + needed - node.capacity - free_elsewhere) {
        return reason;
    }
    match failure {
        SearchFailure::OutOfMoves => UnmetReason::OutOfMoves,
        SearchFailure::BudgetExhausted => UnmetReason::BudgetExhausted,
        SearchFailure::WouldPreempt(risk) => UnmetReason::WouldPreempt(risk),
        SearchFailure::NoSolution | SearchFailure::NoHeadroom => {
            let mut immovable = immovable_allocs(draft, state.non_system_allocs(gap.node), Goal::Coverage);
            let stays =
                |alloc: &AllocState| is_system(alloc) || immovable.iter().any(|(other, _)| other.id == alloc.alloc.id);
            if state.placeholders_fit_beside(gap.node, &gap.placeholders, stays, true) {
                return UnmetReason::NoCapacityElsewhere;
            }
            let of_unknown_jobs = node.untracked.iter().filter(|alloc| alloc.desired_run);
            immovable.extend(of_unknown_jobs.map(|alloc| (Arc::clone(alloc), Obstacle::UnknownJob)));
            UnmetReason::Immovable(immovable)
        }
    }
}

/// A system job that is larger than its node has no placeholder there, so the coverage search never sees this gap.
fn gaps_larger_than_node(state: &SearchState) -> impl Iterator<Item = UnmetGoal> {
    state.nodes().filter(|node_ix| state[*node_ix].in_scope).map(|node_ix| &state[node_ix].node.id).flat_map(|node| {
        let gaps = state.analysis.gaps_on(node).filter(|(job, _)| state.objective.scope.includes_job(&job.key));
        gaps.filter(|(_, verdict)| verdict.is_blocked_by_capacity() && !verdict.needs_capacity()).map(|(job, _)| {
            UnmetGoal {
                problem: PlacementProblem::Gap(job.key.clone(), node.clone()),
                reason: UnmetReason::NodeTooSmall,
                offer: Vec::new(),
            }
        })
    })
}
