//! Finds the fence for an approved move again, on current data, just before a run makes the move.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use plimsoll_shared::domain::PlacementOutcome;
use plimsoll_shared::ids::{AllocId, NodeId};

use super::candidates::{CandidateNodes, FenceChoice};
use super::destinations::{DestinationPolicy, choose_destination};
use crate::plan::obstacle::Obstacle;
use crate::plan::state::{CandidateMove, NodeIx, SearchState};

/// If a move has no fence that suits all later moves, it is tried again with at most this many of them, then fewer.
const MAX_FALLBACK_HORIZON: usize = 32;

/// A move that can be made now, with the fence that it needs.
#[derive(Clone, Debug, PartialEq)]
pub struct ValidatedMove {
    /// The nodes to fence, starting with the source.
    pub fence: Vec<NodeId>,
    /// The most likely of the acceptable nodes.
    pub to: NodeId,
    pub outcomes: NodeOutcomes,
}

/// The outcome for each node that Nomad might choose.
pub type NodeOutcomes = BTreeMap<NodeId, NodeOutcome>;

/// What it would mean if the replacement were placed on one particular node.
#[derive(Clone, Debug, PartialEq)]
pub struct NodeOutcome {
    pub name: String,
    pub placement: PlacementOutcome,
    /// Where the later moves must then go. They are kept because a new search might not find them again.
    pub destinations: Arc<HashMap<AllocId, NodeId>>,
}

/// Finds a fence with which the move still helps. Nodes that are already `fenced` cannot get the replacement.
pub fn find_current_fence(
    state: &mut SearchState,
    mv: CandidateMove,
    later: &[CandidateMove],
    fenced: &[NodeId],
    exact: bool,
) -> Result<ValidatedMove, Obstacle> {
    let candidates = candidates_excluding(state, mv, fenced);
    let choice = choose_helpful_fence(state, &candidates, mv, later, exact)?;
    Ok(ValidatedMove {
        fence: choice.fence.iter().map(|node| state.node_id(*node)).collect(),
        to: state.node_id(choice.to),
        outcomes: node_outcomes(state, &candidates, &choice, mv, later),
    })
}

/// Whether the move would help by itself on any node that Nomad might choose.
pub fn any_candidate_helps(state: &mut SearchState, mv: CandidateMove, fenced: &[NodeId]) -> bool {
    let candidates = candidates_excluding(state, mv, fenced);
    candidates.ranked.iter().any(|candidate| state.move_helps(CandidateMove { to: candidate.node, ..mv }, &[]))
}

/// Finds the candidates without the `fenced` nodes. Only this move loses them: later moves can still use them.
fn candidates_excluding<'a>(state: &mut SearchState<'a>, mv: CandidateMove, fenced: &[NodeId]) -> CandidateNodes<'a> {
    let excluded =
        state.nodes().filter(|node| state[*node].schedulable && fenced.contains(&state[*node].node.id)).collect_vec();
    excluded.iter().for_each(|node| state.set_schedulable(*node, false));
    let candidates = CandidateNodes::of(state, mv.alloc);
    excluded.iter().for_each(|node| state.set_schedulable(*node, true));
    candidates
}

/// Chooses a fence for the best destination if the move helps there, and otherwise for the planned destination.
fn choose_helpful_fence(
    state: &mut SearchState,
    candidates: &CandidateNodes,
    mv: CandidateMove,
    later: &[CandidateMove],
    exact: bool,
) -> Result<FenceChoice, Obstacle> {
    let policy = if exact { DestinationPolicy::Exact } else { DestinationPolicy::Best };
    let obstacle = match choose_destination(state, candidates, mv, later, policy) {
        Ok(choice) => {
            let later = choice.rerouted_moves.get(&choice.to).map_or(later, Vec::as_slice);
            if state.move_helps(CandidateMove { to: choice.to, ..mv }, later) {
                return Ok(choice);
            }
            Obstacle::NoDestination
        }
        Err(obstacle) => obstacle,
    };
    if exact || !state.move_helps(mv, later) {
        return Err(obstacle);
    }
    // The planner may have had to ignore some later moves to find a fence, so the same is tried here.
    let mut horizons = (0..=later.len().min(MAX_FALLBACK_HORIZON)).rev();
    horizons
        .find_map(|horizon| choose_destination(state, candidates, mv, &later[..horizon], DestinationPolicy::Fixed).ok())
        .ok_or(obstacle)
}

fn node_outcomes(
    state: &SearchState,
    candidates: &CandidateNodes,
    choice: &FenceChoice,
    mv: CandidateMove,
    later: &[CandidateMove],
) -> NodeOutcomes {
    let destinations_of = |moves: &[CandidateMove]| {
        Arc::new(moves.iter().map(|mv| (state[mv.alloc].alloc.id.clone(), state.node_id(mv.to))).collect())
    };
    let planned_destinations = destinations_of(later);
    let acceptable: HashSet<_> = choice.acceptable.iter().collect();
    let outcome_on = |node: NodeIx| {
        let placement = if acceptable.contains(&node) {
            PlacementOutcome::Acceptable
        } else if state.serves_goal(CandidateMove { to: node, ..mv }, &[]) {
            PlacementOutcome::Elsewhere
        } else {
            PlacementOutcome::Bad
        };
        let destinations = match choice.rerouted_moves.get(&node) {
            Some(rerouted) => destinations_of(rerouted),
            None => Arc::clone(&planned_destinations),
        };
        (state.node_id(node), NodeOutcome { name: state[node].node.name.clone(), placement, destinations })
    };
    candidates.ranked.iter().map(|candidate| candidate.node).chain([state[mv.alloc].source]).map(outcome_on).collect()
}
