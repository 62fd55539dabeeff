//! The goal `pack`: empty nodes, least loaded first, onto nodes that stay in use. By default, those keep enough
//! capacity to lose the largest of them.

use std::cmp::Reverse;

use itertools::Itertools;
use plimsoll_shared::domain::Goal;

use crate::plan::headroom;
use crate::plan::search::draft::Draft;
use crate::plan::search::errand::{Errand, Failure};
use crate::plan::state::{Amounts, Board, Role, SiteId};

const GOAL: Goal = Goal::Pack;
/// Up to this many moves are planned again from the start, if that could empty one more node.
const RECONSIDERED: usize = 24;

pub fn pursue(draft: &mut Draft) {
    let board = &draft.board;
    let sites = board.sites().filter(|site| board[*site].wanted && board.could_be_emptied(*site));
    let sites = sites.sorted_by_key(|site| (board[*site].capacity.0[1], board[*site].work, board[*site].used.0[1]));
    let sites = sites.collect_vec();
    // With a move limit, it is best to start with the nodes that have the fewest allocations. Without one, the smallest
    // nodes take the least capacity away. The order that empties more nodes is kept.
    let by_work = sites.iter().copied().sorted_by_key(|site| board[*site].work).collect_vec();
    let start = draft.checkpoint();
    let emptied = empty(draft, &by_work);
    if sites != by_work {
        draft.reconsider(start, |draft| empty(draft, &sites) > emptied);
    }
}

/// Tries to empty each of the nodes in turn, and returns how many it emptied.
fn empty(draft: &mut Draft, sites: &[SiteId]) -> usize {
    let (start, most, mut emptied) = (draft.checkpoint(), draft.moves_left(), Vec::new());
    for (place, &site) in sites.iter().enumerate() {
        // Avoid filling the nodes that will be emptied next.
        let next = &sites[place + 1..];
        let next = &next[..next.len().min(nodes_to_spare(&draft.board, site))];
        let alone = draft.board.could_be_emptied(site).then(|| evacuate(draft, &[site], next, draft.moves_left()));
        let all = emptied.iter().copied().chain([site]).collect_vec();
        let made = most - draft.moves_left();
        let is_worth_a_thought = made > 0 && made + draft.board[site].work <= RECONSIDERED.min(most);
        if alone == Some(Ok(()))
            || (is_worth_a_thought && draft.reconsider(start, |draft| evacuate(draft, &all, next, most).is_ok()))
        {
            emptied.push(site);
        } else if alone == Some(Err(Failure::OutOfMoves)) {
            draft.capped.insert(GOAL);
        }
    }
    emptied.len()
}

/// Adds the moves that empty these nodes to the draft, if `max_moves` are enough and the headroom is kept.
pub fn evacuate(draft: &mut Draft, sites: &[SiteId], shunned: &[SiteId], most: usize) -> Result<(), Failure> {
    let board = &draft.board;
    if !board.shortfall_without(sites).within(Amounts::NONE) {
        return Err(Failure::NoWay);
    }
    let tenants =
        sites.iter().flat_map(|site| board[*site].residents()).filter(|tenant| board[*tenant].role == Role::Work);
    let largest_first = tenants.sorted_by_key(|tenant| Reverse((board[*tenant].size.0[1], board[*tenant].size.0[0])));
    let errand = Errand {
        goal: GOAL,
        leaving: largest_first.collect(),
        detours: 1,
        shunned: shunned.iter().copied().collect(),
        ..Errand::default()
    };
    let spare = sites.iter().copied().filter(|site| board[*site].spare).collect_vec();
    spare.iter().for_each(|site| draft.board.set_spare(*site, false));
    let start = draft.checkpoint();
    let result = errand.run(draft, most);
    spare.iter().for_each(|site| draft.board.set_spare(*site, true));
    result?;
    let idle = draft.board.idle_sites().collect_vec();
    if !draft.board.aims.no_headroom && !sites.iter().all(|site| headroom::is_kept(&mut draft.board, *site, &idle)) {
        draft.rewind(start);
        return Err(Failure::NoHeadroom);
    }
    Ok(())
}

/// Estimates how many more nodes of this size could be emptied into the remaining free capacity.
fn nodes_to_spare(board: &Board, site: SiteId) -> usize {
    let free = Amounts::NONE - board.shortfall_without(&[site]);
    (0..2).map(|part| free.0[part] / board[site].capacity.0[part].max(1)).min().unwrap_or(0).max(0) as usize
}

impl Board<'_> {
    /// Whether the node has service or batch allocations, and all of them may move.
    pub fn could_be_emptied(&self, site: SiteId) -> bool {
        let movers = self[site].residents().filter(|tenant| self.may_move(*tenant, GOAL));
        self[site].work > 0 && movers.count() == self[site].work
    }

    /// The nodes in scope that run only system jobs.
    pub fn idle_sites(&self) -> impl Iterator<Item = SiteId> {
        self.sites().filter(|site| self[*site].open && !self[*site].stays_in_use())
    }

    /// The size of these nodes' service and batch allocations, minus the free capacity of the other nodes in use.
    pub fn shortfall_without(&self, sites: &[SiteId]) -> Amounts {
        let tenants = sites.iter().flat_map(|site| self[*site].residents()).map(|tenant| &self[tenant]);
        let work: Amounts = tenants.filter(|tenant| tenant.role == Role::Work).map(|tenant| tenant.size).sum();
        let others =
            self.sites().filter(|site| self[*site].spare && self[*site].stays_in_use() && !sites.contains(site));
        work - others.map(|site| self[site].free()).sum()
    }
}
