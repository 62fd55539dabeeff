//! A plan comes back from a file or a browser, so nothing in it is trusted. It is checked whole
//! before a run begins, and each move again just before it is made.

use itertools::Itertools;

use super::landing::{Aim, Route};
use super::search::{Setback, open_gap, rehearse, shortfall};
use super::{Limits, Unsound, soundness};
use crate::analysis::Analysis;
use crate::model::Cluster;
use crate::view::{Gap, Move, Plan};

/// With more evaluations than this in line, a stop might take effect only after the fence is lifted.
const QUEUE_TOLERATED: usize = 16;

/// A plan that makes sense for this cluster as it is now. Only such a plan can be run.
#[derive(Debug)]
pub struct Approved(Plan);

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Rejection {
    #[error(
        "the plan has format {0}, and this release reads format {current}; use the release that made it, or plan again",
        current = Plan::FORMAT
    )]
    Format(u32),
    #[error("the plan is for the region {planned}, and this is {actual}; set NOMAD_REGION, or plan again")]
    Region { planned: String, actual: String },
    #[error("the plan was made for another cluster: none of its nodes exists here; check NOMAD_ADDR")]
    OtherCluster,
    #[error("the plan has no moves")]
    Empty,
    #[error("the plan has been edited: {0}; plan again")]
    Nonsense(String),
    #[error("the cluster has changed since the plan was made: {0}; plan again")]
    Stale(String),
    #[error("nothing can be moved now: {0}")]
    Unsound(#[from] Unsound),
}

impl Approved {
    pub fn check(mut plan: Plan, analysis: &Analysis, limits: &Limits) -> Result<Self, Rejection> {
        let cluster = analysis.cluster();
        if plan.format != Plan::FORMAT {
            return Err(Rejection::Format(plan.format));
        }
        if plan.region != cluster.facts.region {
            return Err(Rejection::Region { planned: plan.region, actual: cluster.facts.region.clone() });
        }
        if plan.moves.is_empty() {
            return Err(Rejection::Empty);
        }
        if !plan.moves.iter().flat_map(|m| [&m.from_id, &m.to_id]).any(|id| cluster.nodes.contains_key(id)) {
            return Err(Rejection::OtherCluster);
        }
        soundness(cluster)?;
        if let Some(twice) = plan.moves.iter().duplicates_by(|planned| &planned.alloc).next() {
            return Err(Rejection::Nonsense(format!("it moves {} twice", twice.label())));
        }
        for planned in &plan.moves {
            describes_truly(cluster, planned)?;
            if !plan.gaps.iter().any(|gap| gap.node_id == planned.from_id) {
                return Err(Rejection::Nonsense(format!("moving {} serves none of its gaps", planned.label())));
            }
        }
        if let Some(gap) = plan.gaps.iter().find(|gap| {
            gap.groups.is_empty() || cluster.nodes.get(&gap.node_id).is_some_and(|node| node.name != gap.node)
        }) {
            return Err(Rejection::Nonsense(format!(
                "the gap of {} on {} is not as it was planned",
                gap.key, gap.node
            )));
        }
        plan.max_fence = plan.max_fence.min(limits.max_fence);
        let limits = Limits { max_fence: plan.max_fence, ..limits.clone() };
        for (first, _) in plan.moves.iter().enumerate().unique_by(|(_, planned)| &planned.from_id) {
            if let Recheck::Skip(why) | Recheck::Halt(why) =
                recheck(analysis, &plan.moves[first..], &plan.gaps, &limits)
            {
                return Err(Rejection::Stale(why));
            }
        }
        Ok(Self(plan))
    }

    pub fn plan(&self) -> &Plan {
        &self.0
    }
}

