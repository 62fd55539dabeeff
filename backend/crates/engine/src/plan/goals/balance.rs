//! The goal `balance`: bring each node's load close to the average of its comparable nodes.
//!
//! If one fence can cover a set of comparable nodes, any allocation can be sent to any of them, and [`local_search`]
//! looks for the fewest moves. In a larger set, Nomad's scores decide where a replacement goes. Moves are then chosen
//! greedily, one at a time, from the fullest nodes.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use itertools::Itertools;
use plimsoll_shared::domain::Goal;

use super::local_search;
use crate::plan::placement::candidates::CandidateNodes;
use crate::plan::placement::destinations::{DestinationPolicy, choose_destination, serves_goal};
use crate::plan::search::draft::Draft;
use crate::plan::state::{AllocIx, CandidateMove, NodeIx, PERCENTAGE_POINT, SearchState};

const GOAL: Goal = Goal::Balance;
/// The local search tries every allocation on every node for each move, which is too slow for more nodes than this.
const MAX_LOCAL_SEARCH_NODES: usize = 128;
/// With more nodes than this, a move is judged on a sample of them, so that its cost stops growing.
const MAX_SCORED_NODES: usize = 1_024;
/// How many allocations of a node are tried. More are tried when only a few nodes are still imbalanced.
const MIN_TRIES_PER_NODE: usize = 4;
/// While more nodes than this are imbalanced, an allocation is only tried if it passes a quick precheck.
const MAX_NODES_WITHOUT_PRECHECK: usize = 32;
/// About how many nodes the precheck looks at.
const PRECHECK_SAMPLE_LIMIT: usize = 100;
/// After this many balanced nodes in a row had no useful move, the emptier ones are not tried as sources.
const MAX_FAILED_SOURCES: usize = 128;
/// Five percentage points of CPU plus five of memory.
const MIN_NOTICEABLE_GAIN: i64 = 10 * PERCENTAGE_POINT;

pub fn add_moves(draft: &mut Draft) {
    let peers = draft.state.load_ranges.comparable_sets.clone().into_iter();
    let worst_first = peers.sorted_by_cached_key(|sites| Reverse(total_imbalance(&draft.state, sites)));
    for sites in worst_first {
        if total_imbalance(&draft.state, &sites) == 0 || draft.capped_goals.contains(&GOAL) {
            continue;
        }
        let are_few = sites.len() <= MAX_LOCAL_SEARCH_NODES.min(draft.state.options.limits.max_fence.saturating_add(1));
        let start = draft.checkpoint();
        let before = sites.iter().map(|site| draft.state.imbalance(*site)).collect_vec();
        if !(are_few && add_local_search_moves(draft, &sites)) {
            while add_greedy_moves(draft, &sites) {}
        }
        // If the operator limited the moves or named them, even a small gain is wanted.
        let is_asked_for = draft.capped_goals.contains(&GOAL) || !draft.state.options.allow.is_empty();
        let helps = |(site, before): (&NodeIx, i64)| is_worth_a_restart(before, draft.state.imbalance(*site));
        if !is_asked_for && !sites.iter().zip(before).any(helps) {
            draft.rewind(start);
        }
    }
}

/// Whether a node loses a quarter of its imbalance, or at least [`MIN_NOTICEABLE_GAIN`].
fn is_worth_a_restart(excess_before: i64, excess_after: i64) -> bool {
    excess_before > 0 && excess_before - excess_after >= (excess_before / 4).min(MIN_NOTICEABLE_GAIN)
}

fn total_imbalance(board: &SearchState, sites: &[NodeIx]) -> i64 {
    sites.iter().map(|site| board.imbalance(*site)).sum()
}

/// Returns false if the moves of the local search cannot be fenced.
fn add_local_search_moves(draft: &mut Draft, sites: &[NodeIx]) -> bool {
    let mut hops = local_search::fewest_moves(&mut draft.state, sites);
    if hops.len() > draft.moves_left() {
        draft.capped_goals.insert(GOAL);
        hops.truncate(draft.moves_left());
        // Drop trailing moves that only prepare for a move that was cut off.
        let gains = draft.state.try_then_undo(|board| hops.iter().map(|hop| board.apply(*hop)[GOAL]).collect_vec());
        hops.truncate(gains.iter().rposition(|gain| *gain > 0).map_or(0, |last| last + 1));
    }
    let before = total_imbalance(&draft.state, sites);
    hops.is_empty() || draft.commit(&hops, DestinationPolicy::Best, |board| total_imbalance(board, sites) < before)
}

