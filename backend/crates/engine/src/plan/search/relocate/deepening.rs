//! The iterative-deepening search behind [`Relocation`].
//!
//! It works on final positions. A node that ends up too full must lose another allocation, so the search tries each
//! allocation there with each destination. The depth grows by one move at a time, so the first solution is the
//! shortest. Only then are the moves put in order.

use std::cmp::Reverse;

use itertools::Itertools;
use plimsoll_shared::domain::Goal;

use super::Relocation;
use crate::plan::search::draft::Draft;
use crate::plan::search::failure::SearchFailure;
use crate::plan::search::order::{find_order, remove_unnecessary};
use crate::plan::state::{AllocIx, Amounts, CandidateMove, Gain, NodeIx, PreemptionRisk, SearchState, UndoPoint};
use crate::plan::stop_first::DestinationPolicy;

/// How many destinations with enough capacity are tried for one allocation.
const MAX_EASY_DESTINATIONS: usize = 8;
/// How many destinations that first need other moves are tried for one allocation.
const MAX_HARD_DESTINATIONS: usize = 24;
/// Picking the most constrained node is expensive, so it is only done with this much budget for each pair of nodes.
const MIN_BUDGET_PER_NODE_PAIR: usize = 256;

/// The order in which destinations are tried: lower is better, field by field.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct DestinationRank {
    needs_other_moves: bool,
    extra_moves: usize,
    is_avoided: bool,
    gain: Reverse<Gain>,
    fullness: Reverse<i64>,
    node: NodeIx,
}

pub struct DeepeningSearch<'s, 'a> {
    relocation: &'s Relocation,
    /// The draft's state has `moves` applied, whether or not the rules permit them.
    draft: &'s mut Draft<'a>,
    start: UndoPoint,
    moves: Vec<CandidateMove>,
    /// Allocations for which every move has been tried on this branch.
    exhausted: Vec<AllocIx>,
    budget: usize,
    /// Some branch was cut off, so a deeper search may still succeed.
    truncated: bool,
    preemption_risk: Option<PreemptionRisk>,
}

impl<'s, 'a> DeepeningSearch<'s, 'a> {
    pub fn new(relocation: &'s Relocation, draft: &'s mut Draft<'a>) -> Self {
        let start = draft.state.undo_point();
        Self {
            relocation,
            draft,
            start,
            moves: Vec::new(),
            exhausted: Vec::new(),
            budget: 0,
            truncated: false,
            preemption_risk: None,
        }
    }

    pub fn run(mut self, max_moves: usize) -> Result<(), SearchFailure> {
        let min_depth = self.lower_bound().ok_or(SearchFailure::NoSolution)?;
        let max_depth = min_depth + self.relocation.extra_depth;
        let mut budget_exhausted = false;
        for depth in min_depth..=max_moves.min(max_depth) {
            // The budget always covers one descent without backtracking. The rest comes from the shared budget.
            let from_shared = self.draft.budget / 4;
            self.budget = from_shared + 2 * (depth + 1) * self.draft.state.nodes().len();
            self.truncated = false;
            let found = self.descend(depth);
            self.draft.budget -= from_shared.saturating_sub(self.budget);
            if found {
                return Ok(());
            } else if !self.truncated {
                break;
            }
            budget_exhausted |= self.budget == 0;
            self.draft.budget_exhausted |= budget_exhausted;
        }
        Err(match self.preemption_risk {
            Some(risk) => SearchFailure::WouldPreempt(risk),
            None if min_depth > max_moves || (self.truncated && max_moves < max_depth) => SearchFailure::OutOfMoves,
            None if self.truncated && budget_exhausted => SearchFailure::BudgetExhausted,
            None => SearchFailure::NoSolution,
        })
    }

    /// Searches with at most `depth` more moves. On success, the moves have been checked and added to the draft.
    fn descend(&mut self, depth: usize) -> bool {
        let must_leave = self.yet_to_leave().next();
        let candidates = if let Some(alloc) = must_leave {
            vec![alloc]
        } else if let Some(node) = self.most_constrained_node(depth) {
            self.candidates([node].into_iter())
        } else if self.try_commit() {
            return true;
        } else {
            // The final positions fit, but no order of moves reaches them, so another allocation has to move.
            self.candidates(self.possibly_overfull_nodes().chain(self.nodes_of_moved_jobs()).unique())
        };
        if depth == 0 {
            self.truncated = true;
            return false;
        }
        let exhausted_before = self.exhausted.len();
        let found = candidates.into_iter().any(|alloc| self.try_moving(alloc, depth));
        self.exhausted.truncate(exhausted_before);
        found
    }

