//! Which nodes a move may land on.
//!
//! A node is acceptable if the moves after it can still be made, and gain as much, but for a
//! [`slack`] in balance. Where no fence is small enough for that, it is enough that the move serves
//! its own goal there.

use itertools::Itertools;

use super::Obstacle;
use super::board::{Board, Gain, Hop, POINT, SiteId};
use super::field::{Field, Route};
use crate::view::Goal;

/// How free the destination is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Aim {
    /// Among the nodes that gain most, or nearly, the one that Nomad likes best.
    Best,
    /// The planned node, unless the move cannot be steered there.
    Planned,
    Fixed,
    /// The planned node, with every rival fenced.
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
    let to = outcomes.iter().position(|outcome| aim == Aim::Best && will_do(*outcome)).unwrap_or(best);

    let hop = Hop { to: field.contenders[to].site, ..hop };
    let as_good = (0..outcomes.len())
        .map(|rank| will_do(outcomes[rank]) || will_do(exchanged(board, hop, later, field.contenders[rank].site)));
    let as_good = as_good.collect_vec();
    field.route(board, to, exact, |rank| as_good[rank]).or_else(|obstacle| {
        let serves =
            field.contenders.iter().map(|each| serves(board, Hop { to: each.site, ..hop }, later)).collect_vec();
        let likeliest = serves.iter().position(|serves| *serves).filter(|first| aim != Aim::Fixed && *first != to);
        let mut routes = likeliest.into_iter().chain([to]).map(|to| field.route(board, to, exact, |rank| serves[rank]));
        let mut route = routes.find_map(Result::ok).ok_or(obstacle)?;
        route.odds.loose = true;
        Ok(route)
    })
}

/// How much balance may be given up for a smaller fence. Without it, nodes of slightly different sizes
/// would all be rivals. It is less than being outside the band costs, so a plan that reaches it still does.
fn slack(board: &Board, hop: Hop, best: SiteId) -> i64 {
    match hop.goal {
        Goal::Coverage | Goal::Stacking | Goal::Drift => POINT - 1,
        Goal::Balance => (board.balancing(hop.tenant, best) / 10).clamp(0, POINT - 1),
        Goal::Pack => 0,
    }
}

/// Whether a move is permitted, and is worth making by itself.
pub fn serves(board: &Board, hop: Hop, later: &[Hop]) -> bool {
    let Hop { tenant, to, goal } = hop;
    let helps = match goal {
        Goal::Coverage | Goal::Drift => true,
        Goal::Stacking => board.effect(tenant, to)[goal] > 0,
        Goal::Balance => board.evens_load(tenant, to) && board.balancing(tenant, to) >= 0,
        Goal::Pack => board[to].work > 0 && later.iter().all(|next| board[next.tenant].home != to),
    };
    helps && !board.has_gap(to) && board.welcomes(hop)
}

/// For each contender, what all the moves gain if the first lands there. Unset if one is then not permitted.
fn outcomes(board: &mut Board, field: &Field, hop: Hop, later: &[Hop]) -> Vec<Option<Gain>> {
    let team = board.team_of(hop.tenant);
    let entangled = later.iter().map(|next| board[next.tenant].team).filter(|other| team.is_kin(*other));
    let entangled = entangled.into_iter().any(|other| board[other].reaches_across_nodes());
    let touched = later.iter().flat_map(|next| [next.to, board[next.tenant].home]).collect_vec();
    // The later moves go the same way for every site that none of them touches.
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

/// What all the moves gain if the first lands on `other`, and a later one takes its place.
fn exchanged(board: &mut Board, hop: Hop, later: &[Hop], other: SiteId) -> Option<Gain> {
    let partner = later.iter().position(|next| next.to == other).filter(|_| !board.has_gap(other))?;
    let rest = later
        .iter()
        .enumerate()
        .map(|(place, next)| if place == partner { Hop { to: hop.to, ..*next } } else { *next });
    board.suppose(|board| board.play([Hop { to: other, ..hop }].into_iter().chain(rest)))
}
