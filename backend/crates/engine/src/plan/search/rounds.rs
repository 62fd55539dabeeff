//! The planner's outer loop. Each round plans on the cluster that the earlier rounds would leave, until one finds no
//! move. Planning again after a run therefore finds nothing, unless it would move an allocation a second time.

use std::collections::{BTreeSet, HashMap, HashSet};

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_shared::domain::{Figures, Goal};
use plimsoll_shared::ids::AllocId;

use super::draft::{Draft, Leg};
use super::order::{order, trim};
use super::paper;
use crate::plan::explain::{account, shortcomings};
use crate::plan::placement::steering::Aim;
use crate::plan::state::{Board, Hop, TenantId};
use crate::plan::{EFFORT, Obstacle, Options, Proposal, Step, goals};

const ROUNDS: usize = 16;
/// A plan of up to this many moves is reordered and trimmed after each round.
const REARRANGED: usize = 128;
/// How many of a round's last moves may be dropped, one by one, so that the rest can be merged into the plan.
const DROPPED: usize = 8;

/// Plans for all goals together, so that `balance` and `pack` break ties for the higher goals, which saves moves. If
/// that used up capacity that a higher goal needed, it plans for the higher goals alone first.
pub fn plan(analysis: &Analysis, options: &Options) -> Proposal {
    let whole = rounds(analysis, options, &[]);
    let higher: BTreeSet<_> = whole.aims.goals.range(..Goal::Balance).copied().collect();
    let remaining = |proposal: &Proposal| {
        let [_, Figures { covered, expected, blocked, stacked, off_spread, drifted, .. }] = proposal.figures;
        let troubles = [expected.saturating_sub(covered), blocked.unwrap_or(0), stacked + off_spread, drifted];
        Goal::ALL.into_iter().zip(troubles).filter(|(goal, _)| higher.contains(goal)).collect_vec()
    };
    let is_met = remaining(&whole).iter().all(|(_, troubles)| *troubles == 0);
    if is_met || higher == whole.aims.goals || whole.steps.is_empty() || !whole.capped.is_disjoint(&higher) {
        return whole;
    }
    let first = rounds(analysis, &Options { goals: Some(higher.clone()), ..options.clone() }, &[]);
    let staged = (remaining(&first) < remaining(&whole)).then(|| rounds(analysis, options, &first.steps));
    staged.filter(|staged| remaining(staged) < remaining(&whole)).unwrap_or(whole)
}

fn rounds(analysis: &Analysis, options: &Options, opening: &[Step]) -> Proposal {
    let mut so_far = Draft::new(Board::new(analysis, options), options.max_moves, 0);
    let before = account::figures(&so_far.board);
    let opening = opening.iter().map(|step| step.hop(&so_far.board)).collect::<Option<Vec<_>>>();
    let opened = opening.filter(|hops| !hops.is_empty()).and_then(|hops| adopt(&mut so_far, hops));
    let (mut after, mut round) = (opened.unwrap_or_else(|| analysis.clone()), 0);
    loop {
        round += 1;
        so_far.board.draw_bands_after(so_far.legs.iter().map(|leg| leg.hop));
        let mut next = Draft::new(Board::new(&after, options), options.max_moves - so_far.legs.len(), EFFORT);
        let start = next.checkpoint();
        let open = goals::pursue(&mut next);
        let legs = next.rewind(start);
        let has_sequel = !legs.is_empty();
        if let Some(further) = (has_sequel && round < ROUNDS).then(|| extend(&mut so_far, &mut next, legs)).flatten() {
            after = further;
            continue;
        }
        let mut proposal = account::proposal(&mut so_far, [before, account::figures(&next.board)], after.clone());
        (proposal.shortcomings, proposal.capped) = (shortcomings::all(&mut next, open), next.capped);
        return Proposal { has_sequel, ..proposal };
    }
}

/// Adds a round's moves to the plan, whose state stays as it was at the start. An allocation that would move twice
/// goes straight to its final node. If that is not possible, the round is repeated with the moved allocations pinned.
fn extend(so_far: &mut Draft, next: &mut Draft, legs: Vec<Leg>) -> Option<Analysis> {
    let ids: HashMap<AllocId, TenantId> =
        so_far.board.tenants().map(|id| (so_far.board[id].alloc.id.clone(), id)).collect();
    let carried = |board: &Board, legs: Vec<Leg>| -> Option<Vec<Leg>> {
        let carry =
            |leg: Leg| Some(Leg { hop: Hop { tenant: *ids.get(&board[leg.hop.tenant].alloc.id)?, ..leg.hop }, ..leg });
        legs.into_iter().map(carry).collect()
    };
    let moved: HashSet<_> = so_far.legs.iter().map(|leg| leg.hop.tenant).collect();
    let mut legs = carried(&next.board, legs)?;
    if let Some(first) = legs.iter().position(|leg| moved.contains(&leg.hop.tenant)) {
        let mut lengths = (first + 1..=legs.len()).rev().take(DROPPED + 1);
        if let Some(after) = lengths.find_map(|length| merge(so_far, &legs[..length])) {
            return Some(after);
        }
        let start = next.checkpoint();
        for tenant in next.board.tenants() {
            if ids.get(&next.board[tenant].alloc.id).is_some_and(|old| moved.contains(old)) {
                next.board.pin(tenant, Obstacle::Moved);
            }
        }
        next.effort = EFFORT;
        goals::pursue(next);
        legs = next.rewind(start);
        legs = carried(&next.board, legs).filter(|legs| !legs.is_empty())?;
    }
    let hops = so_far.legs.iter().chain(&legs).map(|leg| leg.hop).collect_vec();
    let shorter = tidied(&mut so_far.board, &hops).filter(|tidy| tidy.len() < hops.len());
    shorter.and_then(|hops| adopt(so_far, hops)).or_else(|| {
        let after = paper::land(&mut so_far.board, hops)?;
        so_far.legs.extend(legs);
        Some(after)
    })
}

/// Merges each second move of an allocation into its first, if the plan then gains more.
fn merge(so_far: &mut Draft, legs: &[Leg]) -> Option<Analysis> {
    let (board, old) = (&mut so_far.board, so_far.legs.iter().map(|leg| leg.hop).collect_vec());
    let mut hops = old.clone();
    for Leg { hop, .. } in legs {
        match hops.iter_mut().find(|first| first.tenant == hop.tenant) {
            Some(first) => first.to = hop.to,
            None => hops.push(*hop),
        }
    }
    hops.retain(|hop| hop.to != board[hop.tenant].home);
    let hops = tidied(board, &hops).filter(|hops| board.worth(hops) > board.worth(&old))?;
    adopt(so_far, hops)
}

/// Puts the moves in a permitted order, and removes the unnecessary ones.
fn tidied(board: &mut Board, hops: &[Hop]) -> Option<Vec<Hop>> {
    let ordered = (hops.len() <= REARRANGED).then(|| order(board, hops, |_| true))??;
    Some(trim(board, ordered))
}

/// Makes these the plan's moves if each has a fence, and returns the cluster after them.
fn adopt(so_far: &mut Draft, hops: Vec<Hop>) -> Option<Analysis> {
    let start = so_far.checkpoint();
    let steered = so_far.commit(&hops, Aim::Fixed, |_| true);
    let legs = so_far.rewind(start);
    let after = steered.then(|| paper::land(&mut so_far.board, hops))??;
    so_far.legs = legs;
    Some(after)
}
