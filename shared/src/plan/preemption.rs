//! A move frees room, and a system job that then falls just short may take the rest by force.
//! Nobody approved that eviction, so such a move is not made.

use std::sync::Arc;

use itertools::Itertools;

use super::search::{open_gap, shortfall};
use crate::analysis::Analysis;
use crate::fit::{Load, PRIORITY_GAP};
use crate::model::Alloc;
use crate::names::{JobKey, NodeId};
use crate::view::Gap;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("with part of the room freed, Nomad could evict {} to take the rest for {job}", victim.label())]
pub struct Eviction {
    job: JobKey,
    victim: Arc<Alloc>,
}

/// Whether a move off `node`, from `before` to `after`, is free of that danger.
pub fn spares_bystanders(before: &Analysis, after: &Analysis, node: &NodeId) -> Result<(), Eviction> {
    let danger = match before.cluster().facts.scheduler {
        Some(scheduler) if !scheduler.system_jobs_preempt => None,
        // Lifting the fence evaluates the node while the old copy still holds its room.
        Some(_) => eviction(before, node).or_else(|| eviction(after, node)),
        // If Nomad could evict already and has not, preemption is off.
        None => eviction(after, node).filter(|_| eviction(before, node).is_none()),
    };
    danger.map_or(Ok(()), Err)
}

fn eviction(world: &Analysis, node: &NodeId) -> Option<Eviction> {
    let (cluster, load) = (world.cluster(), world.load(node));
    let waiting = world.gaps_on(node).filter_map(|(job, _)| open_gap(world, &job.key, node)).collect_vec();
    let fit = |gaps: &[Gap], load: &Load| shortfall(cluster, gaps, load.clone()).is_empty();
    let priority = |key: &JobKey| cluster.jobs.get(key).map_or(i64::MIN, |job| job.priority);
    waiting.iter().find_map(|gap| {
        let is_weaker = |alloc: &Alloc| priority(&alloc.key) <= priority(&gap.key).saturating_sub(PRIORITY_GAP);
        let victim = load.allocs().filter(|a| a.wanted && is_weaker(a)).min_by_key(|alloc| priority(&alloc.key))?;
        // The other waiting jobs that fit may get there first.
        let rivals = waiting.iter().filter(|other| *other != gap && fit(std::slice::from_ref(other), load));
        let all = rivals.chain([gap]).cloned().collect_vec();
        let forced = |gaps: &[Gap]| !fit(gaps, load) && fit(gaps, &load.without(is_weaker));
        (forced(std::slice::from_ref(gap)) || forced(&all))
            .then(|| Eviction { job: gap.key.clone(), victim: victim.clone() })
    })
}
