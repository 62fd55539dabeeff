//! The planner's outer loop. Each round plans on the cluster that the earlier rounds would leave, until one finds no
//! move. Planning again after a run therefore finds nothing, unless it would move an allocation a second time.

use std::collections::{BTreeSet, HashMap, HashSet};

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_shared::domain::{Consent, Goal, Method};
use plimsoll_shared::ids::AllocId;

use super::draft_move::DraftMove;
use super::goals;
use super::metrics::plan_metrics;
use super::obstacle::Obstacle;
use super::options::{PlanOptions, Swap};
use super::proposal::{PlannedMove, Proposal, build_proposal};
use super::search::draft::{Draft, draft_move};
use super::search::order::{find_order, remove_unnecessary};
use super::search::simulate;
use super::state::{AllocIx, CandidateMove, SearchState};
use super::stop_first::DestinationPolicy;
use super::{start_first, swap};

/// How many nodes the searches of one round may examine after their first attempts.
pub const ROUND_BUDGET_LIMIT: usize = 4_000_000;
const MAX_ROUNDS: usize = 16;
/// A plan of up to this many moves is reordered and trimmed after each round.
const MAX_REORDERED_MOVES: usize = 128;
/// How many of a round's last moves may be dropped, one by one, so that the rest can be merged into the plan.
const MAX_DROPPED_MOVES: usize = 8;

/// Plans for all goals together, so that `balance` and `pack` break ties for the higher goals, which saves moves. If
/// that used up capacity that a higher goal needed, it plans for the higher goals alone first.
pub fn plan(analysis: &Analysis, options: &PlanOptions) -> Proposal {
    let together = run_rounds(analysis, options, &[]);
    let all_goals = &together.objective.goals;
    let higher: BTreeSet<Goal> = all_goals.iter().copied().filter(|goal| !goals::is_planned_last(*goal)).collect();
    let problems_left = |proposal: &Proposal| {
        let [_, after] = proposal.metrics;
        higher.iter().map(|goal| after.problem_count(*goal)).collect_vec()
    };
    let higher_are_met = problems_left(&together).iter().all(|count| *count == 0);
    let higher_are_capped = !together.capped_goals.is_disjoint(&higher);
    if higher_are_met || higher_are_capped || higher == *all_goals || together.moves.is_empty() {
        return together;
    }
    let higher_only = run_rounds(analysis, &PlanOptions { goals: Some(higher.clone()), ..options.clone() }, &[]);
    if problems_left(&higher_only) >= problems_left(&together) {
        return together;
    }
    let staged = run_rounds(analysis, options, &higher_only.moves);
    if problems_left(&staged) < problems_left(&together) { staged } else { together }
}

/// Plans round after round, starting from `first_moves` if all of them can be made.
fn run_rounds(analysis: &Analysis, options: &PlanOptions, first_moves: &[PlannedMove]) -> Proposal {
    let mut plan = Draft::new(goals::search_state(analysis, options), options.max_moves, 0);
    let before = plan_metrics(&plan.state);
    // On a large cluster, building a state is most of a round's time.
    let mut first_round =
        first_moves.is_empty().then(|| Draft::new(plan.state.clone(), options.max_moves, ROUND_BUDGET_LIMIT));
    let first_moves: Option<Vec<_>> = first_moves.iter().map(|planned| planned.to_candidate(&plan.state)).collect();
    let after_first = first_moves.filter(|moves| !moves.is_empty()).and_then(|moves| replace_moves(&mut plan, moves));
    let mut after = after_first.unwrap_or_else(|| analysis.clone());
    let mut round_number = 0;
    loop {
        round_number += 1;
        plan.state.update_load_ranges_after(plan.moves.iter().map(|drafted| drafted.candidate));
        let mut round = first_round.take().unwrap_or_else(|| new_round(&after, options, &plan));
        let new_moves = find_moves(&mut round);
        let replan_would_help = !new_moves.is_empty();
        if replan_would_help
            && round_number < MAX_ROUNDS
            && let Some(after_round) = append_round_sparing_data(&mut plan, &mut round, new_moves)
        {
            drop(round);
            after = after_round;
            continue;
        }
        // A system job that the moves let start raises the average load, which can make one of them needless.
        if round_number < MAX_ROUNDS
            && plan_metrics(&round.state).covered != before.covered
            && let Some(after_trim) = replace_with_fewer(&mut plan, &[])
        {
            drop(round);
            after = after_trim;
            continue;
        }
        let move_count = plan.moves.len();
        let failed_swaps = arrange(&mut plan);
        let is_rearranged = options.method == Method::StartFirst || !options.swaps.is_empty();
        let rearranged = is_rearranged
            .then(|| simulate::apply_moves(&mut plan.state, plan.moves.iter().map(|drafted| drafted.candidate)));
        let result = rearranged.flatten().unwrap_or_else(|| after.clone());
        let mut round = if options.swaps.is_empty() && plan.moves.len() == move_count {
            round
        } else {
            let mut repeated = new_round(&result, options, &plan);
            find_moves(&mut repeated);
            repeated
        };
        let proposal = build_proposal(&mut plan, [before, plan_metrics(&round.state)], result.clone());
        let unmet = goals::explain_unmet(&mut round);
        return Proposal { unmet, capped_goals: round.capped_goals, replan_would_help, failed_swaps, ..proposal };
    }
}

