//! Decides which destinations are acceptable for a move.
//!
//! A node is acceptable if the later moves can still be made, to other nodes if necessary, and gain as much. They may
//! give up a little balance: see [`balance_slack`]. If that needs too large a fence, any node where the move serves
//! its own goal is acceptable.

use std::collections::HashMap;

use itertools::Itertools;
use plimsoll_shared::domain::Goal;

use super::field::{Field, Route};
use crate::plan::Obstacle;
use crate::plan::reroute::reroute;
use crate::plan::state::{Board, Gain, Hop, POINT, SiteId};

/// For how many candidate nodes of one move a search for rerouted later moves is run.
const MOST_REROUTED: usize = 12;

/// How much freedom there is in choosing a move's destination.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Aim {
    /// Among the nodes with the best gain, or nearly, take the one that Nomad scores highest.
    Best,
    /// Take the planned node, unless there is no fence for it.
    Planned,
    /// Take the planned node. Other nodes that are as good stay unfenced.
    Fixed,
    /// Take the planned node, and fence every other candidate.
    Exact,
}

pub fn steer(board: &mut Board, field: &Field, hop: Hop, later: &[Hop], aim: Aim) -> Result<Route, Obstacle> {
    let planned = field.rank_of(hop.to).ok_or(Obstacle::NoDestination)?;
    if aim == Aim::Exact {
        return field.route(board, planned, true, |_| false);
    }
    let exact = board.options.exact;
    let is_sound = board.suppose(|board| board.play([hop].into_iter().chain(later.iter().copied()))).is_some();
    let later = if is_sound { later } else { &[] };
    let outcomes = outcomes(board, field, hop, later);
    let matches = |rank: usize| outcomes[rank].zip(outcomes[planned]).is_some_and(|(a, b)| a.matches(b));
    let rivals = (0..outcomes.len()).filter(|rank| aim == Aim::Best && matches(*rank));
    let best = rivals.rev().max_by_key(|rank| outcomes[*rank]).unwrap_or(planned);
    let mut bar = outcomes[best];
    bar.iter_mut()
        .filter(|_| !exact)
        .for_each(|bar| bar[Goal::Balance] -= slack(board, hop, field.contenders[best].site));
    let will_do = |outcome: Option<Gain>| outcome.zip(bar).is_some_and(|(outcome, bar)| outcome.matches(bar));
    let hop = Hop { to: field.contenders[best].site, ..hop };
    let route_among = |board: &Board, as_good: &[bool]| {
        let to = as_good.iter().position(|is_good| aim == Aim::Best && *is_good).unwrap_or(best);
        field.route(board, to, exact, |rank| as_good[rank])
    };
    let mut as_good = outcomes.iter().map(|outcome| will_do(*outcome)).collect_vec();
    let mut route = route_among(board, &as_good);
    if !exact && !later.is_empty() && !route.as_ref().is_ok_and(|route| route.fence.len() == 1) {
        let others = (0..outcomes.len()).filter(|rank| !as_good[*rank]).map(|rank| field.contenders[rank].site);
        let detours = detours(board, hop, later, others, |gain| will_do(Some(gain)));
        for (is_good, contender) in as_good.iter_mut().zip(&field.contenders) {
            *is_good |= detours.contains_key(&contender.site);
        }
        let wider = route_among(board, &as_good).map(|wider| Route { detours, ..wider });
        route = wider.or(route);
    }
    let to = outcomes.iter().position(|outcome| aim == Aim::Best && will_do(*outcome)).unwrap_or(best);
    route.or_else(|obstacle| {
        let serves =
            field.contenders.iter().map(|each| serves(board, Hop { to: each.site, ..hop }, later)).collect_vec();
        let likeliest = serves.iter().position(|serves| *serves).filter(|first| aim != Aim::Fixed && *first != to);
        let mut routes = likeliest.into_iter().chain([to]).map(|to| field.route(board, to, exact, |rank| serves[rank]));
        let mut route = routes.find_map(Result::ok).ok_or(obstacle)?;
        route.odds.loose = true;
        Ok(route)
    })
}

/// How much balance may be given up for a smaller fence. Without this, nodes of slightly different sizes would all
/// have to be fenced. It is less than the cost of an imbalanced node, so a plan that balances every node still does.
fn slack(board: &Board, hop: Hop, best: SiteId) -> i64 {
    match hop.goal {
        Goal::Coverage | Goal::Unblock | Goal::Stacking | Goal::Drift => POINT - 1,
        Goal::Balance => (board.balancing(hop.tenant, best) / 10).clamp(0, POINT - 1),
        Goal::Pack => 0,
    }
}

/// Whether the destination accepts the move, and the move helps its goal by itself.
pub fn serves(board: &Board, hop: Hop, later: &[Hop]) -> bool {
    let Hop { tenant, to, goal } = hop;
    let helps = match goal {
        Goal::Coverage | Goal::Unblock | Goal::Drift => true,
        Goal::Stacking => board.effect(tenant, to)[goal] > 0,
        Goal::Balance => board.evens_load(tenant, to) && board.balancing(tenant, to) >= 0,
        Goal::Pack => board[to].stays_in_use() && later.iter().all(|next| board[next.tenant].home != to),
    };
    helps && !board.has_gap(to) && board.welcomes(hop)
}

/// For each candidate, the gain of all the moves if the first is placed there. `None` means that some move would then
/// not be permitted.
fn outcomes(board: &mut Board, field: &Field, hop: Hop, later: &[Hop]) -> Vec<Option<Gain>> {
    let team = board.team_of(hop.tenant);
    let entangled = later.iter().map(|next| board[next.tenant].team).filter(|other| team.is_kin(*other));
    let entangled = entangled.into_iter().any(|other| board[other].reaches_across_nodes());
    let touched = later.iter().flat_map(|next| [next.to, board[next.tenant].home]).collect_vec();
    // The later moves gain the same for every node that none of them touches, so that is computed once.
    let mut rest = None;
    let outcome = |to: SiteId| {
        let first = Hop { to, ..hop };
        if !board.welcomes(first) || (to != hop.to && board.has_gap(to)) {
            return None;
        }
        let own = board.effect(hop.tenant, to);
        let mut replay = || board.suppose(|board| board.play([first].into_iter().chain(later.iter().copied())));
        if entangled || touched.contains(&to) {
            return replay();
        }
        rest.get_or_insert_with(|| replay().map(|all| all - own)).map(|rest| own + rest)
    };
    field.contenders.iter().map(|contender| contender.site).map(outcome).collect()
}

/// For each of these nodes that the first move could use instead, returns later moves that compensate for that.
fn detours(
    board: &mut Board,
    hop: Hop,
    later: &[Hop],
    sites: impl Iterator<Item = SiteId>,
    is_enough: impl Fn(Gain) -> bool + Copy,
) -> HashMap<SiteId, Vec<Hop>> {
    let mut searches = 0..MOST_REROUTED;
    let detour = |site: SiteId| {
        let first = Hop { to: site, ..hop };
        let partner = later.iter().position(|next| next.to == site);
        let is_promising = || board.effect(hop.tenant, site) > Gain::NONE && serves(board, first, later);
        if board.has_gap(site) || !board.welcomes(first) || !(partner.is_some() || is_promising()) {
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
