//! Plans again on the cluster that the plan so far would leave, until that finds nothing. So a plan
//! that has landed as previewed is followed by none.

use std::collections::HashMap;

use itertools::Itertools;

use super::board::{Board, Hop, TenantId};
use super::draft::{Draft, Leg};
use super::order::{order, trim};
use super::steering::Aim;
use super::{EFFORT, Obstacle, Options, Proposal, account, goals, paper, shortcomings};
use crate::analysis::Analysis;
use crate::names::AllocId;

const ROUNDS: usize = 12;
/// A plan of up to this many moves is rearranged as a whole.
const REARRANGED: usize = 128;

pub fn plan(analysis: &Analysis, options: &Options) -> Proposal {
    let mut so_far = Draft::new(Board::new(analysis, options), options.max_moves, 0);
    let (mut after, mut round) = (analysis.clone(), 0);
    loop {
        round += 1;
        let mut next = Draft::new(Board::new(&after, options), options.max_moves - so_far.legs.len(), EFFORT);
        let start = next.checkpoint();
        let open = goals::pursue(&mut next);
        let legs = next.rewind(start);
        let has_sequel = !legs.is_empty();
        if let Some(further) = (has_sequel && round < ROUNDS).then(|| extend(&mut so_far, &mut next, legs)).flatten() {
            after = further;
            continue;
        }
        let mut proposal = account::proposal(&mut so_far, &next.board, after.clone());
        (proposal.shortcomings, proposal.capped) = (shortcomings::all(&mut next, open), next.capped);
        return Proposal { has_sequel, ..proposal };
    }
}

/// Adds a round's moves to the plan, whose board stays as it was at the start. An allocation that
/// they would move a second time goes to its last node at once; failing that, the round is done
/// again without it.
fn extend(so_far: &mut Draft, next: &mut Draft, legs: Vec<Leg>) -> Option<Analysis> {
    let ids: HashMap<AllocId, TenantId> =
        so_far.board.tenants().map(|id| (so_far.board[id].alloc.id.clone(), id)).collect();
    let carried = |board: &Board, legs: Vec<Leg>| -> Option<Vec<Leg>> {
        let carry =
            |leg: Leg| Some(Leg { hop: Hop { tenant: *ids.get(&board[leg.hop.tenant].alloc.id)?, ..leg.hop }, ..leg });
        legs.into_iter().map(carry).collect()
    };
    let moved: HashMap<_, _> = so_far.legs.iter().enumerate().map(|(place, leg)| (leg.hop.tenant, place)).collect();
    let mut legs = carried(&next.board, legs)?;
    if legs.iter().any(|leg| moved.contains_key(&leg.hop.tenant)) {
        let mut hops = so_far.legs.iter().map(|leg| leg.hop).collect_vec();
        for Leg { hop, .. } in &legs {
            match moved.get(&hop.tenant) {
                Some(place) => hops[*place].to = hop.to,
                None => hops.push(*hop),
            }
        }
        hops.retain(|hop| hop.to != so_far.board[hop.tenant].home);
        if let Some(after) = rearrange(so_far, &hops, true) {
            return Some(after);
        }
        let start = next.checkpoint();
        for tenant in next.board.tenants() {
            if ids.get(&next.board[tenant].alloc.id).is_some_and(|old| moved.contains_key(old)) {
                next.board.pin(tenant, Obstacle::Moved);
            }
        }
        next.effort = EFFORT;
        goals::pursue(next);
        legs = next.rewind(start);
        legs = carried(&next.board, legs).filter(|legs| !legs.is_empty())?;
    }
    let hops = so_far.legs.iter().chain(&legs).map(|leg| leg.hop).collect_vec();
    rearrange(so_far, &hops, false).or_else(|| {
        let after = paper::land(&mut so_far.board, hops)?;
        so_far.legs.extend(legs);
        Some(after)
    })
}

/// Makes these the plan's moves, less the needless ones. Unless they are `new`, it gives up if none
/// is needless.
fn rearrange(so_far: &mut Draft, hops: &[Hop], new: bool) -> Option<Analysis> {
    let ordered = (hops.len() <= REARRANGED).then(|| order(&mut so_far.board, hops, |_| true))??;
    let trimmed = trim(&mut so_far.board, ordered);
    if !new && trimmed.len() == hops.len() {
        return None;
    }
    let start = so_far.checkpoint();
    let steered = so_far.commit(&trimmed, Aim::Fixed, |_| true);
    let legs = so_far.rewind(start);
    let after = paper::land(&mut so_far.board, trimmed).filter(|_| steered)?;
    so_far.legs = legs;
    Some(after)
}
