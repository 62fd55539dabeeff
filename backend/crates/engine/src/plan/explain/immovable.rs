//! Lists the allocations that cannot move, and those that could move with the operator's consent.

use std::sync::Arc;

use itertools::Itertools;
use plimsoll_cluster::model::Alloc;
use plimsoll_shared::domain::{Consent, Goal};

use crate::plan::obstacle::{Obstacle, StartFirstObstacle};
use crate::plan::search::draft::Draft;
use crate::plan::search::failure::SearchFailure;
use crate::plan::state::{AllocIx, AssumedConsent, CandidateMove, GroupIx, SearchState};

/// An allocation that could move if the operator consented to all of these risks.
pub type ConsentOffer = (Arc<Alloc>, Vec<Consent>);

/// The allocations of one group that cannot be moved, all for the same reason.
#[derive(Clone, Debug)]
pub struct ImmovableAllocs {
    pub allocs: Vec<Arc<Alloc>>,
    pub obstacle: Obstacle,
    /// Why `start-first` is not possible, if it was chosen and the obstacle is one that only `stop-first` has.
    pub start_first_obstacle: Option<StartFirstObstacle>,
    pub offer: Vec<ConsentOffer>,
}

/// Every allocation in scope that has an obstacle, by group and obstacle.
pub fn immovable_by_obstacle(state: &SearchState) -> Vec<ImmovableAllocs> {
    let groups = state.groups().filter(|group| state[*group].in_scope).collect_vec();
    let mut immovable = Vec::new();
    for versions in groups.chunk_by(|a: &GroupIx, b| state[*a].is_same_group(*b)) {
        let allocs = versions.iter().flat_map(|group| state[*group].allocs());
        let allocs = allocs.filter(|alloc| state.source_of(*alloc).node.is_in(&state.objective.scope)).collect_vec();
        for obstacle in allocs.iter().filter_map(|alloc| state[*alloc].obstacle.as_ref()).unique() {
            let affected = allocs.iter().copied().filter(|alloc| state[*alloc].obstacle.as_ref() == Some(obstacle));
            let could_leave =
                affected.clone().filter(|alloc| needs_consent(state, *alloc) && has_other_feasible_node(state, *alloc));

            immovable.push(ImmovableAllocs {
                start_first_obstacle: affected
                    .clone()
                    .find_map(|alloc| state.start_first_obstacle_beside(alloc, obstacle)),
                allocs: affected.map(|alloc| state[alloc].alloc.clone()).collect(),
                obstacle: obstacle.clone(),
                offer: consent_offers(state, could_leave),
            });
        }
    }
    immovable
}

/// The allocations that may not move, have no fence, or have no destination, each with its obstacle.
pub fn immovable_allocs(
    draft: &Draft,
    allocs: impl Iterator<Item = AllocIx>,
    goal: Goal,
) -> Vec<(Arc<Alloc>, Obstacle)> {
    let state = &draft.state;
    let obstacle = |alloc: AllocIx| {
        if needs_consent(state, alloc) && !has_other_feasible_node(state, alloc) {
            // Asking for consent would be pointless.
            Some(Obstacle::NoDestination)
        } else if let Some(obstacle) = draft.obstacle(alloc) {
            Some(obstacle.clone())
        } else if !state.may_move(alloc, goal) {
            Some(Obstacle::OutOfScope)
        } else {
            (!has_destination(state, alloc, MOST_PERMISSIVE_GOAL)).then_some(Obstacle::NoDestination)
        }
    };
    allocs.filter_map(|alloc| Some((state[alloc].alloc.clone(), obstacle(alloc)?))).collect()
}

/// The goal that puts no limits of its own on a destination. Checking a move under it shows whether the move is
/// possible at all.
pub const MOST_PERMISSIVE_GOAL: Goal = Goal::Coverage;

/// Whether some node without a gap accepts the allocation in a move for this goal.
pub fn has_destination(state: &SearchState, alloc: AllocIx, goal: Goal) -> bool {
    state.nodes().any(|to| !state.has_gap(to) && state.destination_accepts(CandidateMove { alloc, to, goal }))
}

/// Whether some other node meets the allocation's constraints, however full that node is.
fn has_other_feasible_node(state: &SearchState, alloc: AllocIx) -> bool {
    state.nodes().any(|to| state.accepts_ignoring_capacity(CandidateMove { alloc, to, goal: MOST_PERMISSIVE_GOAL }))
}

pub fn needs_consent(state: &SearchState, alloc: AllocIx) -> bool {
    matches!(state[alloc].obstacle, Some(Obstacle::NeedsConsent(..)))
}

/// An offer for each of these allocations that needs consent.
pub fn consent_offers(state: &SearchState, allocs: impl Iterator<Item = AllocIx>) -> Vec<ConsentOffer> {
    let waiting = allocs.filter(|alloc| needs_consent(state, *alloc));
    waiting.map(|alloc| (state[alloc].alloc.clone(), state.consents(alloc))).collect()
}

/// Leaves out the allocations whose data would stay behind, unless there are no others.
pub fn without_last_resort(state: &SearchState, allocs: impl Iterator<Item = AllocIx>) -> Vec<AllocIx> {
    let (with_data, others): (Vec<_>, Vec<_>) = allocs.partition(|alloc| state.leaves_data(*alloc));
    if others.is_empty() { with_data } else { others }
}

/// Runs `search` as if consent were given, and undoes its moves. Returns the allocations that it moved. They leave data
/// behind only if the search fails otherwise.
pub fn try_with_consent(
    draft: &mut Draft,
    search: impl Fn(&mut Draft) -> Result<(), SearchFailure>,
) -> Result<Vec<AllocIx>, SearchFailure> {
    let state = &draft.state;
    let has_data = state.allocs().any(|alloc| needs_consent(state, alloc) && state.leaves_data(alloc));
    let mut try_with = |consent| {
        draft.state.assumed_consent = consent;
        let moved = draft.try_then_undo(&search);
        draft.state.assumed_consent = AssumedConsent::None;
        moved
    };
    try_with(AssumedConsent::UnlessDataStays)
        .or_else(|failure| if has_data { try_with(AssumedConsent::All) } else { Err(failure) })
}
