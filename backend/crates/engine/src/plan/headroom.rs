//! Headroom: whether a pool could lose its largest node and still run all of its services, and which idle nodes must
//! stay on for that.

use std::cmp::Reverse;
use std::sync::Arc;

use itertools::Itertools;
use plimsoll_cluster::fit::{Load, Reason};
use plimsoll_cluster::model::{Alloc, JobKind, Resources};
use plimsoll_shared::ids::{JobKey, NodeId};

use super::placer::Placer;
use super::state::{Amounts, Board, SiteId, TenantId};

/// How many nodes the search for a tight packing may examine in each pool.
const EFFORT: usize = 100_000;
/// The packing search recurses once for each allocation, so it is skipped for more allocations than this.
const DEEPEST: usize = 400;
/// A `pack` plan relies on Nomad's own placement only if it succeeds in this many random trials out of as many.
const TRIALS: usize = 20;

/// A node that its pool cannot afford to lose.
#[derive(Clone, Debug)]
pub struct Fragile {
    pub node: NodeId,
    /// The node's allocations that would fit nowhere else.
    pub stranded: Vec<Arc<Alloc>>,
    /// The total size of their replacements, which can be of another job version and so of another size.
    pub needed: Resources,
}

/// Finds the pools that could not lose their largest node, even with the tightest packing.
pub fn fragile_pools(board: &mut Board) -> Vec<Fragile> {
    let pools =
        board.sites().filter(|site| board[*site].open).into_group_map_by(|site| board[*site].node.pool.as_str());
    let candidates = pools.into_iter().sorted().map(|(_, sites)| largest(board, sites)).collect_vec();
    let mut fragile = |site: SiteId| {
        let stranded = without(board, site, &[], stranded_at_best);
        (!stranded.is_empty()).then(|| Fragile {
            node: board[site].node.id.clone(),
            stranded: stranded.iter().map(|tenant| board[*tenant].alloc.clone()).collect(),
            needed: stranded.iter().map(|tenant| board.team_of(*tenant).size.resources()).sum(),
        })
    };
    candidates.into_iter().filter_map(|sites| sites.into_iter().find_map(&mut fragile)).collect()
}

/// Whether Nomad could replace the services of the largest node in the pool of `near`, and those of the largest in
/// its datacenter, once the nodes in `off` are switched off.
pub fn is_kept(board: &mut Board, near: SiteId, off: &[SiteId]) -> bool {
    let node = board[near].node;
    let pool =
        board.sites().filter(|site| board[*site].open && board[*site].work > 0 && board[*site].node.pool == node.pool);
    let pool = pool.collect_vec();
    let datacenter = pool.iter().copied().filter(|site| board[*site].node.datacenter == node.datacenter).collect();
    let sites = [largest(board, pool), largest(board, datacenter)].concat();
    sites.into_iter().unique().all(|site| {
        without(board, site, off, |board, displaced| {
            let mut placer = Placer::new(false);
            (0..TRIALS).all(|_| placer.at_random(board, displaced).unplaced().next().is_none())
        })
    })
}

/// Removes from `off`, and returns, the nodes that must stay on to keep the headroom. The largest are taken first.
pub fn take_spares(board: &mut Board, off: &mut Vec<SiteId>) -> Vec<SiteId> {
    let place = |site: &SiteId| (&board[*site].node.pool, &board[*site].node.datacenter);
    let by_place =
        off.iter().copied().sorted_by_key(|site| Reverse(rank(board[*site].capacity))).into_group_map_by(place);
    let mut spares = Vec::new();
    for sites in by_place.into_values().sorted() {
        for site in sites {
            if is_kept(board, site, off) {
                break;
            }
            off.retain(|other| *other != site);
            spares.push(site);
        }
    }
    spares
}

/// Removes from `off`, and returns, each node that is the last on which a blocked, periodic or parameterized job
/// could run.
pub fn take_last_hosts(board: &Board, off: &mut Vec<SiteId>) -> Vec<(NodeId, JobKey)> {
    let (cluster, mut kept) = (board.analysis.cluster(), Vec::new());
    for team in board.teams() {
        let ask = &board[team].ask;
        let has_run = ask.job.kind == JobKind::Batch && !ask.job.launches && !cluster.is_blocked(&ask.job.key);
        if off.is_empty() || has_run || cluster.unplaced(ask.job, ask.group) == 0 {
            continue;
        }
        let could_host =
            |site: SiteId| board.may_host(team, site) && ask.crowding(board[site].node, Load::EMPTY).is_empty();
        if !board.sites().any(|site| could_host(site) && !off.contains(&site))
            && let Some(place) = off.iter().position(|site| could_host(*site))
        {
            kept.push((board[off.remove(place)].node.id.clone(), ask.job.key.clone()));
        }
    }
    kept
}

