//! Pools whose other nodes have no room for the services of their largest.

use std::cmp::Reverse;
use std::sync::Arc;

use itertools::Itertools;

use super::of_kind;
use crate::fit::{Load, Reason};
use crate::model::{Alloc, JobKind};
use crate::names::NodeId;
use crate::plan::board::{Amounts, Board, SiteId, TenantId};
use crate::plan::drain::{hardest_first, rehouse};

/// How many sites the search for a tight packing may look at, in each pool.
const EFFORT: usize = 100_000;

#[derive(Clone, Debug)]
pub struct Fragile {
    pub node: NodeId,
    /// Its allocations that would find no room.
    pub stranded: Vec<Arc<Alloc>>,
}

pub fn all(board: &mut Board) -> Vec<Fragile> {
    let pools =
        board.sites().filter(|site| board[*site].open).into_group_map_by(|site| board[*site].node.pool.as_str());
    let candidates = pools.into_iter().sorted().map(|(_, sites)| largest(board, sites)).collect_vec();
    candidates.into_iter().filter_map(|sites| sites.into_iter().find_map(|site| without(board, site))).collect()
}

/// Among nodes of one size, the fullest, and the one with the largest service.
fn largest(board: &Board, sites: Vec<SiteId>) -> Vec<SiteId> {
    let rank = |Amounts([cpu, memory, ..]): Amounts| (memory, cpu);
    let alike = sites.into_iter().max_set_by_key(|site| rank(board[*site].capacity));
    let bulk = |site: SiteId| of_kind(board, site, JobKind::Service).map(|tenant| rank(board[tenant].size)).max();
    let fullest = alike.iter().max_by_key(|site| (rank(board[**site].used), Reverse(**site)));
    let bulkiest = alike.iter().max_by_key(|site| (bulk(**site), rank(board[**site].used), Reverse(**site)));
    fullest.into_iter().chain(bulkiest).copied().dedup().collect()
}

fn without(board: &mut Board, site: SiteId) -> Option<Fragile> {
    board.set_open(site, false);
    let services = of_kind(board, site, JobKind::Service);
    let displaced = hardest_first(board, services.filter(|tenant| needs_only_room(board, *tenant)).collect());
    let stranded = board.suppose(|board| {
        displaced.iter().for_each(|tenant| board.put(*tenant, None));
        let (places, _) = rehouse(board, &displaced, EFFORT);
        displaced.iter().zip(places).for_each(|(tenant, place)| board.put(*tenant, place));
        let stranded =
            displaced.iter().filter(|tenant| board[**tenant].at.is_none() && needs_only_room(board, **tenant));
        stranded.map(|tenant| board[*tenant].alloc.clone()).collect_vec()
    });
    board.set_open(site, true);
    (!stranded.is_empty()).then(|| Fragile { node: board[site].node.id.clone(), stranded })
}

/// Not so a copy that is tied to its node, or that its own siblings keep off every other: no
/// headroom would save it, and its author has accepted that.
fn needs_only_room(board: &Board, tenant: TenantId) -> bool {
    let (team, ask) = (board[tenant].team, &board.team_of(tenant).ask);
    board.sites().filter(|site| board.may_host(team, *site) && !board.is_crowded(tenant, *site)).any(|site| {
        let node = board[site].node;
        let siblings = Load::of(board.analysis.load(&node.id).allocs().filter(|alloc| alloc.key == ask.job.key));
        ask.crowding(node, &siblings).iter().all(|reason| matches!(reason, Reason::Short { .. } | Reason::MaxAllocs(_)))
    })
}
