//! Checks approved moves again, against current data. A move may get another destination, but never another
//! allocation.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::model::{Cluster, JobKind};
use plimsoll_shared::domain::{Goal, Move, Objective, PlacementOutcome};
use plimsoll_shared::ids::{AllocId, JobKey, NodeId};

use crate::plan::placement::candidates::{CandidateNodes, FenceChoice};
use crate::plan::placement::destinations::{DestinationPolicy, choose_destination, serves_goal};
use crate::plan::reroute::reroute;
use crate::plan::search::simulate;
use crate::plan::state::{CandidateMove, Gain, NodeIx, SearchState};
use crate::plan::{BlockerCause, MoveBlocker, MoveLimits, Obstacle, OnBlocked, PlanOptions};

/// How many upcoming moves are checked together.
pub const MAX_LOOKAHEAD: usize = 128;
/// With more evaluations than this queued, a stop might take effect only after the fence is lifted.
const MAX_QUEUED_EVALUATIONS: usize = 16;
/// If a move has no fence that suits all later moves, it is tried again with at most this many of them, then fewer.
const MAX_FALLBACK_HORIZON: usize = 32;

/// A move that can be made now, with the fence that it needs.
#[derive(Clone, Debug, PartialEq)]
pub struct ValidatedMove {
    /// The nodes to fence, starting with the source.
    pub fence: Vec<NodeId>,
    /// The most likely of the acceptable nodes.
    pub to: NodeId,
    pub outcomes: NodeOutcomes,
}

/// The outcome for each node that Nomad might choose.
pub type NodeOutcomes = BTreeMap<NodeId, NodeOutcome>;

/// What it would mean if the replacement were placed on one particular node.
#[derive(Clone, Debug, PartialEq)]
pub struct NodeOutcome {
    pub name: String,
    pub landing: PlacementOutcome,
    /// Where the later moves must then go. They are kept because a new search might not find them again.
    pub destinations: Arc<HashMap<AllocId, NodeId>>,
}

pub type MoveCheck = Result<ValidatedMove, MoveBlocker>;

/// Checks one move, taking the `later` ones into account. Nodes that are already `fenced` for other moves cannot get
/// the replacement. The returned fence has the source, and then only the nodes that this move adds.
pub fn recheck(
    analysis: &Analysis,
    planned: &Move,
    later: &[Move],
    fenced: &[NodeId],
    aims: &Objective,
    limits: &MoveLimits,
) -> MoveCheck {
    let cluster = analysis.cluster();
    let moves = [planned].into_iter().chain(later).take(MAX_LOOKAHEAD).cloned().collect_vec();
    let options = options_for(&moves, aims, limits);
    let mut board = SearchState::new(analysis, &options);
    let mut rehearsal = dry_run(&mut board, &moves);
    reroute_after_earlier_moves(&mut board, &mut rehearsal);
    let clearance = validate_move(&mut board, &rehearsal[0], &rehearsal[1..], fenced)?;

    let queued = cluster.evaluations.values().filter(|eval| !eval.blocked).collect_vec();
    let is_sysbatch = |key| cluster.jobs.get(key).is_some_and(|job| job.kind == JobKind::Sysbatch);
    if queued.len() > MAX_QUEUED_EVALUATIONS
        || queued.iter().any(|eval| eval.key == planned.key || is_sysbatch(&eval.key))
    {
        return Err(MoveBlocker::new(
            BlockerCause::Scheduler,
            OnBlocked::Wait,
            "Nomad's scheduler has evaluations queued",
        ));
    }
    let is_confirmed = |node: &NodeId| {
        let both = cluster.alloc(&planned.alloc).zip(cluster.nodes.get(node));
        both.is_some_and(|(alloc, node)| simulate::replacement_on(cluster, alloc, node).is_some())
    };
    if clearance.outcomes.iter().any(|(node, prospect)| prospect.landing.is_acceptable() && !is_confirmed(node)) {
        let why = format!("the planner and the placement check disagree on where {} fits", planned.label());
        return Err(MoveBlocker::new(BlockerCause::Other, OnBlocked::Pause, why));
    }
    Ok(clearance)
}

