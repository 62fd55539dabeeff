//! Balances a large set of comparable nodes one move at a time, starting from the fullest node.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use itertools::Itertools;

use super::{GOAL, can_start_first};
use crate::plan::draft_move::DraftMove;
use crate::plan::search::draft::Draft;
use crate::plan::state::{AllocIx, CandidateMove, NodeIx, PERCENTAGE_POINT, SearchState};
use crate::plan::stop_first::{CandidateNodes, DestinationPolicy, choose_destination};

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

/// Makes one pass over the nodes, fullest first. Returns false if another pass would find no move.
pub fn add_moves(draft: &mut Draft, nodes: &[NodeIx]) -> bool {
    let mut ranking = NodeRanking::default();
    nodes.iter().for_each(|node| ranking.insert(&draft.state, *node));
    let imbalanced_count = nodes.iter().filter(|node| draft.state.imbalance(**node) > 0).count();
    let needs_precheck = imbalanced_count > MAX_NODES_WITHOUT_PRECHECK;
    let tries = MIN_TRIES_PER_NODE.max(MAX_NODES_WITHOUT_PRECHECK / imbalanced_count.max(1));
    let moves_before = draft.moves.len();
    let mut failed_sources = 0;
    while let Some((is_overloaded, _, source)) = ranking.all.pop_last() {
        let emptiest = ranking.underloaded.first().map(|(_, node)| *node);
        if !is_overloaded && (emptiest.is_none() || failed_sources == MAX_FAILED_SOURCES) {
            break;
        }
        let before = draft.checkpoint();
        let moved = allocs_to_try(&draft.state, source, emptiest, tries).into_iter().any(|alloc| {
            try_starting_first(draft, alloc, nodes)
                || (draft.state[alloc].methods.stop_first
                    && (!needs_precheck || passes_precheck(&draft.state, alloc))
                    && try_stopping_first(draft, alloc))
        });
        if !moved {
            failed_sources += usize::from(!is_overloaded);
            continue;
        }
        failed_sources = 0;
        // The ranking holds the two nodes under their old loads, so the move is undone to remove them.
        for drafted in draft.rewind(before) {
            if !draft.check_move_limit(GOAL) {
                return false;
            }
            let ends = [source, drafted.candidate.to];
            ends.iter().for_each(|node| ranking.remove(&draft.state, *node));
            draft.push(drafted);
            ends.iter().for_each(|node| ranking.insert(&draft.state, *node));
        }
    }
    draft.moves.len() > moves_before
}

/// Picks up to `tries` allocations of different sizes to move off `source`. They are picked evenly from the largest
/// possible gain to the smallest, because a small allocation suits more nodes.
fn allocs_to_try(state: &SearchState, source: NodeIx, emptiest: Option<NodeIx>, tries: usize) -> Vec<AllocIx> {
    let best_gain = |alloc: &AllocIx| {
        let at_destination = emptiest.map_or(0, |node| state.balance_gain_at(node, state[*alloc].size).max(0));
        state.balance_gain_at_source(*alloc) + at_destination
    };
    let by_gain = state
        .movable_allocs(source, GOAL)
        .into_iter()
        .filter(|alloc| best_gain(alloc) >= PERCENTAGE_POINT)
        .sorted_by_cached_key(|alloc| Reverse(best_gain(alloc)))
        .unique_by(|alloc| state[*alloc].size.0)
        .collect_vec();
    let indexes = (0..tries).map(|attempt| attempt * by_gain.len().saturating_sub(1) / (tries - 1)).dedup();
    indexes.filter_map(|index| by_gain.get(index).copied()).collect()
}

/// Estimates from a small sample of nodes whether a fence could get the allocation to a node where it helps.
fn passes_precheck(state: &SearchState, alloc: AllocIx) -> bool {
    let node_count = state.nodes().len();
    if node_count < 3 * PRECHECK_SAMPLE_LIMIT {
        return true;
    }
    let fence_size = if node_count <= MAX_SCORED_NODES { state.options.limits.max_fence } else { 0 };
    let helps = |to| state.serves_goal(CandidateMove { alloc, to, goal: GOAL }, &[]);
    CandidateNodes::sampled(state, alloc, node_count / PRECHECK_SAMPLE_LIMIT).is_likely(fence_size, helps)
}

