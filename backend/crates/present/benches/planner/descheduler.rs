//! Compares the moves needed for the same final balance with the Kubernetes descheduler's strategies
//! RemoveDuplicates and then LowNodeUtilization. An eviction is modelled as a stop with no fence.
//!
//! The same balance means that no node is further from the average, the standard deviation of load is no greater,
//! and no more allocations are stacked.

use std::cmp::Reverse;
use std::ops::Range;

use itertools::Itertools;
use plimsoll_cluster::fixtures::{ClusterHistory, ClusterSpec};
use plimsoll_cluster::model::Cluster;
use plimsoll_engine::plan::PlanOptions;
use plimsoll_present::fixtures::plan;
use plimsoll_shared::domain::Goal;

use crate::reference_model::{ReferenceModel, is_feasible, is_movable, size};
use crate::summary;

const MAX_PASSES: usize = 10;

/// The descheduler's low and high thresholds: 20% and 50% of a node, or 10 percentage points around the average.
#[derive(Clone, Copy, Debug)]
enum Mode {
    Fixed20To50,
    Deviation10,
}

struct Outcome {
    moves: usize,
    furthest: f64,
    deviation: f64,
    stacked: usize,
}

impl Outcome {
    fn of(ledger: &ReferenceModel, moves: usize) -> Self {
        let squares = ledger.deviations().into_iter().flatten().map(|points| points * points);
        let deviation = (squares.sum::<f64>() / (2 * ledger.nodes.len()) as f64).sqrt();
        Self { moves, furthest: ledger.max_deviation(), deviation, stacked: ledger.stacked_pairs() }
    }

    fn is_as_good_as(&self, other: &Self) -> bool {
        self.furthest <= other.furthest + 1e-6
            && self.deviation <= other.deviation + 1e-6
            && self.stacked <= other.stacked
    }
}

pub fn run(seeds: Range<u64>) {
    for mode in [Mode::Fixed20To50, Mode::Deviation10] {
        let cases = seeds.clone().map(ClusterSpec::unbalanced).filter_map(|recipe| {
            let cluster = recipe.build();
            let theirs = Descheduler::run(&cluster, mode, recipe.seed);
            (theirs.moves > 0).then(|| (recipe, shortest_matching_plan(&cluster, &theirs), theirs))
        });
        let cases = cases.collect_vec();
        let matched = || cases.iter().filter_map(|(recipe, ours, theirs)| Some((recipe, ours.as_ref()?, theirs)));
        let ratios = |history: Option<ClusterHistory>| {
            let alike = matched().filter(|(recipe, ..)| history.is_none_or(|history| history == recipe.history));
            summary(alike.map(|(_, ours, theirs)| ours.moves as f64 / theirs.moves as f64))
        };
        println!("{mode:?}: it evicts in {} clusters", cases.len());
        ClusterHistory::ALL
            .into_iter()
            .for_each(|history| println!("  {:18} {}", format!("{history:?}"), ratios(Some(history))));
        println!("  {:18} {}", "All", ratios(None));
        let lost = cases.iter().filter(|(_, ours, theirs)| ours.as_ref().is_none_or(|ours| ours.moves > theirs.moves));
        let lost = lost.map(|(recipe, ours, theirs)| (recipe.seed, ours.as_ref().map(|ours| ours.moves), theirs.moves));
        println!("  More moves, or no match (seed, ours, theirs): {:?}", lost.collect_vec());
        for (name, outcomes) in [
            ("Plimsoll", matched().map(|case| case.1).collect_vec()),
            ("Descheduler", matched().map(|case| case.2).collect()),
        ] {
            let mean = |figure: fn(&Outcome) -> f64| {
                outcomes.iter().map(|outcome| figure(outcome)).sum::<f64>() / outcomes.len() as f64
            };
            println!(
                "  {name:12} on average {:.1} moves, deviation {:.1}, furthest node {:.1}, stacked pairs {:.1}",
                mean(|outcome| outcome.moves as f64),
                mean(|outcome| outcome.deviation),
                mean(|outcome| outcome.furthest),
                mean(|outcome| outcome.stacked as f64),
            );
        }
    }
}

/// Finds the shortest prefix of a plan that does as well as the descheduler. The tolerance starts at the descheduler's
/// furthest node, and is narrowed until the other measures match too.
fn shortest_matching_plan(cluster: &Cluster, theirs: &Outcome) -> Option<Outcome> {
    let start = ReferenceModel::of(cluster);
    let tolerances =
        std::iter::successors(Some(theirs.furthest), |points| Some(points * 0.8)).take_while(|points| *points > 1.5);
    let mut matches = tolerances.filter_map(|tolerance| {
        let plans = [vec![Goal::Balance], vec![Goal::Stacking, Goal::Balance]].map(|goals| {
            let goals = Some(goals.into_iter().collect());
            plan(cluster, &PlanOptions { goals, tolerance, max_moves: usize::MAX, ..PlanOptions::default() }).unwrap()
        });
        let firsts = plans.iter().filter_map(|plan| {
            let mut ledger = start.clone();
            let after = plan.moves.iter().zip(1..).map(|(planned, moves)| {
                let (copy, to) = ledger.find(planned);
                ledger.apply_move(copy, to);
                Outcome::of(&ledger, moves)
            });
            [Outcome::of(&start, 0)].into_iter().chain(after).find(|ours| ours.is_as_good_as(theirs))
        });
        firsts.min_by_key(|ours| ours.moves)
    });
    matches.next()
}

struct Descheduler<'a> {
    ledger: ReferenceModel<'a>,
    random: fastrand::Rng,
    evictions: usize,
}

