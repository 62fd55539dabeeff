//! A local search for the fewest moves that balance a few dozen comparable nodes.
//!
//! A greedy descent gives the first solution. The search then works with one move fewer than the best solution: it
//! undoes a move, and makes the best move for a node that is still imbalanced. Nodes that stay imbalanced get more and
//! more weight, which drives the search out of local minima. It is seeded, so the result depends only on the cluster.

use std::cmp::Reverse;

use itertools::Itertools;
use plimsoll_shared::domain::Goal;

use crate::plan::search::order::find_order;
use crate::plan::state::{AllocIx, Amounts, CandidateMove, NodeIx, PERCENTAGE_POINT, SearchState, UndoPoint};

const GOAL: Goal = Goal::Balance;
/// The search stops after this many steps without improvement, for each move of the best solution.
const MAX_STALLED_STEPS_PER_MOVE: usize = 600;
/// How many alternatives are tried for each move when looking for a more even result.
const MAX_ALTERNATIVES: usize = 8;
/// How many moves the search may evaluate in total.
const BUDGET_LIMIT: usize = 30_000_000;

/// Returns the moves in a permitted order, with the largest gains first.
pub fn fewest_moves(state: &mut SearchState, nodes: &[NodeIx]) -> Vec<CandidateMove> {
    let movable = nodes.iter().flat_map(|site| state[*site].allocs()).filter(|tenant| state.may_move(*tenant, GOAL));
    let movable = movable.filter(|tenant| state.preemption_risk(*tenant).is_none());
    let movable = movable.sorted_by_cached_key(|tenant| state.move_cost(*tenant)).collect_vec();
    let mut leveller = LocalSearch {
        start: state.undo_point(),
        weights: vec![1; state.nodes().len()],
        tabu_until: vec![0; state.allocs().len()],
        best: Solution { imbalance: nodes.iter().map(|site| state.imbalance(*site)).sum(), moves: Vec::new() },
        moves: Vec::new(),
        random: fastrand::Rng::with_seed(0),
        step: 0,
        budget: BUDGET_LIMIT,
        state,
        nodes,
        movable,
    };
    let least = leveller.lower_bound();
    leveller.descend_greedily();
    leveller.improve(least);
    leveller.prefer_even_load();
    leveller.prefer_cheap_allocs();
    leveller.state.rewind(leveller.start);
    leveller.best.moves
}

struct Solution {
    imbalance: i64,
    moves: Vec<CandidateMove>,
}

