//! Which allocations must leave one node.

use std::cmp::Reverse;
use std::sync::Arc;

use itertools::Itertools;

use super::landing::{Aim, Route, route};
use super::obstacle::movable;
use super::preemption::spares_bystanders;
use super::{Eviction, Limits, Obstacle};
use crate::analysis::Analysis;
use crate::coverage::Verdict;
use crate::fit::{Ask, Load, Reason};
use crate::model::{Alloc, AllocStatus, Cluster};
use crate::names::{JobKey, NodeId};
use crate::view::Gap;

/// Sets are tried smallest first. After this many, a greedy choice stands in for the larger ones.
const SETS_TRIED: usize = 5_000;
/// How many sets that would free enough room are tried for destinations.
const SETS_ROUTED: usize = 16;

#[derive(Clone, Debug)]
pub struct Step {
    pub alloc: Arc<Alloc>,
    pub route: Route,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stuck {
    /// The job would not fit beside nothing but the node's own system jobs.
    NodeTooSmall,
    /// What may leave, and has somewhere to go, is not enough.
    Staying(Vec<(Arc<Alloc>, Obstacle)>),
    /// Enough could leave one by one, but the other nodes cannot take all of it.
    NoRoomElsewhere,
    WouldEvict(Eviction),
    OutOfMoves,
}

/// The fewest moves, within `budget`, after which all `gaps` fit on their node together, and the
/// cluster after them.
pub fn make_room(
    world: &Analysis,
    gaps: &[Gap],
    budget: usize,
    aim: &Aim,
    limits: &Limits,
) -> Result<(Vec<Step>, Analysis), Stuck> {
    let cluster = world.cluster();
    let load = gaps.first().map_or(Load::EMPTY, |gap| world.load(&gap.node_id));
    let suffices = |leaving: &[Arc<Alloc>]| {
        shortfall(cluster, gaps, load.without(|alloc| leaving.iter().any(|gone| gone.id == alloc.id))).is_empty()
    };
    let (mut free, mut staying) = (Vec::new(), Vec::new());
    for alloc in load.allocs().sorted_by_cached_key(|alloc| reluctance(cluster, alloc)) {
        match movable(cluster, alloc, limits) {
            Ok(_) => free.push(alloc.clone()),
            Err(Obstacle::System) => {}
            Err(obstacle) => staying.push((alloc.clone(), obstacle)),
        }
    }
    if !suffices(&free.iter().chain(staying.iter().map(|(alloc, _)| alloc)).cloned().collect_vec()) {
        return Err(Stuck::NodeTooSmall);
    }

    let short = shortfall(cluster, gaps, load.clone());
    'candidates: while suffices(&free) {
        let sizes = 0..=budget.min(free.len());
        let greedy = free.iter().cloned().sorted_by_key(|alloc| Reverse(relief(alloc, &short))).collect_vec();
        let sets = sizes.clone().flat_map(|size| free.iter().cloned().combinations(size)).take(SETS_TRIED);
        let sets = sets.chain(sizes.map(|size| greedy[..size].to_vec()));
        let mut failure = Stuck::OutOfMoves;
        for set in sets.filter(|set| suffices(set)).take(SETS_ROUTED).collect_vec() {
            let alloc = match route_all(world, &set, aim, limits) {
                Ok(found) => return Ok(found),
                Err(Setback::NoRoute(alloc, _)) => alloc,
                Err(Setback::Evicts(eviction)) => {
                    failure = Stuck::WouldEvict(eviction);
                    continue;
                }
            };
            if let Err(obstacle) = route(world, &alloc, aim, limits) {
                free.retain(|other| other.id != alloc.id);
                staying.push((alloc, obstacle));
                continue 'candidates;
            }
            failure = Stuck::NoRoomElsewhere;
        }
        return Err(failure);
    }
    Err(Stuck::Staying(staying))
}

/// Among sets of one size, low priorities go first, then small allocations with many siblings.
fn reluctance(cluster: &Cluster, alloc: &Alloc) -> impl Ord + use<> {
    let job = cluster.jobs.get(&alloc.key);
    let copies = job.and_then(|job| job.group(&alloc.group)).map(|group| group.count);
    (job.map(|job| job.priority), alloc.size.memory, alloc.size.cpu, Reverse(copies), alloc.name.clone())
}

