//! Decides which destinations are acceptable for a move.
//!
//! A node is acceptable if the later moves can still be made, to other nodes if necessary, and gain as much. They may
//! give up a little balance, as far as the move's goal allows. If that needs too large a fence, any node where the
//! move serves its own goal is acceptable.

use std::collections::HashMap;

use itertools::Itertools;
use plimsoll_shared::domain::Goal;

use super::candidates::{CandidateNodes, FenceChoice};
use super::reroute::reroute;
use crate::plan::obstacle::Obstacle;
use crate::plan::state::{CandidateMove, Gain, NodeIx, SearchState};

/// For how many candidate nodes of one move a search for rerouted later moves is run.
const MAX_REROUTE_SEARCHES: usize = 12;

/// How much freedom there is in choosing a move's destination.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DestinationPolicy {
    /// Among the nodes with the best gain, or nearly, take the one that Nomad scores highest.
    Best,
    /// Take the planned node, unless there is no fence for it.
    PreferPlanned,
    /// Take the planned node. Other nodes that are as good stay unfenced.
    Fixed,
    /// Take the planned node, and fence every other candidate.
    Exact,
}

/// Chooses a move's destination and the other acceptable nodes, and finds the smallest fence for them.
pub fn choose_destination(
    state: &mut SearchState,
    candidates: &CandidateNodes,
    mv: CandidateMove,
    later: &[CandidateMove],
    policy: DestinationPolicy,
) -> Result<FenceChoice, Obstacle> {
    let planned = candidates.rank_of(mv.to).ok_or(Obstacle::NoDestination)?;
    if policy == DestinationPolicy::Exact {
        return candidates.choose_fence(state, planned, true, |_| false);
    }
    let exact = state.options.exact;
    let may_choose = policy == DestinationPolicy::Best;
    let all_are_permitted = state.gain_if_permitted(&[&[mv], later].concat()).is_some();
    let later = if all_are_permitted { later } else { &[] };
    let gains = gain_by_candidate(state, candidates, mv, later);
    let is_at_least =
        |gain: Option<Gain>, required: Option<Gain>| gain.zip(required).is_some_and(|(a, b)| a.is_at_least(b));

    // Of equal gains, `max_by_key` keeps the last, so reversing picks the one that Nomad scores highest.
    let as_good_as_planned = (0..gains.len()).filter(|rank| may_choose && is_at_least(gains[*rank], gains[planned]));
    let best = as_good_as_planned.rev().max_by_key(|rank| gains[*rank]).unwrap_or(planned);
    let mv = CandidateMove { to: candidates.ranked[best].node, ..mv };
    let mut required = gains[best];
    if !exact && let Some(required) = &mut required {
        required[Goal::Balance] -= state.balance_slack(mv);
    }

    let likeliest_of = |acceptable: &[bool]| acceptable.iter().position(|ok| may_choose && *ok).unwrap_or(best);
    let mut acceptable = gains.iter().map(|gain| is_at_least(*gain, required)).collect_vec();
    let to = likeliest_of(&acceptable);
    let mut choice = candidates.choose_fence(state, to, exact, |rank| acceptable[rank]);

    // A fence can be smaller if the later moves are rerouted to make more nodes acceptable.
    let fences_only_source = choice.as_ref().is_ok_and(|choice| choice.fence.len() == 1);
    if !exact && !later.is_empty() && !fences_only_source {
        let others = (0..gains.len()).filter(|rank| !acceptable[*rank]).map(|rank| candidates.ranked[rank].node);
        let rerouted_moves = rerouted_moves_by_node(state, mv, later, others, |gain| is_at_least(Some(gain), required));
        for (is_acceptable, candidate) in acceptable.iter_mut().zip(&candidates.ranked) {
            *is_acceptable |= rerouted_moves.contains_key(&candidate.node);
        }
        let with_rerouting = candidates.choose_fence(state, likeliest_of(&acceptable), exact, |rank| acceptable[rank]);
        choice = with_rerouting.map(|choice| FenceChoice { rerouted_moves, ..choice }).or(choice);
    }
    choice.or_else(|obstacle| choose_loose_fence(state, candidates, mv, later, policy, to).ok_or(obstacle))
}

