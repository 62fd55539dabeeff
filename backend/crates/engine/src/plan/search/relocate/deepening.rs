//! The iterative-deepening search behind [`Relocation`].
//!
//! It works on final positions. A node that ends up too full must lose another allocation, so the search tries each
//! allocation there with each destination. The depth grows by one move at a time, so the first solution is the
//! shortest. Only then are the moves put in order.

use std::cmp::Reverse;

use itertools::Itertools;
use plimsoll_shared::domain::Goal;

use super::{Relocation, SearchFailure};
use crate::plan::placement::destinations::DestinationPolicy;
use crate::plan::search::draft::Draft;
use crate::plan::search::order::{find_order, remove_unnecessary};
use crate::plan::state::{AllocIx, Amounts, CandidateMove, NodeIx, PreemptionRisk, SearchState, UndoPoint};

/// How many destinations are tried for one allocation: first those with enough capacity, then those without.
const MAX_DESTINATIONS: [usize; 2] = [8, 24];
/// Picking the most constrained node is expensive, so it is only done with this much budget for each pair of nodes.
const MIN_BUDGET_PER_NODE_PAIR: usize = 256;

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

    pub fn run(mut self, most: usize) -> Result<(), SearchFailure> {
        let least = self.lower_bound().ok_or(SearchFailure::NoSolution)?;
        let deepest = least + self.relocation.extra_depth;
        let mut hurried = false;
        for moves in least..=most.min(deepest) {
            // The budget always covers one descent without backtracking. The rest comes from the shared budget.
            let granted = self.draft.budget / 4;
            self.budget = granted + 2 * (moves + 1) * self.draft.state.nodes().len();
            self.truncated = false;
            let found = self.descend(moves);
            self.draft.budget -= granted.saturating_sub(self.budget);
            if found {
                return Ok(());
            } else if !self.truncated {
                break;
            }
            hurried |= self.budget == 0;
            self.draft.budget_exhausted |= hurried;
        }
        Err(match self.preemption_risk {
            Some(eviction) => SearchFailure::WouldPreempt(eviction),
            None if least > most || (self.truncated && most < deepest) => SearchFailure::OutOfMoves,
            None if self.truncated && hurried => SearchFailure::BudgetExhausted,
            None => SearchFailure::NoSolution,
        })
    }

    /// Searches with at most `depth` more moves. On success, the moves have been checked and added to the draft.
    fn descend(&mut self, moves: usize) -> bool {
        let pending = self.yet_to_leave().next();
        let crowded = if pending.is_none() { self.most_constrained_node(moves) } else { None };
        let candidates = match (pending, crowded) {
            (Some(tenant), _) => vec![tenant],
            (None, Some(site)) => self.candidates([site].into_iter()),
            (None, None) if self.try_commit() => return true,
            // The final positions fit, but no order of moves reaches them, so another allocation has to move.
            (None, None) => self.candidates(self.possibly_overfull_nodes().chain(self.nodes_of_moved_jobs()).unique()),
        };
        self.truncated |= moves == 0;
        let tried = self.exhausted.len();
        let found = moves > 0 && candidates.into_iter().any(|tenant| self.try_moving(tenant, moves));
        self.exhausted.truncate(tried);
        found
    }

    /// Picks the overfull node with the fewest possible moves, because it shows a dead end soonest.
    fn most_constrained_node(&mut self, moves: usize) -> Option<NodeIx> {
        let mut crowded =
            self.possibly_overfull_nodes().filter(|site| self.min_departures(*site, Amounts::ZERO) != Some(0));
        if moves < 2
            || self.budget < MIN_BUDGET_PER_NODE_PAIR.saturating_mul(self.draft.state.nodes().len().saturating_pow(2))
        {
            return crowded.next();
        }
        let crowded = crowded.collect_vec();
        let cut = self.truncated;
        let mut hardest = (usize::MAX, *crowded.first()?);
        for &site in crowded.iter().filter(|_| crowded.len() > 1) {
            let mut ways = 0;
            for tenant in self.candidates([site].into_iter()) {
                ways += if ways < hardest.0 { self.viable_destinations(tenant, moves).len() } else { 0 };
            }
            hardest = hardest.min((ways, site));
        }
        self.truncated = cut;
        Some(hardest.1)
    }

    /// The destinations after which `depth` moves, including this one, may still be enough.
    fn viable_destinations(&mut self, tenant: AllocIx, moves: usize) -> Vec<NodeIx> {
        let mark = self.draft.state.undo_point();
        self.draft.state.put(tenant, None);
        let rest = self.lower_bound();
        self.draft.state.rewind(mark);
        self.truncated |= rest.is_some_and(|rest| rest >= moves);
        let spare = rest.and_then(|rest| (moves - 1).checked_sub(rest));
        spare.map(|spare| self.destinations(tenant, spare)).unwrap_or_default()
    }

    fn try_moving(&mut self, alloc: AllocIx, moves: usize) -> bool {
        let mark = self.draft.state.undo_point();
        for to in self.viable_destinations(alloc, moves) {
            let mut movers = self.moves.iter().map(|hop| hop.alloc).chain([alloc]);
            if self.budget == 0 || movers.any(|mover| self.draft.fence_failure(mover).is_some()) {
                self.truncated = true;
                break;
            }
            self.draft.state.put(alloc, Some(to));
            self.moves.push(CandidateMove { alloc, to, goal: self.relocation.goal });
            if self.descend(moves - 1) {
                return true;
            }
            self.moves.pop();
            self.draft.state.rewind(mark);
        }
        let board = &self.draft.state;
        self.exhausted
            .extend(board[board[alloc].source].allocs().filter(|other| board.are_interchangeable(alloc, *other)));
        false
    }

    /// Orders the moves, finds their fences and adds them to the draft. If that fails, nothing is changed.
    fn try_commit(&mut self) -> bool {
        let errand = self.relocation;
        let draft = &mut *self.draft;
        self.budget = self.budget.saturating_sub(20 * self.moves.len() * self.moves.len());
        draft.state.rewind(self.start);
        // The lowest priority moves first, before it could be preempted.
        let board = &mut draft.state;
        let hops = self
            .moves
            .iter()
            .copied()
            .sorted_by_key(|hop| board.group_of(hop.alloc).request.job.priority)
            .collect_vec();
        let aim = if errand.goal == Goal::Pack { DestinationPolicy::PreferPlanned } else { DestinationPolicy::Best };
        match find_order(board, &hops, |board| errand.is_done(board)) {
            Some(ordered) => {
                let trimmed = if errand.leaving.is_empty() {
                    remove_unnecessary(board, ordered.clone())
                } else {
                    ordered.clone()
                };
                let done = |board: &SearchState| errand.is_done(board);
                if draft.commit(&trimmed, aim, done) || (trimmed != ordered && draft.commit(&ordered, aim, done)) {
                    return true;
                }
                self.budget = self.budget.saturating_sub(4 * hops.len() * draft.state.nodes().len());
            }
            None if self.preemption_risk.is_none() => {
                self.preemption_risk = board.try_then_undo(|board| first_preemption_risk(board, &hops))
            }
            None => {}
        }
        self.moves.iter().for_each(|hop| draft.state.put(hop.alloc, Some(hop.to)));
        false
    }

    /// A lower bound on the number of further moves. Returns `None` if no number of moves is enough.
    pub fn lower_bound(&self) -> Option<usize> {
        let board = &self.draft.state;
        let left_anyway = |site: &NodeIx| self.yet_to_leave().any(|tenant| board[tenant].source == *site);
        let sites = self.possibly_overfull_nodes().filter(|site| !left_anyway(site));
        let departures: Option<usize> = sites.map(|site| self.min_departures(site, Amounts::ZERO)).sum();
        departures
            .filter(|_| self.yet_to_leave().all(|tenant| self.is_movable(tenant)))
            .map(|sum| sum + self.yet_to_leave().count())
    }

    /// A lower bound on how many allocations must leave a node, if `arriving` is added to it too.
    fn min_departures(&self, id: NodeIx, arriving: Amounts) -> Option<usize> {
        let board = &self.draft.state;
        let site = &self.draft.state[id];
        let seats = site
            .placeholders
            .iter()
            .copied()
            .filter(|seat| self.relocation.placeholders.contains(seat) && board[*seat].location.is_none());
        let arrival =
            self.relocation.blocked_placement.filter(|(seat, site)| *site == id && board[*seat].location.is_none());
        let seats = seats.chain(arrival.map(|(seat, _)| seat)).collect_vec();
        let receives = arriving != Amounts::ZERO || self.moves.iter().any(|hop| hop.to == id);
        let stopping = if receives { site.stopping } else { Amounts::ZERO };
        let over = site.used + arriving + stopping + seats.iter().map(|seat| board[*seat].size).sum() - site.capacity;
        let free = || site.allocs().filter(|tenant| self.is_movable(*tenant));
        if over.fits_in(Amounts::ZERO) {
            return if seats.is_empty() || board.placeholders_fit(id, &seats) {
                Some(0)
            } else {
                free().next().map(|_| 1)
            };
        }
        let short = over.0.into_iter().enumerate().filter(|(_, over)| *over > 0);
        short.into_iter().try_fold(0, |most, (part, mut over)| {
            let mut sizes = free().map(|tenant| board[tenant].size.0[part]).sorted_unstable().rev();
            let last = sizes.position(|size| {
                over -= size;
                over <= 0
            });
            last.map(|last| most.max(last + 1))
        })
    }

    /// The allocations that could leave these nodes. Those that a lower goal would move anyway come first.
    fn candidates(&self, sites: impl Iterator<Item = NodeIx>) -> Vec<AllocIx> {
        let board = &self.draft.state;
        let movers = sites
            .flat_map(|site| board.movable_allocs(site, self.relocation.goal))
            .filter(|tenant| self.is_movable(*tenant));
        let is_content = |tenant: AllocIx| {
            let team = board[tenant].group;
            let home = board[tenant].source;
            let stacked = board.has_goal(Goal::Stacking) && board[home].count_of(team) > 1;
            !(board[team].in_scope && (stacked || (board.has_goal(Goal::Drift) && board.has_drifted(tenant))))
        };
        let order =
            |tenant: &AllocIx| (board[*tenant].obstacle.is_some(), is_content(*tenant), board.move_cost(*tenant));
        movers.sorted_by_cached_key(order).collect()
    }

    /// The destinations that need at most `spare` further moves, most promising first.
    fn destinations(&mut self, alloc: AllocIx, spare: usize) -> Vec<NodeIx> {
        let board = &self.draft.state;
        let errand = self.relocation;
        let size = self.draft.state.group_of(alloc).size;
        let watched = self.possibly_overfull_nodes().collect_vec();
        let mut cut = false;
        let mut looked = 0;
        let willing = board.nodes().filter(|&to| {
            board.accepts_ignoring_capacity(CandidateMove { alloc, to, goal: errand.goal })
                && !board.breaks_distinct_among(alloc, to, |other| !self.is_movable(other))
                && (!errand.harmless_only || board.is_harmless(alloc, to))
                && (errand.goal != Goal::Pack || board[to].stays_in_use())
                && (!board.has_gap(to)
                    || errand.may_use_gap_nodes
                    || board[to].placeholders.iter().any(|seat| errand.placeholders.contains(seat)))
        });
        let ranked = willing.filter_map(|to| {
            let roomy = board.has_capacity(alloc, to);
            let is_watched = watched.contains(&to);
            let extra = match (roomy, is_watched) {
                (true, false) => 0,
                (false, false) if spare == 0 => 1,
                _ => {
                    looked += board[to].non_system_count;
                    let already = if is_watched { self.min_departures(to, Amounts::ZERO)? } else { 0 };
                    self.min_departures(to, size)?.saturating_sub(already)
                }
            };
            cut |= extra > spare;
            let hindered = extra > 0 || !roomy || board.breaks_distinct(alloc, to);
            let tightness = ((board[to].used + size).largest_share_of(board[to].capacity) * 1e6) as i64;
            let shunned = board.has_gap(to) || errand.avoid.contains(&to);
            (extra <= spare)
                .then(|| (hindered, extra, shunned, Reverse(board.move_gain(alloc, to)), Reverse(tightness), to))
        });
        let ranked = ranked.sorted_unstable().collect_vec();
        let (easy, hard) = ranked.split_at(ranked.partition_point(|rank| !rank.0));
        let tried = easy
            .iter()
            .take(MAX_DESTINATIONS[0])
            .chain(hard.iter().take(MAX_DESTINATIONS[1]))
            .map(|rank| rank.5)
            .collect();
        self.budget = self.budget.saturating_sub(board.nodes().len() + looked / 4);
        self.truncated |= cut;
        tried
    }

    fn is_movable(&self, tenant: AllocIx) -> bool {
        self.draft.state.may_move(tenant, self.relocation.goal)
            && !self.exhausted.contains(&tenant)
            && self.draft.fence_failure(tenant).is_none()
    }

    fn yet_to_leave(&self) -> impl Iterator<Item = AllocIx> {
        self.relocation.leaving.iter().copied().filter(|tenant| self.draft.state[*tenant].is_on_source())
    }

    /// The nodes that must fit a placeholder or that receive a move.
    fn possibly_overfull_nodes(&self) -> impl Iterator<Item = NodeIx> + use<> {
        let gaps = self.relocation.placeholders.iter().map(|seat| self.draft.state[*seat].source);
        let gaps = gaps.chain(self.relocation.blocked_placement.map(|(_, site)| site));
        gaps.chain(self.moves.iter().map(|hop| hop.to)).sorted_unstable().dedup()
    }

    /// The nodes where an allocation that has not moved yet may hold a `distinct_property` value that a move needs.
    fn nodes_of_moved_jobs(&self) -> impl Iterator<Item = NodeIx> {
        let board = &self.draft.state;
        let moved = self
            .moves
            .iter()
            .map(|hop| board.group_of(hop.alloc))
            .filter(|team| team.request.job.has_distinct_property());
        let kin = moved.flat_map(|team| team.job_groups()).flat_map(|team| board[team].allocs());
        kin.filter_map(|copy| board[copy].location)
    }
}

fn first_preemption_risk(board: &mut SearchState, hops: &[CandidateMove]) -> Option<PreemptionRisk> {
    hops.iter().find_map(|hop| {
        let eviction = board.preemption_risk(hop.alloc);
        board.apply(*hop);
        eviction
    })
}
