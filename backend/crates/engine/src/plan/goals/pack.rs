//! Nodes are emptied, the least loaded first, on to nodes that stay in use. Unless told otherwise,
//! those keep enough capacity to lose the largest of them.

use std::cmp::Reverse;

use itertools::Itertools;
use plimsoll_shared::domain::Goal;

use crate::plan::headroom;
use crate::plan::search::draft::Draft;
use crate::plan::search::errand::{Errand, Failure};
use crate::plan::state::{Amounts, Board, Role, SiteId};

const GOAL: Goal = Goal::Pack;
/// Up to this many moves are thought over again, to empty one more node.
const RECONSIDERED: usize = 24;

pub fn pursue(draft: &mut Draft) {
    let board = &draft.board;
    let sites = board.sites().filter(|site| board[*site].wanted && board.could_be_emptied(*site));
    let sites = sites.sorted_by_key(|site| (board[*site].capacity.0[1], board[*site].work, board[*site].used.0[1]));
    let sites = sites.collect_vec();
    // A cap on moves favours the nodes with the fewest allocations; without one, the smallest nodes
    // take least room away. Whichever order empties more is kept.
    let by_work = sites.iter().copied().sorted_by_key(|site| board[*site].work).collect_vec();
    let start = draft.checkpoint();
    let emptied = empty(draft, &by_work);
    if sites != by_work {
        draft.reconsider(start, |draft| empty(draft, &sites) > emptied);
    }
}

/// How many of the sites it empties.
fn empty(draft: &mut Draft, sites: &[SiteId]) -> usize {
    let (start, most, mut emptied) = (draft.checkpoint(), draft.moves_left(), Vec::new());
    for (place, &site) in sites.iter().enumerate() {
        // The nodes that are next in line should not be filled.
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

/// Adds the moves to the draft, if `most` are enough and the headroom stays.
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

/// About how many more nodes like this one the free room would let go.
fn nodes_to_spare(board: &Board, site: SiteId) -> usize {
    let free = Amounts::NONE - board.shortfall_without(&[site]);
    (0..2).map(|part| free.0[part] / board[site].capacity.0[part].max(1)).min().unwrap_or(0).max(0) as usize
}

impl Board<'_> {
    /// It has work, and all of it may move.
    pub fn could_be_emptied(&self, site: SiteId) -> bool {
        let movers = self[site].residents().filter(|tenant| self.may_move(*tenant, GOAL));
        self[site].work > 0 && movers.count() == self[site].work
    }

    /// Those in scope that run nothing but system jobs.
    pub fn idle_sites(&self) -> impl Iterator<Item = SiteId> {
        self.sites().filter(|site| self[*site].open && !self[*site].stays_in_use())
    }

    /// The work of these sites, less the free room of the others that are in use.
    pub fn shortfall_without(&self, sites: &[SiteId]) -> Amounts {
        let tenants = sites.iter().flat_map(|site| self[*site].residents()).map(|tenant| &self[tenant]);
        let work: Amounts = tenants.filter(|tenant| tenant.role == Role::Work).map(|tenant| tenant.size).sum();
        let others =
            self.sites().filter(|site| self[*site].spare && self[*site].stays_in_use() && !sites.contains(site));
        work - others.map(|site| self[site].free()).sum()
    }
}
