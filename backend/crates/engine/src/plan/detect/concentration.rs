//! Detects services that would go down completely with one datacenter or one node, although no group is stacked.

use std::collections::BTreeSet;

use itertools::Itertools;
use plimsoll_cluster::model::{JobKind, Node, REDACTED, Target};
use plimsoll_shared::domain::Goal;
use plimsoll_shared::ids::{JobKey, NodeId};

use super::groups_not_deploying;
use crate::plan::state::{AllocIx, CandidateMove, GroupIx, NodeIx, SearchState};

const DATACENTER: &str = "${node.datacenter}";

/// A group whose allocations are all in one datacenter.
#[derive(Clone, Debug)]
pub struct SingleDatacenterGroup {
    pub job: JobKey,
    pub group: String,
    pub allocs: usize,
    pub datacenter: String,
    /// The other datacenters that could run one of the allocations.
    pub other_datacenters: BTreeSet<String>,
}

/// A `spread` with no effect: the job's groups have one allocation each, all on nodes with the same attribute value.
#[derive(Clone, Debug)]
pub struct IneffectiveSpread {
    pub job: JobKey,
    pub attribute: String,
    pub groups: usize,
    /// The lowest `distinct_property` limit with which every allocation of the job can still be placed.
    pub limit: usize,
    pub nodes: Vec<NodeId>,
    /// The nodes with another value that could run one of the allocations.
    pub destinations: Vec<NodeId>,
}

/// Nomad only spreads over datacenters by chance. So a datacenter that the job does not name only counts if it runs no
/// service at all.
pub fn single_datacenter_groups(board: &SearchState) -> Vec<SingleDatacenterGroup> {
    let place = |site: &NodeIx| (&board[*site].node.pool, &board[*site].node.datacenter);
    let places = board.nodes().into_group_map_by(place).into_iter().map(|((_, datacenter), sites)| {
        let is_idle = sites.iter().all(|site| board.allocs_of_kind(*site, JobKind::Service).next().is_none());
        (datacenter, is_idle, sites)
    });
    let places = places.collect_vec();
    let of_team = |team: GroupIx| {
        let ask = &board[team].request;
        let copies = board[team].allocs();
        let datacenter = copies.clone().map(|copy| place(&board[copy].source).1).all_equal_value().ok()?;
        if copies.len() < 2 || ask.group.spreads.iter().any(|spread| spread.attribute == DATACENTER) {
            return None;
        }
        let tenant = copies.clone().next()?;
        let other_datacenters = places.iter().filter(|(other, is_idle, sites)| {
            *other != datacenter
                && (*is_idle || ask.job.datacenters.contains(other))
                && possible_destinations(board, tenant, sites.iter().copied()).next().is_some()
        });
        let other_datacenters: BTreeSet<_> = other_datacenters.map(|(other, ..)| (*other).clone()).collect();
        (!other_datacenters.is_empty()).then(|| SingleDatacenterGroup {
            job: ask.job.key.clone(),
            group: ask.group.name.clone(),
            allocs: copies.len(),
            datacenter: datacenter.clone(),
            other_datacenters,
        })
    };
    groups_not_deploying(board).filter_map(of_team).collect()
}

/// Nomad spreads each group separately, so a `spread` does nothing for a group with one allocation.
pub fn ineffective_spreads(board: &SearchState) -> Vec<IneffectiveSpread> {
    let of_job = |teams: &[GroupIx]| {
        let lone: Vec<_> = teams.iter().flat_map(|team| board[*team].allocs().exactly_one().ok()).collect();
        let spreads =
            |tenant: AllocIx| board.group_of(tenant).request.group.spreads.iter().map(|spread| &spread.attribute);
        lone.iter().flat_map(|tenant| spreads(*tenant)).unique().find_map(|attribute| {
            let members = lone.iter().copied().filter(|tenant| spreads(*tenant).contains(attribute)).collect_vec();
            let value =
                |node: &'_ Node| Target::parse(attribute).resolve(node).filter(|it| *it != REDACTED).map(str::to_owned);
            let homes = || members.iter().map(|tenant| board[board[*tenant].source].node);
            let shared = homes().map(value).all_equal_value().ok().filter(|_| members.len() > 1)??;
            let others = || board.nodes().filter(|site| value(board[*site].node).is_some_and(|it| it != shared));
            let takers =
                members.iter().flat_map(|tenant| possible_destinations(board, *tenant, others())).sorted().dedup();
            let takers = takers.map(|site| board[site].node).collect_vec();
            let values = 1 + takers.iter().map(|node| value(node)).unique().count();
            let allocs: usize = teams.iter().map(|team| board[*team].allocs().len()).sum();
            (!takers.is_empty()).then(|| IneffectiveSpread {
                job: board.group_of(members[0]).request.job.key.clone(),
                attribute: attribute.clone(),
                groups: members.len(),
                limit: allocs.div_ceil(values),
                nodes: homes().map(|node| node.id.clone()).unique().collect(),
                destinations: takers.iter().map(|node| node.id.clone()).collect(),
            })
        })
    };
    let teams = groups_not_deploying(board).filter(|team| !board[*team].spread_targets.is_empty()).collect_vec();
    teams.chunk_by(|a, b| board[*a].is_same_job(*b)).filter_map(of_job).collect()
}

fn possible_destinations(
    board: &SearchState,
    alloc: AllocIx,
    sites: impl Iterator<Item = NodeIx>,
) -> impl Iterator<Item = NodeIx> {
    sites.filter(move |&to| board.destination_accepts(CandidateMove { alloc, to, goal: Goal::Stacking }))
}
