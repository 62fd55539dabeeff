//! Checks approved moves again, against current data. A stop-first move may get another destination. No move gets
//! another allocation or another method.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::model::{Cluster, JobKind};
use plimsoll_shared::domain::{Method, Move, Objective};
use plimsoll_shared::ids::{JobKey, NodeId};

use super::blocker::{BlockReason, BlockerCause, MoveBlocker, OnBlocked};
use crate::plan::goals;
use crate::plan::obstacle::{Obstacle, StartFirstObstacle};
use crate::plan::options::{MoveLimits, PlanOptions};
use crate::plan::search::simulate;
use crate::plan::start_first::{self, ValidatedPin};
use crate::plan::state::{AllocIx, CandidateMove, NodeIx, SearchState};
use crate::plan::stop_first::{self, ValidatedMove, reroute};

/// How many upcoming moves are checked together.
pub const MAX_LOOKAHEAD: usize = 128;
/// With more evaluations than this queued, a stop might take effect only after the fence is lifted.
const MAX_QUEUED_EVALUATIONS: usize = 16;

pub type MoveCheck = Result<Validated, MoveBlocker>;

/// A move that can be made now.
#[derive(Clone, Debug, PartialEq)]
pub enum Validated {
    StopFirst(ValidatedMove),
    /// The pin also covers the later moves that can still share it.
    StartFirst(ValidatedPin),
}

/// Checks one move, taking the `later` ones into account. Nodes that are already `fenced` for other moves cannot get
/// the replacement. The returned fence has the source, and then only the nodes that this move adds.
pub fn recheck(
    analysis: &Analysis,
    planned: &Move,
    later: &[Move],
    fenced: &[NodeId],
    objective: &Objective,
    limits: &MoveLimits,
) -> MoveCheck {
    let cluster = analysis.cluster();
    let moves = [planned].into_iter().chain(later).take(MAX_LOOKAHEAD).cloned().collect_vec();
    let options = options_for(&moves, objective, limits);
    let mut state = goals::search_state(analysis, &options);
    let mut results = dry_run(&mut state, &moves);
    reroute_after_earlier_moves(&mut state, &mut results);
    let validated = validate_move(&mut state, &results[0], &results[1..], fenced)?;

    let queued = cluster.evaluations.iter().filter(|eval| !eval.blocked).collect_vec();
    let is_sysbatch = |key| cluster.jobs.get(key).is_some_and(|job| job.kind == JobKind::Sysbatch);
    if queued.len() > MAX_QUEUED_EVALUATIONS
        || queued.iter().any(|eval| eval.key == planned.key || is_sysbatch(&eval.key))
    {
        return Err(MoveBlocker::new(BlockerCause::Scheduler, OnBlocked::Wait, BlockReason::EvaluationsQueued));
    }
    let is_confirmed = |node: &NodeId| {
        let both = cluster.alloc(&planned.alloc).zip(cluster.nodes.get(node));
        both.is_some_and(|(alloc, node)| simulate::replacement_on(cluster, alloc, node).is_some())
    };
    let are_all_confirmed = match &validated {
        Validated::StopFirst(fenced) => {
            fenced.outcomes.iter().all(|(node, outcome)| !outcome.placement.is_acceptable() || is_confirmed(node))
        }
        Validated::StartFirst(_) => is_confirmed(&planned.to_id),
    };
    if !are_all_confirmed {
        let reason = BlockReason::ChecksDisagree { alloc: planned.alloc_name() };
        return Err(MoveBlocker::new(BlockerCause::Other, OnBlocked::Pause, reason));
    }
    Ok(validated)
}

