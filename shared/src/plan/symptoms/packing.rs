//! Whether packing would free a node. A quick guess, which errs towards no.

use std::cmp::Reverse;

use itertools::Itertools;

use super::TIGHT_PACKING;
use crate::analysis::Analysis;
use crate::model::Node;
use crate::plan::board::{Board, Hop, Role, SiteId};
use crate::plan::{Limits, Options};
use crate::view::Goal;

/// How many nodes are tried, those with the fewest allocations first, as a plan does.
const TRIED: usize = 8;

pub fn could_free(analysis: &Analysis, limits: &Limits, suits: impl Fn(&Node) -> bool) -> bool {
    let goals = Some(TIGHT_PACKING.into());
    let options = Options { goals, limits: limits.clone(), ..Options::default() };
    let mut board = Board::new(analysis, &options);
    let sites = board.sites().filter(|site| board.could_be_emptied(*site)).sorted_by_key(|site| board[*site].work);
    let sites = sites.filter(|site| suits(board[*site].node)).take(TRIED).collect_vec();
    sites.into_iter().any(|site| board.suppose(|board| empty(board, site)))
}

fn empty(board: &mut Board, site: SiteId) -> bool {
    let work = board[site].residents().filter(|tenant| board[*tenant].role == Role::Work);
    work.sorted_by_key(|tenant| Reverse(board[*tenant].size.0[1])).all(|tenant| {
        let in_use = board.sites().filter(|to| board[*to].work > 0);
        let hop = in_use.map(|to| Hop { tenant, to, goal: Goal::Pack }).find(|hop| board.permits(*hop));
        hop.map(|hop| board.make(hop)).is_some()
    })
}
