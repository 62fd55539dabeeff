//! The planner's outer loop. Each round plans on the cluster that the earlier rounds would leave, until one finds no
//! move. Planning again after a run therefore finds nothing, unless it would move an allocation a second time.

use std::collections::{BTreeSet, HashMap, HashSet};

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_shared::domain::{Goal, PlanMetrics};
use plimsoll_shared::ids::AllocId;

use super::draft::{Draft, FencedMove};
use super::order::{find_order, remove_unnecessary};
use super::simulate;
use crate::plan::explain::{proposal, unmet};
use crate::plan::placement::destinations::DestinationPolicy;
use crate::plan::state::{AllocIx, CandidateMove, SearchState};
use crate::plan::{Obstacle, PlanOptions, PlannedMove, Proposal, ROUND_BUDGET_LIMIT, goals};

const MAX_ROUNDS: usize = 16;
/// A plan of up to this many moves is reordered and trimmed after each round.
const MAX_REORDERED_MOVES: usize = 128;
/// How many of a round's last moves may be dropped, one by one, so that the rest can be merged into the plan.
const MAX_DROPPED_MOVES: usize = 8;

/// Plans for all goals together, so that `balance` and `pack` break ties for the higher goals, which saves moves. If
/// that used up capacity that a higher goal needed, it plans for the higher goals alone first.
pub fn plan(analysis: &Analysis, options: &PlanOptions) -> Proposal {
    let whole = run_rounds(analysis, options, &[]);
    let higher: BTreeSet<_> = whole.objective.goals.range(..Goal::Balance).copied().collect();
    let remaining = |proposal: &Proposal| {
        let [_, PlanMetrics { covered, expected, blocked, stacked, off_spread, drifted, .. }] = proposal.metrics;
        let troubles = [expected.saturating_sub(covered), blocked.unwrap_or(0), stacked + off_spread, drifted];
        Goal::ALL.into_iter().zip(troubles).filter(|(goal, _)| higher.contains(goal)).collect_vec()
    };
    let is_met = remaining(&whole).iter().all(|(_, troubles)| *troubles == 0);
    if is_met || higher == whole.objective.goals || whole.moves.is_empty() || !whole.capped_goals.is_disjoint(&higher) {
        return whole;
    }
    let first = run_rounds(analysis, &PlanOptions { goals: Some(higher.clone()), ..options.clone() }, &[]);
    let staged = (remaining(&first) < remaining(&whole)).then(|| run_rounds(analysis, options, &first.moves));
    staged.filter(|staged| remaining(staged) < remaining(&whole)).unwrap_or(whole)
}

fn run_rounds(analysis: &Analysis, options: &PlanOptions, opening: &[PlannedMove]) -> Proposal {
    let mut so_far = Draft::new(SearchState::new(analysis, options), options.max_moves, 0);
    let before = proposal::plan_metrics(&so_far.state);
    let opening = opening.iter().map(|step| step.to_candidate(&so_far.state)).collect::<Option<Vec<_>>>();
    let opened = opening.filter(|hops| !hops.is_empty()).and_then(|hops| replace_moves(&mut so_far, hops));
    let mut after = opened.unwrap_or_else(|| analysis.clone());
    let mut round = 0;
    loop {
        round += 1;
        so_far.state.update_load_ranges_after(so_far.moves.iter().map(|leg| leg.candidate));
        let mut next =
            Draft::new(SearchState::new(&after, options), options.max_moves - so_far.moves.len(), ROUND_BUDGET_LIMIT);
        let start = next.checkpoint();
        let open = goals::add_moves(&mut next);
        let legs = next.rewind(start);
        let replan_would_help = !legs.is_empty();
        if let Some(further) =
            (replan_would_help && round < MAX_ROUNDS).then(|| append_round(&mut so_far, &mut next, legs)).flatten()
        {
            after = further;
            continue;
        }
        let mut proposal =
            proposal::build_proposal(&mut so_far, [before, proposal::plan_metrics(&next.state)], after.clone());
        proposal.unmet = unmet::unmet_goals(&mut next, open);
        proposal.capped_goals = next.capped_goals;
        return Proposal { replan_would_help, ..proposal };
    }
}

