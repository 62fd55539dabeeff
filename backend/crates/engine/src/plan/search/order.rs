//! Orders a set of moves so that each one fits on its destination when its turn comes.

use std::collections::HashSet;

use crate::plan::state::{CandidateMove, SearchState};

/// Every order is tried for up to this many moves.
const MAX_MOVES_FOR_FULL_SEARCH: usize = 12;

/// Finds an order in which every move is permitted and the state ends up `done`. It stays close to the given order.
pub fn find_order(
    state: &mut SearchState,
    moves: &[CandidateMove],
    done: impl Fn(&SearchState) -> bool,
) -> Option<Vec<CandidateMove>> {
    find_order_and_effort(state, moves, done).0
}

/// Like [`find_order`], and also returns about how many moves the search through every order has tried.
pub fn find_order_and_effort(
    state: &mut SearchState,
    moves: &[CandidateMove],
    done: impl Fn(&SearchState) -> bool,
) -> (Option<Vec<CandidateMove>>, usize) {
    let greedy = state.try_then_undo(|state| order_greedily(state, moves).filter(|_| done(state)));
    if greedy.is_some() || !(2..=MAX_MOVES_FOR_FULL_SEARCH).contains(&moves.len()) {
        return (greedy, 0);
    }
    let mut ordered = Vec::new();
    let mut tried = HashSet::new();
    let is_found = search_orders(state, moves, &done, 0, &mut tried, &mut ordered);
    (is_found.then_some(ordered), tried.len() * moves.len() / 2)
}

/// Makes each move as soon as it is permitted.
fn order_greedily(state: &mut SearchState, moves: &[CandidateMove]) -> Option<Vec<CandidateMove>> {
    let mut ordered = Vec::new();
    let mut waiting = moves.to_vec();
    while !waiting.is_empty() {
        let made = ordered.len();
        ordered.extend(waiting.extract_if(.., |mv| state.apply_if_permitted([*mv]).is_some()));
        if ordered.len() == made {
            return None;
        }
    }
    Some(ordered)
}

/// Tries every order, depth first. `made` has one bit for each move that has been applied.
fn search_orders(
    state: &mut SearchState,
    moves: &[CandidateMove],
    done: &impl Fn(&SearchState) -> bool,
    made: u32,
    tried: &mut HashSet<u32>,
    ordered: &mut Vec<CandidateMove>,
) -> bool {
    if ordered.len() == moves.len() {
        return done(state);
    }
    (0..moves.len()).filter(|next| made & (1 << next) == 0).any(|next| {
        let made = made | (1 << next);
        state.try_then_undo(|state| {
            if state.apply_if_permitted([moves[next]]).is_none() || !tried.insert(made) {
                return false;
            }
            ordered.push(moves[next]);
            let found = search_orders(state, moves, done, made, tried, ordered);
            if !found {
                ordered.pop();
            }
            found
        })
    })
}

/// Removes each move without which the others gain just as much.
pub fn remove_unnecessary(state: &mut SearchState, mut moves: Vec<CandidateMove>) -> Vec<CandidateMove> {
    for index in (0..moves.len()).rev() {
        let others = [&moves[..index], &moves[index + 1..]].concat();
        if let Some(without) = state.total_gain(&others)
            && let Some(with) = state.total_gain(&moves)
            && without.is_at_least(with)
        {
            moves = others;
        }
    }
    moves
}