fn new_round<'a>(analysis: &'a Analysis, options: &'a PlanOptions, plan: &Draft) -> Draft<'a> {
    Draft::new(goals::search_state(analysis, options), plan.moves_left(), ROUND_BUDGET_LIMIT)
}

/// Like [`append_round`], but data stays behind only as a last resort, although that has consent: only for a goal that
/// no other move helps. The lower goals wait for the next round, so that they cannot use up the plan's moves first.
fn append_round_sparing_data(plan: &mut Draft, round: &mut Draft, new_moves: Vec<DraftMove>) -> Option<Analysis> {
    if !new_moves.iter().any(|drafted| round.state.leaves_data(drafted.candidate.alloc)) {
        return append_round(plan, round, new_moves);
    }
    let goal = new_moves[0].candidate.goal;
    let up_to_goal =
        |moves: Vec<DraftMove>| moves.into_iter().take_while(|drafted| drafted.candidate.goal <= goal).collect_vec();
    let mut sparing = new_round(round.state.analysis, round.state.options, plan);
    for alloc in sparing.state.allocs() {
        if sparing.state.leaves_data(alloc) {
            sparing.state.pin(alloc, Obstacle::NeedsConsent(Consent::LocalMounts, None));
        }
    }
    Some(up_to_goal(find_moves(&mut sparing)))
        .filter(|moves| !moves.is_empty())
        .and_then(|moves| append_round(plan, &mut sparing, moves))
        .or_else(|| append_round(plan, round, up_to_goal(new_moves)))
}

/// Makes the operator's swaps, and arranges the start-first moves into pins. Returns the swaps that are not possible.
fn arrange(plan: &mut Draft) -> Vec<Swap> {
    arrange_pins(plan);
    let swaps = plan.state.options.swaps.iter().filter(|swap| {
        let is_made = swap::apply_swap(&mut plan.state, &mut plan.moves, swap);
        arrange_pins(plan);
        !is_made
    });
    swaps.cloned().collect()
}

fn arrange_pins(plan: &mut Draft) {
    if plan.state.options.method == Method::StopFirst {
        return;
    }
    let mut moves = std::mem::take(&mut plan.moves);
    start_first::move_lowest_indexes(&plan.state, &mut moves);
    // A move's method depends on the moves before it, and a round knows only the result of the earlier rounds.
    let moves = plan.state.try_then_undo(|state| {
        let confirm = |drafted: DraftMove| {
            let mv = Some(drafted.candidate).filter(|mv| state.permits(*mv))?;
            let is_unchanged = state.method_for(mv.alloc, mv.to) == Ok(drafted.method);
            let drafted =
                if is_unchanged { drafted } else { draft_move(state, mv, &mut [], DestinationPolicy::Fixed).ok()? };
            state.apply(drafted.candidate);
            Some(drafted)
        };
        moves.into_iter().filter_map(confirm).collect_vec()
    });
    plan.moves = start_first::share_pins(&mut plan.state, &moves);
}

/// Returns the moves that the goals find, and leaves the round's state without them.
fn find_moves(round: &mut Draft) -> Vec<DraftMove> {
    let start = round.checkpoint();
    goals::add_moves(round);
    round.rewind(start)
}

