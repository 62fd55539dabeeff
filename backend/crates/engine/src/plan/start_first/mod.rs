//! The method `start-first`: register a *pin*, a temporary version of the job that starts the replacement as a canary
//! on its destination. The old allocation stops once the canary is healthy and promoted.
//!
//! This folder builds pins, and decides which moves share one. The rules for single moves are in the search state.

mod sharing;

use itertools::Itertools;
use plimsoll_cluster::model::GroupPin;
use plimsoll_shared::ids::AllocId;

pub use self::sharing::{move_lowest_indexes, share_pins};
use super::state::{CandidateMove, GroupIx, SearchState};

/// The most moves in one pin, so that one job does not start too many allocations at once.
const MAX_MOVES_PER_PIN: usize = 32;

/// Moves of one job that can be made now, with one pin.
#[derive(Clone, Debug, PartialEq)]
pub struct ValidatedPin {
    pub allocs: Vec<AllocId>,
    pub groups: Vec<GroupPin>,
}

/// Builds the pin for as many of these moves of one job as can share it, from the first. None may be applied yet.
pub fn largest_pin(state: &SearchState, moves: &[CandidateMove]) -> Option<ValidatedPin> {
    (1..=moves.len()).rev().map(|length| &moves[..length]).find_map(|moves| {
        let allocs = moves.iter().map(|mv| state[mv.alloc].alloc.id.clone()).collect();
        Some(ValidatedPin { allocs, groups: build_pin(state, moves)? })
    })
}

/// Builds the pin that makes exactly these moves of one job, if there is one. The moves may or may not be applied.
fn build_pin(state: &SearchState, moves: &[CandidateMove]) -> Option<Vec<GroupPin>> {
    // All the old allocations keep running until every canary is healthy, so no move can use what another one frees.
    let needs_what_another_frees = moves.iter().any(|mv| moves.iter().any(|other| state[other.alloc].source == mv.to))
        || (moves.len() > 1 && state.job_of(moves[0].alloc).has_distinct_property());
    if needs_what_another_frees || moves.len() > MAX_MOVES_PER_PIN {
        return None;
    }
    moves.iter().map(|mv| state[mv.alloc].group).unique().map(|group| group_pin(state, group, moves)).collect()
}

fn group_pin(state: &SearchState, group: GroupIx, moves: &[CandidateMove]) -> Option<GroupPin> {
    let moves = moves.iter().filter(|mv| state[mv.alloc].group == group).collect_vec();
    let is_moved = |alloc| moves.iter().any(|mv| mv.alloc == alloc);
    let is_source = |node| moves.iter().any(|mv| state[mv.alloc].source == node);
    let (outdated, staying): (Vec<_>, Vec<_>) =
        state.placed_allocs(group).partition(|(alloc, node)| is_moved(*alloc) || is_source(*node));
    // A group's allocations are sorted by index, and Nomad starts canaries for the lowest on any of the sources.
    if !outdated.iter().take(moves.len()).all(|(alloc, _)| is_moved(*alloc)) {
        return None;
    }
    let staying = staying.into_iter().map(|(_, node)| node).collect_vec();
    let destinations = moves.iter().map(|mv| mv.to).collect_vec();
    Some(GroupPin {
        group: state[group].request.group.name.clone(),
        steering: state.steering(staying.iter().copied(), &destinations)?,
        destinations: destinations.into_iter().map(|node| state.node_id(node)).collect(),
        staying: staying.into_iter().map(|node| state.node_id(node)).collect(),
    })
}