    /// Picks the overfull node with the fewest possible moves, because it shows a dead end soonest.
    fn most_constrained_node(&mut self, depth: usize) -> Option<NodeIx> {
        let mut overfull =
            self.possibly_overfull_nodes().filter(|node| self.min_departures(*node, Amounts::ZERO) != Some(0));
        let node_pairs = self.draft.state.nodes().len().saturating_pow(2);
        if depth < 2 || self.budget < MIN_BUDGET_PER_NODE_PAIR.saturating_mul(node_pairs) {
            return overfull.next();
        }
        let overfull = overfull.collect_vec();
        if overfull.len() < 2 {
            return overfull.first().copied();
        }
        // Counting moves cuts off no branch of the real search.
        let was_truncated = self.truncated;
        let mut fewest = (usize::MAX, overfull[0]);
        for node in overfull {
            let mut move_count = 0;
            for alloc in self.candidates([node].into_iter()) {
                if move_count < fewest.0 {
                    move_count += self.viable_destinations(alloc, depth).len();
                }
            }
            fewest = fewest.min((move_count, node));
        }
        self.truncated = was_truncated;
        Some(fewest.1)
    }

    /// The destinations after which `depth` moves, including this one, may still be enough.
    fn viable_destinations(&mut self, alloc: AllocIx, depth: usize) -> Vec<NodeIx> {
        let undo_point = self.draft.state.undo_point();
        self.draft.state.put(alloc, None);
        let further_moves = self.lower_bound();
        self.draft.state.rewind(undo_point);
        match further_moves {
            None => Vec::new(),
            Some(further_moves) if further_moves >= depth => {
                self.truncated = true;
                Vec::new()
            }
            Some(further_moves) => self.destinations(alloc, depth - 1 - further_moves),
        }
    }

    /// Tries each destination for the allocation, and searches on from there.
    fn try_moving(&mut self, alloc: AllocIx, depth: usize) -> bool {
        let undo_point = self.draft.state.undo_point();
        for to in self.viable_destinations(alloc, depth) {
            let mut moved = self.moves.iter().map(|mv| mv.alloc).chain([alloc]);
            if self.budget == 0 || moved.any(|moved| self.draft.fence_failure(moved).is_some()) {
                self.truncated = true;
                break;
            }
            self.draft.state.put(alloc, Some(to));
            self.moves.push(CandidateMove { alloc, to, goal: self.relocation.goal });
            if self.descend(depth - 1) {
                return true;
            }
            self.moves.pop();
            self.draft.state.rewind(undo_point);
        }
        let state = &self.draft.state;
        self.exhausted.extend(state.source_of(alloc).allocs().filter(|other| state.are_interchangeable(alloc, *other)));
        false
    }

    /// Orders the moves, finds their fences and adds them to the draft. If that fails, nothing is changed.
    fn try_commit(&mut self) -> bool {
        let relocation = self.relocation;
        let draft = &mut *self.draft;
        // The budget counts examined nodes, so ordering and fencing are charged at rough equivalents.
        self.budget = self.budget.saturating_sub(20 * self.moves.len() * self.moves.len());
        draft.state.rewind(self.start);
        // The lowest priority moves first, before it could be preempted.
        let state = &mut draft.state;
        let moves = self.moves.iter().copied().sorted_by_key(|mv| state.job_of(mv.alloc).priority).collect_vec();
        let policy = if relocation.is_packing { DestinationPolicy::PreferPlanned } else { DestinationPolicy::Best };
        match find_order(state, &moves, |state| relocation.is_done(state)) {
            Some(ordered) => {
                let trimmed = if relocation.leaving.is_empty() {
                    remove_unnecessary(state, ordered.clone())
                } else {
                    ordered.clone()
                };
                let done = |state: &SearchState| relocation.is_done(state);
                if draft.commit(&trimmed, policy, done) || (trimmed != ordered && draft.commit(&ordered, policy, done))
                {
                    return true;
                }
                self.budget = self.budget.saturating_sub(4 * moves.len() * draft.state.nodes().len());
            }
            None if self.preemption_risk.is_none() => {
                self.preemption_risk = state.try_then_undo(|state| first_preemption_risk(state, &moves));
            }
            None => {}
        }
        self.moves.iter().for_each(|mv| draft.state.put(mv.alloc, Some(mv.to)));
        false
    }

