//! Detects allocations that Nomad would no longer place where they are, and groups that are far from their `spread`.

use std::sync::Arc;

use itertools::Itertools;
use plimsoll_cluster::model::Alloc;
use plimsoll_shared::domain::Goal;
use plimsoll_shared::ids::JobKey;

use super::{groups_not_deploying, permanent_obstacle};
use crate::plan::obstacle::Obstacle;
use crate::plan::state::{AllocIx, CandidateMove, GroupIx, SearchState};

/// A `spread` is only a preference, so it is reported only if one allocation in this many would have to move.
const OFF_SPREAD_ONE_IN: usize = 5;

#[derive(Clone, Debug)]
pub struct OffSpread {
    pub job: JobKey,
    pub group: String,
    pub attribute: String,
    /// How many allocations would have to move.
    pub misplaced: usize,
    pub total: usize,
    pub permanent_obstacle: Option<Obstacle>,
}

#[derive(Clone, Debug)]
pub struct DriftedAlloc {
    pub alloc: Arc<Alloc>,
    /// Why no plan will ever move the allocation, if that is so.
    pub permanent_obstacle: Option<Obstacle>,
}

pub fn drifted_allocs<'a>(
    state: &SearchState<'a>,
    has_drifted: fn(&SearchState<'a>, AllocIx) -> bool,
) -> Vec<DriftedAlloc> {
    // An allocation that is stopping beside its replacement would wrongly count against `distinct_hosts`.
    let is_stable = |member: &AllocIx| {
        let alloc = &state[*member].alloc;
        let node = &state.source_of(*member);
        alloc.is_running()
            && state.analysis.cluster().scheduling_status(node.node).keeps_allocs()
            && node.untracked.iter().all(|other| other.key != alloc.key)
    };
    let allocs = groups_not_deploying(state).flat_map(|group| state[group].allocs());
    let drifted = allocs.filter(|member| has_drifted(state, *member)).filter(is_stable).map(|member| &state[member]);
    drifted
        .map(|member| DriftedAlloc {
            alloc: member.alloc.clone(),
            permanent_obstacle: member.obstacle.clone().filter(Obstacle::is_permanent),
        })
        .collect()
}

pub fn off_spread(state: &SearchState) -> Vec<OffSpread> {
    let check_group = |group: GroupIx| {
        let total = state[group].allocs().len();
        let request = &state[group].request;
        state[group].spread_targets.iter().find_map(|target| {
            let misplaced = target.over_and_under().into_iter().max().unwrap_or(0) as usize;
            let sources = state[group].allocs().unique_by(|member| target.share_index(state[*member].source));
            let moves = sources.cartesian_product(state.nodes()).map(|(alloc, to)| CandidateMove {
                alloc,
                to,
                goal: Goal::Stacking,
            });
            let mut helpful = moves.filter(|mv| target.gain(state[mv.alloc].source, mv.to) > 0);
            (misplaced > 0 && misplaced * OFF_SPREAD_ONE_IN >= total && helpful.any(|mv| state.destination_accepts(mv)))
                .then(|| OffSpread {
                    job: request.job.key.clone(),
                    group: request.group.name.clone(),
                    attribute: target.attribute().to_owned(),
                    misplaced,
                    total,
                    permanent_obstacle: permanent_obstacle(state, group),
                })
        })
    };
    groups_not_deploying(state).filter_map(check_group).collect()
}
