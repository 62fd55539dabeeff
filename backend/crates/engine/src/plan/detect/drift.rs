//! Detects allocations that Nomad would no longer place where they are, and groups that are far from their `spread`.

use std::sync::Arc;

use itertools::Itertools;
use plimsoll_cluster::model::Alloc;
use plimsoll_shared::domain::Goal;
use plimsoll_shared::ids::JobKey;

use super::{anchor, at_rest};
use crate::plan::Obstacle;
use crate::plan::state::{Board, Hop, TeamId, TenantId};

/// A `spread` is only a preference, so it is reported only if one allocation in this many would have to move.
const ONE_IN: usize = 5;

#[derive(Clone, Debug)]
pub struct OffSpread {
    pub job: JobKey,
    pub group: String,
    pub attribute: String,
    /// How many allocations would have to move.
    pub off: usize,
    pub all: usize,
    pub anchor: Option<Obstacle>,
}

#[derive(Clone, Debug)]
pub struct Drifted {
    pub alloc: Arc<Alloc>,
    /// Why no plan will ever move the allocation, if that is so.
    pub anchor: Option<Obstacle>,
}

pub fn all<'a>(board: &Board<'a>, has_drifted: fn(&Board<'a>, TenantId) -> bool) -> Vec<Drifted> {
    // An allocation that is stopping beside its replacement would wrongly count against `distinct_hosts`.
    let is_settled = |copy: &TenantId| {
        let (alloc, site) = (&board[*copy].alloc, &board[board[*copy].home]);
        alloc.is_settled()
            && board.analysis.cluster().standing(site.node).keeps_work()
            && site.strays.iter().all(|stray| stray.key != alloc.key)
    };
    let copies = at_rest(board).flat_map(|team| board[team].copies());
    let drifted = copies.filter(|copy| has_drifted(board, *copy)).filter(is_settled).map(|copy| &board[copy]);
    drifted
        .map(|copy| Drifted { alloc: copy.alloc.clone(), anchor: copy.obstacle.clone().filter(Obstacle::is_lasting) })
        .collect()
}

pub fn off_spread(board: &Board) -> Vec<OffSpread> {
    let of_team = |team: TeamId| {
        let (all, ask) = (board[team].copies().len(), &board[team].ask);
        board[team].quotas.iter().find_map(|quota| {
            let off = quota.misfit().into_iter().max().unwrap_or(0) as usize;
            let sources = board[team].copies().unique_by(|copy| quota.share(board[*copy].home));
            let hops =
                sources.cartesian_product(board.sites()).map(|(tenant, to)| Hop { tenant, to, goal: Goal::Stacking });
            let mut helpful = hops.filter(|hop| quota.gain(board[hop.tenant].home, hop.to) > 0);
            (off > 0 && off * ONE_IN >= all && helpful.any(|hop| board.welcomes(hop))).then(|| OffSpread {
                job: ask.job.key.clone(),
                group: ask.group.name.clone(),
                attribute: quota.attribute.clone(),
                off,
                all,
                anchor: anchor(board, team),
            })
        })
    };
    at_rest(board).filter_map(of_team).collect()
}