    /// A lower bound on the number of further moves. Returns `None` if no number of moves is enough.
    pub fn lower_bound(&self) -> Option<usize> {
        let state = &self.draft.state;
        if !self.yet_to_leave().all(|alloc| self.is_movable(alloc)) {
            return None;
        }
        let loses_an_alloc_anyway = |node: &NodeIx| self.yet_to_leave().any(|alloc| state[alloc].source == *node);
        let nodes = self.possibly_overfull_nodes().filter(|node| !loses_an_alloc_anyway(node));
        let departures: Option<usize> = nodes.map(|node| self.min_departures(node, Amounts::ZERO)).sum();
        Some(departures? + self.yet_to_leave().count())
    }

    /// A lower bound on how many allocations must leave a node, if `arriving` is added to it too.
    fn min_departures(&self, node: NodeIx, arriving: Amounts) -> Option<usize> {
        let state = &self.draft.state;
        let placeholders = self.placeholders_to_fit(node);
        let needed: Amounts = placeholders.iter().map(|placeholder| state[*placeholder].size).sum();
        // A placeholder can wait for stopping allocations to end, but a move cannot.
        let receives_a_move = arriving != Amounts::ZERO || self.moves.iter().any(|mv| mv.to == node);
        let stopping = if receives_a_move { state[node].stopping } else { Amounts::ZERO };
        let excess = state[node].allocated + arriving + stopping + needed - state[node].capacity;
        let movable = || state[node].allocs().filter(|alloc| self.is_movable(*alloc));
        if excess.fits_in(Amounts::ZERO) {
            // The sums fit, but a port or a device may still be taken.
            let fits = placeholders.is_empty() || state.placeholders_fit(node, &placeholders);
            return if fits { Some(0) } else { movable().next().map(|_| 1) };
        }
        let mut departures = 0;
        for (resource, mut left) in excess.0.into_iter().enumerate().filter(|(_, amount)| *amount > 0) {
            let mut largest_first = movable().map(|alloc| state[alloc].size.0[resource]).sorted_unstable().rev();
            let mut count = 0;
            while left > 0 {
                left -= largest_first.next()?;
                count += 1;
            }
            departures = departures.max(count);
        }
        Some(departures)
    }

    /// The unplaced placeholders that this search has to fit on a node.
    fn placeholders_to_fit(&self, node: NodeIx) -> Vec<AllocIx> {
        let state = &self.draft.state;
        let Relocation { placeholders, blocked_placement, .. } = self.relocation;
        let system = state[node].placeholders.iter().copied().filter(|placeholder| placeholders.contains(placeholder));
        let blocked = blocked_placement.filter(|(_, target)| *target == node).map(|(placeholder, _)| placeholder);
        system.chain(blocked).filter(|placeholder| state[*placeholder].location.is_none()).collect()
    }

    /// The allocations that could leave these nodes. Those that a lower goal would move anyway come first.
    fn candidates(&self, nodes: impl Iterator<Item = NodeIx>) -> Vec<AllocIx> {
        let state = &self.draft.state;
        let movable = nodes
            .flat_map(|node| state.movable_allocs(node, self.relocation.goal))
            .filter(|alloc| self.is_movable(*alloc));
        let would_move_anyway = |alloc: AllocIx| {
            let group = state[alloc].group;
            let is_stacked = state.has_goal(Goal::Stacking) && state.source_of(alloc).count_of(group) > 1;
            state[group].in_scope && (is_stacked || (state.has_goal(Goal::Drift) && state.has_drifted(alloc)))
        };
        let order =
            |alloc: &AllocIx| (state[*alloc].obstacle.is_some(), !would_move_anyway(*alloc), state.move_cost(*alloc));
        movable.sorted_by_cached_key(order).collect()
    }

