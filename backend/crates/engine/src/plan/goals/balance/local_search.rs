//! A local search for the fewest moves that balance a few dozen comparable nodes.
//!
//! A greedy descent gives the first solution. The search then works with one move fewer than the best solution: it
//! undoes a move, and makes the best move for a node that is still imbalanced. Nodes that stay imbalanced get more and
//! more weight, which drives the search out of local minima. It is seeded, so the result depends only on the cluster.

use std::array::from_fn;
use std::cmp::Reverse;

use itertools::Itertools;

use super::GOAL;
use crate::plan::search::order::find_order_and_effort;
use crate::plan::state::{AllocIx, Amounts, CandidateMove, NodeIx, PERCENTAGE_POINT, SearchState, UndoPoint};

/// The search stops after this many steps without improvement, for each move of the best solution.
const MAX_STALLED_STEPS_PER_MOVE: usize = 600;
/// How many alternatives are tried for each move when looking for a more even result.
const MAX_ALTERNATIVES: usize = 8;
/// How many moves the search may evaluate in total.
const BUDGET_LIMIT: usize = 30_000_000;
/// Checking, applying and undoing a move takes about as long as evaluating this many.
const BUDGET_PER_APPLIED_MOVE: usize = 32;

/// Returns the moves in a permitted order, with the largest gains first.
pub fn fewest_moves(state: &mut SearchState, nodes: &[NodeIx]) -> Vec<CandidateMove> {
    let movable = nodes.iter().flat_map(|node| state[*node].allocs()).filter(|alloc| state.may_move(*alloc, GOAL));
    let movable = movable.filter(|alloc| state.preemption_risk(*alloc).is_none());
    let movable = movable.sorted_by_cached_key(|alloc| state.move_cost(*alloc)).collect_vec();
    let mut search = LocalSearch {
        start: state.undo_point(),
        weights: vec![1; state.nodes().len()],
        tabu_until: vec![0; state.allocs().len()],
        best: Solution { imbalance: nodes.iter().map(|node| state.imbalance(*node)).sum(), moves: Vec::new() },
        moves: Vec::new(),
        random: fastrand::Rng::with_seed(0),
        step: 0,
        budget: BUDGET_LIMIT,
        state,
        nodes,
        movable,
    };
    let lower_bound = search.lower_bound();
    search.descend_greedily();
    search.improve(lower_bound);
    search.prefer_even_load();
    search.prefer_cheap_allocs();
    search.state.rewind(search.start);
    search.best.moves
}

struct Solution {
    imbalance: i64,
    moves: Vec<CandidateMove>,
}

/// Balancing every node comes first. If that is not reached, each move has to gain one percentage point.
fn cost(imbalance: i64, moves: usize) -> (bool, i64, usize) {
    (imbalance > 0, imbalance + PERCENTAGE_POINT * moves as i64, moves)
}

struct LocalSearch<'l, 'a> {
    /// The state, with `moves` applied.
    state: &'l mut SearchState<'a>,
    start: UndoPoint,
    nodes: &'l [NodeIx],
    /// The allocations that may move, cheapest first.
    movable: Vec<AllocIx>,
    moves: Vec<CandidateMove>,
    best: Solution,
    /// For each node, how much its imbalance counts. This grows while the node stays imbalanced.
    weights: Vec<i64>,
    /// For each allocation, the step until which it is left alone, so that the search does not go in circles.
    tabu_until: Vec<usize>,
    random: fastrand::Rng,
    step: usize,
    budget: usize,
}

impl LocalSearch<'_, '_> {
    fn descend_greedily(&mut self) {
        loop {
            let state = &*self.state;
            let moves = self.movable.iter().cartesian_product(self.nodes).map(|(&alloc, &to)| CandidateMove {
                alloc,
                to,
                goal: GOAL,
            });
            let mut best = (PERCENTAGE_POINT - 1, None);
            for mv in moves.filter(|mv| state[mv.alloc].is_on_source()) {
                let gain = self.weighted_gain(mv.alloc, mv.to);
                if gain > best.0 && state.destination_accepts(mv) {
                    best = (gain, Some(mv));
                }
            }
            let Some(mv) = best.1 else { break };
            self.move_alloc(mv.alloc, mv.to);
        }
        self.record_if_best();
    }

