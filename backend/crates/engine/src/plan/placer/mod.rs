//! A model of how Nomad places replacements: one at a time, each on the best node of a random sample.

mod victims;

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};

use fastrand::Rng;
use itertools::Itertools;

use super::state::{Board, Role, SiteId, Suit, TenantId};

/// One choice in this many is made at random. Nomad's workers run in parallel and do not see each other's placements
/// when they score, so neither the order nor the scores are certain.
const ONE_IN: u8 = 5;

pub struct Placer {
    random: Rng,
    may_preempt: bool,
    /// A cache, keyed by [`SearchState::feasibility_class`].
    hosts: HashMap<usize, Hosts>,
    /// How many nodes have been examined, so that callers can limit the work.
    pub effort: usize,
}

struct Hosts {
    /// The schedulable nodes that meet a group's constraints.
    sites: Vec<SiteId>,
    /// How many schedulable nodes are in the group's node pool and datacenters.
    targeted: usize,
}

/// The result of placing a set of allocations once.
#[derive(Clone, Default)]
pub struct Trial {
    /// The node on which each displaced or preempted allocation ends up, if any.
    pub places: BTreeMap<TenantId, Option<SiteId>>,
    /// Each preempted allocation, with the allocation that preempted it.
    pub evictions: BTreeMap<TenantId, TenantId>,
}

impl Trial {
    pub fn unplaced(&self) -> impl Iterator<Item = TenantId> {
        self.places.iter().filter(|(_, site)| site.is_none()).map(|(tenant, _)| *tenant)
    }
}

impl Placer {
    /// No node may become schedulable or unschedulable while the model is in use. With `may_preempt`, it preempts if
    /// the scheduler configuration allows that too.
    pub fn new(may_preempt: bool) -> Self {
        Self { random: Rng::with_seed(0), may_preempt, hosts: HashMap::new(), effort: 0 }
    }

    /// Places the hardest allocation first, each on the best of all nodes. The allocations must not be on any node.
    /// The state is not changed.
    pub fn at_best(&mut self, board: &mut Board, tenants: &[TenantId]) -> Trial {
        let order = self.hardest_first(board, tenants);
        board.suppose(|board| self.play(board, order, false))
    }

    /// Like [`Self::place_best_case`], but in an order and with choices that Nomad could make.
    pub fn at_random(&mut self, board: &mut Board, tenants: &[TenantId]) -> Trial {
        let mut order = tenants.to_vec();
        self.random.shuffle(&mut order);
        if !self.is_left_to_chance() {
            order.sort_by_key(|tenant| Reverse(board.team_of(*tenant).ask.job.priority));
        }
        board.suppose(|board| self.play(board, order, true))
    }

    /// Sorts the allocations: those that fit on the fewest nodes first, and then the largest.
    pub fn hardest_first(&mut self, board: &Board, tenants: &[TenantId]) -> Vec<TenantId> {
        let mut takers = HashMap::new();
        let hardness = |tenant: &TenantId| {
            let takers = takers.entry(board[*tenant].team).or_insert_with(|| self.takers(board, *tenant).count());
            let [cpu, memory, ..] = board.team_of(*tenant).size.0;
            (*takers, Reverse((memory, cpu)), *tenant)
        };
        tenants.iter().copied().sorted_by_cached_key(hardness).collect()
    }

    /// The nodes on which the allocation certainly fits.
    pub fn takers(&mut self, board: &Board, tenant: TenantId) -> impl Iterator<Item = SiteId> {
        let sites = hosts(&mut self.hosts, board, tenant).sites.iter().copied();
        sites.filter(move |site| victims::fits(board, tenant, *site))
    }

