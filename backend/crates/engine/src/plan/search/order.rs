//! Orders a set of moves so that each one fits on its destination when its turn comes.

use std::collections::HashSet;

use crate::plan::state::{CandidateMove, SearchState};

/// Every order is tried for up to this many moves.
const MAX_MOVES_FOR_FULL_SEARCH: usize = 12;

/// Finds an order in which every move is permitted and the state ends up `done`. It stays close to the given order.
pub fn find_order(
    board: &mut SearchState,
    hops: &[CandidateMove],
    done: impl Fn(&SearchState) -> bool,
) -> Option<Vec<CandidateMove>> {
    board.try_then_undo(|board| order_greedily(board, hops).filter(|_| done(board))).or_else(|| {
        let mut ordered = Vec::new();
        let searched = (2..=MAX_MOVES_FOR_FULL_SEARCH).contains(&hops.len());
        (searched && search_orders(board, hops, &done, 0, &mut HashSet::new(), &mut ordered)).then_some(ordered)
    })
}

/// Makes each move as soon as it is permitted.
fn order_greedily(board: &mut SearchState, hops: &[CandidateMove]) -> Option<Vec<CandidateMove>> {
    let mut ordered = Vec::new();
    let mut waiting = hops.to_vec();
    while !waiting.is_empty() {
        let made = ordered.len();
        ordered.extend(waiting.extract_if(.., |hop| board.apply_if_permitted([*hop]).is_some()));
        if ordered.len() == made {
            return None;
        }
    }
    Some(ordered)
}

/// Tries every order, depth first. `made` has one bit for each move that has been applied.
fn search_orders(
    board: &mut SearchState,
    hops: &[CandidateMove],
    done: &impl Fn(&SearchState) -> bool,
    made: u32,
    tried: &mut HashSet<u32>,
    ordered: &mut Vec<CandidateMove>,
) -> bool {
    if ordered.len() == hops.len() {
        return done(board);
    }
    (0..hops.len()).filter(|next| made & 1 << next == 0).any(|next| {
        board.try_then_undo(|board| {
            if board.apply_if_permitted([hops[next]]).is_none() || !tried.insert(made | 1 << next) {
                return false;
            }
            ordered.push(hops[next]);
            let found = search_orders(board, hops, done, made | 1 << next, tried, ordered);
            ordered.truncate(ordered.len() - usize::from(!found));
            found
        })
    })
}

/// Removes each move without which the others gain just as much.
pub fn remove_unnecessary(board: &mut SearchState, mut hops: Vec<CandidateMove>) -> Vec<CandidateMove> {
    for place in (0..hops.len()).rev() {
        let others = [&hops[..place], &hops[place + 1..]].concat();
        if board.total_gain(&others).zip(board.total_gain(&hops)).is_some_and(|(less, all)| less.is_at_least(all)) {
            hops = others;
        }
    }
    hops
}
