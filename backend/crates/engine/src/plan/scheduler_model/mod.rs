//! A model of how Nomad places replacements: one at a time, each on the best node of a random sample.

mod preemption;

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};

use fastrand::Rng;
use itertools::Itertools;

use super::state::{AllocIx, AllocRole, Feasibility, NodeIx, SearchState};

/// One choice in this many is made at random. Nomad's workers run in parallel and do not see each other's placements
/// when they score, so neither the order nor the scores are certain.
const RANDOM_CHOICE_ONE_IN: u8 = 5;

pub struct SchedulerModel {
    random: Rng,
    may_preempt: bool,
    /// A cache, keyed by [`SearchState::feasibility_class`].
    feasible_nodes: HashMap<usize, FeasibleNodes>,
    /// How many nodes have been examined, so that callers can limit the work.
    pub nodes_examined: usize,
}

struct FeasibleNodes {
    /// The schedulable nodes that meet a group's constraints.
    nodes: Vec<NodeIx>,
    /// How many schedulable nodes are in the group's node pool and datacenters.
    targeted_count: usize,
}

/// The result of placing a set of allocations once.
#[derive(Clone, Default)]
pub struct Trial {
    /// The node on which each displaced or preempted allocation ends up, if any.
    pub placements: BTreeMap<AllocIx, Option<NodeIx>>,
    /// Each preempted allocation, with the allocation that preempted it.
    pub preemptions: BTreeMap<AllocIx, AllocIx>,
}

impl Trial {
    pub fn unplaced(&self) -> impl Iterator<Item = AllocIx> {
        self.placements.iter().filter(|(_, site)| site.is_none()).map(|(tenant, _)| *tenant)
    }
}

impl SchedulerModel {
    /// No node may become schedulable or unschedulable while the model is in use. With `may_preempt`, it preempts if
    /// the scheduler configuration allows that too.
    pub fn new(may_preempt: bool) -> Self {
        Self { random: Rng::with_seed(0), may_preempt, feasible_nodes: HashMap::new(), nodes_examined: 0 }
    }

    /// Places the hardest allocation first, each on the best of all nodes. The allocations must not be on any node.
    /// The state is not changed.
    pub fn place_best_case(&mut self, board: &mut SearchState, tenants: &[AllocIx]) -> Trial {
        let order = self.hardest_first(board, tenants);
        board.try_then_undo(|board| self.place_in_order(board, order, false))
    }

    /// Like [`Self::place_best_case`], but in an order and with choices that Nomad could make.
    pub fn place_randomly(&mut self, board: &mut SearchState, tenants: &[AllocIx]) -> Trial {
        let mut order = tenants.to_vec();
        self.random.shuffle(&mut order);
        if !self.should_choose_randomly() {
            order.sort_by_key(|tenant| Reverse(board.group_of(*tenant).request.job.priority));
        }
        board.try_then_undo(|board| self.place_in_order(board, order, true))
    }

    /// Sorts the allocations: those that fit on the fewest nodes first, and then the largest.
    pub fn hardest_first(&mut self, board: &SearchState, tenants: &[AllocIx]) -> Vec<AllocIx> {
        let mut takers = HashMap::new();
        let hardness = |tenant: &AllocIx| {
            let takers =
                takers.entry(board[*tenant].group).or_insert_with(|| self.fitting_nodes(board, *tenant).count());
            let [cpu, memory, ..] = board.group_of(*tenant).size.0;
            (*takers, Reverse((memory, cpu)), *tenant)
        };
        tenants.iter().copied().sorted_by_cached_key(hardness).collect()
    }

    /// The nodes on which the allocation certainly fits.
    pub fn fitting_nodes(&mut self, board: &SearchState, tenant: AllocIx) -> impl Iterator<Item = NodeIx> {
        let sites = cached_feasible_nodes(&mut self.feasible_nodes, board, tenant).nodes.iter().copied();
        sites.filter(move |site| preemption::fits(board, tenant, *site))
    }

