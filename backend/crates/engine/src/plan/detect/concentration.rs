//! Detects services that would go down completely with one datacenter or one node, although no group is stacked.

use std::collections::BTreeSet;

use itertools::Itertools;
use plimsoll_cluster::model::{JobKind, MASK, Node, Target};
use plimsoll_shared::domain::Goal;
use plimsoll_shared::ids::{JobKey, NodeId};

use super::at_rest;
use crate::plan::state::{Board, Hop, SiteId, TeamId, TenantId};

const DATACENTER: &str = "${node.datacenter}";

/// A group whose allocations are all in one datacenter.
#[derive(Clone, Debug)]
pub struct OneDatacenter {
    pub job: JobKey,
    pub group: String,
    pub allocs: usize,
    pub datacenter: String,
    /// The other datacenters that could run one of the allocations.
    pub others: BTreeSet<String>,
}

/// A `spread` with no effect: the job's groups have one allocation each, all on nodes with the same attribute value.
#[derive(Clone, Debug)]
pub struct OneValue {
    pub job: JobKey,
    pub attribute: String,
    pub groups: usize,
    /// The lowest `distinct_property` limit with which every allocation of the job can still be placed.
    pub limit: usize,
    pub nodes: Vec<NodeId>,
    /// The nodes with another value that could run one of the allocations.
    pub takers: Vec<NodeId>,
}

/// Nomad only spreads over datacenters by chance. So a datacenter that the job does not name only counts if it runs no
/// service at all.
pub fn in_one_datacenter(board: &Board) -> Vec<OneDatacenter> {
    let place = |site: &SiteId| (&board[*site].node.pool, &board[*site].node.datacenter);
    let places = board.sites().into_group_map_by(place).into_iter().map(|((_, datacenter), sites)| {
        let is_idle = sites.iter().all(|site| board.of_kind(*site, JobKind::Service).next().is_none());
        (datacenter, is_idle, sites)
    });
    let places = places.collect_vec();
    let of_team = |team: TeamId| {
        let (ask, copies) = (&board[team].ask, board[team].copies());
        let datacenter = copies.clone().map(|copy| place(&board[copy].home).1).all_equal_value().ok()?;
        if copies.len() < 2 || ask.group.spreads.iter().any(|spread| spread.attribute == DATACENTER) {
            return None;
        }
        let tenant = copies.clone().next()?;
        let others = places.iter().filter(|(other, is_idle, sites)| {
            *other != datacenter
                && (*is_idle || ask.job.datacenters.contains(other))
                && takers(board, tenant, sites.iter().copied()).next().is_some()
        });
        let others: BTreeSet<_> = others.map(|(other, ..)| (*other).clone()).collect();
        (!others.is_empty()).then(|| OneDatacenter {
            job: ask.job.key.clone(),
            group: ask.group.name.clone(),
            allocs: copies.len(),
            datacenter: datacenter.clone(),
            others,
        })
    };
    at_rest(board).filter_map(of_team).collect()
}

/// Nomad spreads each group separately, so a `spread` does nothing for a group with one allocation.
pub fn on_one_value(board: &Board) -> Vec<OneValue> {
    let of_job = |teams: &[TeamId]| {
        let lone: Vec<_> = teams.iter().flat_map(|team| board[*team].copies().exactly_one().ok()).collect();
        let spreads = |tenant: TenantId| board.team_of(tenant).ask.group.spreads.iter().map(|spread| &spread.attribute);
        lone.iter().flat_map(|tenant| spreads(*tenant)).unique().find_map(|attribute| {
            let members = lone.iter().copied().filter(|tenant| spreads(*tenant).contains(attribute)).collect_vec();
            let value = |node: &'_ Node| Target::parse(attribute).on(node).filter(|it| *it != MASK).map(str::to_owned);
            let homes = || members.iter().map(|tenant| board[board[*tenant].home].node);
            let shared = homes().map(value).all_equal_value().ok().filter(|_| members.len() > 1)??;
            let others = || board.sites().filter(|site| value(board[*site].node).is_some_and(|it| it != shared));
            let takers = members.iter().flat_map(|tenant| takers(board, *tenant, others())).sorted().dedup();
            let takers = takers.map(|site| board[site].node).collect_vec();
            let values = 1 + takers.iter().map(|node| value(node)).unique().count();
            let allocs: usize = teams.iter().map(|team| board[*team].copies().len()).sum();
            (!takers.is_empty()).then(|| OneValue {
                job: board.team_of(members[0]).ask.job.key.clone(),
                attribute: attribute.clone(),
                groups: members.len(),
                limit: allocs.div_ceil(values),
                nodes: homes().map(|node| node.id.clone()).unique().collect(),
                takers: takers.iter().map(|node| node.id.clone()).collect(),
            })
        })
    };
    let teams = at_rest(board).filter(|team| !board[*team].quotas.is_empty()).collect_vec();
    teams.chunk_by(|a, b| board[*a].is_kin(*b)).filter_map(of_job).collect()
}

fn takers(board: &Board, tenant: TenantId, sites: impl Iterator<Item = SiteId>) -> impl Iterator<Item = SiteId> {
    sites.filter(move |&to| board.welcomes(Hop { tenant, to, goal: Goal::Stacking }))
}