/// Checks each move up to the lookahead limit, assuming that the earlier ones go as previewed. Also returns the gaps
/// that stay open.
pub fn validate_all(
    analysis: &Analysis,
    moves: &[Move],
    objective: &Objective,
    limits: &MoveLimits,
) -> (Vec<MoveCheck>, HashSet<(JobKey, NodeId)>) {
    let options = options_for(moves, objective, limits);
    let mut state = goals::search_state(analysis, &options);
    let results = dry_run(&mut state, moves);
    let ahead = results.len().min(MAX_LOOKAHEAD);
    let mut checks = Vec::new();
    for (index, next) in results.iter().enumerate() {
        if index < ahead {
            checks.push(validate_move(&mut state, next, &results[index + 1..ahead], &[]));
        }
        if let Ok(mv) = next.result {
            state.apply_if_permitted([mv]);
        }
    }
    let placeholders = state.nodes().flat_map(|node| state[node].placeholders.iter().copied());
    let gap = |placeholder| (state.job_of(placeholder).key.clone(), state.source_of(placeholder).node.id.clone());
    (checks, placeholders.filter(|placeholder| state[*placeholder].location.is_none()).map(gap).collect())
}

/// Returns the cluster after every move that is still possible has gone as previewed.
pub fn cluster_after(
    analysis: &Analysis,
    moves: &[Move],
    objective: &Objective,
    limits: &MoveLimits,
) -> Option<Analysis> {
    let options = options_for(moves, objective, limits);
    let mut state = goals::search_state(analysis, &options);
    let candidates = dry_run(&mut state, moves).into_iter().flat_map(|tried| tried.result).collect_vec();
    simulate::apply_moves(&mut state, candidates)
}

fn options_for(moves: &[Move], objective: &Objective, limits: &MoveLimits) -> PlanOptions {
    let allow = moves.iter().filter(|planned| !planned.consent.is_empty()).map(|planned| planned.alloc.to_string());
    let only = moves.iter().map(|planned| (planned.alloc.clone(), Some(planned.method))).collect();
    PlanOptions { allow: allow.collect(), only, ..PlanOptions::for_objective(objective, limits) }
}

struct DryRunMove<'a> {
    planned: &'a Move,
    result: Result<CandidateMove, MoveBlocker>,
}

/// Tries each move to its previewed node. If that node no longer accepts it, a move that is not exact takes the best
/// other node.
fn dry_run<'a>(state: &mut SearchState, moves: &'a [Move]) -> Vec<DryRunMove<'a>> {
    let moved_ids: HashSet<_> = moves.iter().map(|planned| &planned.alloc).collect();
    let planned_destinations: HashSet<_> = moves.iter().map(|planned| &planned.to_id).collect();
    let allocs = state.allocs().filter(|alloc| moved_ids.contains(&state[*alloc].alloc.id));
    let allocs: HashMap<_, _> = allocs.map(|alloc| (state[alloc].alloc.id.clone(), alloc)).collect();
    let nodes: HashMap<_, _> = state.nodes().map(|node| (&state[node].node.id, node)).collect();
    let try_move = |state: &mut SearchState, planned: &Move| {
        check_not_stale(state.analysis.cluster(), state.options, planned)?;
        let Some(&alloc) = allocs.get(&planned.alloc) else {
            return Err(MoveBlocker::from_obstacle(planned, &Obstacle::UnknownJob));
        };
        check_may_move(state, planned, alloc)?;

        let move_to = |to| CandidateMove { alloc, to, goal: planned.goal };
        let previewed = nodes.get(&planned.to_id).copied().map(move_to).filter(|mv| state.destination_accepts(*mv));
        let best_other = || {
            let others = state.nodes().map(move_to).filter(|mv| state.serves_goal(*mv, &[]));
            let is_unclaimed = |node: NodeIx| !planned_destinations.contains(&state[node].node.id);
            others.max_by_key(|mv| (state.move_gain(alloc, mv.to), is_unclaimed(mv.to)))
        };
        let no_destination = || MoveBlocker::from_obstacle(planned, &Obstacle::NoDestination);
        let mv = previewed.or_else(best_other).ok_or_else(no_destination)?;
        if planned.exact && previewed.is_none() {
            let reason = BlockReason::NoLongerFits { alloc: planned.alloc_name(), node: planned.to.clone() };
            return Err(MoveBlocker { reason, ..no_destination() });
        }
        state.apply(mv);
        Ok(mv)
    };
    let results: Vec<_> = state.try_then_undo(|state| {
        moves.iter().map(|planned| DryRunMove { planned, result: try_move(state, planned) }).collect()
    });
    state.update_load_ranges_after(results.iter().flat_map(|tried| &tried.result).copied());
    results
}

