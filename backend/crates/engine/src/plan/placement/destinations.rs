//! Decides which destinations are acceptable for a move.
//!
//! A node is acceptable if the later moves can still be made, to other nodes if necessary, and gain as much. They may
//! give up a little balance: see [`balance_slack`]. If that needs too large a fence, any node where the move serves
//! its own goal is acceptable.

use std::collections::HashMap;

use itertools::Itertools;
use plimsoll_shared::domain::Goal;

use super::candidates::{CandidateNodes, FenceChoice};
use crate::plan::Obstacle;
use crate::plan::reroute::reroute;
use crate::plan::state::{CandidateMove, Gain, NodeIx, PERCENTAGE_POINT, SearchState};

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

pub fn choose_destination(
    board: &mut SearchState,
    field: &CandidateNodes,
    hop: CandidateMove,
    later: &[CandidateMove],
    aim: DestinationPolicy,
) -> Result<FenceChoice, Obstacle> {
    let planned = field.rank_of(hop.to).ok_or(Obstacle::NoDestination)?;
    if aim == DestinationPolicy::Exact {
        return field.choose_fence(board, planned, true, |_| false);
    }
    let exact = board.options.exact;
    let is_sound =
        board.try_then_undo(|board| board.apply_if_permitted([hop].into_iter().chain(later.iter().copied()))).is_some();
    let later = if is_sound { later } else { &[] };
    let outcomes = gain_by_candidate(board, field, hop, later);
    let matches = |rank: usize| outcomes[rank].zip(outcomes[planned]).is_some_and(|(a, b)| a.is_at_least(b));
    let rivals = (0..outcomes.len()).filter(|rank| aim == DestinationPolicy::Best && matches(*rank));
    let best = rivals.rev().max_by_key(|rank| outcomes[*rank]).unwrap_or(planned);
    let mut bar = outcomes[best];
    bar.iter_mut()
        .filter(|_| !exact)
        .for_each(|bar| bar[Goal::Balance] -= balance_slack(board, hop, field.ranked[best].node));
    let will_do = |outcome: Option<Gain>| outcome.zip(bar).is_some_and(|(outcome, bar)| outcome.is_at_least(bar));
    let hop = CandidateMove { to: field.ranked[best].node, ..hop };
    let route_among = |board: &SearchState, as_good: &[bool]| {
        let to = as_good.iter().position(|is_good| aim == DestinationPolicy::Best && *is_good).unwrap_or(best);
        field.choose_fence(board, to, exact, |rank| as_good[rank])
    };
    let mut as_good = outcomes.iter().map(|outcome| will_do(*outcome)).collect_vec();
    let mut route = route_among(board, &as_good);
    if !exact && !later.is_empty() && !route.as_ref().is_ok_and(|route| route.fence.len() == 1) {
        let others = (0..outcomes.len()).filter(|rank| !as_good[*rank]).map(|rank| field.ranked[rank].node);
        let rerouted_moves = rerouted_moves_by_node(board, hop, later, others, |gain| will_do(Some(gain)));
        for (is_good, contender) in as_good.iter_mut().zip(&field.ranked) {
            *is_good |= rerouted_moves.contains_key(&contender.node);
        }
        let wider = route_among(board, &as_good).map(|wider| FenceChoice { rerouted_moves, ..wider });
        route = wider.or(route);
    }
    let to = outcomes.iter().position(|outcome| aim == DestinationPolicy::Best && will_do(*outcome)).unwrap_or(best);
    route.or_else(|obstacle| {
        let serves = field
            .ranked
            .iter()
            .map(|each| serves_goal(board, CandidateMove { to: each.node, ..hop }, later))
            .collect_vec();
        let likeliest =
            serves.iter().position(|serves| *serves).filter(|first| aim != DestinationPolicy::Fixed && *first != to);
        let mut routes =
            likeliest.into_iter().chain([to]).map(|to| field.choose_fence(board, to, exact, |rank| serves[rank]));
        let mut route = routes.find_map(Result::ok).ok_or(obstacle)?;
        route.odds.loose = true;
        Ok(route)
    })
}

