//! Checks approved moves again, against current data. A move may get another destination, but never another
//! allocation.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::model::{Cluster, JobKind};
use plimsoll_shared::domain::{Aims, Goal, Landing, Move};
use plimsoll_shared::ids::{AllocId, JobKey, NodeId};

use crate::plan::placement::field::{Field, Route};
use crate::plan::placement::steering::{Aim, serves, steer};
use crate::plan::reroute::reroute;
use crate::plan::search::paper;
use crate::plan::state::{Board, Gain, Hop, SiteId};
use crate::plan::{Cause, Course, Hitch, Limits, Obstacle, Options};

/// How many upcoming moves are checked together.
pub const LOOKAHEAD: usize = 128;
/// With more evaluations than this queued, a stop might take effect only after the fence is lifted.
const QUEUE_TOLERATED: usize = 16;
/// If a move has no fence that suits all later moves, it is tried again with at most this many of them, then fewer.
const FALLBACKS: usize = 32;

/// A move that can be made now, with the fence that it needs.
#[derive(Clone, Debug, PartialEq)]
pub struct Clearance {
    /// The nodes to fence, starting with the source.
    pub fence: Vec<NodeId>,
    /// The most likely of the acceptable nodes.
    pub to: NodeId,
    pub sites: Sites,
}

/// The outcome for each node that Nomad might choose.
pub type Sites = BTreeMap<NodeId, Prospect>;

/// What it would mean if the replacement were placed on one particular node.
#[derive(Clone, Debug, PartialEq)]
pub struct Prospect {
    pub name: String,
    pub landing: Landing,
    /// Where the later moves must then go. They are kept because a new search might not find them again.
    pub destinations: Arc<HashMap<AllocId, NodeId>>,
}

pub type Verdict = Result<Clearance, Hitch>;

/// Checks one move, taking the `later` ones into account. Nodes that are already `fenced` for other moves cannot get
/// the replacement. The returned fence has the source, and then only the nodes that this move adds.
pub fn recheck(
    analysis: &Analysis,
    planned: &Move,
    later: &[Move],
    fenced: &[NodeId],
    aims: &Aims,
    limits: &Limits,
) -> Verdict {
    let cluster = analysis.cluster();
    let moves = [planned].into_iter().chain(later).take(LOOKAHEAD).cloned().collect_vec();
    let options = options(&moves, aims, limits);
    let mut board = Board::new(analysis, &options);
    let mut rehearsal = rehearse(&mut board, &moves);
    make_up_for_earlier_landings(&mut board, &mut rehearsal);
    let clearance = judge(&mut board, &rehearsal[0], &rehearsal[1..], fenced)?;

    let queued = cluster.evaluations.values().filter(|eval| !eval.blocked).collect_vec();
    let is_sysbatch = |key| cluster.jobs.get(key).is_some_and(|job| job.kind == JobKind::Sysbatch);
    if queued.len() > QUEUE_TOLERATED || queued.iter().any(|eval| eval.key == planned.key || is_sysbatch(&eval.key)) {
        return Err(Hitch::new(Cause::Scheduler, Course::Wait, "Nomad's scheduler has evaluations queued"));
    }
    let is_confirmed = |node: &NodeId| {
        let both = cluster.alloc(&planned.alloc).zip(cluster.nodes.get(node));
        both.is_some_and(|(alloc, node)| paper::fitted(cluster, alloc, node).is_some())
    };
    if clearance.sites.iter().any(|(node, prospect)| prospect.landing.is_acceptable() && !is_confirmed(node)) {
        let why = format!("the planner and the placement check disagree on where {} fits", planned.label());
        return Err(Hitch::new(Cause::Other, Course::Pause, why));
    }
    Ok(clearance)
}

