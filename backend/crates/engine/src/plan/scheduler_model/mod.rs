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
        self.placements.iter().filter(|(_, node)| node.is_none()).map(|(alloc, _)| *alloc)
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
    pub fn place_best_case(&mut self, state: &mut SearchState, allocs: &[AllocIx]) -> Trial {
        let order = self.hardest_first(state, allocs);
        state.try_then_undo(|state| self.place_in_order(state, order, false))
    }

    /// Like [`Self::place_best_case`], but in an order and with choices that Nomad could make.
    pub fn place_randomly(&mut self, state: &mut SearchState, allocs: &[AllocIx]) -> Trial {
        let mut order = allocs.to_vec();
        self.random.shuffle(&mut order);
        if !self.should_choose_randomly() {
            order.sort_by_key(|alloc| Reverse(state.job_of(*alloc).priority));
        }
        state.try_then_undo(|state| self.place_in_order(state, order, true))
    }

    /// Sorts the allocations: those that fit on the fewest nodes first, and then the largest.
    pub fn hardest_first(&mut self, state: &SearchState, allocs: &[AllocIx]) -> Vec<AllocIx> {
        let mut fitting_counts = HashMap::new();
        let hardness = |alloc: &AllocIx| {
            let fitting_count =
                fitting_counts.entry(state[*alloc].group).or_insert_with(|| self.fitting_nodes(state, *alloc).count());
            let [cpu, memory, ..] = state.group_of(*alloc).size.0;
            (*fitting_count, Reverse((memory, cpu)), *alloc)
        };
        allocs.iter().copied().sorted_by_cached_key(hardness).collect()
    }

    /// The nodes on which the allocation certainly fits.
    pub fn fitting_nodes(&mut self, state: &SearchState, alloc: AllocIx) -> impl Iterator<Item = NodeIx> {
        let nodes = cached_feasible_nodes(&mut self.feasible_nodes, state, alloc).nodes.iter().copied();
        nodes.filter(move |node| preemption::fits(state, alloc, *node))
    }

    fn place_in_order(&mut self, state: &mut SearchState, order: Vec<AllocIx>, is_random: bool) -> Trial {
        let mut trial = Trial::default();
        let mut queue = VecDeque::from(order);
        let mut blocked = Vec::new();
        let mut blocked_groups = HashSet::new();
        while let Some(alloc) = queue.pop_front() {
            let may_fit = state[alloc].role == AllocRole::System || !blocked_groups.contains(&state[alloc].group);
            let Some((node, victims)) = may_fit.then(|| self.choose_node(state, alloc, is_random)).flatten() else {
                trial.placements.insert(alloc, None);
                blocked_groups.insert(state[alloc].group);
                blocked.push(alloc);
                continue;
            };
            for &victim in &victims {
                state.put(victim, None);
                trial.placements.insert(victim, None);
                trial.preemptions.insert(victim, alloc);
                queue.extend(is_placed_again(state, victim).then_some(victim));
            }
            // A preemption can free more than it needs, and Nomad then tries blocked jobs again.
            if !victims.is_empty() {
                queue.extend(blocked.drain(..).filter(|alloc| is_placed_again(state, *alloc)));
                blocked_groups.clear();
            }
            state.put(alloc, Some(node));
            trial.placements.insert(alloc, Some(node));
        }
        trial
    }

    /// Returns a node and the allocations that are preempted there. Nomad only preempts if no node has capacity.
    fn choose_node(
        &mut self,
        state: &mut SearchState,
        alloc: AllocIx,
        is_random: bool,
    ) -> Option<(NodeIx, Vec<AllocIx>)> {
        let fits = |state: &mut SearchState, node| preemption::fits(state, alloc, node).then(Vec::new);
        if state[alloc].role == AllocRole::System {
            let source = state[alloc].source;
            return Some((source, fits(state, source)?));
        }
        self.best_of_sample(state, alloc, is_random, fits).or_else(|| {
            let kind = state.job_of(alloc).kind;
            let scheduler = state.analysis.cluster().region_info.scheduler?;
            // Forking advances the generator, so it is done either way to keep later choices the same.
            let mut ties = self.random.fork();
            if !self.may_preempt || !scheduler.allows_preemption_by(kind) {
                return None;
            }
            let victims_on = |state: &mut SearchState, node| preemption::choose_victims(state, alloc, node, &mut ties);
            let (node, victims) = self.best_of_sample(state, alloc, is_random, victims_on)?;
            let is_enough = state.try_then_undo(|state| {
                victims.iter().for_each(|victim| state.put(*victim, None));
                preemption::fits(state, alloc, node)
            });
            is_enough.then_some((node, victims))
        })
    }

    /// `victims` returns the allocations that must be preempted on a node, or `None` if the node cannot be used.
    fn best_of_sample(
        &mut self,
        state: &mut SearchState,
        alloc: AllocIx,
        is_random: bool,
        mut victims: impl FnMut(&mut SearchState, NodeIx) -> Option<Vec<AllocIx>>,
    ) -> Option<(NodeIx, Vec<AllocIx>)> {
        let scorer = state.scorer(alloc);
        let takes_the_first = is_random && self.should_choose_randomly();
        let FeasibleNodes { nodes, targeted_count } = cached_feasible_nodes(&mut self.feasible_nodes, state, alloc);
        let size = match (is_random, takes_the_first) {
            (false, _) => nodes.len(),
            (true, false) => scorer.sample_size(*targeted_count),
            (true, true) => 1,
        };
        let all = nodes.len();
        let mut sample = Vec::new();
        for index in 0..all {
            if is_random {
                nodes.swap(index, self.random.usize(index..all));
            }
            self.nodes_examined += 1;
            let node = nodes[index];
            let Some(victims) = victims(state, node) else { continue };
            let score = state.try_then_undo(|state| {
                victims.iter().for_each(|victim| state.put(*victim, None));
                state.score(&scorer, alloc, node)
            });
            sample.push((score, node, victims));
            if sample.len() == size {
                break;
            }
        }
        sample.into_iter().min_by(|a, b| b.0.total_cmp(&a.0)).map(|(_, node, victims)| (node, victims))
    }

    fn should_choose_randomly(&mut self) -> bool {
        self.random.u8(..RANDOM_CHOICE_ONE_IN) == 0
    }
}

fn cached_feasible_nodes<'h>(
    known: &'h mut HashMap<usize, FeasibleNodes>,
    state: &SearchState,
    alloc: AllocIx,
) -> &'h mut FeasibleNodes {
    let group = state[alloc].group;
    known.entry(state.feasibility_class(group)).or_insert_with(|| FeasibleNodes {
        nodes: state.nodes().filter(|node| state.may_host(group, *node)).collect(),
        targeted_count: state
            .nodes()
            .filter(|node| state[*node].schedulable && state.feasibility(group, *node) != Feasibility::NotTargeted)
            .count(),
    })
}

fn is_placed_again(state: &SearchState, alloc: AllocIx) -> bool {
    state.analysis.cluster().is_placed_again(&state[alloc].alloc)
}