/// How much balance may be given up for a smaller fence. Without this, nodes of slightly different sizes would all
/// have to be fenced. It is less than the cost of an imbalanced node, so a plan that balances every node still does.
fn balance_slack(board: &SearchState, hop: CandidateMove, best: NodeIx) -> i64 {
    match hop.goal {
        Goal::Coverage | Goal::Unblock | Goal::Stacking | Goal::Drift => PERCENTAGE_POINT - 1,
        Goal::Balance => (board.balance_gain(hop.alloc, best) / 10).clamp(0, PERCENTAGE_POINT - 1),
        Goal::Pack => 0,
    }
}

/// Whether the destination accepts the move, and the move helps its goal by itself.
pub fn serves_goal(board: &SearchState, hop: CandidateMove, later: &[CandidateMove]) -> bool {
    let CandidateMove { alloc, to, goal } = hop;
    let helps = match goal {
        Goal::Coverage | Goal::Unblock | Goal::Drift => true,
        Goal::Stacking => board.move_gain(alloc, to)[goal] > 0,
        Goal::Balance => board.moves_towards_average(alloc, to) && board.balance_gain(alloc, to) >= 0,
        Goal::Pack => board[to].stays_in_use() && later.iter().all(|next| board[next.alloc].source != to),
    };
    helps && !board.has_gap(to) && board.destination_accepts(hop)
}

/// For each candidate, the gain of all the moves if the first is placed there. `None` means that some move would then
/// not be permitted.
fn gain_by_candidate(
    board: &mut SearchState,
    field: &CandidateNodes,
    hop: CandidateMove,
    later: &[CandidateMove],
) -> Vec<Option<Gain>> {
    let team = board.group_of(hop.alloc);
    let entangled = later.iter().map(|next| board[next.alloc].group).filter(|other| team.is_same_job(*other));
    let entangled = entangled.into_iter().any(|other| board[other].has_cross_node_rules());
    let touched = later.iter().flat_map(|next| [next.to, board[next.alloc].source]).collect_vec();
    // The later moves gain the same for every node that none of them touches, so that is computed once.
    let mut rest = None;
    let outcome = |to: NodeIx| {
        let first = CandidateMove { to, ..hop };
        if !board.destination_accepts(first) || (to != hop.to && board.has_gap(to)) {
            return None;
        }
        let own = board.move_gain(hop.alloc, to);
        let mut replay =
            || board.try_then_undo(|board| board.apply_if_permitted([first].into_iter().chain(later.iter().copied())));
        if entangled || touched.contains(&to) {
            return replay();
        }
        rest.get_or_insert_with(|| replay().map(|all| all - own)).map(|rest| own + rest)
    };
    field.ranked.iter().map(|contender| contender.node).map(outcome).collect()
}

/// For each of these nodes that the first move could use instead, returns later moves that compensate for that.
fn rerouted_moves_by_node(
    board: &mut SearchState,
    hop: CandidateMove,
    later: &[CandidateMove],
    sites: impl Iterator<Item = NodeIx>,
    is_enough: impl Fn(Gain) -> bool + Copy,
) -> HashMap<NodeIx, Vec<CandidateMove>> {
    let mut searches = 0..MAX_REROUTE_SEARCHES;
    let detour = |site: NodeIx| {
        let first = CandidateMove { to: site, ..hop };
        let partner = later.iter().position(|next| next.to == site);
        let is_promising = || board.move_gain(hop.alloc, site) > Gain::ZERO && serves_goal(board, first, later);
        if board.has_gap(site) || !board.destination_accepts(first) || !(partner.is_some() || is_promising()) {
            return None;
        }
        // A later move that was going to this node takes the first move's destination instead.
        let mut hops = [&[first], later].concat();
        partner.iter().for_each(|partner| hops[partner + 1].to = hop.to);
        let may_search = searches.next().is_some();
        let (mut hops, gain) = reroute(board, hops, |place| may_search && place > 0, is_enough)?;
        is_enough(gain).then(|| (site, hops.split_off(1)))
    };
    sites.filter_map(detour).collect()
}
