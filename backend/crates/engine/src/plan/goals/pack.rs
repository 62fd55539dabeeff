//! The goal `pack`: empty nodes, least loaded first, onto nodes that stay in use. By default, those keep enough
//! capacity to lose the largest of them.

use std::cmp::Reverse;

use itertools::Itertools;
use plimsoll_shared::domain::Goal;

use crate::plan::headroom;
use crate::plan::search::draft::Draft;
use crate::plan::search::relocate::{Relocation, SearchFailure};
use crate::plan::state::{AllocRole, Amounts, NodeIx, SearchState};

const GOAL: Goal = Goal::Pack;
/// Up to this many moves are planned again from the start, if that could empty one more node.
const MAX_REPLANNED_MOVES: usize = 24;

pub fn add_moves(draft: &mut Draft) {
    let board = &draft.state;
    let sites = board.nodes().filter(|site| board[*site].in_scope && board.could_be_emptied(*site));
    let sites =
        sites.sorted_by_key(|site| (board[*site].capacity.0[1], board[*site].non_system_count, board[*site].used.0[1]));
    let sites = sites.collect_vec();
    // With a move limit, it is best to start with the nodes that have the fewest allocations. Without one, the smallest
    // nodes take the least capacity away. The order that empties more nodes is kept.
    let by_work = sites.iter().copied().sorted_by_key(|site| board[*site].non_system_count).collect_vec();
    let start = draft.checkpoint();
    let emptied = empty_in_order(draft, &by_work);
    if sites != by_work {
        draft.try_alternative(start, |draft| empty_in_order(draft, &sites) > emptied);
    }
}

/// Tries to empty each of the nodes in turn, and returns how many it emptied.
fn empty_in_order(draft: &mut Draft, sites: &[NodeIx]) -> usize {
    let start = draft.checkpoint();
    let most = draft.moves_left();
    let mut emptied = Vec::new();
    for (place, &site) in sites.iter().enumerate() {
        // Avoid filling the nodes that will be emptied next.
        let next = &sites[place + 1..];
        let next = &next[..next.len().min(estimate_removable_nodes(&draft.state, site))];
        let alone = draft.state.could_be_emptied(site).then(|| empty_nodes(draft, &[site], next, draft.moves_left()));
        let all = emptied.iter().copied().chain([site]).collect_vec();
        let made = most - draft.moves_left();
        let is_worth_a_thought = made > 0 && made + draft.state[site].non_system_count <= MAX_REPLANNED_MOVES.min(most);
        if alone == Some(Ok(()))
            || (is_worth_a_thought
                && draft.try_alternative(start, |draft| empty_nodes(draft, &all, next, most).is_ok()))
        {
            emptied.push(site);
        } else if alone == Some(Err(SearchFailure::OutOfMoves)) {
            draft.capped_goals.insert(GOAL);
        }
    }
    emptied.len()
}

/// Adds the moves that empty these nodes to the draft, if `max_moves` are enough and the headroom is kept.
pub fn empty_nodes(draft: &mut Draft, sites: &[NodeIx], shunned: &[NodeIx], most: usize) -> Result<(), SearchFailure> {
    let board = &draft.state;
    if !board.shortfall_without(sites).fits_in(Amounts::ZERO) {
        return Err(SearchFailure::NoSolution);
    }
    let tenants = sites
        .iter()
        .flat_map(|site| board[*site].allocs())
        .filter(|tenant| board[*tenant].role == AllocRole::ServiceOrBatch);
    let largest_first = tenants.sorted_by_key(|tenant| Reverse((board[*tenant].size.0[1], board[*tenant].size.0[0])));
    let errand = Relocation {
        goal: GOAL,
        leaving: largest_first.collect(),
        extra_depth: 1,
        avoid: shunned.iter().copied().collect(),
        ..Relocation::default()
    };
    let spare = sites.iter().copied().filter(|site| board[*site].is_destination).collect_vec();
    spare.iter().for_each(|site| draft.state.set_destination(*site, false));
    let start = draft.checkpoint();
    let result = errand.run(draft, most);
    spare.iter().for_each(|site| draft.state.set_destination(*site, true));
    result?;
    let idle = draft.state.idle_nodes().collect_vec();
    if !draft.state.objective.no_headroom
        && !sites.iter().all(|site| headroom::has_headroom(&mut draft.state, *site, &idle))
    {
        draft.rewind(start);
        return Err(SearchFailure::NoHeadroom);
    }
    Ok(())
}

/// Estimates how many more nodes of this size could be emptied into the remaining free capacity.
fn estimate_removable_nodes(board: &SearchState, site: NodeIx) -> usize {
    let free = Amounts::ZERO - board.shortfall_without(&[site]);
    (0..2).map(|part| free.0[part] / board[site].capacity.0[part].max(1)).min().unwrap_or(0).max(0) as usize
}

impl SearchState<'_> {
    /// Whether the node has service or batch allocations, and all of them may move.
    pub fn could_be_emptied(&self, site: NodeIx) -> bool {
        let movers = self[site].allocs().filter(|tenant| self.may_move(*tenant, GOAL));
        self[site].non_system_count > 0 && movers.count() == self[site].non_system_count
    }

    /// The nodes in scope that run only system jobs.
    pub fn idle_nodes(&self) -> impl Iterator<Item = NodeIx> {
        self.nodes().filter(|site| self[*site].schedulable && !self[*site].stays_in_use())
    }

    /// The size of these nodes' service and batch allocations, minus the free capacity of the other nodes in use.
    pub fn shortfall_without(&self, sites: &[NodeIx]) -> Amounts {
        let tenants = sites.iter().flat_map(|site| self[*site].allocs()).map(|tenant| &self[tenant]);
        let work: Amounts =
            tenants.filter(|tenant| tenant.role == AllocRole::ServiceOrBatch).map(|tenant| tenant.size).sum();
        let others = self
            .nodes()
            .filter(|site| self[*site].is_destination && self[*site].stays_in_use() && !sites.contains(site));
        work - others.map(|site| self[site].free()).sum()
    }
}