/// Finds new destinations where needed. An earlier replacement may have been placed on the node of a later move, which
/// was acceptable because the later move can go elsewhere.
fn reroute_after_earlier_moves(state: &mut SearchState, results: &mut [DryRunMove]) {
    let possible = results.iter_mut().filter_map(|tried| Some((tried.result.as_mut().ok()?, tried.planned.exact)));
    let (mut moves, exact): (Vec<_>, Vec<_>) = possible.unzip();
    let previewed = moves.iter().map(|mv| **mv).collect_vec();
    if let Some((rerouted, _)) = reroute(state, previewed, |index| !exact[index], |_| false) {
        moves.iter_mut().zip(rerouted).for_each(|(mv, rerouted)| **mv = rerouted);
    }
}

/// Checks that the allocation may still leave its node, with no more consent than the plan records.
fn check_may_move(state: &SearchState, planned: &Move, alloc: AllocIx) -> Result<(), MoveBlocker> {
    let data = state.group_of(alloc).request.group.host_data();
    let missing_consent =
        state.risks(alloc, planned.method).for_operator.into_iter().find(|consent| !planned.consent.contains(consent));
    let out_of_scope = (!state.may_move(alloc, planned.goal)).then_some(Obstacle::OutOfScope);
    let obstacle = state[alloc]
        .obstacle
        .clone()
        .or(missing_consent.map(|risk| Obstacle::NeedsConsent(risk, data)))
        .or(out_of_scope);
    if let Some(obstacle) = obstacle {
        return Err(MoveBlocker::from_obstacle(planned, &obstacle));
    }
    match state.preemption_risk(alloc) {
        Some(risk) => {
            let reason = BlockReason::WouldPreempt { job: risk.job, victim: risk.victim.alloc_name() };
            Err(MoveBlocker::new(BlockerCause::Other, OnBlocked::Pause, reason))
        }
        None => Ok(()),
    }
}

fn check_not_stale(cluster: &Cluster, options: &PlanOptions, planned: &Move) -> Result<(), MoveBlocker> {
    let Move { key, from, job_version, .. } = planned;
    let (alloc, node) = (planned.alloc_name(), from.clone());
    let stale = |action, reason| Err(MoveBlocker::new(BlockerCause::Stale, action, reason));
    if let Some(job) = cluster.jobs.get(key).filter(|job| job.version != *job_version) {
        return match job.stopped {
            true => stale(OnBlocked::Skip, BlockReason::JobStopped { job: key.clone() }),
            false => stale(OnBlocked::Skip, BlockReason::JobChanged { job: key.clone(), version: *job_version }),
        };
    }
    if !cluster.alloc(&planned.alloc).is_some_and(|alloc| alloc.is_running()) {
        return stale(OnBlocked::Skip, BlockReason::AllocGone { alloc, node });
    }
    if let Some(status) = cluster.nodes.get(&planned.from_id).map(|node| cluster.scheduling_status(node))
        && !options.may_move_off(status)
    {
        return stale(OnBlocked::Pause, BlockReason::SourceUnavailable { alloc, node, status });
    }
    Ok(())
}