    fn play(&mut self, board: &mut Board, order: Vec<TenantId>, is_random: bool) -> Trial {
        let (mut trial, mut queue) = (Trial::default(), VecDeque::from(order));
        let (mut blocked, mut blocked_teams) = (Vec::new(), HashSet::new());
        while let Some(tenant) = queue.pop_front() {
            let is_hopeful = board[tenant].role == Role::System || !blocked_teams.contains(&board[tenant].team);
            let Some((site, victims)) = is_hopeful.then(|| self.choose(board, tenant, is_random)).flatten() else {
                trial.places.insert(tenant, None);
                blocked_teams.insert(board[tenant].team);
                blocked.push(tenant);
                continue;
            };
            for &victim in &victims {
                board.put(victim, None);
                trial.places.insert(victim, None);
                trial.evictions.insert(victim, tenant);
                queue.extend(is_placed_again(board, victim).then_some(victim));
            }
            // A preemption can free more than it needs, and Nomad then tries blocked jobs again.
            if !victims.is_empty() {
                queue.extend(blocked.drain(..).filter(|tenant| is_placed_again(board, *tenant)));
                blocked_teams.clear();
            }
            board.put(tenant, Some(site));
            trial.places.insert(tenant, Some(site));
        }
        trial
    }

    /// Returns a node and the allocations that are preempted there. Nomad only preempts if no node has capacity.
    fn choose(&mut self, board: &mut Board, tenant: TenantId, is_random: bool) -> Option<(SiteId, Vec<TenantId>)> {
        let fits = |board: &mut Board, site| victims::fits(board, tenant, site).then(Vec::new);
        if board[tenant].role == Role::System {
            let home = board[tenant].home;
            return Some((home, fits(board, home)?));
        }
        self.best_of_sample(board, tenant, is_random, fits).or_else(|| {
            let (kind, scheduler) = (board.team_of(tenant).ask.job.kind, board.analysis.cluster().facts.scheduler?);
            let (may_preempt, mut ties) = (self.may_preempt && scheduler.lets_preempt(kind), self.random.fork());
            let evicts = |board: &mut Board, site| victims::choose(board, tenant, site, &mut ties);
            let (site, victims) = may_preempt.then(|| self.best_of_sample(board, tenant, is_random, evicts))??;
            let is_enough = board.suppose(|board| {
                victims.iter().for_each(|victim| board.put(*victim, None));
                victims::fits(board, tenant, site)
            });
            is_enough.then_some((site, victims))
        })
    }

    /// `victims` returns the allocations that must be preempted on a node, or `None` if the node cannot be used.
    fn best_of_sample(
        &mut self,
        board: &mut Board,
        tenant: TenantId,
        is_random: bool,
        mut victims: impl FnMut(&mut Board, SiteId) -> Option<Vec<TenantId>>,
    ) -> Option<(SiteId, Vec<TenantId>)> {
        let (scorer, takes_the_first) = (board.scorer(tenant), is_random && self.is_left_to_chance());
        let Hosts { sites, targeted } = hosts(&mut self.hosts, board, tenant);
        let size = match (is_random, takes_the_first) {
            (false, _) => sites.len(),
            (true, false) => scorer.sample_size(*targeted),
            (true, true) => 1,
        };
        let (all, mut sample) = (sites.len(), Vec::new());
        for place in 0..all {
            if is_random {
                sites.swap(place, self.random.usize(place..all));
            }
            self.effort += 1;
            let site = sites[place];
            let Some(victims) = victims(board, site) else { continue };
            let score = board.suppose(|board| {
                victims.iter().for_each(|victim| board.put(*victim, None));
                board.score(&scorer, tenant, site)
            });
            sample.push((score, site, victims));
            if sample.len() == size {
                break;
            }
        }
        sample.into_iter().min_by(|a, b| b.0.total_cmp(&a.0)).map(|(_, site, victims)| (site, victims))
    }

    fn is_left_to_chance(&mut self) -> bool {
        self.random.u8(..ONE_IN) == 0
    }
}

fn hosts<'h>(known: &'h mut HashMap<usize, Hosts>, board: &Board, tenant: TenantId) -> &'h mut Hosts {
    let team = board[tenant].team;
    known.entry(board.taste(team)).or_insert_with(|| Hosts {
        sites: board.sites().filter(|site| board.may_host(team, *site)).collect(),
        targeted: board.sites().filter(|site| board[*site].open && board.suit(team, *site) != Suit::Untargeted).count(),
    })
}

fn is_placed_again(board: &Board, tenant: TenantId) -> bool {
    board.analysis.cluster().is_placed_again(&board[tenant].alloc)
}
