//! Detects groups with a large share of their allocations on one node, although other nodes could run them.

use std::cmp::Reverse;
use std::sync::Arc;

use itertools::Itertools;
use plimsoll_cluster::model::{Algorithm, Alloc};
use plimsoll_shared::domain::Goal;
use plimsoll_shared::ids::NodeId;

use super::permanent_obstacle;
use crate::plan::Obstacle;
use crate::plan::explain::proposal::service_groups;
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
pub fn stacked_groups(board: &SearchState) -> Vec<StackedGroup> {
    let stacks = service_groups(board).filter_map(|team| stacked_group(board, team));
    stacks.sorted_by_key(|stack| Reverse((100 * stack.on_node / stack.total, stack.on_node))).collect()
}

fn stacked_group(board: &SearchState, team: GroupIx) -> Option<StackedGroup> {
    let total = board[team].allocs().len();
    let ask = &board[team].request;
    let homes = board[team].allocs().into_group_map_by(|copy| board[*copy].source);
    let staying =
        homes.iter().filter(|(site, _)| board.analysis.cluster().scheduling_status(board[**site].node).keeps_allocs());
    let (_, copies) = staying.max_by_key(|(site, copies)| (copies.len(), Reverse(**site)))?;
    let on_node = copies.len();
    let alloc = *copies.iter().max_by_key(|copy| board[**copy].alloc.create_index)?;
    let spreads = board.analysis.cluster().region_info.algorithm_in(&ask.job.pool) == Some(Algorithm::Spread);
    if !is_serious(on_node, total, total, spreads) {
        return None;
    }

    let takers = board.nodes().filter(|to| board[*to].count_of(team) + 1 < on_node);
    let takers = takers
        .filter(|to| board.destination_accepts(CandidateMove { alloc, to: *to, goal: Goal::Stacking }))
        .collect_vec();
    let usable_nodes = homes.len() + takers.iter().filter(|site| !homes.contains_key(site)).count();
    // If possible, the limit still lets every allocation be placed while one node is down.
    let roomy =
        Some(total.div_ceil((usable_nodes - 1).max(1))).filter(|cap| !is_serious(*cap, total, usable_nodes, spreads));
    (!takers.is_empty() && is_serious(on_node, total, usable_nodes, spreads)).then(|| StackedGroup {
        newest: board[alloc].alloc.clone(),
        on_node,
        total,
        destinations: takers.into_iter().map(|site| board[site].node.id.clone()).collect(),
        usable_nodes,
        suggested_limit: roomy.unwrap_or(total.div_ceil(usable_nodes)),
        permanent_obstacle: permanent_obstacle(board, team),
    })
}

/// The threshold is higher under `binpack`, which is chosen for packing and sometimes puts three of four together.
fn is_serious(here: usize, all: usize, hosts: usize, spreads: bool) -> bool {
    match here.saturating_sub(all.div_ceil(hosts)) {
        0 => false,
        _ if !spreads => 4 * here > 3 * all,
        1 => 2 * here > all,
        _ => 3 * here >= all,
    }
}
