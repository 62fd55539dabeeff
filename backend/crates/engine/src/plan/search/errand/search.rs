//! The iterative-deepening search behind [`Relocation`].
//!
//! It works on final positions. A node that ends up too full must lose another allocation, so the search tries each
//! allocation there with each destination. The depth grows by one move at a time, so the first solution is the
//! shortest. Only then are the moves put in order.

use std::cmp::Reverse;

use itertools::Itertools;
use plimsoll_shared::domain::Goal;

use super::{Errand, Failure};
use crate::plan::placement::steering::Aim;
use crate::plan::search::draft::Draft;
use crate::plan::search::order::{order, trim};
use crate::plan::state::{Amounts, Board, Eviction, Hop, Mark, SiteId, TenantId};

/// How many destinations are tried for one allocation: first those with enough capacity, then those without.
const BREADTH: [usize; 2] = [8, 24];
/// Picking the most constrained node is expensive, so it is only done with this much budget for each pair of nodes.
const FORESIGHT: usize = 256;

pub struct Search<'s, 'a> {
    errand: &'s Errand,
    /// The draft's state has `moves` applied, whether or not the rules permit them.
    draft: &'s mut Draft<'a>,
    start: Mark,
    hops: Vec<Hop>,
    /// Allocations for which every move has been tried on this branch.
    staying: Vec<TenantId>,
    effort: usize,
    /// Some branch was cut off, so a deeper search may still succeed.
    cut: bool,
    eviction: Option<Eviction>,
}

impl<'s, 'a> Search<'s, 'a> {
    pub fn new(errand: &'s Errand, draft: &'s mut Draft<'a>) -> Self {
        let start = draft.board.mark();
        Self { errand, draft, start, hops: Vec::new(), staying: Vec::new(), effort: 0, cut: false, eviction: None }
    }

    pub fn deepen(mut self, most: usize) -> Result<(), Failure> {
        let least = self.bound().ok_or(Failure::NoWay)?;
        let (deepest, mut hurried) = (least + self.errand.detours, false);
        for moves in least..=most.min(deepest) {
            // The budget always covers one descent without backtracking. The rest comes from the shared budget.
            let granted = self.draft.effort / 4;
            self.effort = granted + 2 * (moves + 1) * self.draft.board.sites().len();
            self.cut = false;
            let found = self.descend(moves);
            self.draft.effort -= granted.saturating_sub(self.effort);
            if found {
                return Ok(());
            } else if !self.cut {
                break;
            }
            hurried |= self.effort == 0;
            self.draft.hurried |= hurried;
        }
        Err(match self.eviction {
            Some(eviction) => Failure::Evicts(eviction),
            None if least > most || (self.cut && most < deepest) => Failure::OutOfMoves,
            None if self.cut && hurried => Failure::OutOfEffort,
            None => Failure::NoWay,
        })
    }

    /// Searches with at most `depth` more moves. On success, the moves have been checked and added to the draft.
    fn descend(&mut self, moves: usize) -> bool {
        let pending = self.pending().next();
        let crowded = if pending.is_none() { self.hardest_site(moves) } else { None };
        let candidates = match (pending, crowded) {
            (Some(tenant), _) => vec![tenant],
            (None, Some(site)) => self.candidates([site].into_iter()),
            (None, None) if self.conclude() => return true,
            // The final positions fit, but no order of moves reaches them, so another allocation has to move.
            (None, None) => self.candidates(self.watched().chain(self.kin_of_moved()).unique()),
        };
        self.cut |= moves == 0;
        let tried = self.staying.len();
        let found = moves > 0 && candidates.into_iter().any(|tenant| self.send(tenant, moves));
        self.staying.truncate(tried);
        found
    }

    /// Picks the overfull node with the fewest possible moves, because it shows a dead end soonest.
    fn hardest_site(&mut self, moves: usize) -> Option<SiteId> {
        let mut crowded = self.watched().filter(|site| self.departures(*site, Amounts::NONE) != Some(0));
        if moves < 2 || self.effort < FORESIGHT.saturating_mul(self.draft.board.sites().len().saturating_pow(2)) {
            return crowded.next();
        }
        let (crowded, cut) = (crowded.collect_vec(), self.cut);
        let mut hardest = (usize::MAX, *crowded.first()?);
        for &site in crowded.iter().filter(|_| crowded.len() > 1) {
            let mut ways = 0;
            for tenant in self.candidates([site].into_iter()) {
                ways += if ways < hardest.0 { self.ways_out(tenant, moves).len() } else { 0 };
            }
            hardest = hardest.min((ways, site));
        }
        self.cut = cut;
        Some(hardest.1)
    }