/// The fallback if no fence is small enough: accepts every node where the move serves its own goal. `to` is the rank
/// of the preferred destination.
fn choose_loose_fence(
    state: &SearchState,
    candidates: &CandidateNodes,
    mv: CandidateMove,
    later: &[CandidateMove],
    policy: DestinationPolicy,
    to: usize,
) -> Option<FenceChoice> {
    let moves = candidates.ranked.iter().map(|candidate| CandidateMove { to: candidate.node, ..mv });
    let acceptable = moves.map(|mv| state.serves_goal(mv, later)).collect_vec();
    let likeliest =
        acceptable.iter().position(|ok| *ok).filter(|rank| policy != DestinationPolicy::Fixed && *rank != to);
    let fence_for = |to| candidates.choose_fence(state, to, state.options.exact, |rank| acceptable[rank]).ok();
    let mut choice = likeliest.and_then(fence_for).or_else(|| fence_for(to))?;
    choice.odds.loose = true;
    Some(choice)
}

/// For each candidate, the gain of all the moves if the first is placed there. `None` means that some move would then
/// not be permitted.
fn gain_by_candidate(
    state: &mut SearchState,
    candidates: &CandidateNodes,
    mv: CandidateMove,
    later: &[CandidateMove],
) -> Vec<Option<Gain>> {
    let group = state.group_of(mv.alloc);
    let mut later_groups = later.iter().map(|next| state[next.alloc].group);
    let affects_later_moves = later_groups.any(|other| group.is_same_job(other) && state[other].has_cross_node_rules());
    let touched = later.iter().flat_map(|next| [next.to, state[next.alloc].source]).collect_vec();
    // The later moves gain the same for every node that none of them touches, so that is computed once.
    let mut later_gain = None;
    let total_gain = |to: NodeIx| {
        let first = CandidateMove { to, ..mv };
        if !state.destination_accepts(first) || (to != mv.to && state.has_gap(to)) {
            return None;
        }
        let own_gain = state.move_gain(mv.alloc, to);
        let mut replay =
            || state.try_then_undo(|state| state.apply_if_permitted([first].into_iter().chain(later.iter().copied())));
        if affects_later_moves || touched.contains(&to) {
            return replay();
        }
        let later_gain = *later_gain.get_or_insert_with(|| replay().map(|total| total - own_gain));
        Some(own_gain + later_gain?)
    };
    candidates.ranked.iter().map(|candidate| candidate.node).map(total_gain).collect()
}

/// For each of these nodes that the first move could use instead, returns later moves that compensate for that.
fn rerouted_moves_by_node(
    state: &mut SearchState,
    mv: CandidateMove,
    later: &[CandidateMove],
    nodes: impl Iterator<Item = NodeIx>,
    is_enough: impl Fn(Gain) -> bool + Copy,
) -> HashMap<NodeIx, Vec<CandidateMove>> {
    let mut search_count = 0;
    let reroute_for = |node: NodeIx| {
        let first = CandidateMove { to: node, ..mv };
        let displaced = later.iter().position(|next| next.to == node && !state.may_start_first(next.alloc));
        let is_promising = || state.move_gain(mv.alloc, node) > Gain::ZERO && state.serves_goal(first, later);
        if state.has_gap(node) || !state.destination_accepts(first) || !(displaced.is_some() || is_promising()) {
            return None;
        }
        // A later move that was going to this node takes the first move's destination instead.
        let mut moves = [&[first], later].concat();
        if let Some(displaced) = displaced {
            moves[displaced + 1].to = mv.to;
        }
        search_count += 1;
        let may_search = search_count <= MAX_REROUTE_SEARCHES;
        let (mut moves, gain) = reroute(state, moves, |index| may_search && index > 0, is_enough)?;
        is_enough(gain).then(|| (node, moves.split_off(1)))
    };
    nodes.filter_map(reroute_for).collect()
}