    fn place_in_order(&mut self, board: &mut SearchState, order: Vec<AllocIx>, is_random: bool) -> Trial {
        let mut trial = Trial::default();
        let mut queue = VecDeque::from(order);
        let mut blocked = Vec::new();
        let mut blocked_teams = HashSet::new();
        while let Some(tenant) = queue.pop_front() {
            let is_hopeful = board[tenant].role == AllocRole::System || !blocked_teams.contains(&board[tenant].group);
            let Some((site, victims)) = is_hopeful.then(|| self.choose_node(board, tenant, is_random)).flatten() else {
                trial.placements.insert(tenant, None);
                blocked_teams.insert(board[tenant].group);
                blocked.push(tenant);
                continue;
            };
            for &victim in &victims {
                board.put(victim, None);
                trial.placements.insert(victim, None);
                trial.preemptions.insert(victim, tenant);
                queue.extend(is_placed_again(board, victim).then_some(victim));
            }
            // A preemption can free more than it needs, and Nomad then tries blocked jobs again.
            if !victims.is_empty() {
                queue.extend(blocked.drain(..).filter(|tenant| is_placed_again(board, *tenant)));
                blocked_teams.clear();
            }
            board.put(tenant, Some(site));
            trial.placements.insert(tenant, Some(site));
        }
        trial
    }

    /// Returns a node and the allocations that are preempted there. Nomad only preempts if no node has capacity.
    fn choose_node(
        &mut self,
        board: &mut SearchState,
        tenant: AllocIx,
        is_random: bool,
    ) -> Option<(NodeIx, Vec<AllocIx>)> {
        let fits = |board: &mut SearchState, site| preemption::fits(board, tenant, site).then(Vec::new);
        if board[tenant].role == AllocRole::System {
            let home = board[tenant].source;
            return Some((home, fits(board, home)?));
        }
        self.best_of_sample(board, tenant, is_random, fits).or_else(|| {
            let kind = board.group_of(tenant).request.job.kind;
            let scheduler = board.analysis.cluster().region_info.scheduler?;
            let may_preempt = self.may_preempt && scheduler.allows_preemption_by(kind);
            let mut ties = self.random.fork();
            let evicts = |board: &mut SearchState, site| preemption::choose_victims(board, tenant, site, &mut ties);
            let (site, victims) = may_preempt.then(|| self.best_of_sample(board, tenant, is_random, evicts))??;
            let is_enough = board.try_then_undo(|board| {
                victims.iter().for_each(|victim| board.put(*victim, None));
                preemption::fits(board, tenant, site)
            });
            is_enough.then_some((site, victims))
        })
    }

    /// `victims` returns the allocations that must be preempted on a node, or `None` if the node cannot be used.
    fn best_of_sample(
        &mut self,
        board: &mut SearchState,
        tenant: AllocIx,
        is_random: bool,
        mut victims: impl FnMut(&mut SearchState, NodeIx) -> Option<Vec<AllocIx>>,
    ) -> Option<(NodeIx, Vec<AllocIx>)> {
        let scorer = board.scorer(tenant);
        let takes_the_first = is_random && self.should_choose_randomly();
        let FeasibleNodes { nodes, targeted_count } = cached_feasible_nodes(&mut self.feasible_nodes, board, tenant);
        let size = match (is_random, takes_the_first) {
            (false, _) => nodes.len(),
            (true, false) => scorer.sample_size(*targeted_count),
            (true, true) => 1,
        };
        let all = nodes.len();
        let mut sample = Vec::new();
        for place in 0..all {
            if is_random {
                nodes.swap(place, self.random.usize(place..all));
            }
            self.nodes_examined += 1;
            let site = nodes[place];
            let Some(victims) = victims(board, site) else { continue };
            let score = board.try_then_undo(|board| {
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

    fn should_choose_randomly(&mut self) -> bool {
        self.random.u8(..RANDOM_CHOICE_ONE_IN) == 0
    }
}

fn cached_feasible_nodes<'h>(
    known: &'h mut HashMap<usize, FeasibleNodes>,
    board: &SearchState,
    tenant: AllocIx,
) -> &'h mut FeasibleNodes {
    let team = board[tenant].group;
    known.entry(board.feasibility_class(team)).or_insert_with(|| FeasibleNodes {
        nodes: board.nodes().filter(|site| board.may_host(team, *site)).collect(),
        targeted_count: board
            .nodes()
            .filter(|site| board[*site].schedulable && board.feasibility(team, *site) != Feasibility::NotTargeted)
            .count(),
    })
}

fn is_placed_again(board: &SearchState, tenant: AllocIx) -> bool {
    board.analysis.cluster().is_placed_again(&board[tenant].alloc)
}