    /// The destinations after which `depth` moves, including this one, may still be enough.
    fn ways_out(&mut self, tenant: TenantId, moves: usize) -> Vec<SiteId> {
        let mark = self.draft.board.mark();
        self.draft.board.put(tenant, None);
        let rest = self.bound();
        self.draft.board.rewind(mark);
        self.cut |= rest.is_some_and(|rest| rest >= moves);
        let spare = rest.and_then(|rest| (moves - 1).checked_sub(rest));
        spare.map(|spare| self.destinations(tenant, spare)).unwrap_or_default()
    }

    fn send(&mut self, tenant: TenantId, moves: usize) -> bool {
        let mark = self.draft.board.mark();
        for to in self.ways_out(tenant, moves) {
            let mut movers = self.hops.iter().map(|hop| hop.tenant).chain([tenant]);
            if self.effort == 0 || movers.any(|mover| self.draft.unsteerable(mover).is_some()) {
                self.cut = true;
                break;
            }
            self.draft.board.put(tenant, Some(to));
            self.hops.push(Hop { tenant, to, goal: self.errand.goal });
            if self.descend(moves - 1) {
                return true;
            }
            self.hops.pop();
            self.draft.board.rewind(mark);
        }
        let board = &self.draft.board;
        self.staying.extend(board[board[tenant].home].residents().filter(|other| board.are_twins(tenant, *other)));
        false
    }

    /// Orders the moves, finds their fences and adds them to the draft. If that fails, nothing is changed.
    fn conclude(&mut self) -> bool {
        let (errand, draft) = (self.errand, &mut *self.draft);
        self.effort = self.effort.saturating_sub(20 * self.hops.len() * self.hops.len());
        draft.board.rewind(self.start);
        // The lowest priority moves first, before it could be preempted.
        let board = &mut draft.board;
        let hops =
            self.hops.iter().copied().sorted_by_key(|hop| board.team_of(hop.tenant).ask.job.priority).collect_vec();
        let aim = if errand.goal == Goal::Pack { Aim::Planned } else { Aim::Best };
        match order(board, &hops, |board| errand.is_done(board)) {
            Some(ordered) => {
                let trimmed = if errand.leaving.is_empty() { trim(board, ordered.clone()) } else { ordered.clone() };
                let done = |board: &Board| errand.is_done(board);
                if draft.commit(&trimmed, aim, done) || (trimmed != ordered && draft.commit(&ordered, aim, done)) {
                    return true;
                }
                self.effort = self.effort.saturating_sub(4 * hops.len() * draft.board.sites().len());
            }
            None if self.eviction.is_none() => self.eviction = board.suppose(|board| first_eviction(board, &hops)),
            None => {}
        }
        self.hops.iter().for_each(|hop| draft.board.put(hop.tenant, Some(hop.to)));
        false
    }

    /// A lower bound on the number of further moves. Returns `None` if no number of moves is enough.
    pub fn bound(&self) -> Option<usize> {
        let board = &self.draft.board;
        let left_anyway = |site: &SiteId| self.pending().any(|tenant| board[tenant].home == *site);
        let sites = self.watched().filter(|site| !left_anyway(site));
        let departures: Option<usize> = sites.map(|site| self.departures(site, Amounts::NONE)).sum();
        departures.filter(|_| self.pending().all(|tenant| self.is_free(tenant))).map(|sum| sum + self.pending().count())
    }