    fn improve(&mut self, lower_bound: usize) {
        let mut stalled = 0;
        while self.budget > 0 && !(self.best.imbalance == 0 && self.best.moves.len() <= lower_bound) {
            let moves = self.best.moves.len();
            let max_stalled = MAX_STALLED_STEPS_PER_MOVE * (self.best.moves.len() + 2);
            // While some node is imbalanced, the search tries more moves before it tries fewer.
            let max_moves = match self.best.imbalance {
                0 => moves - 1,
                _ if stalled < max_stalled / 2 => moves + moves / 4 + 2,
                _ => moves + 1,
            };
            if stalled == max_stalled {
                return;
            }
            self.step += 1;
            while self.moves.len() >= max_moves && self.undo_one_move() {}
            let improved = self.record_if_best();
            if self.moves.len() < max_moves {
                self.move_for_imbalanced_node();
            }
            stalled = if self.record_if_best() || improved { 0 } else { stalled + 1 };
        }
    }

    /// Alternates between undoing the least useful move and a random one. A bad move may never be the least useful.
    fn undo_one_move(&mut self) -> bool {
        let state = &*self.state;
        let undoable = self.moves.iter().map(|mv| (mv.alloc, state[mv.alloc].source));
        let is_not_tabu = |alloc: AllocIx| self.tabu_until[alloc.index()] <= self.step;
        let chosen = match self.step % 2 {
            0 => self.random.choice(undoable),
            _ => undoable.max_by_key(|&(alloc, source)| (is_not_tabu(alloc), self.weighted_gain(alloc, source))),
        };
        self.budget = self.budget.saturating_sub(self.moves.len());
        let Some((alloc, source)) = chosen else { return false };
        self.move_alloc(alloc, source);
        true
    }

    /// Picks an imbalanced node at random, and makes the best move off it or onto it. Ties are broken at random.
    fn move_for_imbalanced_node(&mut self) {
        let state = &*self.state;
        let imbalanced = self.nodes.iter().copied().filter(|node| state.imbalance(*node) > 0).collect_vec();
        // If every node is balanced, these moves have no permitted order, so any change is worth trying.
        let among = if imbalanced.is_empty() { self.nodes } else { &imbalanced };
        let node = among[self.random.usize(..among.len())];
        let is_above = state.load_ranges.of(node).is_some_and(|range| range.is_above(state[node].allocated));
        let is_below = state.load_ranges.of(node).is_some_and(|range| range.is_below(state[node].allocated));

        let mut best = (i64::MIN, 0);
        let mut evaluated = 0;
        let mut chosen = None;
        for &alloc in self.movable.iter().filter(|alloc| self.tabu_until[alloc.index()] <= self.step) {
            let Some(from) = state[alloc].location else { continue };
            let destinations = match from == node {
                true if is_above || !is_below => self.nodes,
                false if is_below => std::slice::from_ref(&node),
                _ => continue,
            };
            let leaving = self.weights[from.index()] * state.balance_gain_at_source(alloc);
            evaluated += destinations.len();
            for &to in destinations.iter().filter(|to| **to != from) {
                let gain = leaving + self.weights[to.index()] * state.balance_gain_at(to, state[alloc].size);
                if gain >= best.0 {
                    let drawn = (gain, self.random.u32(..));
                    if drawn > best && self.allows_temporarily(alloc, to) {
                        best = drawn;
                        chosen = Some((alloc, to));
                    }
                }
            }
        }
        self.budget = self.budget.saturating_sub(evaluated + self.movable.len() / 4 + 1);
        if let Some((alloc, to)) = chosen {
            self.move_alloc(alloc, to);
        }
        for node in self.nodes.iter().filter(|node| self.state.imbalance(**node) > 0) {
            self.weights[node.index()] += 1;
        }
    }

    /// Replaces each move with one that leaves the nodes closer to their average and gains as much for every goal.
    fn prefer_even_load(&mut self) {
        self.state.rewind(self.start);
        let state = &mut *self.state;
        let moves = &mut self.best.moves;
        for index in (0..moves.len()).rev() {
            let Some(required) = state.gain_if_permitted(moves) else { return };
            let old = moves[index];
            let alternatives = state.try_then_undo(|state| {
                moves.iter().filter(|mv| **mv != old).for_each(|mv| state.put(mv.alloc, Some(mv.to)));
                more_even_alternatives(state, old, &self.movable, self.nodes)
            });
            let found = alternatives.into_iter().find(|mv| {
                moves[index] = *mv;
                state.gain_if_permitted(moves).is_some_and(|gain| gain.is_at_least(required))
            });
            moves[index] = found.unwrap_or(old);
        }
    }