/// Balancing every node comes first. If that is not reached, each move has to gain one percentage point.
fn cost(excess: i64, moves: usize) -> (bool, i64, usize) {
    (excess > 0, excess + PERCENTAGE_POINT * moves as i64, moves)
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
            let board = &*self.state;
            let hops = self.movable.iter().cartesian_product(self.nodes).map(|(&alloc, &to)| CandidateMove {
                alloc,
                to,
                goal: GOAL,
            });
            let mut best = (PERCENTAGE_POINT - 1, None);
            for hop in hops.filter(|hop| board[hop.alloc].is_on_source()) {
                let gain = self.weighted_gain(hop.alloc, hop.to);
                if gain > best.0 && board.destination_accepts(hop) {
                    best = (gain, Some(hop));
                }
            }
            let Some(hop) = best.1 else { break };
            self.move_alloc(hop.alloc, hop.to);
        }
        self.record_if_best();
    }

    fn improve(&mut self, least: usize) {
        let mut stalled = 0;
        while self.budget > 0 && !(self.best.imbalance == 0 && self.best.moves.len() <= least) {
            let moves = self.best.moves.len();
            let patience = MAX_STALLED_STEPS_PER_MOVE * (self.best.moves.len() + 2);
            // While some node is imbalanced, the search tries more moves before it tries fewer.
            let most = match self.best.imbalance {
                0 => moves - 1,
                _ if stalled < patience / 2 => moves + moves / 4 + 2,
                _ => moves + 1,
            };
            if stalled == patience {
                return;
            }
            self.step += 1;
            while self.moves.len() >= most && self.undo_one_move() {}
            let improved = self.record_if_best();
            if self.moves.len() < most {
                self.move_for_imbalanced_node();
            }
            stalled = if self.record_if_best() || improved { 0 } else { stalled + 1 };
        }
    }

    /// Alternates between undoing the least useful move and a random one. A bad move may never be the least useful.
    fn undo_one_move(&mut self) -> bool {
        let board = &*self.state;
        let undoable = self.moves.iter().map(|hop| (hop.alloc, board[hop.alloc].source));
        let is_rested = |tenant: AllocIx| self.tabu_until[tenant.index()] <= self.step;
        let chosen = match self.step % 2 {
            0 => self.random.choice(undoable),
            _ => undoable.max_by_key(|&(tenant, home)| (is_rested(tenant), self.weighted_gain(tenant, home))),
        };
        self.budget = self.budget.saturating_sub(self.moves.len());
        chosen.map(|(tenant, home)| self.move_alloc(tenant, home)).is_some()
    }

    fn move_for_imbalanced_node(&mut self) {
        let board = &*self.state;
        let outside = self.nodes.iter().copied().filter(|site| board.imbalance(*site) > 0).collect_vec();
        // If every node is balanced, these moves have no permitted order, so any change is worth trying.
        let among = if outside.is_empty() { self.nodes } else { &outside };
        let site = among[self.random.usize(..among.len())];
        let is_above = board.load_ranges.of(site).is_some_and(|band| band.is_above(board[site].used));
        let is_below = board.load_ranges.of(site).is_some_and(|band| band.is_below(board[site].used));

        let mut best = (i64::MIN, 0);
        let mut weighed = 0;
        let mut chosen = None;
        for &tenant in self.movable.iter().filter(|tenant| self.tabu_until[tenant.index()] <= self.step) {
            let Some(from) = board[tenant].location else { continue };
            let destinations = match from == site {
                true if is_above || !is_below => self.nodes,
                false if is_below => std::slice::from_ref(&site),
                _ => continue,
            };
            let leaving = self.weights[from.index()] * board.balance_gain_at_source(tenant);
            weighed += destinations.len();
            for &to in destinations.iter().filter(|to| **to != from) {
                let gain = leaving + self.weights[to.index()] * board.balance_gain_at(to, board[tenant].size);
                if gain >= best.0 {
                    let drawn = (gain, self.random.u32(..));
                    if drawn > best && self.allows_temporarily(tenant, to) {
                        best = drawn;
                        chosen = Some((tenant, to));
                    }
                }
            }
        }
        self.budget = self.budget.saturating_sub(weighed + self.movable.len() / 4 + 1);
        if let Some((tenant, to)) = chosen {
            self.move_alloc(tenant, to);
        }
        for site in self.nodes.iter().filter(|site| self.state.imbalance(**site) > 0) {
            self.weights[site.index()] += 1;
        }
    }

    /// Replaces each move with one that leaves the nodes closer to their average and gains as much for every goal.
    fn prefer_even_load(&mut self) {
        self.state.rewind(self.start);
        let board = &mut *self.state;
        let hops = &mut self.best.moves;
        for place in (0..hops.len()).rev() {
            let Some(bar) = board.try_then_undo(|board| board.apply_if_permitted(hops.iter().copied())) else { return };
            let old = hops[place];
            let better = board.try_then_undo(|board| {
                hops.iter().filter(|hop| **hop != old).for_each(|hop| board.put(hop.alloc, Some(hop.to)));
                let movers = self.movable.iter().filter(|alloc| board[**alloc].is_on_source());
                let others =
                    movers.cartesian_product(self.nodes).map(|(&alloc, &to)| CandidateMove { alloc, to, goal: GOAL });
                let gain = board.balance_gain(old.alloc, old.to);
                let evening = sum_of_squares_gain(board, old);
                let better = others.filter(|hop| board.balance_gain(hop.alloc, hop.to) >= gain);
                let better = better.map(|hop| (Reverse(self::sum_of_squares_gain(board, hop)), hop));
                let better = better.filter(|(Reverse(more), hop)| *more > evening && board.destination_accepts(*hop));
                better
                    .enumerate()
                    .k_smallest_by_key(MAX_ALTERNATIVES, |(order, (rank, _))| (*rank, *order))
                    .collect_vec()
            });
            let found = better.into_iter().map(|(_, (_, hop))| hop).find(|hop| {
                hops[place] = *hop;
                board
                    .try_then_undo(|board| board.apply_if_permitted(hops.iter().copied()))
                    .is_some_and(|gain| gain.is_at_least(bar))
            });
            hops[place] = found.unwrap_or(old);
        }
    }

    /// Replaces each moved allocation with one from the same node that stacks less, or that is cheaper to move and
    /// just as good. Jobs with fewer moves are preferred: each move of a job leaves its next one a node fewer.
    fn prefer_cheap_allocs(&mut self) {
        self.state.rewind(self.start);
        let board = &mut *self.state;
        let hops = &mut self.best.moves;
        for place in 0..hops.len() {
            let Some(bar) = board.try_then_undo(|board| board.apply_if_permitted(hops.iter().copied())) else { return };
            let old = hops[place].alloc;
            let home = board[hops[place].alloc].source;
            let neighbours = self.movable.iter().copied().filter(|tenant| board[*tenant].source == home).collect_vec();
            let outcomes = neighbours.into_iter().filter_map(|tenant| {
                hops[place].alloc = tenant;
                let (gain, unevenness) = board.try_then_undo(|board| {
                    Some((board.apply_if_permitted(hops.iter().copied())?, sum_of_squares(board, self.nodes)))
                })?;
                let team = board.group_of(tenant);
                let moves_of_its_job = hops.iter().filter(|hop| team.is_same_job(board[hop.alloc].group)).count();
                gain.is_at_least(bar)
                    .then_some(((Reverse(gain), unevenness, team.request.job.priority, moves_of_its_job), tenant))
            });
            let best = outcomes.min_by_key(|(rank, _)| *rank);
            hops[place].alloc = best.map_or(old, |(_, tenant)| tenant);
        }
    }

    /// Keeps the current moves if they beat the best solution and have a permitted order.
    fn record_if_best(&mut self) -> bool {
        let imbalance = self.nodes.iter().map(|site| self.state.imbalance(*site)).sum();
        if cost(imbalance, self.moves.len()) >= cost(self.best.imbalance, self.best.moves.len()) {
            return false;
        }
        self.budget = self.budget.saturating_sub(4 * self.moves.len() * self.moves.len());
        self.state.rewind(self.start);
        let ranked = self.state.try_then_undo(|board| sort_by_gain(board, self.moves.clone()));
        let ordered = find_order(self.state, &ranked, |_| true);
        self.moves.iter().for_each(|hop| self.state.put(hop.alloc, Some(hop.to)));
        ordered.map(|moves| self.best = Solution { imbalance, moves }).is_some()
    }

    fn weighted_gain(&self, tenant: AllocIx, to: NodeIx) -> i64 {
        let Some(from) = self.state[tenant].location.filter(|from| *from != to) else { return 0 };
        self.weights[from.index()] * self.state.balance_gain_at_source(tenant)
            + self.weights[to.index()] * self.state.balance_gain_at(to, self.state[tenant].size)
    }

    /// CPU and memory may be overcommitted for now. The imbalance counts against that, and [`find_order`] rejects it.
    fn allows_temporarily(&self, alloc: AllocIx, to: NodeIx) -> bool {
        let board = &*self.state;
        let hop = CandidateMove { alloc, to, goal: GOAL };
        if to == board[alloc].source {
            return true;
        }
        let rest_fits = || (2..4).all(|part| board[to].free().0[part] >= board[alloc].size.0[part]);
        board.accepts_ignoring_capacity(hop)
            && !board.breaks_distinct(alloc, to)
            && if board.needs_full_fit(alloc, to) { board.has_capacity(alloc, to) } else { rest_fits() }
    }

    fn move_alloc(&mut self, alloc: AllocIx, to: NodeIx) {
        self.state.put(alloc, Some(to));
        self.moves.retain(|hop| hop.alloc != alloc);
        self.moves.extend((to != self.state[alloc].source).then_some(CandidateMove { alloc, to, goal: GOAL }));
        self.tabu_until[alloc.index()] = self.step + 1 + self.random.usize(1..4);
    }

    /// Each move leaves one node and arrives on one, so the overloaded and the underloaded nodes each give a bound.
    fn lower_bound(&self) -> usize {
        let board = &*self.state;
        let fewest = |tenants: &mut dyn Iterator<Item = &AllocIx>, lack: Amounts| {
            let sizes = tenants.map(|tenant| board[*tenant].size).collect_vec();
            let for_part = |part: usize| {
                let sums = sizes
                    .iter()
                    .map(|size| size.0[part])
                    .sorted_unstable()
                    .rev()
                    .scan(0, |sum, size| Some(std::mem::replace(sum, *sum + size)));
                sums.take_while(|sum| *sum < lack.0[part]).count()
            };
            for_part(0).max(for_part(1))
        };
        let mut leaving = 0;
        let mut arriving = 0;
        for (&site, band) in self.nodes.iter().filter_map(|site| Some((site, board.load_ranges.of(*site)?))) {
            let used = board[site].used;
            let edge = |[cpu, memory]: [i64; 2]| Amounts([cpu, memory, 0, 0]);
            let is_here = |tenant: &&AllocIx| board[**tenant].source == site;
            leaving += fewest(&mut self.movable.iter().filter(is_here), used - edge(band.high));
            arriving += fewest(&mut self.movable.iter().filter(|tenant| !is_here(tenant)), edge(band.low) - used);
        }
        leaving.max(arriving)
    }
}

