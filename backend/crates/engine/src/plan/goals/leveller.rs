//! A local search for the fewest moves that balance a few dozen comparable nodes.
//!
//! A greedy descent gives the first solution. The search then works with one move fewer than the best solution: it
//! undoes a move, and makes the best move for a node that is still imbalanced. Nodes that stay imbalanced get more and
//! more weight, which drives the search out of local minima. It is seeded, so the result depends only on the cluster.

use std::cmp::Reverse;

use itertools::Itertools;
use plimsoll_shared::domain::Goal;

use crate::plan::search::order::order;
use crate::plan::state::{Amounts, Board, Hop, Mark, POINT, SiteId, TenantId};

const GOAL: Goal = Goal::Balance;
/// The search stops after this many steps without improvement, for each move of the best solution.
const PATIENCE: usize = 600;
/// How many alternatives are tried for each move when looking for a more even result.
const ALTERNATIVES: usize = 8;
/// How many moves the search may evaluate in total.
const EFFORT: usize = 30_000_000;

/// Returns the moves in a permitted order, with the largest gains first.
pub fn fewest_moves(board: &mut Board, sites: &[SiteId]) -> Vec<Hop> {
    let movers = sites.iter().flat_map(|site| board[*site].residents()).filter(|tenant| board.may_move(*tenant, GOAL));
    let movers = movers.filter(|tenant| board.eviction_by(*tenant).is_none());
    let movers = movers.sorted_by_cached_key(|tenant| board.reluctance(*tenant)).collect_vec();
    let mut leveller = Leveller {
        start: board.mark(),
        weights: vec![1; board.sites().len()],
        rests_until: vec![0; board.tenants().len()],
        best: Answer { excess: sites.iter().map(|site| board.excess(*site)).sum(), hops: Vec::new() },
        hops: Vec::new(),
        random: fastrand::Rng::with_seed(0),
        step: 0,
        effort: EFFORT,
        board,
        sites,
        movers,
    };
    let least = leveller.least_moves();
    leveller.descend();
    leveller.improve(least);
    leveller.even_out();
    leveller.prefer_the_willing();
    leveller.board.rewind(leveller.start);
    leveller.best.hops
}

struct Answer {
    excess: i64,
    hops: Vec<Hop>,
}

/// Balancing every node comes first. If that is not reached, each move has to gain one percentage point.
fn cost(excess: i64, moves: usize) -> (bool, i64, usize) {
    (excess > 0, excess + POINT * moves as i64, moves)
}

struct Leveller<'l, 'a> {
    /// The state, with `moves` applied.
    board: &'l mut Board<'a>,
    start: Mark,
    sites: &'l [SiteId],
    /// The allocations that may move, cheapest first.
    movers: Vec<TenantId>,
    hops: Vec<Hop>,
    best: Answer,
    weights: Vec<i64>,
    /// For each allocation, the step until which it is left alone, so that the search does not go in circles.
    rests_until: Vec<usize>,
    random: fastrand::Rng,
    step: usize,
    effort: usize,
}

impl Leveller<'_, '_> {
    fn descend(&mut self) {
        loop {
            let board = &*self.board;
            let hops =
                self.movers.iter().cartesian_product(self.sites).map(|(&tenant, &to)| Hop { tenant, to, goal: GOAL });
            let mut best = (POINT - 1, None);
            for hop in hops.filter(|hop| board[hop.tenant].is_home()) {
                let gain = self.gain(hop.tenant, hop.to);
                if gain > best.0 && board.welcomes(hop) {
                    best = (gain, Some(hop));
                }
            }
            let Some(hop) = best.1 else { break };
            self.shift(hop.tenant, hop.to);
        }
        self.record();
    }

    fn improve(&mut self, least: usize) {
        let mut stalled = 0;
        while self.effort > 0 && !(self.best.excess == 0 && self.best.hops.len() <= least) {
            let (moves, patience) = (self.best.hops.len(), PATIENCE * (self.best.hops.len() + 2));
            // While some node is imbalanced, the search tries more moves before it tries fewer.
            let most = match self.best.excess {
                0 => moves - 1,
                _ if stalled < patience / 2 => moves + moves / 4 + 2,
                _ => moves + 1,
            };
            if stalled == patience {
                return;
            }
            self.step += 1;
            while self.hops.len() >= most && self.take_one_back() {}
            let improved = self.record();
            if self.hops.len() < most {
                self.help_an_outsider();
            }
            stalled = if self.record() || improved { 0 } else { stalled + 1 };
        }
    }

