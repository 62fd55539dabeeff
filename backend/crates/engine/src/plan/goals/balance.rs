//! The goal `balance`: bring each node's load close to the average of its comparable nodes.
//!
//! If one fence can cover a set of comparable nodes, any allocation can be sent to any of them, and [`local_search`]
//! looks for the fewest moves. In a larger set, Nomad's scores decide where a replacement goes. Moves are then chosen
//! greedily, one at a time, from the fullest nodes.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use itertools::Itertools;
use plimsoll_shared::domain::Goal;

use super::leveller;
use crate::plan::placement::field::Field;
use crate::plan::placement::steering::{Aim, serves, steer};
use crate::plan::search::draft::Draft;
use crate::plan::state::{Board, Hop, POINT, SiteId, TenantId};

const GOAL: Goal = Goal::Balance;
/// The local search tries every allocation on every node for each move, which is too slow for more nodes than this.
const MOST_LEVELLED: usize = 128;
/// With more nodes than this, a move is judged on a sample of them, so that its cost stops growing.
const SAMPLE: usize = 1_024;
/// How many allocations of a node are tried. More are tried when only a few nodes are still imbalanced.
const TRIES: usize = 4;
/// While more nodes than this are imbalanced, an allocation is only tried if it passes a quick precheck.
const FEW: usize = 32;
/// About how many nodes the precheck looks at.
const GLANCE: usize = 100;
/// After this many balanced nodes in a row had no useful move, the emptier ones are not tried as sources.
const PATIENCE: usize = 128;
/// Five percentage points of CPU plus five of memory.
const NOTICEABLE: i64 = 10 * POINT;

pub fn pursue(draft: &mut Draft) {
    let peers = draft.board.bands.peers.clone().into_iter();
    let worst_first = peers.sorted_by_cached_key(|sites| Reverse(excess(&draft.board, sites)));
    for sites in worst_first {
        if excess(&draft.board, &sites) == 0 || draft.capped.contains(&GOAL) {
            continue;
        }
        let are_few = sites.len() <= MOST_LEVELLED.min(draft.board.options.limits.max_fence.saturating_add(1));
        let (start, before) = (draft.checkpoint(), sites.iter().map(|site| draft.board.excess(*site)).collect_vec());
        if !(are_few && level(draft, &sites)) {
            while shed(draft, &sites) {}
        }
        // If the operator limited the moves or named them, even a small gain is wanted.
        let is_asked_for = draft.capped.contains(&GOAL) || !draft.board.options.allow.is_empty();
        let helps = |(site, before): (&SiteId, i64)| is_worth_a_restart(before, draft.board.excess(*site));
        if !is_asked_for && !sites.iter().zip(before).any(helps) {
            draft.rewind(start);
        }
    }
}

/// Whether a node loses a quarter of its imbalance, or at least [`MIN_NOTICEABLE_GAIN`].
fn is_worth_a_restart(excess_before: i64, excess_after: i64) -> bool {
    excess_before > 0 && excess_before - excess_after >= (excess_before / 4).min(NOTICEABLE)
}

fn excess(board: &Board, sites: &[SiteId]) -> i64 {
    sites.iter().map(|site| board.excess(*site)).sum()
}

/// Returns false if the moves of the local search cannot be fenced.
fn level(draft: &mut Draft, sites: &[SiteId]) -> bool {
    let mut hops = leveller::fewest_moves(&mut draft.board, sites);
    if hops.len() > draft.moves_left() {
        draft.capped.insert(GOAL);
        hops.truncate(draft.moves_left());
        // Drop trailing moves that only prepare for a move that was cut off.
        let gains = draft.board.suppose(|board| hops.iter().map(|hop| board.make(*hop)[GOAL]).collect_vec());
        hops.truncate(gains.iter().rposition(|gain| *gain > 0).map_or(0, |last| last + 1));
    }
    let before = excess(&draft.board, sites);
    hops.is_empty() || draft.commit(&hops, Aim::Best, |board| excess(board, sites) < before)
}