/// Adds a round's moves to the plan, whose state stays as it was at the start. An allocation that would move twice
/// goes straight to its final node. If that is not possible, the round is repeated with the moved allocations pinned.
fn append_round(plan: &mut Draft, round: &mut Draft, new_moves: Vec<DraftMove>) -> Option<Analysis> {
    let plan_indexes: HashMap<AllocId, AllocIx> =
        plan.state.allocs().map(|alloc| (plan.state[alloc].alloc.id.clone(), alloc)).collect();
    // The round has a search state of its own, in which the allocations have other indexes.
    let reindex = |round: &Draft, mut moves: Vec<DraftMove>| {
        for drafted in &mut moves {
            drafted.candidate.alloc = *plan_indexes.get(&round.state[drafted.candidate.alloc].alloc.id)?;
        }
        Some(moves)
    };
    let moved: HashSet<_> = plan.moves.iter().map(|drafted| drafted.candidate.alloc).collect();
    let mut new_moves = reindex(round, new_moves)?;
    if let Some(first_repeat) = new_moves.iter().position(|drafted| moved.contains(&drafted.candidate.alloc)) {
        let mut lengths = (first_repeat + 1..=new_moves.len()).rev().take(MAX_DROPPED_MOVES + 1);
        if let Some(after) = lengths.find_map(|length| merge_repeated_moves(plan, &new_moves[..length])) {
            return Some(after);
        }
        for alloc in round.state.allocs() {
            if plan_indexes.get(&round.state[alloc].alloc.id).is_some_and(|in_plan| moved.contains(in_plan)) {
                round.state.pin(alloc, Obstacle::AlreadyMoved);
            }
        }
        round.budget = ROUND_BUDGET_LIMIT;
        // The gaps to explain are those that stayed open before anything was pinned.
        let unclosed_gaps = std::mem::take(&mut round.unclosed_gaps);
        let retried = find_moves(round);
        round.unclosed_gaps = unclosed_gaps;
        new_moves = reindex(round, retried).filter(|moves| !moves.is_empty())?;
    }
    if let Some(after) = replace_with_fewer(plan, &new_moves) {
        return Some(after);
    }
    let all_moves = plan.moves.iter().chain(&new_moves).map(|drafted| drafted.candidate).collect_vec();
    let after = simulate::apply_moves(&mut plan.state, all_moves)?;
    plan.moves.extend(new_moves);
    Some(after)
}

/// Replaces the plan's moves with those of them and of `new_moves` that are needed, unless all of them are.
fn replace_with_fewer(plan: &mut Draft, new_moves: &[DraftMove]) -> Option<Analysis> {
    let all_moves = plan.moves.iter().chain(new_moves).map(|drafted| drafted.candidate).collect_vec();
    let shorter = order_and_trim(&mut plan.state, &all_moves).filter(|trimmed| trimmed.len() < all_moves.len())?;
    replace_moves(plan, shorter)
}

/// Merges each second move of an allocation into its first, if the plan then gains more.
fn merge_repeated_moves(plan: &mut Draft, draft_moves: &[DraftMove]) -> Option<Analysis> {
    let state = &mut plan.state;
    let old = plan.moves.iter().map(|drafted| drafted.candidate).collect_vec();
    let mut moves = old.clone();
    for DraftMove { candidate, .. } in draft_moves {
        match moves.iter_mut().find(|first| first.alloc == candidate.alloc) {
            Some(first) => first.to = candidate.to,
            None => moves.push(*candidate),
        }
    }
    moves.retain(|candidate| candidate.to != state[candidate.alloc].source);
    let moves = order_and_trim(state, &moves).filter(|moves| state.total_gain(moves) > state.total_gain(&old))?;
    replace_moves(plan, moves)
}

/// Puts the moves in a permitted order, and removes the unnecessary ones.
fn order_and_trim(state: &mut SearchState, moves: &[CandidateMove]) -> Option<Vec<CandidateMove>> {
    if moves.len() > MAX_REORDERED_MOVES {
        return None;
    }
    let ordered = find_order(state, moves, |_| true)?;
    Some(remove_unnecessary(state, ordered))
}

/// Makes these the plan's moves if each can be made, and returns the cluster after them.
fn replace_moves(plan: &mut Draft, moves: Vec<CandidateMove>) -> Option<Analysis> {
    let start = plan.checkpoint();
    if !plan.commit(&moves, DestinationPolicy::Fixed, |_| true) {
        return None;
    }
    let draft_moves = plan.rewind(start);
    let after = simulate::apply_moves(&mut plan.state, moves)?;
    plan.moves = draft_moves;
    Some(after)
}
