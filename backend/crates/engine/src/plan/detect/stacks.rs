//! Detects groups with a large share of their allocations on one node, although other nodes could run them.

use std::cmp::Reverse;
use std::sync::Arc;

use itertools::Itertools;
use plimsoll_cluster::model::{Algorithm, Alloc};
use plimsoll_shared::domain::Goal;
use plimsoll_shared::ids::NodeId;

use super::anchor;
use crate::plan::Obstacle;
use crate::plan::explain::account::services;
use crate::plan::state::{Board, Hop, TeamId};

#[derive(Clone, Debug)]
pub struct Stack {
    /// The newest of the group's allocations on the node.
    pub newest: Arc<Alloc>,
    pub here: usize,
    pub all: usize,
    /// The nodes that could run one of the stacked allocations.
    pub takers: Vec<NodeId>,
    /// How many nodes are destinations, or already have an allocation of the group.
    pub hosts: usize,
    /// A limit on allocations per node that would prevent this stacking.
    pub cap: usize,
    pub anchor: Option<Obstacle>,
}

/// Lists the stacked groups, starting with the largest share on one node.
pub fn all(board: &Board) -> Vec<Stack> {
    let stacks = services(board).filter_map(|team| of(board, team));
    stacks.sorted_by_key(|stack| Reverse((100 * stack.here / stack.all, stack.here))).collect()
}

fn of(board: &Board, team: TeamId) -> Option<Stack> {
    let (all, ask) = (board[team].copies().len(), &board[team].ask);
    let homes = board[team].copies().into_group_map_by(|copy| board[*copy].home);
    let staying = homes.iter().filter(|(site, _)| board.analysis.cluster().standing(board[**site].node).keeps_work());
    let (_, copies) = staying.max_by_key(|(site, copies)| (copies.len(), Reverse(**site)))?;
    let (here, tenant) = (copies.len(), *copies.iter().max_by_key(|copy| board[**copy].alloc.create_index)?);
    let spreads = board.analysis.cluster().facts.algorithm_in(&ask.job.pool) == Some(Algorithm::Spread);
    if !is_grave(here, all, all, spreads) {
        return None;
    }

    let takers = board.sites().filter(|to| board[*to].copies_of(team) + 1 < here);
    let takers = takers.filter(|to| board.welcomes(Hop { tenant, to: *to, goal: Goal::Stacking })).collect_vec();
    let hosts = homes.len() + takers.iter().filter(|site| !homes.contains_key(site)).count();
    // If possible, the limit still lets every allocation be placed while one node is down.
    let roomy = Some(all.div_ceil((hosts - 1).max(1))).filter(|cap| !is_grave(*cap, all, hosts, spreads));
    (!takers.is_empty() && is_grave(here, all, hosts, spreads)).then(|| Stack {
        newest: board[tenant].alloc.clone(),
        here,
        all,
        takers: takers.into_iter().map(|site| board[site].node.id.clone()).collect(),
        hosts,
        cap: roomy.unwrap_or(all.div_ceil(hosts)),
        anchor: anchor(board, team),
    })
}

/// The threshold is higher under `binpack`, which is chosen for packing and sometimes puts three of four together.
fn is_grave(here: usize, all: usize, hosts: usize, spreads: bool) -> bool {
    match here.saturating_sub(all.div_ceil(hosts)) {
        0 => false,
        _ if !spreads => 4 * here > 3 * all,
        1 => 2 * here > all,
        _ => 3 * here >= all,
    }
}