impl Descheduler<'_> {
    fn run(cluster: &Cluster, mode: Mode, seed: u64) -> Outcome {
        let mut it =
            Descheduler { ledger: ReferenceModel::of(cluster), random: fastrand::Rng::with_seed(seed), evictions: 0 };
        for _ in 0..MAX_PASSES {
            let before = it.evictions;
            it.duplicates().into_iter().for_each(|copy| it.evict(copy));
            it.utilization(mode).into_iter().for_each(|copy| it.evict(copy));
            if it.evictions == before {
                break;
            }
        }
        Outcome::of(&it.ledger, it.evictions)
    }

    /// The movable allocations that fit on some other node, in random order.
    fn evictable(&mut self) -> Vec<usize> {
        let ledger = &self.ledger;
        let has_a_way_out = |copy: usize| {
            let mut others = (0..ledger.nodes.len()).filter(|node| *node != ledger.allocs[copy].location);
            others
                .any(|node| ledger.has_capacity(node, ledger.allocs[copy].job) && ledger.meets_constraints(copy, node))
        };
        let mut copies = (0..ledger.allocs.len())
            .filter(|copy| is_movable(ledger.allocs[*copy].job) && has_a_way_out(*copy))
            .collect_vec();
        self.random.shuffle(&mut copies);
        copies
    }

    fn duplicates(&mut self) -> Vec<usize> {
        let evictable = self.evictable();
        let ledger = &self.ledger;
        let mut kept = std::collections::HashMap::new();
        let is_extra = |copy: &usize| {
            let job = ledger.allocs[*copy].job;
            let node = ledger.allocs[*copy].location;
            let all = evictable.iter().filter(|other| ledger.allocs[**other].job.key == job.key).count();
            let hosts = ledger.nodes.iter().filter(|node| is_feasible(job, node)).count();
            let seen = kept.entry((&job.key, node)).and_modify(|seen| *seen += 1).or_insert(1);
            hosts >= 2 && *seen > all.div_ceil(hosts)
        };
        evictable.iter().copied().filter(is_extra).collect()
    }

    fn utilization(&mut self, mode: Mode) -> Vec<usize> {
        let evictable = self.evictable();
        let ledger = &self.ledger;
        let nodes = 0..ledger.nodes.len();
        let mut used = ledger.used.clone();
        let share = |node: usize, part: usize| ledger.used[node][part] as f64 / ledger.capacity(node)[part] as f64;
        let [low, high] = match mode {
            Mode::Fixed20To50 => [[0.2; 2], [0.5; 2]],
            Mode::Deviation10 => [-0.1, 0.1].map(|distance| {
                let mean = |part| nodes.clone().map(|node| share(node, part)).sum::<f64>() / nodes.len() as f64;
                [0, 1].map(|part| (mean(part) + distance).clamp(0.0, 1.0))
            }),
        };
        let ceiling = |node: usize, part: usize| (high[part] * ledger.capacity(node)[part] as f64) as i64;
        let (cold, others): (Vec<_>, Vec<_>) =
            nodes.clone().partition(|node| (0..2).all(|part| share(*node, part) <= low[part]));
        let mut budget =
            [0, 1].map(|part| cold.iter().map(|node| ceiling(*node, part) - used[*node][part]).sum::<i64>());
        let mut evicted = Vec::new();
        for node in others.into_iter().sorted_by_key(|node| Reverse(ledger.used[*node][1])) {
            let here = evictable.iter().filter(|copy| ledger.allocs[**copy].location == node);
            for &copy in here.sorted_by_key(|copy| ledger.allocs[**copy].job.priority) {
                let job = ledger.allocs[copy].job;
                let is_hot = (0..2).any(|part| used[node][part] > ceiling(node, part));
                if is_hot
                    && budget.iter().all(|left| *left > 0)
                    && cold.iter().any(|cold| is_feasible(job, ledger.nodes[*cold]))
                {
                    (0..2).for_each(|part| {
                        used[node][part] = used[node][part] - size(job)[part];
                        budget[part] = budget[part] - size(job)[part];
                    });
                    evicted.push(copy);
                }
            }
        }
        evicted
    }

    /// Moves the allocation to the best of a few nodes where it fits, as `spread` would. That can be the same node.
    fn evict(&mut self, copy: usize) {
        let ledger = &self.ledger;
        let mut nodes = (0..self.ledger.nodes.len()).collect_vec();
        let job = ledger.allocs[copy].job;
        let from = ledger.allocs[copy].location;
        self.random.shuffle(&mut nodes);
        let open = ledger
            .nodes
            .iter()
            .filter(|node| job.datacenters[0] == "*" || job.datacenters[0] == node.datacenter)
            .count();
        let score = |node: usize| {
            let used = |part: usize| ledger.used[node][part] + if node == from { 0 } else { size(job)[part] };
            let total: f64 =
                (0..2).map(|part| 10f64.powf(1.0 - used(part) as f64 / ledger.capacity(node)[part] as f64)).sum();
            match ledger.sibling_nodes(copy).filter(|at| *at == node).count() {
                0 => (total - 2.0) / 18.0,
                copies => ((total - 2.0) / 18.0 - (copies + 1) as f64 / job.groups[0].count as f64) / 2.0,
            }
        };
        let roomy = nodes
            .into_iter()
            .filter(|node| (*node == from || ledger.has_capacity(*node, job)) && ledger.meets_constraints(copy, *node));
        let sample = roomy.take(((open as f64).log2().ceil() as usize).max(2));
        let to = sample.max_by(|a, b| score(*a).total_cmp(&score(*b))).unwrap_or(from);
        self.ledger.apply_move(copy, to);
        self.evictions += 1;
    }
}
