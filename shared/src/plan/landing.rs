//! Where a stopped allocation will land, and the smallest fence that makes it land well.
//!
//! Nomad shuffles the open nodes, scores the first few that have room, and takes the best of those.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::obstacle::{fenceable, movable, opts_out};
use super::{Limits, Obstacle};
use crate::analysis::Analysis;
use crate::fit::{Ask, Load, Reason, targeting};
use crate::model::{Algorithm, Alloc, Group, Job, Node, Trait};
use crate::names::NodeId;

/// The least chance of an acceptable landing at which a move is offered.
const LIKELY: f64 = 0.95;

#[derive(Clone, Debug)]
pub enum Aim {
    Likely,
    /// On this node if it is still acceptable, else on the best one.
    Exact(Option<NodeId>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Route {
    pub to: NodeId,
    pub choices: BTreeSet<NodeId>,
    /// The choices, and the nodes that would do if those filled up.
    pub possible: BTreeSet<NodeId>,
    /// The source first.
    pub fence: Vec<NodeId>,
    pub chance: f64,
    pub chance_of_to: f64,
}

/// A node on which Nomad might put a replacement.
pub struct Contender<'a> {
    pub node: &'a Node,
    pub score: f64,
    /// Copies of the group that it already holds.
    pub copies: usize,
    /// It fits by every rule, not only by those that could be judged.
    pub certain: bool,
}

/// Best first. The source is among them if it would take the replacement back.
pub fn contenders<'a>(analysis: &'a Analysis, job: &Job, group: &Group, leaving: &Alloc) -> Vec<Contender<'a>> {
    let cluster = analysis.cluster();
    let algorithm = cluster.facts.scheduler.unwrap_or_default().algorithm;
    let ask = Ask::replacing(cluster, job, group, Some(&leaving.id));
    let vacated = analysis.load(&leaving.node).without(|alloc| alloc.id == leaving.id);
    let open = cluster.nodes.values().filter(|node| cluster.standing(node).is_open());
    let with_room = open.filter_map(|node| {
        let load = if node.id == leaving.node { &vacated } else { analysis.load(&node.id) };
        let reasons = ask.fit(node, load);
        reasons.iter().all(Reason::is_unknown).then(|| {
            let copies = load.allocs().filter(|alloc| alloc.is_copy_of(&job.key, &group.name)).count();
            Contender { node, score: score(algorithm, &ask, node, load, copies), copies, certain: reasons.is_empty() }
        })
    });
    with_room.sorted_by(|a, b| b.score.total_cmp(&a.score).then_with(|| a.node.name.cmp(&b.node.name))).collect()
}

fn score(algorithm: Algorithm, ask: &Ask, node: &Node, load: &Load, copies: usize) -> f64 {
    let (used, all) = (load.used() + ask.placed(node, load).size, node.allocatable());
    let emptiness = |used: i64, all: i64| 10f64.powf(1.0 - used as f64 / all.max(1) as f64);
    let spread = ((emptiness(used.cpu, all.cpu) + emptiness(used.memory, all.memory) - 2.0) / 18.0).clamp(0.0, 1.0);
    let fitness = if algorithm == Algorithm::Spread { spread } else { 1.0 - spread };
    if copies == 0 { fitness } else { f64::midpoint(fitness, -((copies + 1) as f64) / ask.group.count.max(1) as f64) }
}

/// How many nodes with room Nomad scores, when it has `open` nodes to choose from.
pub fn sample_size(open: usize) -> usize {
    (open.next_power_of_two().ilog2() as usize).max(2)
}