/// Checks each move up to the lookahead limit, assuming that the earlier ones go as previewed. Also returns the gaps
/// that stay open.
pub fn validate_all(
    analysis: &Analysis,
    moves: &[Move],
    aims: &Objective,
    limits: &MoveLimits,
) -> (Vec<MoveCheck>, HashSet<(JobKey, NodeId)>) {
    let options = options_for(moves, aims, limits);
    let mut board = SearchState::new(analysis, &options);
    let rehearsal = dry_run(&mut board, moves);
    let ahead = rehearsal.len().min(MAX_LOOKAHEAD);
    let mut verdicts = Vec::new();
    for (place, next) in rehearsal.iter().enumerate() {
        if place < ahead {
            verdicts.push(validate_move(&mut board, next, &rehearsal[place + 1..ahead], &[]));
        }
        next.result.iter().for_each(|hop| _ = board.apply_if_permitted([*hop]));
    }
    let seats = board.nodes().flat_map(|site| board[site].placeholders.iter().copied());
    let gap = |seat| (board.group_of(seat).request.job.key.clone(), board[board[seat].source].node.id.clone());
    (verdicts, seats.filter(|seat| board[*seat].location.is_none()).map(gap).collect())
}

/// Returns the cluster after every move that is still possible has gone as previewed.
pub fn cluster_after(analysis: &Analysis, moves: &[Move], aims: &Objective, limits: &MoveLimits) -> Option<Analysis> {
    let options = options_for(moves, aims, limits);
    let mut board = SearchState::new(analysis, &options);
    let hops = dry_run(&mut board, moves).into_iter().flat_map(|each| each.result).collect_vec();
    simulate::apply_moves(&mut board, hops)
}

fn options_for(moves: &[Move], aims: &Objective, limits: &MoveLimits) -> PlanOptions {
    let allow = moves.iter().filter(|planned| !planned.consent.is_empty()).map(|planned| planned.alloc.to_string());
    PlanOptions { allow: allow.collect(), ..PlanOptions::for_objective(aims, limits) }
}

struct DryRunMove<'a> {
    planned: &'a Move,
    result: Result<CandidateMove, MoveBlocker>,
}

/// Tries each move to its previewed node. If that node no longer accepts it, a move that is not exact takes the best
/// other node.
fn dry_run<'a>(board: &mut SearchState, moves: &'a [Move]) -> Vec<DryRunMove<'a>> {
    let wanted: HashSet<_> = moves.iter().map(|planned| &planned.alloc).collect();
    let claimed: HashSet<_> = moves.iter().map(|planned| &planned.to_id).collect();
    let tenants = board.allocs().filter(|alloc| wanted.contains(&board[*alloc].alloc.id));
    let tenants: HashMap<_, _> = tenants.map(|alloc| (board[alloc].alloc.id.clone(), alloc)).collect();
    let sites: HashMap<_, _> = board.nodes().map(|site| (&board[site].node.id, site)).collect();
    let make = |board: &mut SearchState, planned: &Move| {
        check_not_stale(board.analysis.cluster(), planned)?;
        let alloc =
            *tenants.get(&planned.alloc).ok_or_else(|| MoveBlocker::from_obstacle(planned, &Obstacle::UnknownJob))?;
        let unasked = board.consents(alloc).into_iter().find(|consent| !planned.consent.contains(consent));
        let obstacle = board[alloc].obstacle.clone().or(unasked.map(Obstacle::NeedsConsent));
        let obstacle = obstacle.or((!board.may_move(alloc, planned.goal)).then_some(Obstacle::OutOfScope));
        obstacle.map_or(Ok(()), |obstacle| Err(MoveBlocker::from_obstacle(planned, &obstacle)))?;
        board
            .preemption_risk(alloc)
            .map_or(Ok(()), |eviction| Err(MoveBlocker::new(BlockerCause::Other, OnBlocked::Pause, eviction)))?;

        let hop = |to| CandidateMove { alloc, to, goal: planned.goal };
        let previewed = sites.get(&planned.to_id).copied().map(hop).filter(|hop| board.destination_accepts(*hop));
        let best_other = || {
            let others = board.nodes().map(hop).filter(|hop| serves_goal(board, *hop, &[]));
            others.max_by_key(|hop| (board.move_gain(alloc, hop.to), !claimed.contains(&board[hop.to].node.id)))
        };
        let nowhere = || MoveBlocker::from_obstacle(planned, &Obstacle::NoDestination);
        let hop = previewed.or_else(best_other).ok_or_else(nowhere)?;
        if planned.exact && previewed.is_none() {
            return Err(MoveBlocker {
                reason: format!("{} no longer fits on {}", planned.label(), planned.to),
                ..nowhere()
            });
        }
        board.apply(hop);
        Ok(hop)
    };
    let rehearsal: Vec<_> = board.try_then_undo(|board| {
        moves.iter().map(|planned| DryRunMove { planned, result: make(board, planned) }).collect()
    });
    board.update_load_ranges_after(rehearsal.iter().flat_map(|each| &each.result).copied());
    rehearsal
}