/// The operator approves by name and node, and the run stops by ID. They must be the same thing.
fn describes_truly(cluster: &Cluster, planned: &Move) -> Result<(), Rejection> {
    let label = planned.label();
    let alloc = cluster.alloc(&planned.alloc).filter(|alloc| alloc.is_settled());
    let alloc = alloc.ok_or_else(|| Rejection::Stale(format!("{label} no longer runs on {}", planned.from)))?;
    let actual = (&alloc.key, &alloc.name, &alloc.node, cluster.node_name(&alloc.node));
    if actual != (&planned.key, &planned.name, &planned.from_id, &planned.from) {
        let id = alloc.id.short();
        return Err(Rejection::Nonsense(format!("allocation {id} is not {label} on {}", planned.from)));
    }
    changed_version(cluster, planned).map_or(Ok(()), |why| Err(Rejection::Stale(why)))
}

fn changed_version(cluster: &Cluster, planned: &Move) -> Option<String> {
    let version = cluster.jobs.get(&planned.key).map(|job| job.version);
    (version != Some(planned.job_version))
        .then(|| format!("{} is no longer at version {}", planned.key, planned.job_version))
}

/// Each reason is a clause without a full stop.
#[derive(Debug, PartialEq)]
pub enum Recheck {
    Go(Route),
    /// The move is not needed any more, or would not help.
    Skip(String),
    Wait(String),
    Halt(String),
}

/// Judges the first of the `remaining` moves on a fresh picture. It may choose another destination,
/// never another allocation.
pub fn recheck(analysis: &Analysis, remaining: &[Move], gaps: &[Gap], limits: &Limits) -> Recheck {
    let cluster = analysis.cluster();
    let Some(planned) = remaining.first() else { return Recheck::Skip("no move is left".to_owned()) };
    let (label, from) = (planned.label(), &planned.from);
    if let Err(unsound) = soundness(cluster) {
        return Recheck::Halt(unsound.to_string());
    }
    let Some(alloc) = cluster.alloc(&planned.alloc).filter(|alloc| alloc.is_settled()) else {
        return Recheck::Skip(format!("{label} no longer runs on {from}"));
    };
    if let Some(why) = changed_version(cluster, planned) {
        return Recheck::Halt(why);
    }

    let open = gaps.iter().filter(|gap| gap.node_id == alloc.node);
    let open = open.filter_map(|gap| open_gap(analysis, &gap.key, &gap.node_id)).collect_vec();
    // What has been told to stop still holds its room, but will give it up without our help.
    let has_room =
        |world: &Analysis| shortfall(cluster, &open, world.load(&alloc.node).without(|held| !held.wanted)).is_empty();
    if has_room(analysis) {
        return Recheck::Skip(format!("{from} no longer needs room"));
    }
    let queued = cluster.evaluations.values().filter(|eval| !eval.blocked).collect_vec();
    if queued.len() > QUEUE_TOLERATED || queued.iter().any(|eval| eval.key == planned.key) {
        return Recheck::Wait("Nomad's scheduler has evaluations in line".to_owned());
    }

    // A stop is worth making only if the moves after it can finish the work, so they are rehearsed too.
    let (mut world, mut first) = (analysis.clone(), None);
    for next in remaining.iter().filter(|next| next.from_id == alloc.node && changed_version(cluster, next).is_none()) {
        let Some(alloc) = cluster.alloc(&next.alloc).filter(|alloc| alloc.is_settled()) else { continue };
        let aim = if next.exact { Aim::Exact(Some(next.to_id.clone())) } else { Aim::Likely };
        let (step, after) = match rehearse(&world, alloc, &aim, limits) {
            Ok(rehearsed) => rehearsed,
            Err(Setback::Evicts(eviction)) => return Recheck::Halt(eviction.to_string()),
            Err(Setback::NoRoute(_, obstacle)) => {
                let why = format!("{} {obstacle}", next.label());
                return if obstacle.is_passing() { Recheck::Wait(why) } else { Recheck::Halt(why) };
            }
        };
        let route = first.get_or_insert(step.route);
        if has_room(&after) {
            return Recheck::Go(route.clone());
        }
        world = after;
    }
    Recheck::Skip(format!("the approved moves would no longer make enough room on {from}"))
}