    /// Alternates between undoing the least useful move and a random one. A bad move may never be the least useful.
    fn take_one_back(&mut self) -> bool {
        let board = &*self.board;
        let undoable = self.hops.iter().map(|hop| (hop.tenant, board[hop.tenant].home));
        let is_rested = |tenant: TenantId| self.rests_until[tenant.index()] <= self.step;
        let chosen = match self.step % 2 {
            0 => self.random.choice(undoable),
            _ => undoable.max_by_key(|&(tenant, home)| (is_rested(tenant), self.gain(tenant, home))),
        };
        self.effort = self.effort.saturating_sub(self.hops.len());
        chosen.map(|(tenant, home)| self.shift(tenant, home)).is_some()
    }

    fn help_an_outsider(&mut self) {
        let board = &*self.board;
        let outside = self.sites.iter().copied().filter(|site| board.excess(*site) > 0).collect_vec();
        // If every node is balanced, these moves have no permitted order, so any change is worth trying.
        let among = if outside.is_empty() { self.sites } else { &outside };
        let site = among[self.random.usize(..among.len())];
        let is_above = board.bands.of(site).is_some_and(|band| band.is_above(board[site].used));
        let is_below = board.bands.of(site).is_some_and(|band| band.is_below(board[site].used));

        let (mut best, mut weighed) = ((i64::MIN, 0), 0);
        let mut chosen = None;
        for &tenant in self.movers.iter().filter(|tenant| self.rests_until[tenant.index()] <= self.step) {
            let Some(from) = board[tenant].at else { continue };
            let destinations = match from == site {
                true if is_above || !is_below => self.sites,
                false if is_below => std::slice::from_ref(&site),
                _ => continue,
            };
            let leaving = self.weights[from.index()] * board.relief_without(tenant);
            weighed += destinations.len();
            for &to in destinations.iter().filter(|to| **to != from) {
                let gain = leaving + self.weights[to.index()] * board.relief(to, board[tenant].size);
                if gain >= best.0 {
                    let drawn = (gain, self.random.u32(..));
                    if drawn > best && self.tolerates(tenant, to) {
                        (best, chosen) = (drawn, Some((tenant, to)));
                    }
                }
            }
        }
        self.effort = self.effort.saturating_sub(weighed + self.movers.len() / 4 + 1);
        if let Some((tenant, to)) = chosen {
            self.shift(tenant, to);
        }
        for site in self.sites.iter().filter(|site| self.board.excess(**site) > 0) {
            self.weights[site.index()] += 1;
        }
    }

    /// Replaces each move with one that leaves the nodes closer to their average and gains as much for every goal.
    fn even_out(&mut self) {
        self.board.rewind(self.start);
        let (board, hops) = (&mut *self.board, &mut self.best.hops);
        for place in (0..hops.len()).rev() {
            let Some(bar) = board.suppose(|board| board.play(hops.iter().copied())) else { return };
            let old = hops[place];
            let better = board.suppose(|board| {
                hops.iter().filter(|hop| **hop != old).for_each(|hop| board.put(hop.tenant, Some(hop.to)));
                let movers = self.movers.iter().filter(|tenant| board[**tenant].is_home());
                let others = movers.cartesian_product(self.sites).map(|(&tenant, &to)| Hop { tenant, to, goal: GOAL });
                let (gain, evening) = (board.balancing(old.tenant, old.to), evening(board, old));
                let better = others.filter(|hop| board.balancing(hop.tenant, hop.to) >= gain);
                let better = better.map(|hop| (Reverse(self::evening(board, hop)), hop));
                let better = better.filter(|(Reverse(more), hop)| *more > evening && board.welcomes(*hop));
                better.enumerate().k_smallest_by_key(ALTERNATIVES, |(order, (rank, _))| (*rank, *order)).collect_vec()
            });
            let found = better.into_iter().map(|(_, (_, hop))| hop).find(|hop| {
                hops[place] = *hop;
                board.suppose(|board| board.play(hops.iter().copied())).is_some_and(|gain| gain.matches(bar))
            });
            hops[place] = found.unwrap_or(old);
        }
    }

    /// Replaces each moved allocation with one from the same node that stacks less, or that is cheaper to move and
    /// just as good. Jobs with fewer moves are preferred: each move of a job leaves its next one a node fewer.
    fn prefer_the_willing(&mut self) {
        self.board.rewind(self.start);
        let (board, hops) = (&mut *self.board, &mut self.best.hops);
        for place in 0..hops.len() {
            let Some(bar) = board.suppose(|board| board.play(hops.iter().copied())) else { return };
            let (old, home) = (hops[place].tenant, board[hops[place].tenant].home);
            let neighbours = self.movers.iter().copied().filter(|tenant| board[*tenant].home == home).collect_vec();
            let outcomes = neighbours.into_iter().filter_map(|tenant| {
                hops[place].tenant = tenant;
                let (gain, unevenness) =
                    board.suppose(|board| Some((board.play(hops.iter().copied())?, unevenness(board, self.sites))))?;
                let team = board.team_of(tenant);
                let moves_of_its_job = hops.iter().filter(|hop| team.is_kin(board[hop.tenant].team)).count();
                gain.matches(bar)
                    .then_some(((Reverse(gain), unevenness, team.ask.job.priority, moves_of_its_job), tenant))
            });
            let best = outcomes.min_by_key(|(rank, _)| *rank);
            hops[place].tenant = best.map_or(old, |(_, tenant)| tenant);
        }
    }