/// Finds new destinations where needed. An earlier replacement may have been placed on the node of a later move, which
/// was acceptable because the later move can go elsewhere.
fn reroute_after_earlier_moves(board: &mut SearchState, rehearsal: &mut [DryRunMove]) {
    let possible = rehearsal.iter_mut().filter_map(|each| Some((each.result.as_mut().ok()?, each.planned.exact)));
    let (mut hops, exact): (Vec<_>, Vec<_>) = possible.unzip();
    let previewed = hops.iter().map(|hop| **hop).collect_vec();
    if let Some((rerouted, _)) = reroute(board, previewed, |place| !exact[place], |_| false) {
        hops.iter_mut().zip(rerouted).for_each(|(hop, rerouted)| **hop = rerouted);
    }
}

fn check_not_stale(cluster: &Cluster, planned: &Move) -> Result<(), MoveBlocker> {
    let Move { key, from, job_version, .. } = planned;
    let label = planned.label();
    let closed = cluster
        .nodes
        .get(&planned.from_id)
        .map(|node| cluster.scheduling_status(node))
        .filter(|it| !it.is_schedulable());
    let stale = |why| Err(MoveBlocker::new(BlockerCause::Stale, OnBlocked::Skip, why));
    match (cluster.jobs.get(key).filter(|job| job.version != *job_version), closed) {
        (Some(job), _) if job.stopped => stale(format!("{key} has been stopped")),
        (Some(_), _) => stale(format!("{key} has been updated or scaled since version {job_version}")),
        _ if !cluster.alloc(&planned.alloc).is_some_and(|alloc| alloc.is_running()) => {
            stale(format!("{label} no longer runs on {from}"))
        }
        (None, Some(standing)) => Err(MoveBlocker::new(
            BlockerCause::Stale,
            OnBlocked::Pause,
            format!("{from}, where {label} runs, is {}", standing.into_str()),
        )),
        (None, None) => Ok(()),
    }
}

fn validate_move(board: &mut SearchState, first: &DryRunMove, rest: &[DryRunMove], fenced: &[NodeId]) -> MoveCheck {
    let planned = first.planned;
    let later = rest.iter().flat_map(|each| &each.result).copied().collect_vec();
    let is_wanted = |site: NodeIx| board.has_gap(site) || later.iter().any(|next| next.to == site);
    let source = board.nodes().find(|site| board[*site].node.id == planned.from_id);
    let has_room = planned.goal == Goal::Coverage && !source.is_some_and(is_wanted);
    let needless =
        has_room.then(|| MoveBlocker::unnecessary(format!("{} no longer needs capacity freed", planned.from)));
    let hop = first.result.clone().map_err(|hitch| match hitch.cause {
        BlockerCause::Forbidden => hitch,
        _ => needless.clone().unwrap_or(hitch),
    })?;
    let field = candidates_excluding(board, hop, fenced);
    let route = choose_helpful_fence(board, &field, hop, &later, planned.exact);
    if route.is_err() && !helps(board, hop, &later) {
        let hitch = needless.unwrap_or_else(|| why_it_does_not_help(planned, rest));
        let mut rivals = field.ranked.iter().map(|rival| CandidateMove { to: rival.node, ..hop });
        // Only the destination is no longer good. Another node would still help, so the move is stale, not unnecessary.
        if planned.exact
            && hitch.cause == BlockerCause::Unnecessary
            && planned.goal != Goal::Coverage
            && rivals.any(|rival| helps(board, rival, &[]))
        {
            let why = format!("{} is no longer a good destination for {}", planned.to, planned.label());
            return Err(MoveBlocker::new(BlockerCause::Stale, OnBlocked::Skip, why));
        }
        return Err(hitch);
    }
    let route = route.map_err(|obstacle| MoveBlocker::from_obstacle(planned, &obstacle))?;
    let fence = route.fence.iter().map(|site| board[*site].node.id.clone()).collect();
    Ok(ValidatedMove {
        fence,
        to: board[route.to].node.id.clone(),
        outcomes: node_outcomes(board, &field, &route, hop, &later),
    })
}

/// Finds the candidates without the `fenced` nodes. Only this move loses them: later moves can still use them.
fn candidates_excluding<'a>(board: &mut SearchState<'a>, hop: CandidateMove, fenced: &[NodeId]) -> CandidateNodes<'a> {
    let closed =
        board.nodes().filter(|site| board[*site].schedulable && fenced.contains(&board[*site].node.id)).collect_vec();
    closed.iter().for_each(|site| board.set_schedulable(*site, false));
    let field = CandidateNodes::of(board, hop.alloc);
    closed.iter().for_each(|site| board.set_schedulable(*site, true));
    field
}