/// Moves the allocation start-first to the node where it gains most.
fn try_starting_first(draft: &mut Draft, alloc: AllocIx, nodes: &[NodeIx]) -> bool {
    let state = &draft.state;
    if !state.may_start_first(alloc) {
        return false;
    }
    let at_source = state.balance_gain_at_source(alloc);
    let size = state[alloc].size;
    let rank = |to: NodeIx| {
        let gain = at_source + state.balance_gain_at(to, size);
        let range = state.load_ranges.of(to).filter(|_| gain >= PERCENTAGE_POINT)?;
        let evenness =
            range.squared_deviation(state[to].allocated) - range.squared_deviation(state[to].allocated + size);
        Some((gain, (evenness * 1e9) as i64, Reverse(to)))
    };
    let mut best_first: BinaryHeap<_> = nodes.iter().copied().filter_map(rank).collect();
    let mut moves =
        std::iter::from_fn(|| best_first.pop()).map(|(.., Reverse(to))| CandidateMove { alloc, to, goal: GOAL });
    let found = moves.find(|mv| state.serves_goal(*mv, &[]) && can_start_first(state, *mv));
    found.map(|mv| draft.push(DraftMove::start_first(mv))).is_some()
}

/// Moves the allocation to the node that Nomad scores highest among those where the move is worth making.
fn try_stopping_first(draft: &mut Draft, alloc: AllocIx) -> bool {
    let state = &mut draft.state;
    let candidates = CandidateNodes::sampled(state, alloc, state.nodes().len().div_ceil(MAX_SCORED_NODES));
    let move_to = |rank: usize| CandidateMove { alloc, to: candidates.ranked[rank].node, goal: GOAL };
    let is_worthwhile = |rank: &usize| {
        let mv = move_to(*rank);
        state.balance_gain(alloc, mv.to) >= PERCENTAGE_POINT && state.serves_goal(mv, &[]) && state.permits(mv)
    };
    let Some(best) = (0..candidates.ranked.len()).find(is_worthwhile) else { return false };
    // The fence with the most acceptable nodes is the cheapest to rule out, so it is tried first.
    let loosest =
        candidates.choose_fence(state, best, state.options.exact, |rank| state.serves_goal(move_to(rank), &[]));
    let mv = move_to(best);
    let choice = loosest.and_then(|_| choose_destination(state, &candidates, mv, &[], DestinationPolicy::Fixed));
    draft.push_or_record_failure(alloc, choice.map(|choice| choice.into_move(mv)))
}

/// Comparable nodes, sorted by their deviation from the average in millionths.
#[derive(Default)]
struct NodeRanking {
    all: BTreeSet<LoadKey>,
    underloaded: BTreeSet<UnderloadKey>,
}

/// Whether a node is overloaded, its deviation in its fuller resource, and the node.
type LoadKey = (bool, i64, NodeIx);

/// An underloaded node's deviation in its emptier resource, and the node.
type UnderloadKey = (i64, NodeIx);

impl NodeRanking {
    fn insert(&mut self, state: &SearchState, node: NodeIx) {
        let Some((load, underload)) = Self::keys(state, node) else { return };
        self.all.insert(load);
        self.underloaded.extend(underload);
    }

    fn remove(&mut self, state: &SearchState, node: NodeIx) {
        let Some((load, underload)) = Self::keys(state, node) else { return };
        self.all.remove(&load);
        if let Some(underload) = underload {
            self.underloaded.remove(&underload);
        }
    }

    fn keys(state: &SearchState, node: NodeIx) -> Option<(LoadKey, Option<UnderloadKey>)> {
        let range = state.load_ranges.of(node)?;
        let allocated = state[node].allocated;
        let [cpu, memory] = range.deviation(allocated).map(|share| (share * 1e6) as i64);
        let load = (range.is_above(allocated), cpu.max(memory), node);
        let underload = range.is_below(allocated).then_some((cpu.min(memory), node));
        Some((load, underload))
    }
}