    /// Replaces each moved allocation with one from the same node that stacks less, or that is cheaper to move and
    /// just as good. Jobs with fewer moves are preferred: each move of a job leaves its next one a node fewer.
    fn prefer_cheap_allocs(&mut self) {
        self.state.rewind(self.start);
        let state = &mut *self.state;
        let moves = &mut self.best.moves;
        for index in 0..moves.len() {
            let Some(required) = state.gain_if_permitted(moves) else { return };
            let old = moves[index].alloc;
            let source = state[moves[index].alloc].source;
            let neighbours = self.movable.iter().copied().filter(|alloc| state[*alloc].source == source).collect_vec();
            let outcomes = neighbours.into_iter().filter_map(|alloc| {
                moves[index].alloc = alloc;
                let (gain, unevenness) = state.try_then_undo(|state| {
                    Some((state.apply_if_permitted(moves.iter().copied())?, sum_of_squares(state, self.nodes)))
                })?;
                let group = state.group_of(alloc);
                let moves_of_its_job = moves.iter().filter(|mv| group.is_same_job(state[mv.alloc].group)).count();
                let rank = (Reverse(gain), unevenness, group.request.job.priority, moves_of_its_job);
                gain.is_at_least(required).then_some((rank, alloc))
            });
            let best = outcomes.min_by_key(|(rank, _)| *rank);
            moves[index].alloc = best.map_or(old, |(_, alloc)| alloc);
        }
    }

    /// Keeps the current moves if they beat the best solution and have a permitted order.
    fn record_if_best(&mut self) -> bool {
        let imbalance = self.nodes.iter().map(|node| self.state.imbalance(*node)).sum();
        if cost(imbalance, self.moves.len()) >= cost(self.best.imbalance, self.best.moves.len()) {
            return false;
        }
        self.budget = self.budget.saturating_sub(4 * self.moves.len() * self.moves.len());
        self.state.rewind(self.start);
        let ranked = self.state.try_then_undo(|state| sort_by_gain(state, self.moves.clone()));
        let (ordered, effort) = find_order_and_effort(self.state, &ranked, |_| true);
        self.budget = self.budget.saturating_sub(BUDGET_PER_APPLIED_MOVE * effort);
        self.moves.iter().for_each(|mv| self.state.put(mv.alloc, Some(mv.to)));
        let Some(moves) = ordered else { return false };
        self.best = Solution { imbalance, moves };
        true
    }

    fn weighted_gain(&self, alloc: AllocIx, to: NodeIx) -> i64 {
        let Some(from) = self.state[alloc].location.filter(|from| *from != to) else { return 0 };
        self.weights[from.index()] * self.state.balance_gain_at_source(alloc)
            + self.weights[to.index()] * self.state.balance_gain_at(to, self.state[alloc].size)
    }

    /// CPU and memory may be overcommitted for now. The imbalance counts against that, and no order allows it.
    fn allows_temporarily(&self, alloc: AllocIx, to: NodeIx) -> bool {
        let state = &*self.state;
        let mv = CandidateMove { alloc, to, goal: GOAL };
        if to == state[alloc].source {
            return true;
        }
        let others_fit = || {
            let free = state[to].free();
            [Amounts::DISK, Amounts::COUNT].iter().all(|resource| free.0[*resource] >= state[alloc].size.0[*resource])
        };
        state.accepts_ignoring_capacity(mv)
            && !state.breaks_distinct(alloc, to)
            && if state.needs_full_fit(alloc, to) { state.has_capacity(alloc, to) } else { others_fit() }
    }

    fn move_alloc(&mut self, alloc: AllocIx, to: NodeIx) {
        self.state.put(alloc, Some(to));
        self.moves.retain(|mv| mv.alloc != alloc);
        if to != self.state[alloc].source {
            self.moves.push(CandidateMove { alloc, to, goal: GOAL });
        }
        self.tabu_until[alloc.index()] = self.step + 1 + self.random.usize(1..4);
    }