pub fn route(analysis: &Analysis, alloc: &Alloc, aim: &Aim, limits: &Limits) -> Result<Route, Obstacle> {
    let cluster = analysis.cluster();
    let (job, group) = movable(cluster, alloc, limits)?;
    let mut field = contenders(analysis, job, group, alloc);
    field.retain(|contender| contender.node.id != alloc.node);
    let spare = field.iter().filter(|contender| is_spare(analysis, contender)).collect_vec();
    let (choices, possible) = (acceptable(&spare, aim), spare.iter().map(|c| c.node.id.clone()).collect());
    if choices.is_empty() {
        return Err(Obstacle::NoDestination);
    }
    fenceable(analysis, &alloc.node)?;

    // Where Nomad's scores cannot be foreseen, only a fence round every rival is sure.
    let known_algorithm = cluster.facts.scheduler.is_some_and(|scheduler| scheduler.algorithm != Algorithm::Other);
    let foreseeable = known_algorithm && !group.has(Trait::Preferences) && field.iter().all(|node| node.certain);
    let by_odds = foreseeable && choices.len() > 1;
    let open = cluster.nodes.values().filter(|n| cluster.standing(n).is_open() && targeting(job, n).is_empty()).count();

    let mut fence = vec![alloc.node.clone()];
    while fence.len() <= limits.max_fence {
        let odds = odds(&field, sample_size(open.saturating_sub(fence.len())));
        let good = || field.iter().zip(&odds).filter(|(contender, _)| choices.contains(&contender.node.id));
        let unrivalled = field.len() == choices.len();
        let chance = if unrivalled { 1.0 } else { good().map(|(_, odds)| odds).sum() };
        if unrivalled || (by_odds && chance >= LIKELY) {
            let (likeliest, &chance_of_to) = good().next().ok_or(Obstacle::NoDestination)?;
            let chance_of_to = if foreseeable { chance_of_to } else { chance / choices.len() as f64 };
            return Ok(Route { to: likeliest.node.id.clone(), choices, possible, fence, chance, chance_of_to });
        }
        fence.push(field.remove(next_to_fence(analysis, &field, &choices)?).node.id.clone());
    }
    Err(Obstacle::FenceTooLarge(limits.max_fence))
}

/// It surely fits there, the node has not opted out, and no system job is waiting for that room.
fn is_spare(analysis: &Analysis, contender: &Contender) -> bool {
    contender.certain
        && !opts_out(&contender.node.meta)
        && !analysis.gaps_on(&contender.node.id).any(|(_, verdict)| verdict.wants_room())
}

/// The nodes with the fewest copies of the group, so that closing a gap does not stack a service.
fn acceptable(spare: &[&Contender], aim: &Aim) -> BTreeSet<NodeId> {
    let best = spare.iter().min_set_by_key(|contender| contender.copies);
    let mut ids = best.iter().map(|contender| contender.node.id.clone());
    match aim {
        Aim::Likely => ids.collect(),
        Aim::Exact(wanted) => ids.clone().find(|id| Some(id) == wanted.as_ref()).or(ids.next()).into_iter().collect(),
    }
}

/// The position of the best-scoring rival that may be fenced.
fn next_to_fence(analysis: &Analysis, field: &[Contender], choices: &BTreeSet<NodeId>) -> Result<usize, Obstacle> {
    let mut first_refusal = None;
    for (position, rival) in field.iter().enumerate().filter(|(_, rival)| !choices.contains(&rival.node.id)) {
        match fenceable(analysis, &rival.node.id) {
            Ok(()) => return Ok(position),
            Err(obstacle) => first_refusal = first_refusal.or(Some(obstacle)),
        }
    }
    Err(first_refusal.unwrap_or(Obstacle::NoDestination))
}

/// The chance of each contender to be the best of a random sample. With m contenders and a sample
/// of L, rank i wins with C(m-1-i, L-1) / C(m, L). Equal scores share their chances.
fn odds(field: &[Contender], sample: usize) -> Vec<f64> {
    let (all, sample) = (field.len(), sample.min(field.len()));
    let mut next = sample as f64 / all as f64;
    let mut by_rank = (0..all).map(|rank| {
        let chance = next;
        next *= (all - rank).saturating_sub(sample) as f64 / (all - rank - 1).max(1) as f64;
        chance
    });
    let ties = field.chunk_by(|a, b| a.score == b.score).map(<[_]>::len);
    ties.flat_map(|tied| std::iter::repeat_n(by_rank.by_ref().take(tied).sum::<f64>() / tied as f64, tied)).collect()
}