/// Checks each move up to the lookahead limit, assuming that the earlier ones go as previewed. Also returns the gaps
/// that stay open.
pub fn foresee(
    analysis: &Analysis,
    moves: &[Move],
    aims: &Aims,
    limits: &Limits,
) -> (Vec<Verdict>, HashSet<(JobKey, NodeId)>) {
    let options = options(moves, aims, limits);
    let mut board = Board::new(analysis, &options);
    let rehearsal = rehearse(&mut board, moves);
    let ahead = rehearsal.len().min(LOOKAHEAD);
    let mut verdicts = Vec::new();
    for (place, next) in rehearsal.iter().enumerate() {
        if place < ahead {
            verdicts.push(judge(&mut board, next, &rehearsal[place + 1..ahead], &[]));
        }
        next.hop.iter().for_each(|hop| _ = board.play([*hop]));
    }
    let seats = board.sites().flat_map(|site| board[site].seats.iter().copied());
    let gap = |seat| (board.team_of(seat).ask.job.key.clone(), board[board[seat].home].node.id.clone());
    (verdicts, seats.filter(|seat| board[*seat].at.is_none()).map(gap).collect())
}

/// Returns the cluster after every move that is still possible has gone as previewed.
pub fn landed(analysis: &Analysis, moves: &[Move], aims: &Aims, limits: &Limits) -> Option<Analysis> {
    let options = options(moves, aims, limits);
    let mut board = Board::new(analysis, &options);
    let hops = rehearse(&mut board, moves).into_iter().flat_map(|each| each.hop).collect_vec();
    paper::land(&mut board, hops)
}

fn options(moves: &[Move], aims: &Aims, limits: &Limits) -> Options {
    let allow = moves.iter().filter(|planned| !planned.consent.is_empty()).map(|planned| planned.alloc.to_string());
    Options { allow: allow.collect(), ..Options::pursuing(aims, limits) }
}

struct Rehearsed<'a> {
    planned: &'a Move,
    hop: Result<Hop, Hitch>,
}

/// Tries each move to its previewed node. If that node no longer accepts it, a move that is not exact takes the best
/// other node.
fn rehearse<'a>(board: &mut Board, moves: &'a [Move]) -> Vec<Rehearsed<'a>> {
    let wanted: HashSet<_> = moves.iter().map(|planned| &planned.alloc).collect();
    let claimed: HashSet<_> = moves.iter().map(|planned| &planned.to_id).collect();
    let tenants = board.tenants().filter(|tenant| wanted.contains(&board[*tenant].alloc.id));
    let tenants: HashMap<_, _> = tenants.map(|tenant| (board[tenant].alloc.id.clone(), tenant)).collect();
    let sites: HashMap<_, _> = board.sites().map(|site| (&board[site].node.id, site)).collect();
    let make = |board: &mut Board, planned: &Move| {
        is_current(board.analysis.cluster(), planned)?;
        let tenant = *tenants.get(&planned.alloc).ok_or_else(|| Hitch::of(planned, &Obstacle::Orphan))?;
        let unasked = board.consents(tenant).into_iter().find(|consent| !planned.consent.contains(consent));
        let obstacle = board[tenant].obstacle.clone().or(unasked.map(Obstacle::NeedsConsent));
        let obstacle = obstacle.or((!board.may_move(tenant, planned.goal)).then_some(Obstacle::OutOfScope));
        obstacle.map_or(Ok(()), |obstacle| Err(Hitch::of(planned, &obstacle)))?;
        board.eviction_by(tenant).map_or(Ok(()), |eviction| Err(Hitch::new(Cause::Other, Course::Pause, eviction)))?;

        let hop = |to| Hop { tenant, to, goal: planned.goal };
        let previewed = sites.get(&planned.to_id).copied().map(hop).filter(|hop| board.welcomes(*hop));
        let best_other = || {
            let others = board.sites().map(hop).filter(|hop| serves(board, *hop, &[]));
            others.max_by_key(|hop| (board.effect(tenant, hop.to), !claimed.contains(&board[hop.to].node.id)))
        };
        let nowhere = || Hitch::of(planned, &Obstacle::NoDestination);
        let hop = previewed.or_else(best_other).ok_or_else(nowhere)?;
        if planned.exact && previewed.is_none() {
            return Err(Hitch { why: format!("{} no longer fits on {}", planned.label(), planned.to), ..nowhere() });
        }
        board.make(hop);
        Ok(hop)
    };
    let rehearsal: Vec<_> =
        board.suppose(|board| moves.iter().map(|planned| Rehearsed { planned, hop: make(board, planned) }).collect());
    board.draw_bands_after(rehearsal.iter().flat_map(|each| &each.hop).copied());
    rehearsal
}