    /// The destinations that need at most `max_extra_moves` further moves, most promising first.
    fn destinations(&mut self, alloc: AllocIx, max_extra_moves: usize) -> Vec<NodeIx> {
        let state = &self.draft.state;
        let size = state.group_of(alloc).size;
        let possibly_overfull = self.possibly_overfull_nodes().collect_vec();
        let mut truncated = false;
        let mut allocs_examined = 0;
        let rank = |to: NodeIx| {
            let has_capacity = state.has_capacity(alloc, to);
            let may_be_overfull = possibly_overfull.contains(&to);
            let extra_moves = match (has_capacity, may_be_overfull) {
                (true, false) => 0,
                // At least one is needed, which is already too many.
                (false, false) if max_extra_moves == 0 => 1,
                _ => {
                    allocs_examined += state[to].non_system_count;
                    let needed_anyway = if may_be_overfull { self.min_departures(to, Amounts::ZERO)? } else { 0 };
                    self.min_departures(to, size)?.saturating_sub(needed_anyway)
                }
            };
            if extra_moves > max_extra_moves {
                truncated = true;
                return None;
            }
            Some(DestinationRank {
                needs_other_moves: extra_moves > 0 || !has_capacity || state.breaks_distinct(alloc, to),
                extra_moves,
                is_avoided: state.has_gap(to) || self.relocation.avoid.contains(&to),
                gain: Reverse(state.move_gain(alloc, to)),
                fullness: Reverse(((state[to].allocated + size).largest_share_of(state[to].capacity) * 1e6) as i64),
                node: to,
            })
        };
        let ranked =
            state.nodes().filter(|to| self.may_go_to(alloc, *to)).filter_map(rank).sorted_unstable().collect_vec();
        let (easy, hard) = ranked.split_at(ranked.partition_point(|rank| !rank.needs_other_moves));
        self.budget = self.budget.saturating_sub(state.nodes().len() + allocs_examined / 4);
        self.truncated |= truncated;
        let best = easy.iter().take(MAX_EASY_DESTINATIONS).chain(hard.iter().take(MAX_HARD_DESTINATIONS));
        best.map(|rank| rank.node).collect()
    }

    /// Whether this search may send the allocation to a node, once enough other allocations have left it.
    fn may_go_to(&self, alloc: AllocIx, to: NodeIx) -> bool {
        let state = &self.draft.state;
        let relocation = self.relocation;
        let is_closing_its_gap =
            || state[to].placeholders.iter().any(|placeholder| relocation.placeholders.contains(placeholder));
        state.accepts_ignoring_capacity(CandidateMove { alloc, to, goal: relocation.goal })
            && !state.breaks_distinct_among(alloc, to, |other| !self.is_movable(other))
            && (!relocation.harmless_only || state.is_harmless(alloc, to))
            && (!relocation.is_packing || state[to].stays_in_use())
            && (!state.has_gap(to) || relocation.may_use_gap_nodes || is_closing_its_gap())
    }

    fn is_movable(&self, alloc: AllocIx) -> bool {
        self.draft.state.may_move(alloc, self.relocation.goal)
            && !self.exhausted.contains(&alloc)
            && self.draft.fence_failure(alloc).is_none()
    }

    fn yet_to_leave(&self) -> impl Iterator<Item = AllocIx> {
        self.relocation.leaving.iter().copied().filter(|alloc| self.draft.state[*alloc].is_on_source())
    }

    /// The nodes that must fit a placeholder or that receive a move.
    fn possibly_overfull_nodes(&self) -> impl Iterator<Item = NodeIx> + use<> {
        let gaps = self.relocation.placeholders.iter().map(|placeholder| self.draft.state[*placeholder].source);
        let gaps = gaps.chain(self.relocation.blocked_placement.map(|(_, node)| node));
        gaps.chain(self.moves.iter().map(|mv| mv.to)).sorted_unstable().dedup()
    }

    /// The nodes where an allocation that has not moved yet may hold a `distinct_property` value that a move needs.
    fn nodes_of_moved_jobs(&self) -> impl Iterator<Item = NodeIx> {
        let state = &self.draft.state;
        let moved = self
            .moves
            .iter()
            .map(|mv| state.group_of(mv.alloc))
            .filter(|group| group.request.job.has_distinct_property());
        let allocs = moved.flat_map(|group| group.job_groups()).flat_map(|group| state[group].allocs());
        allocs.filter_map(|alloc| state[alloc].location)
    }
}

fn first_preemption_risk(state: &mut SearchState, moves: &[CandidateMove]) -> Option<PreemptionRisk> {
    moves.iter().find_map(|mv| {
        let risk = state.preemption_risk(mv.alloc);
        state.apply(*mv);
        risk
    })
}