/// How much of what is short an allocation would free, in thousandths of each shortage.
fn relief(alloc: &Alloc, short: &[Reason]) -> i64 {
    let share = |reason: &Reason| match (reason, reason.short()) {
        (Reason::Short { dimension, .. }, Some(short)) => {
            alloc.holds(*dimension).min(short).saturating_mul(1000) / short
        }
        (
            Reason::StaticPort { holder: Some(holder), .. }
            | Reason::PortCollision { holder, .. }
            | Reason::CoreCollision { holder, .. },
            _,
        ) if *holder == alloc.key => 1000,
        _ => 0,
    };
    short.iter().map(share).fold(0, i64::saturating_add)
}

/// Why the gaps' groups would not all fit on their node, beside `load`. Empty if they would.
pub fn shortfall(cluster: &Cluster, gaps: &[Gap], mut load: Load) -> Vec<Reason> {
    let mut reasons = Vec::new();
    for gap in gaps {
        let Some((job, node)) = cluster.jobs.get(&gap.key).zip(cluster.nodes.get(&gap.node_id)) else { continue };
        for group in gap.groups.iter().filter_map(|name| job.group(name)) {
            let ask = Ask::new(cluster, job, group);
            reasons.extend(ask.fit(node, &load));
            load = load.with(ask.placed(node, &load));
        }
    }
    reasons
}

pub fn gap(world: &Analysis, job: &JobKey, node: &NodeId, verdict: &Verdict) -> Gap {
    let groups = verdict.unplaced_groups().map(str::to_owned).collect();
    Gap { key: job.clone(), groups, node: world.cluster().node_name(node).to_owned(), node_id: node.clone() }
}

/// The job's gap on a node as it stands now, if the job is waiting for room there.
pub fn open_gap(world: &Analysis, job: &JobKey, node: &NodeId) -> Option<Gap> {
    let verdict = world.coverage(job)?.verdict(node).filter(|verdict| verdict.wants_room())?;
    Some(gap(world, job, node, verdict))
}

pub enum Setback {
    NoRoute(Arc<Alloc>, Obstacle),
    Evicts(Eviction),
}

/// One move on paper, and the cluster after it. Planning and the check before a stop both use this,
/// so that neither allows what the other would refuse.
pub fn rehearse(world: &Analysis, alloc: &Arc<Alloc>, aim: &Aim, limits: &Limits) -> Result<(Step, Analysis), Setback> {
    let route = route(world, alloc, aim, limits).map_err(|obstacle| Setback::NoRoute(alloc.clone(), obstacle))?;
    let step = Step { alloc: alloc.clone(), route };
    let after = landed(world, &step);
    spares_bystanders(world, &after, &alloc.node).map_err(Setback::Evicts)?;
    Ok((step, after))
}

/// The lowest priority goes first, before it could be evicted. Then the largest, while there is most room.
fn route_all(
    start: &Analysis,
    set: &[Arc<Alloc>],
    aim: &Aim,
    limits: &Limits,
) -> Result<(Vec<Step>, Analysis), Setback> {
    let (mut steps, mut world) = (Vec::new(), start.clone());
    let priority = |alloc: &Alloc| start.cluster().jobs.get(&alloc.key).map(|job| job.priority);
    for alloc in set.iter().sorted_by_key(|alloc| (priority(alloc), Reverse((alloc.size.memory, alloc.size.cpu)))) {
        let (step, after) = rehearse(&world, alloc, aim, limits)?;
        world = after;
        steps.push(step);
    }
    Ok((steps, world))
}

/// The cluster once a step has landed as previewed.
pub fn landed(world: &Analysis, step: &Step) -> Analysis {
    let (cluster, old) = (world.cluster(), &step.alloc);
    let replacement = cluster.jobs.get(&old.key).zip(cluster.nodes.get(&step.route.to)).and_then(|(job, node)| {
        Some(Alloc {
            id: (&format!("planned/{}", old.id)).into(),
            name: old.name.clone(),
            status: AllocStatus::Running,
            healthy: Some(true),
            ..Ask::new(cluster, job, job.group(&old.group)?).placed(node, world.load(&node.id))
        })
    });
    world.edit(|cluster| {
        cluster.remove_alloc(&old.id);
        replacement.into_iter().for_each(|alloc| cluster.put_alloc(alloc));
    })
}