fn rank(Amounts([cpu, memory, ..]): Amounts) -> (i64, i64) {
    (memory, cpu)
}

/// Among the nodes of the largest size, picks the fullest one and the one with the largest service allocation.
fn largest(board: &Board, sites: Vec<SiteId>) -> Vec<SiteId> {
    let alike = sites.into_iter().max_set_by_key(|site| rank(board[*site].capacity));
    let bulk = |site: SiteId| board.of_kind(site, JobKind::Service).map(|tenant| rank(board[tenant].size)).max();
    let fullest = alike.iter().max_by_key(|site| (rank(board[**site].used), Reverse(**site)));
    let bulkiest = alike.iter().max_by_key(|site| (bulk(**site), rank(board[**site].used), Reverse(**site)));
    fullest.into_iter().chain(bulkiest).copied().dedup().collect()
}

/// Runs `trial` as if this node were lost and those in `off` were switched off. The trial gets the lost node's service
/// allocations that only need capacity to be replaced. All changes are undone afterwards.
fn without<T>(board: &mut Board, site: SiteId, off: &[SiteId], trial: impl FnOnce(&mut Board, &[TenantId]) -> T) -> T {
    board.set_open(site, false);
    let displaced =
        board.of_kind(site, JobKind::Service).filter(|tenant| needs_only_room(board, *tenant)).collect_vec();
    off.iter().for_each(|site| board.set_open(*site, false));
    let found = board.suppose(|board| {
        displaced.iter().for_each(|tenant| board.put(*tenant, None));
        trial(board, &displaced)
    });
    off.iter().chain([&site]).for_each(|site| board.set_open(*site, true));
    found
}

fn stranded_at_best(board: &mut Board, displaced: &[TenantId]) -> Vec<TenantId> {
    let mut placer = Placer::new(false);
    // Most pools have plenty of free capacity, and then no node needs to be scored.
    if board.suppose(|board| first_fit(board, &mut placer, displaced)) {
        return Vec::new();
    }
    let trial = placer.at_best(board, displaced);
    let is_packed = |board: &mut Board| {
        let order = placer.hardest_first(board, displaced);
        pack(board, &mut placer, &order, &mut { EFFORT })
    };
    if trial.unplaced().next().is_none() || (displaced.len() <= DEEPEST && board.suppose(is_packed)) {
        return Vec::new();
    }
    trial.places.iter().for_each(|(tenant, site)| board.put(*tenant, *site));
    trial.unplaced().filter(|tenant| needs_only_room(board, *tenant)).collect()
}

/// Puts each allocation on the first node where it fits. Returns whether all of them fit.
fn first_fit(board: &mut Board, placer: &mut Placer, tenants: &[TenantId]) -> bool {
    tenants.iter().all(|&tenant| {
        let site = placer.takers(board, tenant).next();
        board.put(tenant, site);
        site.is_some()
    })
}

/// Tries every node for each allocation, tightest fit first, until all of them fit or the budget is used up.
fn pack(board: &mut Board, placer: &mut Placer, tenants: &[TenantId], effort: &mut usize) -> bool {
    let Some((&tenant, rest)) = tenants.split_first() else { return true };
    *effort = effort.saturating_sub(board.sites().len());
    let tightness = |site: &SiteId| (board.team_of(tenant).size.share_of(board[*site].free()) * 1e6) as i64;
    let sites = placer.takers(board, tenant).sorted_by_cached_key(|site| Reverse(tightness(site))).collect_vec();
    for site in sites {
        let mark = board.mark();
        board.put(tenant, Some(site));
        if pack(board, placer, rest, effort) {
            return true;
        }
        board.rewind(mark);
        if *effort == 0 {
            break;
        }
    }
    false
}

/// Whether free capacity is all that the allocation needs to be replaced. That is false if it is tied to its node, or
/// if the rest of its job keeps it off every other node. No headroom would help then, and the job's author chose that.
fn needs_only_room(board: &Board, tenant: TenantId) -> bool {
    let (team, ask) = (board[tenant].team, &board.team_of(tenant).ask);
    board.sites().filter(|site| board.may_host(team, *site) && !board.is_crowded(tenant, *site)).any(|site| {
        let node = board[site].node;
        let siblings = Load::of(board.analysis.load(&node.id).allocs().filter(|alloc| alloc.key == ask.job.key));
        ask.crowding(node, &siblings).iter().all(|reason| matches!(reason, Reason::Short { .. } | Reason::MaxAllocs(_)))
    })
}