/// The square of a node's distance from the average with this load, in millionths.
fn squared_distance(board: &SearchState, site: NodeIx, used: Amounts) -> i64 {
    let deviation = board.load_ranges.of(site).map(|band| band.deviation(used)).unwrap_or_default();
    (deviation.iter().map(|part| part * part).sum::<f64>().min(1e6) * 1e6).round() as i64
}

fn sum_of_squares(board: &SearchState, sites: &[NodeIx]) -> i64 {
    sites.iter().map(|site| squared_distance(board, *site, board[*site].used)).sum()
}

/// How much a move from the allocation's source lowers [`sum_of_squares`].
fn sum_of_squares_gain(board: &SearchState, CandidateMove { alloc, to, .. }: CandidateMove) -> i64 {
    let closer = |site: NodeIx, change: Amounts| {
        squared_distance(board, site, board[site].used) - squared_distance(board, site, board[site].used + change)
    };
    closer(board[alloc].source, Amounts::ZERO - board[alloc].size) + closer(to, board[alloc].size)
}

fn sort_by_gain(board: &mut SearchState, mut hops: Vec<CandidateMove>) -> Vec<CandidateMove> {
    let mut ranked = Vec::new();
    let worth = |board: &SearchState, hop: &CandidateMove| {
        (board.has_capacity(hop.alloc, hop.to), board.balance_gain(hop.alloc, hop.to), Reverse(hop.alloc))
    };
    while let Some(best) = hops.iter().position_max_by_key(|hop| worth(board, hop)) {
        let hop = hops.swap_remove(best);
        board.put(hop.alloc, Some(hop.to));
        ranked.push(hop);
    }
    ranked
}