/// Finds new destinations where needed. An earlier replacement may have been placed on the node of a later move, which
/// was acceptable because the later move can go elsewhere.
fn make_up_for_earlier_landings(board: &mut Board, rehearsal: &mut [Rehearsed]) {
    let possible = rehearsal.iter_mut().filter_map(|each| Some((each.hop.as_mut().ok()?, each.planned.exact)));
    let (mut hops, exact): (Vec<_>, Vec<_>) = possible.unzip();
    let previewed = hops.iter().map(|hop| **hop).collect_vec();
    if let Some((rerouted, _)) = reroute(board, previewed, |place| !exact[place], |_| false) {
        hops.iter_mut().zip(rerouted).for_each(|(hop, rerouted)| **hop = rerouted);
    }
}

fn is_current(cluster: &Cluster, planned: &Move) -> Result<(), Hitch> {
    let (Move { key, from, job_version, .. }, label) = (planned, planned.label());
    let closed = cluster.nodes.get(&planned.from_id).map(|node| cluster.standing(node)).filter(|it| !it.is_open());
    let stale = |why| Err(Hitch::new(Cause::Stale, Course::Skip, why));
    match (cluster.jobs.get(key).filter(|job| job.version != *job_version), closed) {
        (Some(job), _) if job.stopped => stale(format!("{key} has been stopped")),
        (Some(_), _) => stale(format!("{key} has been updated or scaled since version {job_version}")),
        _ if !cluster.alloc(&planned.alloc).is_some_and(|alloc| alloc.is_settled()) => {
            stale(format!("{label} no longer runs on {from}"))
        }
        (None, Some(standing)) => {
            Err(Hitch::new(Cause::Stale, Course::Pause, format!("{from}, where {label} runs, is {}", standing.word())))
        }
        (None, None) => Ok(()),
    }
}

fn judge(board: &mut Board, first: &Rehearsed, rest: &[Rehearsed], fenced: &[NodeId]) -> Verdict {
    let (planned, later) = (first.planned, rest.iter().flat_map(|each| &each.hop).copied().collect_vec());
    let is_wanted = |site: SiteId| board.has_gap(site) || later.iter().any(|next| next.to == site);
    let source = board.sites().find(|site| board[*site].node.id == planned.from_id);
    let has_room = planned.goal == Goal::Coverage && !source.is_some_and(is_wanted);
    let needless = has_room.then(|| Hitch::needless(format!("{} no longer needs capacity freed", planned.from)));
    let hop = first.hop.clone().map_err(|hitch| match hitch.cause {
        Cause::Forbidden => hitch,
        _ => needless.clone().unwrap_or(hitch),
    })?;
    let field = field_without(board, hop, fenced);
    let route = helpful_route(board, &field, hop, &later, planned.exact);
    if route.is_err() && !helps(board, hop, &later) {
        let hitch = needless.unwrap_or_else(|| why_it_does_not_help(planned, rest));
        let mut rivals = field.contenders.iter().map(|rival| Hop { to: rival.site, ..hop });
        // Only the destination is no longer good. Another node would still help, so the move is stale, not unnecessary.
        if planned.exact
            && hitch.cause == Cause::Needless
            && planned.goal != Goal::Coverage
            && rivals.any(|rival| helps(board, rival, &[]))
        {
            let why = format!("{} is no longer a good destination for {}", planned.to, planned.label());
            return Err(Hitch::new(Cause::Stale, Course::Skip, why));
        }
        return Err(hitch);
    }
    let route = route.map_err(|obstacle| Hitch::of(planned, &obstacle))?;
    let fence = route.fence.iter().map(|site| board[*site].node.id.clone()).collect();
    Ok(Clearance { fence, to: board[route.to].node.id.clone(), sites: graded(board, &field, &route, hop, &later) })
}