/// Adds a round's moves to the plan, whose state stays as it was at the start. An allocation that would move twice
/// goes straight to its final node. If that is not possible, the round is repeated with the moved allocations pinned.
fn append_round(so_far: &mut Draft, next: &mut Draft, legs: Vec<FencedMove>) -> Option<Analysis> {
    let ids: HashMap<AllocId, AllocIx> =
        so_far.state.allocs().map(|id| (so_far.state[id].alloc.id.clone(), id)).collect();
    let carried = |board: &SearchState, legs: Vec<FencedMove>| -> Option<Vec<FencedMove>> {
        let carry = |leg: FencedMove| {
            Some(FencedMove {
                candidate: CandidateMove { alloc: *ids.get(&board[leg.candidate.alloc].alloc.id)?, ..leg.candidate },
                ..leg
            })
        };
        legs.into_iter().map(carry).collect()
    };
    let moved: HashSet<_> = so_far.moves.iter().map(|leg| leg.candidate.alloc).collect();
    let mut legs = carried(&next.state, legs)?;
    if let Some(first) = legs.iter().position(|leg| moved.contains(&leg.candidate.alloc)) {
        let mut lengths = (first + 1..=legs.len()).rev().take(MAX_DROPPED_MOVES + 1);
        if let Some(after) = lengths.find_map(|length| merge_repeated_moves(so_far, &legs[..length])) {
            return Some(after);
        }
        let start = next.checkpoint();
        for tenant in next.state.allocs() {
            if ids.get(&next.state[tenant].alloc.id).is_some_and(|old| moved.contains(old)) {
                next.state.pin(tenant, Obstacle::AlreadyMoved);
            }
        }
        next.budget = ROUND_BUDGET_LIMIT;
        goals::add_moves(next);
        legs = next.rewind(start);
        legs = carried(&next.state, legs).filter(|legs| !legs.is_empty())?;
    }
    let hops = so_far.moves.iter().chain(&legs).map(|leg| leg.candidate).collect_vec();
    let shorter = order_and_trim(&mut so_far.state, &hops).filter(|tidy| tidy.len() < hops.len());
    shorter.and_then(|hops| replace_moves(so_far, hops)).or_else(|| {
        let after = simulate::apply_moves(&mut so_far.state, hops)?;
        so_far.moves.extend(legs);
        Some(after)
    })
}

/// Merges each second move of an allocation into its first, if the plan then gains more.
fn merge_repeated_moves(so_far: &mut Draft, legs: &[FencedMove]) -> Option<Analysis> {
    let board = &mut so_far.state;
    let old = so_far.moves.iter().map(|leg| leg.candidate).collect_vec();
    let mut hops = old.clone();
    for FencedMove { candidate, .. } in legs {
        match hops.iter_mut().find(|first| first.alloc == candidate.alloc) {
            Some(first) => first.to = candidate.to,
            None => hops.push(*candidate),
        }
    }
    hops.retain(|candidate| candidate.to != board[candidate.alloc].source);
    let hops = order_and_trim(board, &hops).filter(|hops| board.total_gain(hops) > board.total_gain(&old))?;
    replace_moves(so_far, hops)
}

/// Puts the moves in a permitted order, and removes the unnecessary ones.
fn order_and_trim(board: &mut SearchState, hops: &[CandidateMove]) -> Option<Vec<CandidateMove>> {
    let ordered = (hops.len() <= MAX_REORDERED_MOVES).then(|| find_order(board, hops, |_| true))??;
    Some(remove_unnecessary(board, ordered))
}

/// Makes these the plan's moves if each has a fence, and returns the cluster after them.
fn replace_moves(so_far: &mut Draft, hops: Vec<CandidateMove>) -> Option<Analysis> {
    let start = so_far.checkpoint();
    let steered = so_far.commit(&hops, DestinationPolicy::Fixed, |_| true);
    let legs = so_far.rewind(start);
    let after = steered.then(|| simulate::apply_moves(&mut so_far.state, hops))??;
    so_far.moves = legs;
    Some(after)
}
