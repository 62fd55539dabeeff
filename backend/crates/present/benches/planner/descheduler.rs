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
    fn of(model: &ReferenceModel, moves: usize) -> Self {
        let squares = model.deviations().into_iter().flatten().map(|points| points * points);
        let deviation = (squares.sum::<f64>() / (2 * model.nodes.len()) as f64).sqrt();
        Self { moves, furthest: model.max_deviation(), deviation, stacked: model.stacked_pairs() }
    }

    fn is_as_good_as(&self, other: &Self) -> bool {
        self.furthest <= other.furthest + 1e-6
            && self.deviation <= other.deviation + 1e-6
            && self.stacked <= other.stacked
    }
}

pub fn run(seeds: Range<u64>) {
    for mode in [Mode::Fixed20To50, Mode::Deviation10] {
        let cases = seeds.clone().map(ClusterSpec::unbalanced).filter_map(|spec| {
            let cluster = spec.build();
            let descheduler = Descheduler::run(&cluster, mode, spec.seed);
            (descheduler.moves > 0).then(|| (spec, shortest_matching_plan(&cluster, &descheduler), descheduler))
        });
        let cases = cases.collect_vec();
        let matched =
            || cases.iter().filter_map(|(spec, planner, descheduler)| Some((spec, planner.as_ref()?, descheduler)));
        let ratios = |history: Option<ClusterHistory>| {
            let alike = matched().filter(|(spec, ..)| history.is_none_or(|history| history == spec.history));
            summary(alike.map(|(_, planner, descheduler)| planner.moves as f64 / descheduler.moves as f64))
        };
        println!("{mode:?}: it evicts in {} clusters", cases.len());
        ClusterHistory::ALL
            .into_iter()
            .for_each(|history| println!("  {:18} {}", format!("{history:?}"), ratios(Some(history))));
        println!("  {:18} {}", "All", ratios(None));
        let lost = cases.iter().filter(|(_, planner, descheduler)| {
            planner.as_ref().is_none_or(|planner| planner.moves > descheduler.moves)
        });
        let lost = lost.map(|(spec, planner, descheduler)| {
            (spec.seed, planner.as_ref().map(|planner| planner.moves), descheduler.moves)
        });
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
fn shortest_matching_plan(cluster: &Cluster, descheduler: &Outcome) -> Option<Outcome> {
    let start = ReferenceModel::of(cluster);
    let tolerances = std::iter::successors(Some(descheduler.furthest), |points| Some(points * 0.8))
        .take_while(|points| *points > 1.5);
    let mut matches = tolerances.filter_map(|tolerance| {
        let plans = [vec![Goal::Balance], vec![Goal::Stacking, Goal::Balance]].map(|goals| {
            let goals = Some(goals.into_iter().collect());
            plan(cluster, &PlanOptions { goals, tolerance, max_moves: usize::MAX, ..PlanOptions::default() }).unwrap()
        });
        let firsts = plans.iter().filter_map(|plan| {
            let mut model = start.clone();
            let after = plan.moves.iter().zip(1..).map(|(planned, moves)| {
                let (alloc, to) = model.find(planned);
                model.apply_move(alloc, to);
                Outcome::of(&model, moves)
            });
            [Outcome::of(&start, 0)].into_iter().chain(after).find(|planner| planner.is_as_good_as(descheduler))
        });
        firsts.min_by_key(|planner| planner.moves)
    });
    matches.next()
}

struct Descheduler<'a> {
    model: ReferenceModel<'a>,
    random: fastrand::Rng,
    evictions: usize,
}

impl Descheduler<'_> {
    fn run(cluster: &Cluster, mode: Mode, seed: u64) -> Outcome {
        let mut run =
            Descheduler { model: ReferenceModel::of(cluster), random: fastrand::Rng::with_seed(seed), evictions: 0 };
        for _ in 0..MAX_PASSES {
            let before = run.evictions;
            run.duplicates().into_iter().for_each(|alloc| run.evict(alloc));
            run.utilization(mode).into_iter().for_each(|alloc| run.evict(alloc));
            if run.evictions == before {
                break;
            }
        }
        Outcome::of(&run.model, run.evictions)
    }

    /// The movable allocations that fit on some other node, in random order.
    fn evictable(&mut self) -> Vec<usize> {
        let model = &self.model;
        let fits_elsewhere = |alloc: usize| {
            let mut others = (0..model.nodes.len()).filter(|node| *node != model.allocs[alloc].location);
            others.any(|node| model.has_capacity(node, model.allocs[alloc].job) && model.meets_constraints(alloc, node))
        };
        let mut allocs = (0..model.allocs.len())
            .filter(|alloc| is_movable(model.allocs[*alloc].job) && fits_elsewhere(*alloc))
            .collect_vec();
        self.random.shuffle(&mut allocs);
        allocs
    }

    fn duplicates(&mut self) -> Vec<usize> {
        let evictable = self.evictable();
        let model = &self.model;
        let mut kept = std::collections::HashMap::new();
        let is_extra = |alloc: &usize| {
            let job = model.allocs[*alloc].job;
            let node = model.allocs[*alloc].location;
            let all = evictable.iter().filter(|other| model.allocs[**other].job.key == job.key).count();
            let hosts = model.nodes.iter().filter(|node| is_feasible(job, node)).count();
            let seen = kept.entry((&job.key, node)).and_modify(|seen| *seen += 1).or_insert(1);
            hosts >= 2 && *seen > all.div_ceil(hosts)
        };
        evictable.iter().copied().filter(is_extra).collect()
    }

    fn utilization(&mut self, mode: Mode) -> Vec<usize> {
        let evictable = self.evictable();
        let model = &self.model;
        let nodes = 0..model.nodes.len();
        let mut used = model.used.clone();
        let share =
            |node: usize, resource: usize| model.used[node][resource] as f64 / model.capacity(node)[resource] as f64;
        let [low, high] = match mode {
            Mode::Fixed20To50 => [[0.2; 2], [0.5; 2]],
            Mode::Deviation10 => [-0.1, 0.1].map(|distance| {
                let mean = |resource| nodes.clone().map(|node| share(node, resource)).sum::<f64>() / nodes.len() as f64;
                [0, 1].map(|resource| (mean(resource) + distance).clamp(0.0, 1.0))
            }),
        };
        let ceiling = |node: usize, resource: usize| (high[resource] * model.capacity(node)[resource] as f64) as i64;
        let (underloaded, others): (Vec<_>, Vec<_>) =
            nodes.clone().partition(|node| (0..2).all(|resource| share(*node, resource) <= low[resource]));
        let mut budget = [0, 1].map(|resource| {
            underloaded.iter().map(|node| ceiling(*node, resource) - used[*node][resource]).sum::<i64>()
        });
        let mut evicted = Vec::new();
        for node in others.into_iter().sorted_by_key(|node| Reverse(model.used[*node][1])) {
            let here = evictable.iter().filter(|alloc| model.allocs[**alloc].location == node);
            for &alloc in here.sorted_by_key(|alloc| model.allocs[**alloc].job.priority) {
                let job = model.allocs[alloc].job;
                let is_overloaded = (0..2).any(|resource| used[node][resource] > ceiling(node, resource));
                if is_overloaded
                    && budget.iter().all(|left| *left > 0)
                    && underloaded.iter().any(|underloaded| is_feasible(job, model.nodes[*underloaded]))
                {
                    (0..2).for_each(|resource| {
                        used[node][resource] -= size(job)[resource];
                        budget[resource] -= size(job)[resource];
                    });
                    evicted.push(alloc);
                }
            }
        }
        evicted
    }

    /// Moves the allocation to the best of a few nodes where it fits, as `spread` would. That can be the same node.
    fn evict(&mut self, alloc: usize) {
        let model = &self.model;
        let mut nodes = (0..self.model.nodes.len()).collect_vec();
        let job = model.allocs[alloc].job;
        let from = model.allocs[alloc].location;
        self.random.shuffle(&mut nodes);
        let targeted_count = model
            .nodes
            .iter()
            .filter(|node| job.datacenters[0] == "*" || job.datacenters[0] == node.datacenter)
            .count();
        let score = |node: usize| {
            let used =
                |resource: usize| model.used[node][resource] + if node == from { 0 } else { size(job)[resource] };
            let total: f64 = (0..2)
                .map(|resource| 10f64.powf(1.0 - used(resource) as f64 / model.capacity(node)[resource] as f64))
                .sum();
            match model.sibling_nodes(alloc).filter(|at| *at == node).count() {
                0 => (total - 2.0) / 18.0,
                count => ((total - 2.0) / 18.0 - (count + 1) as f64 / job.groups[0].count as f64) / 2.0,
            }
        };
        let fitting = nodes
            .into_iter()
            .filter(|node| (*node == from || model.has_capacity(*node, job)) && model.meets_constraints(alloc, *node));
        let sample = fitting.take(((targeted_count as f64).log2().ceil() as usize).max(2));
        let to = sample.max_by(|a, b| score(*a).total_cmp(&score(*b))).unwrap_or(from);
        self.model.apply_move(alloc, to);
        self.evictions += 1;
    }
}