/// Finds the candidates without the `fenced` nodes. Only this move loses them: later moves can still use them.
fn field_without<'a>(board: &mut Board<'a>, hop: Hop, fenced: &[NodeId]) -> Field<'a> {
    let closed = board.sites().filter(|site| board[*site].open && fenced.contains(&board[*site].node.id)).collect_vec();
    closed.iter().for_each(|site| board.set_open(*site, false));
    let field = Field::of(board, hop.tenant);
    closed.iter().for_each(|site| board.set_open(*site, true));
    field
}

/// Chooses a fence for the best destination if the move helps there, and otherwise for the planned destination.
fn helpful_route(board: &mut Board, field: &Field, hop: Hop, later: &[Hop], exact: bool) -> Result<Route, Obstacle> {
    let best = steer(board, field, hop, later, if exact { Aim::Exact } else { Aim::Best });
    let obstacle = match best {
        Ok(route)
            if helps(board, Hop { to: route.to, ..hop }, route.detours.get(&route.to).map_or(later, Vec::as_slice)) =>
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
    let mut horizons = (0..=later.len().min(FALLBACKS)).rev();
    horizons.find_map(|horizon| steer(board, field, hop, &later[..horizon], Aim::Fixed).ok()).ok_or(obstacle)
}

/// Whether the move gains something by itself, or lets the later moves gain more.
fn helps(board: &mut Board, hop: Hop, later: &[Hop]) -> bool {
    let mut gain = |hops: &mut dyn Iterator<Item = &Hop>| {
        let gain: Gain = board.suppose(|board| hops.filter_map(|hop| board.play([*hop])).sum());
        // Starting a system job counts as a gain even if `coverage` is not one of the goals.
        (gain[Goal::Coverage], board.asked(gain))
    };
    [&[][..], &later.iter().copied().filter(|next| next.goal <= hop.goal).collect_vec(), later]
        .into_iter()
        .any(|later| gain(&mut [hop].iter().chain(later)) > gain(&mut later.iter()))
}

/// A move is only useful if the later moves can finish what it starts. If one of those is blocked, this move is
/// blocked for the same reason.
fn why_it_does_not_help(planned: &Move, rest: &[Rehearsed]) -> Hitch {
    let is_ally = |next: &Move| next.goal == planned.goal && [&next.from_id, &next.to_id].contains(&&planned.from_id);
    let mut hitches = rest.iter().filter(|each| is_ally(each.planned)).filter_map(|each| each.hop.as_ref().err());
    hitches.find(|hitch| hitch.course != Course::Skip).cloned().unwrap_or_else(|| match planned.goal {
        Goal::Coverage => {
            let why = format!("the approved moves would no longer free enough capacity on {}", planned.from);
            Hitch::new(Cause::Stale, Course::Pause, why)
        }
        goal => Hitch::needless(format!("moving {} would no longer help with {goal}", planned.label())),
    })
}

fn graded(board: &Board, field: &Field, route: &Route, hop: Hop, later: &[Hop]) -> Sites {
    let destinations = |hops: &[Hop]| {
        Arc::new(hops.iter().map(|hop| (board[hop.tenant].alloc.id.clone(), board[hop.to].node.id.clone())).collect())
    };
    let as_rehearsed = destinations(later);
    let choices: HashSet<_> = route.choices.iter().collect();
    let grade = |site: SiteId| {
        let node = board[site].node;
        let landing = match choices.contains(&site) {
            true => Landing::Acceptable,
            false if serves(board, Hop { to: site, ..hop }, &[]) => Landing::Elsewhere,
            false => Landing::Bad,
        };
        let destinations = route.detours.get(&site).map_or_else(|| Arc::clone(&as_rehearsed), |it| destinations(it));
        (node.id.clone(), Prospect { name: node.name.clone(), landing, destinations })
    };
    field.contenders.iter().map(|contender| contender.site).chain([board[hop.tenant].home]).map(grade).collect()
}