    /// Keeps the current moves if they beat the best solution and have a permitted order.
    fn record(&mut self) -> bool {
        let excess = self.sites.iter().map(|site| self.board.excess(*site)).sum();
        if cost(excess, self.hops.len()) >= cost(self.best.excess, self.best.hops.len()) {
            return false;
        }
        self.effort = self.effort.saturating_sub(4 * self.hops.len() * self.hops.len());
        self.board.rewind(self.start);
        let ranked = self.board.suppose(|board| most_gainful_first(board, self.hops.clone()));
        let ordered = order(self.board, &ranked, |_| true);
        self.hops.iter().for_each(|hop| self.board.put(hop.tenant, Some(hop.to)));
        ordered.map(|hops| self.best = Answer { excess, hops }).is_some()
    }

    fn gain(&self, tenant: TenantId, to: SiteId) -> i64 {
        let Some(from) = self.board[tenant].at.filter(|from| *from != to) else { return 0 };
        self.weights[from.index()] * self.board.relief_without(tenant)
            + self.weights[to.index()] * self.board.relief(to, self.board[tenant].size)
    }

    /// CPU and memory may be overcommitted for now. The imbalance counts against that, and [`find_order`] rejects it.
    fn tolerates(&self, tenant: TenantId, to: SiteId) -> bool {
        let (board, hop) = (&*self.board, Hop { tenant, to, goal: GOAL });
        if to == board[tenant].home {
            return true;
        }
        let rest_fits = || (2..4).all(|part| board[to].free().0[part] >= board[tenant].size.0[part]);
        board.would_have(hop)
            && !board.is_crowded(tenant, to)
            && if board.is_intricate(tenant, to) { board.has_room(tenant, to) } else { rest_fits() }
    }

    fn shift(&mut self, tenant: TenantId, to: SiteId) {
        self.board.put(tenant, Some(to));
        self.hops.retain(|hop| hop.tenant != tenant);
        self.hops.extend((to != self.board[tenant].home).then_some(Hop { tenant, to, goal: GOAL }));
        self.rests_until[tenant.index()] = self.step + 1 + self.random.usize(1..4);
    }

    /// Each move leaves one node and arrives on one, so the overloaded and the underloaded nodes each give a bound.
    fn least_moves(&self) -> usize {
        let board = &*self.board;
        let fewest = |tenants: &mut dyn Iterator<Item = &TenantId>, lack: Amounts| {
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
        let (mut leaving, mut arriving) = (0, 0);
        for (&site, band) in self.sites.iter().filter_map(|site| Some((site, board.bands.of(*site)?))) {
            let (used, edge) = (board[site].used, |[cpu, memory]: [i64; 2]| Amounts([cpu, memory, 0, 0]));
            let is_here = |tenant: &&TenantId| board[**tenant].home == site;
            leaving += fewest(&mut self.movers.iter().filter(is_here), used - edge(band.high));
            arriving += fewest(&mut self.movers.iter().filter(|tenant| !is_here(tenant)), edge(band.low) - used);
        }
        leaving.max(arriving)
    }
}

/// The square of a node's distance from the average with this load, in millionths.
fn squared_distance(board: &Board, site: SiteId, used: Amounts) -> i64 {
    let deviation = board.bands.of(site).map(|band| band.deviation(used)).unwrap_or_default();
    (deviation.iter().map(|part| part * part).sum::<f64>().min(1e6) * 1e6).round() as i64
}

fn unevenness(board: &Board, sites: &[SiteId]) -> i64 {
    sites.iter().map(|site| squared_distance(board, *site, board[*site].used)).sum()
}

/// How much a move from the allocation's source lowers [`sum_of_squares`].
fn evening(board: &Board, Hop { tenant, to, .. }: Hop) -> i64 {
    let closer = |site: SiteId, change: Amounts| {
        squared_distance(board, site, board[site].used) - squared_distance(board, site, board[site].used + change)
    };
    closer(board[tenant].home, Amounts::NONE - board[tenant].size) + closer(to, board[tenant].size)
}

fn most_gainful_first(board: &mut Board, mut hops: Vec<Hop>) -> Vec<Hop> {
    let mut ranked = Vec::new();
    let worth = |board: &Board, hop: &Hop| {
        (board.has_room(hop.tenant, hop.to), board.balancing(hop.tenant, hop.to), Reverse(hop.tenant))
    };
    while let Some(best) = hops.iter().position_max_by_key(|hop| worth(board, hop)) {
        let hop = hops.swap_remove(best);
        board.put(hop.tenant, Some(hop.to));
        ranked.push(hop);
    }
    ranked
}