/// Makes one pass over the nodes, fullest first. Returns false if another pass would find no move.
fn add_greedy_moves(draft: &mut Draft, sites: &[NodeIx]) -> bool {
    let mut ranks = NodeRanking::default();
    sites.iter().for_each(|site| ranks.insert(&draft.state, *site));
    let outside = sites.iter().filter(|site| draft.state.imbalance(**site) > 0).count();
    let made = draft.moves.len();
    let mut refusals = 0;
    while let Some((is_above, _, source)) = ranks.all.pop_last() {
        let coldest = ranks.underloaded.first().map(|(_, site)| *site);
        if !is_above && (coldest.is_none() || refusals == MAX_FAILED_SOURCES) {
            break;
        }
        let board = &draft.state;
        let promise = |tenant: &AllocIx| {
            board.balance_gain_at_source(*tenant)
                + coldest.map_or(0, |site| board.balance_gain_at(site, board[*tenant].size).max(0))
        };
        let movers =
            board.movable_allocs(source, GOAL).into_iter().filter(|tenant| promise(tenant) >= PERCENTAGE_POINT);
        let movers = movers.sorted_by_cached_key(|tenant| Reverse(promise(tenant)));
        let movers = movers.unique_by(|tenant| board[*tenant].size.0).collect_vec();
        let movers = shortlist(&movers, MIN_TRIES_PER_NODE.max(MAX_NODES_WITHOUT_PRECHECK / outside.max(1)));
        let before = draft.checkpoint();
        if !movers.into_iter().any(|tenant| {
            (outside <= MAX_NODES_WITHOUT_PRECHECK || passes_precheck(&draft.state, tenant))
                && try_moving(draft, tenant)
        }) {
            refusals += usize::from(!is_above);
            continue;
        }
        refusals = 0;
        // The ranking holds the two nodes under their old loads, so the move is undone to remove them.
        for leg in draft.rewind(before) {
            if !draft.check_move_limit(GOAL) {
                return false;
            }
            let ends = [source, leg.candidate.to];
            ends.iter().for_each(|site| ranks.remove(&draft.state, *site));
            draft.push(leg);
            ends.iter().for_each(|site| ranks.insert(&draft.state, *site));
        }
    }
    draft.moves.len() > made
}

/// Picks allocations evenly from the largest gain to the smallest, because a small one suits more nodes.
fn shortlist(movers: &[AllocIx], tries: usize) -> Vec<AllocIx> {
    let places = (0..tries).map(|attempt| attempt * movers.len().saturating_sub(1) / (tries - 1)).dedup();
    places.filter_map(|place| movers.get(place).copied()).collect()
}

fn passes_precheck(board: &SearchState, alloc: AllocIx) -> bool {
    let sites = board.nodes().len();
    let fenced = if sites <= MAX_SCORED_NODES { board.options.limits.max_fence } else { 0 };
    let helps = |to| serves_goal(board, CandidateMove { alloc, to, goal: GOAL }, &[]);
    sites < 3 * PRECHECK_SAMPLE_LIMIT
        || CandidateNodes::sampled(board, alloc, sites / PRECHECK_SAMPLE_LIMIT).is_likely(fenced, helps)
}

/// Moves the allocation to the node that Nomad scores highest among those where the move is worth making.
fn try_moving(draft: &mut Draft, alloc: AllocIx) -> bool {
    let board = &mut draft.state;
    let field = CandidateNodes::sampled(board, alloc, board.nodes().len().div_ceil(MAX_SCORED_NODES));
    let hop = |rank: usize| CandidateMove { alloc, to: field.ranked[rank].node, goal: GOAL };
    let is_worthwhile = |rank: &usize| {
        let hop = hop(*rank);
        board.balance_gain(alloc, hop.to) >= PERCENTAGE_POINT && serves_goal(board, hop, &[]) && board.permits(hop)
    };
    let Some(best) = (0..field.ranked.len()).find(is_worthwhile) else { return false };
    // The fence with the most acceptable nodes is the cheapest to rule out, so it is tried first.
    let loosest = field.choose_fence(board, best, board.options.exact, |rank| serves_goal(board, hop(rank), &[]));
    let steered = loosest.and_then(|_| choose_destination(board, &field, hop(best), &[], DestinationPolicy::Fixed));
    draft.push_or_record_failure(hop(best), steered)
}

/// Comparable nodes, sorted by their deviation from the average in millionths.
#[derive(Default)]
struct NodeRanking {
    /// Every node. The flag says whether it is overloaded.
    all: BTreeSet<(bool, i64, NodeIx)>,
    /// The nodes whose load is below their range.
    underloaded: BTreeSet<(i64, NodeIx)>,
}

impl NodeRanking {
    fn insert(&mut self, board: &SearchState, site: NodeIx) {
        let Some((hot, cold)) = Self::keys(board, site) else { return };
        self.all.insert(hot);
        self.underloaded.extend(cold);
    }

    fn remove(&mut self, board: &SearchState, site: NodeIx) {
        let Some((hot, cold)) = Self::keys(board, site) else { return };
        self.all.remove(&hot);
        cold.iter().for_each(|key| _ = self.underloaded.remove(key));
    }

    #[expect(clippy::type_complexity, reason = "they are the keys of the two sets")]
    fn keys(board: &SearchState, site: NodeIx) -> Option<((bool, i64, NodeIx), Option<(i64, NodeIx)>)> {
        let band = board.load_ranges.of(site)?;
        let used = board[site].used;
        let [cpu, memory] = band.deviation(used).map(|share| (share * 1e6) as i64);
        Some(((band.is_above(used), cpu.max(memory), site), band.is_below(used).then_some((cpu.min(memory), site))))
    }
}
