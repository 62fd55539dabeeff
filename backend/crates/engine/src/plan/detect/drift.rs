//! Detects allocations that Nomad would no longer place where they are, and groups that are far from their `spread`.

use std::sync::Arc;

use itertools::Itertools;
use plimsoll_cluster::model::Alloc;
use plimsoll_shared::domain::Goal;
use plimsoll_shared::ids::JobKey;

use super::{groups_not_deploying, permanent_obstacle};
use crate::plan::Obstacle;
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
    board: &SearchState<'a>,
    has_drifted: fn(&SearchState<'a>, AllocIx) -> bool,
) -> Vec<DriftedAlloc> {
    // An allocation that is stopping beside its replacement would wrongly count against `distinct_hosts`.
    let is_settled = |copy: &AllocIx| {
        let alloc = &board[*copy].alloc;
        let site = &board[board[*copy].source];
        alloc.is_running()
            && board.analysis.cluster().scheduling_status(site.node).keeps_allocs()
            && site.untracked.iter().all(|stray| stray.key != alloc.key)
    };
    let copies = groups_not_deploying(board).flat_map(|team| board[team].allocs());
    let drifted = copies.filter(|copy| has_drifted(board, *copy)).filter(is_settled).map(|copy| &board[copy]);
    drifted
        .map(|copy| DriftedAlloc {
            alloc: copy.alloc.clone(),
            permanent_obstacle: copy.obstacle.clone().filter(Obstacle::is_permanent),
        })
        .collect()
}

pub fn off_spread(board: &SearchState) -> Vec<OffSpread> {
    let of_team = |team: GroupIx| {
        let total = board[team].allocs().len();
        let ask = &board[team].request;
        board[team].spread_targets.iter().find_map(|quota| {
            let misplaced = quota.over_and_under().into_iter().max().unwrap_or(0) as usize;
            let sources = board[team].allocs().unique_by(|copy| quota.share_index(board[*copy].source));
            let hops = sources.cartesian_product(board.nodes()).map(|(alloc, to)| CandidateMove {
                alloc,
                to,
                goal: Goal::Stacking,
            });
            let mut helpful = hops.filter(|hop| quota.gain(board[hop.alloc].source, hop.to) > 0);
            (misplaced > 0
                && misplaced * OFF_SPREAD_ONE_IN >= total
                && helpful.any(|hop| board.destination_accepts(hop)))
            .then(|| OffSpread {
                job: ask.job.key.clone(),
                group: ask.group.name.clone(),
                attribute: quota.attribute.clone(),
                misplaced,
                total,
                permanent_obstacle: permanent_obstacle(board, team),
            })
        })
    };
    groups_not_deploying(board).filter_map(of_team).collect()
}
