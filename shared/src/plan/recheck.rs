//! Approved moves, judged again on a fresh picture. They may get other destinations; no other
//! allocation is ever chosen.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::convert::identity;

use itertools::Itertools;

use super::approval::changed_version;
use super::board::{Board, Gain, Hop, SiteId};
use super::field::Field;
use super::steering::{Aim, serves, steer};
use super::{Limits, Obstacle, Options, paper, soundness};
use crate::analysis::Analysis;
use crate::names::{JobKey, NodeId};
use crate::view::{Aims, Goal, Move};

/// With more evaluations than this in line, a stop might take effect only after the fence is lifted.
const QUEUE_TOLERATED: usize = 16;
/// How many moves of a plan are rehearsed before it starts. A run's journal holds no more.
const REHEARSED: usize = 128;

/// How many shorter views of the later moves are tried for a move that cannot be steered.
const FALLBACKS: usize = 32;

/// Each reason is a clause without a full stop.
#[derive(Clone, Debug, PartialEq)]
pub enum Recheck {
    Go(Clearance),
    /// The move is not needed any more, or would not help.
    Skip(String),
    Wait(String),
    Halt(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Clearance {
    /// The source first.
    pub fence: Vec<NodeId>,
    pub choices: BTreeSet<NodeId>,
}

/// Judges the first of the `remaining` moves.
pub fn recheck(analysis: &Analysis, remaining: &[Move], aims: &Aims, limits: &Limits) -> Recheck {
    let cluster = analysis.cluster();
    let Some(planned) = remaining.first() else { return Recheck::Skip("no move is left".to_owned()) };
    if let Err(unsound) = soundness(cluster) {
        return Recheck::Halt(unsound.to_string());
    }
    let options = options(remaining, aims, limits);
    let mut board = Board::new(analysis, &options);
    let hops = rehearse(&mut board, remaining);
    let verdict = judge(&mut board, remaining, &hops).map_or_else(identity, Recheck::Go);
    let is_confirmed = |node: &NodeId| {
        let both = cluster.alloc(&planned.alloc).zip(cluster.nodes.get(node));
        both.is_some_and(|(alloc, node)| paper::fitted(cluster, alloc, node).is_some())
    };
    let queued = cluster.evaluations.values().filter(|eval| !eval.blocked).collect_vec();
    match verdict {
        Recheck::Go(_) if queued.len() > QUEUE_TOLERATED || queued.iter().any(|eval| eval.key == planned.key) => {
            Recheck::Wait("Nomad's scheduler has evaluations in line".to_owned())
        }
        Recheck::Go(clearance) if !clearance.choices.iter().all(is_confirmed) => {
            Recheck::Halt(format!("the planner and the evaluator differ on where {} fits", planned.label()))
        }
        verdict => verdict,
    }
}

/// What is in the way of each move, if those before it land as previewed; and the gaps that then close.
pub fn foresee(
    analysis: &Analysis,
    moves: &[Move],
    aims: &Aims,
    limits: &Limits,
) -> (Vec<Option<Recheck>>, HashSet<(JobKey, NodeId)>) {
    let moves = &moves[..moves.len().min(REHEARSED)];
    let options = options(moves, aims, limits);
    let mut board = Board::new(analysis, &options);
    let hops = rehearse(&mut board, moves);
    let verdicts = (0..moves.len()).map(|place| {
        let verdict = judge(&mut board, &moves[place..], &hops[place..]).err();
        hops[place].iter().for_each(|hop| _ = board.play([*hop]));
        verdict
    });
    let verdicts = verdicts.collect();
    let seats = board.sites().flat_map(|site| board[site].seats.iter().copied());
    let gap = |seat| (board.team_of(seat).ask.job.key.clone(), board[board[seat].home].node.id.clone());
    let open: HashSet<_> = seats.clone().filter(|seat| board[*seat].at.is_none()).map(gap).collect();
    (verdicts, seats.map(gap).filter(|gap| !open.contains(gap)).collect())
}

fn options(moves: &[Move], aims: &Aims, limits: &Limits) -> Options {
    Options {
        scope: aims.scope.clone(),
        goals: Some(aims.goals.clone()),
        tolerance: aims.tolerance,
        allow: moves.iter().filter(|planned| !planned.consent.is_empty()).map(|m| m.alloc.to_string()).collect(),
        limits: limits.clone(),
        ..Options::default()
    }
}

type Rehearsed = Result<Hop, Recheck>;

/// Each move to its previewed node, or to the best other if that no longer has it.
fn rehearse(board: &mut Board, moves: &[Move]) -> Vec<Rehearsed> {
    let wanted: HashSet<_> = moves.iter().map(|planned| &planned.alloc).collect();
    let tenants = board.tenants().filter(|tenant| wanted.contains(&board[*tenant].alloc.id));
    let tenants: HashMap<_, _> = tenants.map(|tenant| (board[tenant].alloc.id.clone(), tenant)).collect();
    let sites: HashMap<_, _> = board.sites().map(|site| (&board[site].node.id, site)).collect();
    let hops: Vec<Rehearsed> = board.suppose(|board| {
        let rehearsed = moves.iter().map(|planned| {
            let cluster = board.analysis.cluster();
            if !cluster.alloc(&planned.alloc).is_some_and(|alloc| alloc.is_settled()) {
                return Err(Recheck::Skip(format!("{} no longer runs on {}", planned.label(), planned.from)));
            }
            changed_version(cluster, planned).map_or(Ok(()), |why| Err(Recheck::Halt(why)))?;
            let (tenant, goal) =
                (*tenants.get(&planned.alloc).ok_or_else(|| hindered(planned, &Obstacle::Orphan))?, planned.goal);
            let unasked = board.team_of(tenant).consents.iter().find(|consent| !planned.consent.contains(consent));
            let obstacle = board[tenant].obstacle.clone().or(unasked.copied().map(Obstacle::NeedsConsent));
            let obstacle = obstacle.or((!board.may_move(tenant, goal)).then_some(Obstacle::OutOfScope));
            obstacle.map_or(Ok(()), |obstacle| Err(hindered(planned, &obstacle)))?;
            board.eviction_by(tenant).map_or(Ok(()), |eviction| Err(Recheck::Halt(eviction.to_string())))?;

            let previewed = sites.get(&planned.to_id).map(|&to| Hop { tenant, to, goal });
            let hop = previewed.filter(|hop| board.welcomes(*hop)).or_else(|| {
                let others = board.sites().map(|to| Hop { tenant, to, goal }).filter(|hop| serves(board, *hop, &[]));
                let is_unclaimed = |hop: &Hop| moves.iter().all(|other| other.to_id != board[hop.to].node.id);
                others.max_by_key(|hop| (board.effect(tenant, hop.to), is_unclaimed(hop)))
            });
            let hop = hop.ok_or_else(|| hindered(planned, &Obstacle::NoDestination))?;
            board.make(hop);
            Ok(hop)
        });
        rehearsed.collect()
    });
    board.draw_bands_after(hops.iter().flatten().copied());
    hops
}

/// Where only room or steering is in the way of a lesser goal, the rest of the run may still do good.
fn hindered(planned: &Move, obstacle: &Obstacle) -> Recheck {
    let why = format!("{} {obstacle}", planned.label());
    match obstacle {
        _ if obstacle.is_passing() => Recheck::Wait(why),
        Obstacle::NoDestination | Obstacle::FenceTooLarge(_) if planned.goal != Goal::Coverage => Recheck::Skip(why),
        _ => Recheck::Halt(why),
    }
}

/// The first of some rehearsed moves.
fn judge(board: &mut Board, moves: &[Move], hops: &[Rehearsed]) -> Result<Clearance, Recheck> {
    let Some((planned, first)) = moves.first().zip(hops.first()) else {
        return Err(Recheck::Skip("no move is left".to_owned()));
    };
    let (label, from, later) = (planned.label(), &planned.from, hops[1..].iter().flatten().copied().collect_vec());
    let is_wanted = |site: SiteId| board.has_gap(site) || later.iter().any(|next| next.to == site);
    let source = board.sites().find(|site| board[*site].node.id == planned.from_id);
    let is_needless = planned.goal == Goal::Coverage && !source.is_some_and(is_wanted);
    let needless = || Recheck::Skip(format!("{from} no longer needs room"));
    let hop = first
        .clone()
        .map_err(|verdict| if is_needless && !matches!(verdict, Recheck::Skip(_)) { needless() } else { verdict })?;
    let field = Field::of(board, hop.tenant);
    let aim = match planned.exact {
        true if board[hop.to].node.id == planned.to_id => Aim::Exact,
        _ => Aim::Best,
    };
    // A move that could be steered only without regard for some later ones was planned that way.
    let route = steer(board, &field, hop, &later, aim).or_else(|obstacle| {
        let mut horizons = (0..=later.len().min(FALLBACKS)).rev().filter(|_| aim == Aim::Best);
        horizons.find_map(|horizon| steer(board, &field, hop, &later[..horizon], Aim::Fixed).ok()).ok_or(obstacle)
    });
    let hop = Hop { to: route.as_ref().map_or(hop.to, |route| route.to), ..hop };
    if !helps(board, hop, &later) {
        // A stop is worth making only if the moves after it can finish the work.
        let mut allies = moves.iter().zip(hops).filter(|(next, _)| next.goal == planned.goal);
        let lost = allies.find_map(|(next, hop)| {
            let is_ally = next.from_id == planned.from_id || next.to_id == planned.from_id;
            hop.clone().err().filter(|verdict| is_ally && !matches!(verdict, Recheck::Skip(_)))
        });
        return Err(match (planned.goal, lost) {
            _ if is_needless => needless(),
            (_, Some(verdict)) => verdict,
            (Goal::Coverage, None) => {
                Recheck::Skip(format!("the approved moves would no longer make enough room on {from}"))
            }
            (goal, None) => Recheck::Skip(format!("moving {label} would no longer help with {goal}")),
        });
    }
    let route = route.map_err(|obstacle| hindered(planned, &obstacle))?;
    let id = |site: &SiteId| board[*site].node.id.clone();
    let ids = |sites: &[_]| sites.iter().map(id).collect_vec();
    Ok(Clearance { fence: ids(&route.fence), choices: ids(&route.choices).into_iter().collect() })
}

/// The move gains by itself, or the later moves gain more with it than without.
fn helps(board: &mut Board, hop: Hop, later: &[Hop]) -> bool {
    let mut gain = |hops: &mut dyn Iterator<Item = &Hop>| {
        let gain: Gain = board.suppose(|board| hops.filter_map(|hop| board.play([*hop])).sum());
        // A system job that starts is a gain, even where it is no goal.
        (gain[Goal::Coverage], board.asked(gain))
    };
    [&[][..], &later.iter().copied().filter(|next| next.goal <= hop.goal).collect_vec(), later]
        .into_iter()
        .any(|later| gain(&mut [hop].iter().chain(later)) > gain(&mut later.iter()))
}