    /// Each move leaves one node and arrives on one, so the overloaded and the underloaded nodes each give a bound.
    fn lower_bound(&self) -> usize {
        let state = &*self.state;
        let mut leaving = 0;
        let mut arriving = 0;
        for &node in self.nodes {
            let Some(range) = state.load_ranges.of(node) else { continue };
            let allocated = state[node].allocated;
            let (here, elsewhere): (Vec<_>, Vec<_>) =
                self.movable.iter().partition(|alloc| state[**alloc].source == node);
            leaving += fewest_to_cover(state, &here, from_fn(|resource| allocated.0[resource] - range.high[resource]));
            arriving +=
                fewest_to_cover(state, &elsewhere, from_fn(|resource| range.low[resource] - allocated.0[resource]));
        }
        leaving.max(arriving)
    }
}

/// How many of the allocations are needed, largest first, to add up to this much CPU and memory.
fn fewest_to_cover(state: &SearchState, allocs: &[AllocIx], needed: [i64; 2]) -> usize {
    let count_for = |resource: usize| {
        let mut left = needed[resource];
        let mut count = 0;
        for size in allocs.iter().map(|alloc| state[*alloc].size.0[resource]).sorted_unstable().rev() {
            if left <= 0 {
                break;
            }
            left -= size;
            count += 1;
        }
        count
    };
    count_for(Amounts::CPU).max(count_for(Amounts::MEMORY))
}

/// The best few moves that gain as much balance as `old`, and leave the nodes closer to their average.
fn more_even_alternatives(
    state: &SearchState,
    old: CandidateMove,
    movable: &[AllocIx],
    nodes: &[NodeIx],
) -> Vec<CandidateMove> {
    let old_gain = state.balance_gain(old.alloc, old.to);
    let old_evenness = sum_of_squares_gain(state, old);
    movable
        .iter()
        .filter(|alloc| state[**alloc].is_on_source())
        .cartesian_product(nodes)
        .map(|(&alloc, &to)| CandidateMove { alloc, to, goal: GOAL })
        .filter(|mv| state.balance_gain(mv.alloc, mv.to) >= old_gain)
        .map(|mv| (sum_of_squares_gain(state, mv), mv))
        .filter(|(evenness, mv)| *evenness > old_evenness && state.destination_accepts(*mv))
        .enumerate()
        .k_smallest_by_key(MAX_ALTERNATIVES, |(order, (evenness, _))| (Reverse(*evenness), *order))
        .map(|(_, (_, mv))| mv)
        .collect()
}

/// The square of a node's distance from the average with this load, in millionths.
fn squared_distance(state: &SearchState, node: NodeIx, allocated: Amounts) -> i64 {
    let squared = state.load_ranges.of(node).map_or(0.0, |range| range.squared_deviation(allocated));
    (squared.min(1e6) * 1e6).round() as i64
}

fn sum_of_squares(state: &SearchState, nodes: &[NodeIx]) -> i64 {
    nodes.iter().map(|node| squared_distance(state, *node, state[*node].allocated)).sum()
}

/// How much a move from the allocation's source lowers [`sum_of_squares`].
fn sum_of_squares_gain(state: &SearchState, CandidateMove { alloc, to, .. }: CandidateMove) -> i64 {
    let closer = |node: NodeIx, change: Amounts| {
        squared_distance(state, node, state[node].allocated)
            - squared_distance(state, node, state[node].allocated + change)
    };
    closer(state[alloc].source, Amounts::ZERO - state[alloc].size) + closer(to, state[alloc].size)
}

fn sort_by_gain(state: &mut SearchState, mut moves: Vec<CandidateMove>) -> Vec<CandidateMove> {
    let mut ranked = Vec::new();
    let rank = |state: &SearchState, mv: &CandidateMove| {
        (state.has_capacity(mv.alloc, mv.to), state.balance_gain(mv.alloc, mv.to), Reverse(mv.alloc))
    };
    while let Some(best) = moves.iter().position_max_by_key(|mv| rank(state, mv)) {
        let mv = moves.swap_remove(best);
        state.put(mv.alloc, Some(mv.to));
        ranked.push(mv);
    }
    ranked
}
