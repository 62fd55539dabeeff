//! Detects groups with a large share of their allocations on one node, although other nodes could run them.

use std::cmp::Reverse;
use std::sync::Arc;

use itertools::Itertools;
use plimsoll_cluster::model::{Algorithm, Alloc};
use plimsoll_shared::domain::Goal;
use plimsoll_shared::ids::NodeId;

use super::permanent_obstacle;
use crate::plan::obstacle::Obstacle;
use crate::plan::state::{CandidateMove, GroupIx, SearchState};

#[derive(Clone, Debug)]
pub struct StackedGroup {
    /// The newest of the group's allocations on the node.
    pub newest: Arc<Alloc>,
    pub on_node: usize,
    pub total: usize,
    /// The nodes that could run one of the stacked allocations.
    pub destinations: Vec<NodeId>,
    /// How many nodes are destinations, or already have an allocation of the group.
    pub usable_nodes: usize,
    /// A limit on allocations per node that would prevent this stacking.
    pub suggested_limit: usize,
    pub permanent_obstacle: Option<Obstacle>,
}

/// Lists the stacked groups, starting with the largest share on one node.
pub fn stacked_groups(state: &SearchState) -> Vec<StackedGroup> {
    let stacks = state.service_groups().filter_map(|group| stacked_group(state, group));
    stacks.sorted_by_key(|stack| Reverse((100 * stack.on_node / stack.total, stack.on_node))).collect()
}

fn stacked_group(state: &SearchState, group: GroupIx) -> Option<StackedGroup> {
    let total = state[group].allocs().len();
    let request = &state[group].request;
    let by_node = state[group].allocs().into_group_map_by(|member| state[*member].source);
    let staying = by_node
        .iter()
        .filter(|(node, _)| state.analysis.cluster().scheduling_status(state[**node].node).keeps_allocs());
    let (_, allocs) = staying.max_by_key(|(node, allocs)| (allocs.len(), Reverse(**node)))?;
    let on_node = allocs.len();
    let alloc = *allocs.iter().max_by_key(|member| state[**member].alloc.create_index)?;
    let uses_spread = state.analysis.cluster().region_info.algorithm_in(&request.job.pool) == Some(Algorithm::Spread);
    if !is_serious(on_node, total, total, uses_spread) {
        return None;
    }

    let destinations = state.nodes().filter(|to| state[*to].count_of(group) + 1 < on_node);
    let destinations = destinations
        .filter(|to| state.destination_accepts(CandidateMove { alloc, to: *to, goal: Goal::Stacking }))
        .collect_vec();
    let usable_nodes = by_node.len() + destinations.iter().filter(|node| !by_node.contains_key(node)).count();
    // If possible, the limit still lets every allocation be placed while one node is down.
    let limit_with_spare_node = Some(total.div_ceil((usable_nodes - 1).max(1)))
        .filter(|limit| !is_serious(*limit, total, usable_nodes, uses_spread));
    (!destinations.is_empty() && is_serious(on_node, total, usable_nodes, uses_spread)).then(|| StackedGroup {
        newest: state[alloc].alloc.clone(),
        on_node,
        total,
        destinations: destinations.into_iter().map(|node| state.node_id(node)).collect(),
        usable_nodes,
        suggested_limit: limit_with_spare_node.unwrap_or(total.div_ceil(usable_nodes)),
        permanent_obstacle: permanent_obstacle(state, group),
    })
}

/// The threshold is higher under `binpack`, which is chosen for packing and sometimes puts three of four together.
fn is_serious(on_node: usize, total: usize, usable_nodes: usize, uses_spread: bool) -> bool {
    let over_even_share = on_node.saturating_sub(total.div_ceil(usable_nodes));
    match over_even_share {
        0 => false,
        // More than three quarters of the group.
        _ if !uses_spread => 4 * on_node > 3 * total,
        // More than half.
        1 => 2 * on_node > total,
        // At least a third.
        _ => 3 * on_node >= total,
    }
}
