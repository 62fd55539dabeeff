//! Orders a set of moves so that each one fits on its destination when its turn comes.

use std::collections::HashSet;

use crate::plan::state::{Board, Hop};

/// Every order is tried for up to this many moves.
const SEARCHED: usize = 12;

/// Finds an order in which every move is permitted and the state ends up `done`. It stays close to the given order.
pub fn order(board: &mut Board, hops: &[Hop], done: impl Fn(&Board) -> bool) -> Option<Vec<Hop>> {
    board.suppose(|board| sweep(board, hops).filter(|_| done(board))).or_else(|| {
        let mut ordered = Vec::new();
        let searched = (2..=SEARCHED).contains(&hops.len());
        (searched && search(board, hops, &done, 0, &mut HashSet::new(), &mut ordered)).then_some(ordered)
    })
}

/// Makes each move as soon as it is permitted.
fn sweep(board: &mut Board, hops: &[Hop]) -> Option<Vec<Hop>> {
    let (mut ordered, mut waiting) = (Vec::new(), hops.to_vec());
    while !waiting.is_empty() {
        let made = ordered.len();
        ordered.extend(waiting.extract_if(.., |hop| board.play([*hop]).is_some()));
        if ordered.len() == made {
            return None;
        }
    }
    Some(ordered)
}

/// Tries every order, depth first. `made` has one bit for each move that has been applied.
fn search(
    board: &mut Board,
    hops: &[Hop],
    done: &impl Fn(&Board) -> bool,
    made: u32,
    tried: &mut HashSet<u32>,
    ordered: &mut Vec<Hop>,
) -> bool {
    if ordered.len() == hops.len() {
        return done(board);
    }
    (0..hops.len()).filter(|next| made & 1 << next == 0).any(|next| {
        board.suppose(|board| {
            if board.play([hops[next]]).is_none() || !tried.insert(made | 1 << next) {
                return false;
            }
            ordered.push(hops[next]);
            let found = search(board, hops, done, made | 1 << next, tried, ordered);
            ordered.truncate(ordered.len() - usize::from(!found));
            found
        })
    })
}

/// Removes each move without which the others gain just as much.
pub fn trim(board: &mut Board, mut hops: Vec<Hop>) -> Vec<Hop> {
    for place in (0..hops.len()).rev() {
        let others = [&hops[..place], &hops[place + 1..]].concat();
        if board.worth(&others).zip(board.worth(&hops)).is_some_and(|(less, all)| less.matches(all)) {
            hops = others;
        }
    }
    hops
}
