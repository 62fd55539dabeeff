//! The method `stop-first`: stop an allocation while some nodes are fenced (briefly ineligible), so that Nomad places
//! the replacement on a node that the plan accepts.
//!
//! This folder decides which nodes may be fenced, which destinations are acceptable, and which fence each move needs.

mod candidates;
mod destinations;
mod fence_rules;
mod recheck;
mod reroute;

pub use self::candidates::CandidateNodes;
pub use self::destinations::{DestinationPolicy, choose_destination};
pub use self::fence_rules::{FenceRules, sticky_disk_jobs};
pub use self::recheck::{NodeOutcomes, ValidatedMove, any_candidate_helps, find_current_fence};
pub use self::reroute::reroute;
use super::draft_move::DraftMove;
use super::obstacle::Obstacle;
use super::state::{CandidateMove, SearchState};

/// How many later moves are taken into account when a move's acceptable nodes are narrowed.
const MAX_LATER_MOVES: usize = 32;

/// Finds the fence for a move. If the chosen destination needs it, the `later` moves get other destinations.
pub fn fence_move(
    state: &mut SearchState,
    mv: CandidateMove,
    later: &mut [CandidateMove],
    policy: DestinationPolicy,
) -> Result<DraftMove, Obstacle> {
    let candidates = CandidateNodes::of(state, mv.alloc);
    let choice = choose_destination(state, &candidates, mv, later, policy)?;
    if let Some(rerouted) = choice.rerouted_moves.get(&choice.to) {
        later.copy_from_slice(rerouted);
    }
    Ok(choice.into_move(mv))
}

/// Chooses a move's fence again. It was first chosen before the later moves were known, so it may allow nodes that
/// would break them.
pub fn narrow_destinations(state: &mut SearchState, drafted: DraftMove, later: &[CandidateMove]) -> DraftMove {
    let candidates = CandidateNodes::of(state, drafted.candidate.alloc);
    let later = &later[..later.len().min(MAX_LATER_MOVES)];
    match choose_destination(state, &candidates, drafted.candidate, later, DestinationPolicy::Fixed) {
        Ok(choice) if drafted.odds.loose || !choice.odds.loose => choice.into_move(drafted.candidate),
        _ => drafted,
    }
}