fn validate_move(state: &mut SearchState, first: &DryRunMove, rest: &[DryRunMove], fenced: &[NodeId]) -> MoveCheck {
    let planned = first.planned;
    let later = rest.iter().flat_map(|tried| &tried.result).copied().collect_vec();
    let needs_capacity = |node: NodeIx| state.has_gap(node) || later.iter().any(|next| next.to == node);
    let source = state.nodes().find(|node| state[*node].node.id == planned.from_id);
    let gap_is_gone = planned.goal.closes_gaps() && !source.is_some_and(needs_capacity);
    let unnecessary = || MoveBlocker::unnecessary(BlockReason::CapacityNotNeeded { node: planned.from.clone() });
    let mv = match &first.result {
        Ok(mv) => *mv,
        Err(blocker) if gap_is_gone && blocker.cause != BlockerCause::Forbidden => return Err(unnecessary()),
        Err(blocker) => return Err(blocker.clone()),
    };
    let validated = match planned.method {
        Method::StopFirst => {
            stop_first::find_current_fence(state, mv, &later, fenced, planned.exact).map(Validated::StopFirst)
        }
        Method::StartFirst => find_current_pin(state, planned, mv, rest).map(Validated::StartFirst),
    };
    let obstacle = match validated {
        Ok(validated) => return Ok(validated),
        Err(obstacle) => obstacle,
    };
    if state.move_helps(mv, &later) {
        return Err(MoveBlocker::from_obstacle(planned, &obstacle));
    }
    let blocker = if gap_is_gone { unnecessary() } else { why_it_does_not_help(planned, rest) };
    // If another node would still help, only the destination is out of date, and the move is not unnecessary.
    if planned.exact
        && blocker.cause == BlockerCause::Unnecessary
        && !planned.goal.closes_gaps()
        && stop_first::any_candidate_helps(state, mv, fenced)
    {
        let reason = BlockReason::PoorDestination { alloc: planned.alloc_name(), node: planned.to.clone() };
        return Err(MoveBlocker::new(BlockerCause::Stale, OnBlocked::Skip, reason));
    }
    Err(blocker)
}

/// Builds the pin for a start-first move that still helps, and for the moves after it that share its pin and still
/// help.
fn find_current_pin(
    state: &mut SearchState,
    planned: &Move,
    mv: CandidateMove,
    rest: &[DryRunMove],
) -> Result<ValidatedPin, Obstacle> {
    let possible = rest.iter().filter_map(|tried| Some((tried.planned, *tried.result.as_ref().ok()?)));
    let sharing = possible.clone().take_while(|(next, _)| (&next.key, next.pin) == (&planned.key, planned.pin)).count();
    let moves = [mv].into_iter().chain(possible.map(|(_, mv)| mv)).collect_vec();
    let helpful = state.try_then_undo(|state| {
        let helps = |index: &usize| {
            state.move_helps(moves[*index], &moves[index + 1..]) && state.apply_if_permitted([moves[*index]]).is_some()
        };
        (0..=sharing).take_while(helps).count()
    });
    if helpful == 0 {
        return Err(Obstacle::NoDestination);
    }
    start_first::largest_pin(state, &moves[..helpful])
        .ok_or(Obstacle::CannotStartFirst(StartFirstObstacle::NotLowestIndex))
}

/// A move is only useful if the later moves can finish what it starts. If one of those is blocked, this move is
/// blocked for the same reason.
fn why_it_does_not_help(planned: &Move, rest: &[DryRunMove]) -> MoveBlocker {
    let is_related =
        |next: &Move| next.goal == planned.goal && [&next.from_id, &next.to_id].contains(&&planned.from_id);
    let mut blockers =
        rest.iter().filter(|next| is_related(next.planned)).filter_map(|next| next.result.as_ref().err());
    if let Some(blocker) = blockers.find(|blocker| blocker.action != OnBlocked::Skip) {
        blocker.clone()
    } else if planned.goal.closes_gaps() {
        let reason = BlockReason::NotEnoughCapacity { node: planned.from.clone() };
        MoveBlocker::new(BlockerCause::Stale, OnBlocked::Pause, reason)
    } else {
        MoveBlocker::unnecessary(BlockReason::NoLongerHelps { alloc: planned.alloc_name(), goal: planned.goal })
    }
}