/// Chooses a fence for the best destination if the move helps there, and otherwise for the planned destination.
fn choose_helpful_fence(
    board: &mut SearchState,
    field: &CandidateNodes,
    hop: CandidateMove,
    later: &[CandidateMove],
    exact: bool,
) -> Result<FenceChoice, Obstacle> {
    let best = choose_destination(
        board,
        field,
        hop,
        later,
        if exact { DestinationPolicy::Exact } else { DestinationPolicy::Best },
    );
    let obstacle = match best {
        Ok(route)
            if helps(
                board,
                CandidateMove { to: route.to, ..hop },
                route.rerouted_moves.get(&route.to).map_or(later, Vec::as_slice),
            ) =>
        {
            return Ok(route);
        }
        Ok(_) => Obstacle::NoDestination,
        Err(obstacle) => obstacle,
    };
    if exact || !helps(board, hop, later) {
        return Err(obstacle);
    }
    // The planner may have had to ignore some later moves to find a fence, so the same is tried here.
    let mut horizons = (0..=later.len().min(MAX_FALLBACK_HORIZON)).rev();
    horizons
        .find_map(|horizon| choose_destination(board, field, hop, &later[..horizon], DestinationPolicy::Fixed).ok())
        .ok_or(obstacle)
}

/// Whether the move gains something by itself, or lets the later moves gain more.
fn helps(board: &mut SearchState, hop: CandidateMove, later: &[CandidateMove]) -> bool {
    let mut gain = |hops: &mut dyn Iterator<Item = &CandidateMove>| {
        let gain: Gain = board.try_then_undo(|board| hops.filter_map(|hop| board.apply_if_permitted([*hop])).sum());
        // Starting a system job counts as a gain even if `coverage` is not one of the goals.
        (gain[Goal::Coverage], board.for_chosen_goals(gain))
    };
    [&[][..], &later.iter().copied().filter(|next| next.goal <= hop.goal).collect_vec(), later]
        .into_iter()
        .any(|later| gain(&mut [hop].iter().chain(later)) > gain(&mut later.iter()))
}

/// A move is only useful if the later moves can finish what it starts. If one of those is blocked, this move is
/// blocked for the same reason.
fn why_it_does_not_help(planned: &Move, rest: &[DryRunMove]) -> MoveBlocker {
    let is_ally = |next: &Move| next.goal == planned.goal && [&next.from_id, &next.to_id].contains(&&planned.from_id);
    let mut hitches = rest.iter().filter(|each| is_ally(each.planned)).filter_map(|each| each.result.as_ref().err());
    hitches.find(|hitch| hitch.action != OnBlocked::Skip).cloned().unwrap_or_else(|| match planned.goal {
        Goal::Coverage => {
            let why = format!("the approved moves would no longer free enough capacity on {}", planned.from);
            MoveBlocker::new(BlockerCause::Stale, OnBlocked::Pause, why)
        }
        goal => MoveBlocker::unnecessary(format!("moving {} would no longer help with {goal}", planned.label())),
    })
}

fn node_outcomes(
    board: &SearchState,
    field: &CandidateNodes,
    route: &FenceChoice,
    hop: CandidateMove,
    later: &[CandidateMove],
) -> NodeOutcomes {
    let destinations = |hops: &[CandidateMove]| {
        Arc::new(hops.iter().map(|hop| (board[hop.alloc].alloc.id.clone(), board[hop.to].node.id.clone())).collect())
    };
    let as_rehearsed = destinations(later);
    let choices: HashSet<_> = route.acceptable.iter().collect();
    let grade = |site: NodeIx| {
        let node = board[site].node;
        let landing = match choices.contains(&site) {
            true => PlacementOutcome::Acceptable,
            false if serves_goal(board, CandidateMove { to: site, ..hop }, &[]) => PlacementOutcome::Elsewhere,
            false => PlacementOutcome::Bad,
        };
        let destinations =
            route.rerouted_moves.get(&site).map_or_else(|| Arc::clone(&as_rehearsed), |it| destinations(it));
        (node.id.clone(), NodeOutcome { name: node.name.clone(), landing, destinations })
    };
    field.ranked.iter().map(|contender| contender.node).chain([board[hop.alloc].source]).map(grade).collect()
}