    /// A lower bound on how many allocations must leave a node, if `arriving` is added to it too.
    fn departures(&self, id: SiteId, arriving: Amounts) -> Option<usize> {
        let (board, site) = (&self.draft.board, &self.draft.board[id]);
        let seats =
            site.seats.iter().copied().filter(|seat| self.errand.seats.contains(seat) && board[*seat].at.is_none());
        let arrival = self.errand.arrival.filter(|(seat, site)| *site == id && board[*seat].at.is_none());
        let seats = seats.chain(arrival.map(|(seat, _)| seat)).collect_vec();
        let receives = arriving != Amounts::NONE || self.hops.iter().any(|hop| hop.to == id);
        let stopping = if receives { site.stopping } else { Amounts::NONE };
        let over = site.used + arriving + stopping + seats.iter().map(|seat| board[*seat].size).sum() - site.capacity;
        let free = || site.residents().filter(|tenant| self.is_free(*tenant));
        if over.within(Amounts::NONE) {
            return if seats.is_empty() || board.seats_fit(id, &seats) { Some(0) } else { free().next().map(|_| 1) };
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
    fn candidates(&self, sites: impl Iterator<Item = SiteId>) -> Vec<TenantId> {
        let board = &self.draft.board;
        let movers = sites.flat_map(|site| board.movers(site, self.errand.goal)).filter(|tenant| self.is_free(*tenant));
        let is_content = |tenant: TenantId| {
            let (team, home) = (board[tenant].team, board[tenant].home);
            let stacked = board.pursues(Goal::Stacking) && board[home].copies_of(team) > 1;
            !(board[team].wanted && (stacked || (board.pursues(Goal::Drift) && board.has_drifted(tenant))))
        };
        let order =
            |tenant: &TenantId| (board[*tenant].obstacle.is_some(), is_content(*tenant), board.reluctance(*tenant));
        movers.sorted_by_cached_key(order).collect()
    }

    /// The destinations that need at most `spare` further moves, most promising first.
    fn destinations(&mut self, tenant: TenantId, spare: usize) -> Vec<SiteId> {
        let (board, errand, size) = (&self.draft.board, self.errand, self.draft.board.team_of(tenant).size);
        let (watched, mut cut, mut looked) = (self.watched().collect_vec(), false, 0);
        let willing = board.sites().filter(|&to| {
            board.would_have(Hop { tenant, to, goal: errand.goal })
                && !board.is_crowded_by(tenant, to, |other| !self.is_free(other))
                && (!errand.gentle || board.is_harmless(tenant, to))
                && (errand.goal != Goal::Pack || board[to].stays_in_use())
                && (!board.has_gap(to)
                    || errand.last_resort
                    || board[to].seats.iter().any(|seat| errand.seats.contains(seat)))
        });
        let ranked = willing.filter_map(|to| {
            let (roomy, is_watched) = (board.has_room(tenant, to), watched.contains(&to));
            let extra = match (roomy, is_watched) {
                (true, false) => 0,
                (false, false) if spare == 0 => 1,
                _ => {
                    looked += board[to].work;
                    let already = if is_watched { self.departures(to, Amounts::NONE)? } else { 0 };
                    self.departures(to, size)?.saturating_sub(already)
                }
            };
            cut |= extra > spare;
            let hindered = extra > 0 || !roomy || board.is_crowded(tenant, to);
            let tightness = ((board[to].used + size).share_of(board[to].capacity) * 1e6) as i64;
            let shunned = board.has_gap(to) || errand.shunned.contains(&to);
            (extra <= spare)
                .then(|| (hindered, extra, shunned, Reverse(board.effect(tenant, to)), Reverse(tightness), to))
        });
        let ranked = ranked.sorted_unstable().collect_vec();
        let (easy, hard) = ranked.split_at(ranked.partition_point(|rank| !rank.0));
        let tried = easy.iter().take(BREADTH[0]).chain(hard.iter().take(BREADTH[1])).map(|rank| rank.5).collect();
        self.effort = self.effort.saturating_sub(board.sites().len() + looked / 4);
        self.cut |= cut;
        tried
    }

    fn is_free(&self, tenant: TenantId) -> bool {
        self.draft.board.may_move(tenant, self.errand.goal)
            && !self.staying.contains(&tenant)
            && self.draft.unsteerable(tenant).is_none()
    }

    fn pending(&self) -> impl Iterator<Item = TenantId> {
        self.errand.leaving.iter().copied().filter(|tenant| self.draft.board[*tenant].is_home())
    }

    /// The nodes that must fit a placeholder or that receive a move.
    fn watched(&self) -> impl Iterator<Item = SiteId> + use<> {
        let gaps = self.errand.seats.iter().map(|seat| self.draft.board[*seat].home);
        let gaps = gaps.chain(self.errand.arrival.map(|(_, site)| site));
        gaps.chain(self.hops.iter().map(|hop| hop.to)).sorted_unstable().dedup()
    }

    /// The nodes where an allocation that has not moved yet may hold a `distinct_property` value that a move needs.
    fn kin_of_moved(&self) -> impl Iterator<Item = SiteId> {
        let board = &self.draft.board;
        let moved =
            self.hops.iter().map(|hop| board.team_of(hop.tenant)).filter(|team| team.ask.job.has_distinct_property());
        let kin = moved.flat_map(|team| team.kin()).flat_map(|team| board[team].copies());
        kin.filter_map(|copy| board[copy].at)
    }
}

fn first_eviction(board: &mut Board, hops: &[Hop]) -> Option<Eviction> {
    hops.iter().find_map(|hop| {
        let eviction = board.eviction_by(hop.tenant);
        board.make(*hop);
        eviction
    })
}