/// Makes one pass over the nodes, fullest first. Returns false if another pass would find no move.
fn shed(draft: &mut Draft, sites: &[SiteId]) -> bool {
    let mut ranks = Ranks::default();
    sites.iter().for_each(|site| ranks.enter(&draft.board, *site));
    let outside = sites.iter().filter(|site| draft.board.excess(**site) > 0).count();
    let (made, mut refusals) = (draft.legs.len(), 0);
    while let Some((is_above, _, source)) = ranks.hot.pop_last() {
        let coldest = ranks.cold.first().map(|(_, site)| *site);
        if !is_above && (coldest.is_none() || refusals == PATIENCE) {
            break;
        }
        let board = &draft.board;
        let promise = |tenant: &TenantId| {
            board.relief_without(*tenant) + coldest.map_or(0, |site| board.relief(site, board[*tenant].size).max(0))
        };
        let movers = board.movers(source, GOAL).into_iter().filter(|tenant| promise(tenant) >= POINT);
        let movers = movers.sorted_by_cached_key(|tenant| Reverse(promise(tenant)));
        let movers = movers.unique_by(|tenant| board[*tenant].size.0).collect_vec();
        let movers = shortlist(&movers, TRIES.max(FEW / outside.max(1)));
        let before = draft.checkpoint();
        if !movers.into_iter().any(|tenant| (outside <= FEW || is_hopeful(&draft.board, tenant)) && send(draft, tenant))
        {
            refusals += usize::from(!is_above);
            continue;
        }
        refusals = 0;
        // The ranking holds the two nodes under their old loads, so the move is undone to remove them.
        for leg in draft.rewind(before) {
            if !draft.affords_a_move(GOAL) {
                return false;
            }
            let ends = [source, leg.hop.to];
            ends.iter().for_each(|site| ranks.leave(&draft.board, *site));
            draft.take(leg);
            ends.iter().for_each(|site| ranks.enter(&draft.board, *site));
        }
    }
    draft.legs.len() > made
}

/// Picks allocations evenly from the largest gain to the smallest, because a small one suits more nodes.
fn shortlist(movers: &[TenantId], tries: usize) -> Vec<TenantId> {
    let places = (0..tries).map(|attempt| attempt * movers.len().saturating_sub(1) / (tries - 1)).dedup();
    places.filter_map(|place| movers.get(place).copied()).collect()
}

fn is_hopeful(board: &Board, tenant: TenantId) -> bool {
    let sites = board.sites().len();
    let fenced = if sites <= SAMPLE { board.options.limits.max_fence } else { 0 };
    let helps = |to| serves(board, Hop { tenant, to, goal: GOAL }, &[]);
    sites < 3 * GLANCE || Field::sampled(board, tenant, sites / GLANCE).is_likely(fenced, helps)
}

/// Moves the allocation to the node that Nomad scores highest among those where the move is worth making.
fn send(draft: &mut Draft, tenant: TenantId) -> bool {
    let board = &mut draft.board;
    let field = Field::sampled(board, tenant, board.sites().len().div_ceil(SAMPLE));
    let hop = |rank: usize| Hop { tenant, to: field.contenders[rank].site, goal: GOAL };
    let is_worthwhile = |rank: &usize| {
        let hop = hop(*rank);
        board.balancing(tenant, hop.to) >= POINT && serves(board, hop, &[]) && board.permits(hop)
    };
    let Some(best) = (0..field.contenders.len()).find(is_worthwhile) else { return false };
    // The fence with the most acceptable nodes is the cheapest to rule out, so it is tried first.
    let loosest = field.route(board, best, board.options.exact, |rank| serves(board, hop(rank), &[]));
    let steered = loosest.and_then(|_| steer(board, &field, hop(best), &[], Aim::Fixed));
    draft.settle(hop(best), steered)
}

/// Comparable nodes, sorted by their deviation from the average in millionths.
#[derive(Default)]
struct Ranks {
    /// Every node. The flag says whether it is overloaded.
    hot: BTreeSet<(bool, i64, SiteId)>,
    /// The nodes whose load is below their range.
    cold: BTreeSet<(i64, SiteId)>,
}

impl Ranks {
    fn enter(&mut self, board: &Board, site: SiteId) {
        let Some((hot, cold)) = Self::keys(board, site) else { return };
        self.hot.insert(hot);
        self.cold.extend(cold);
    }

    fn leave(&mut self, board: &Board, site: SiteId) {
        let Some((hot, cold)) = Self::keys(board, site) else { return };
        self.hot.remove(&hot);
        cold.iter().for_each(|key| _ = self.cold.remove(key));
    }

    #[expect(clippy::type_complexity, reason = "they are the keys of the two sets")]
    fn keys(board: &Board, site: SiteId) -> Option<((bool, i64, SiteId), Option<(i64, SiteId)>)> {
        let (band, used) = (board.bands.of(site)?, board[site].used);
        let [cpu, memory] = band.deviation(used).map(|share| (share * 1e6) as i64);
        Some(((band.is_above(used), cpu.max(memory), site), band.is_below(used).then_some((cpu.min(memory), site))))
    }
}
