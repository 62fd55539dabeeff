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
pub fn single_datacenter_groups(state: &SearchState) -> Vec<SingleDatacenterGroup> {
    let location = |node: &NodeIx| (&state[*node].node.pool, &state[*node].node.datacenter);
    let datacenters = state.nodes().into_group_map_by(location).into_iter().map(|((_, datacenter), nodes)| {
        let is_idle = nodes.iter().all(|node| state.allocs_of_kind(*node, JobKind::Service).next().is_none());
        (datacenter, is_idle, nodes)
    });
    let datacenters = datacenters.collect_vec();
    let check_group = |group: GroupIx| {
        let request = &state[group].request;
        let allocs = state[group].allocs();
        let datacenter = allocs.clone().map(|member| location(&state[member].source).1).all_equal_value().ok()?;
        if allocs.len() < 2 || request.group.spreads.iter().any(|spread| spread.attribute == DATACENTER) {
            return None;
        }
        let alloc = allocs.clone().next()?;
        let other_datacenters = datacenters.iter().filter(|(other, is_idle, nodes)| {
            *other != datacenter
                && (*is_idle || request.job.datacenters.contains(other))
                && possible_destinations(state, alloc, nodes.iter().copied()).next().is_some()
        });
        let other_datacenters: BTreeSet<_> = other_datacenters.map(|(other, ..)| (*other).clone()).collect();
        (!other_datacenters.is_empty()).then(|| SingleDatacenterGroup {
            job: request.job.key.clone(),
            group: request.group.name.clone(),
            allocs: allocs.len(),
            datacenter: datacenter.clone(),
            other_datacenters,
        })
    };
    groups_not_deploying(state).filter_map(check_group).collect()
}

/// Nomad spreads each group separately, so a `spread` does nothing for a group with one allocation.
pub fn ineffective_spreads(state: &SearchState) -> Vec<IneffectiveSpread> {
    let check_job = |groups: &[GroupIx]| {
        let single_allocs: Vec<_> = groups.iter().flat_map(|group| state[*group].allocs().exactly_one().ok()).collect();
        let spreads =
            |alloc: AllocIx| state.group_of(alloc).request.group.spreads.iter().map(|spread| &spread.attribute);
        single_allocs.iter().flat_map(|alloc| spreads(*alloc)).unique().find_map(|attribute| {
            let members =
                single_allocs.iter().copied().filter(|alloc| spreads(*alloc).contains(attribute)).collect_vec();
            let value = |node: &'_ Node| {
                Target::parse(attribute).resolve(node).filter(|resolved| *resolved != REDACTED).map(str::to_owned)
            };
            let current_nodes = || members.iter().map(|alloc| state.source_of(*alloc).node);
            let shared = current_nodes().map(value).all_equal_value().ok().filter(|_| members.len() > 1)??;
            let others = || {
                state.nodes().filter(|node_ix| value(state[*node_ix].node).is_some_and(|resolved| resolved != shared))
            };
            let destinations =
                members.iter().flat_map(|alloc| possible_destinations(state, *alloc, others())).sorted().dedup();
            let destinations = destinations.map(|node_ix| state[node_ix].node).collect_vec();
            let values = 1 + destinations.iter().map(|node| value(node)).unique().count();
            let allocs: usize = groups.iter().map(|group| state[*group].allocs().len()).sum();
            (!destinations.is_empty()).then(|| IneffectiveSpread {
                job: state.job_of(members[0]).key.clone(),
                attribute: attribute.clone(),
                groups: members.len(),
                limit: allocs.div_ceil(values),
                nodes: current_nodes().map(|node| node.id.clone()).unique().collect(),
                destinations: destinations.iter().map(|node| node.id.clone()).collect(),
            })
        })
    };
    let groups = groups_not_deploying(state).filter(|group| !state[*group].spread_targets.is_empty()).collect_vec();
    groups.chunk_by(|a, b| state[*a].is_same_job(*b)).filter_map(check_job).collect()
}

fn possible_destinations(
    state: &SearchState,
    alloc: AllocIx,
    nodes: impl Iterator<Item = NodeIx>,
) -> impl Iterator<Item = NodeIx> {
    nodes.filter(move |&to| state.destination_accepts(CandidateMove { alloc, to, goal: Goal::Stacking }))
}
