//! A reference model for checking plans: a cluster as plain sums, with the rules read directly from the jobs. It
//! shares no logic with the planner or the placement check, and only knows the job features that the fixtures use.

use std::collections::BTreeMap;

use itertools::Itertools;
use plimsoll_cluster::model::{Cluster, Constraint, GroupFeature, Job, JobKind, Node, OPT_OUT};
use plimsoll_shared::domain::Move;

/// An amount of CPU, then of memory.
pub type CpuAndMemory = [i64; 2];

#[derive(Clone)]
pub struct ReferenceModel<'a> {
    pub nodes: Vec<&'a Node>,
    pub used: Vec<CpuAndMemory>,
    pub allocs: Vec<ModelAlloc<'a>>,
    /// For each node, the system jobs that it is missing, highest priority first.
    pub missing_system_jobs: Vec<Vec<&'a Job>>,
    /// The only allocation of a group may move too. The caller then checks the consent.
    pub moves_single_allocs: bool,
}

#[derive(Clone)]
pub struct ModelAlloc<'a> {
    pub id: &'a str,
    pub index: usize,
    pub job: &'a Job,
    /// The index of the node where the allocation ran before any move.
    pub source: usize,
    /// The index of the node where it runs now.
    pub location: usize,
}

pub fn size(job: &Job) -> CpuAndMemory {
    [job.groups[0].tasks[0].cpu, job.groups[0].tasks[0].memory]
}

fn constraints(job: &Job) -> impl Iterator<Item = &Constraint> {
    job.constraints.iter().chain(&job.groups[0].constraints)
}

pub fn is_movable(job: &Job) -> bool {
    job.groups[0].count > 1 && !must_stay(job)
}

fn must_stay(job: &Job) -> bool {
    job.groups[0].has(GroupFeature::NeverMigrates)
        || job.groups[0].has(GroupFeature::HostPath)
        || job.meta.contains_key(OPT_OUT.0)
}

pub fn has_distinct_hosts(job: &Job) -> bool {
    constraints(job).any(|rule| rule.operand == "distinct_hosts")
}

pub fn max_per_rack(job: &Job) -> Option<usize> {
    constraints(job).find(|rule| rule.operand == "distinct_property").map(|rule| rule.right.parse().unwrap())
}

pub fn is_feasible(job: &Job, node: &Node) -> bool {
    job.datacenters.iter().any(|wanted| wanted == "*" || *wanted == node.datacenter)
        && constraints(job).filter(|rule| rule.operand == "!=").all(|rule| rule.right != node.class)
}

impl<'a> ReferenceModel<'a> {
    pub fn of(cluster: &'a Cluster) -> Self {
        let nodes = cluster.nodes.values().map(|node| &**node).collect_vec();
        let indexes: BTreeMap<_, _> = nodes.iter().enumerate().map(|(index, node)| (&node.id, index)).collect();
        let system = cluster.jobs.values().filter(|job| job.kind == JobKind::System).sorted_by_key(|job| -job.priority);
        let missing_system_jobs = vec![system.map(|job| &**job).collect_vec(); nodes.len()];
        let mut model = Self {
            used: vec![[0; 2]; nodes.len()],
            allocs: Vec::new(),
            missing_system_jobs,
            nodes,
            moves_single_allocs: false,
        };
        for alloc in cluster.allocs() {
            let job = &*cluster.jobs[&alloc.key];
            let location = indexes[&alloc.node];
            model.add(location, job, 1);
            model.missing_system_jobs[location].retain(|missing_job| missing_job.key != job.key);
            model.allocs.extend((job.kind == JobKind::Service).then_some(ModelAlloc {
                id: alloc.id.as_str(),
                index: alloc.name.rsplit(['[', ']']).nth(1).unwrap().parse().unwrap(),
                job,
                source: location,
                location,
            }));
        }
        model
    }

    pub fn capacity(&self, node: usize) -> CpuAndMemory {
        [self.nodes[node].total.cpu, self.nodes[node].total.memory]
    }

    pub fn has_capacity(&self, node: usize, job: &Job) -> bool {
        (0..2).all(|resource| self.used[node][resource] + size(job)[resource] <= self.capacity(node)[resource])
    }

    pub fn sibling_nodes(&self, alloc: usize) -> impl Iterator<Item = usize> {
        let others = self.allocs.iter().enumerate().filter(move |(other, _)| *other != alloc);
        others
            .filter(move |(_, other)| std::ptr::eq(other.job, self.allocs[alloc].job))
            .map(|(_, other)| other.location)
    }

    /// Whether the allocation would meet all of its job's constraints on that node, leaving capacity aside.
    pub fn meets_constraints(&self, alloc: usize, node: usize) -> bool {
        let job = self.allocs[alloc].job;
        let rack = |node: usize| self.nodes[node].meta.get("rack");
        is_feasible(job, self.nodes[node])
            && !(has_distinct_hosts(job) && self.sibling_nodes(alloc).contains(&node))
            && max_per_rack(job)
                .is_none_or(|limit| self.sibling_nodes(alloc).filter(|at| rack(*at) == rack(node)).count() < limit)
    }

    /// Whether the allocation may move to that node. No allocation moves twice.
    pub fn allows(&self, alloc: usize, to: usize) -> bool {
        let ModelAlloc { job, source, location, .. } = self.allocs[alloc];
        (is_movable(job) || (self.moves_single_allocs && !must_stay(job)))
            && location == source
            && to != source
            && self.has_capacity(to, job)
            && self.meets_constraints(alloc, to)
    }

    /// Checks the moves of one pin, before any is made. Every old allocation runs until all the new ones are healthy.
    pub fn check_pin(&self, pin: &[Move]) -> Result<(), String> {
        let (moved, destinations): (Vec<_>, Vec<_>) = pin.iter().map(|planned| self.find(planned)).unzip();
        let job = self.allocs[moved[0]].job;
        let old = self.allocs.iter().filter(|alloc| alloc.job.key == job.key).collect_vec();
        let old_and_new = old.iter().map(|alloc| alloc.location).chain(destinations.iter().copied()).collect_vec();
        let rack = |node: usize| self.nodes[node].meta.get("rack");
        let has_capacity = |node: &usize| {
            let arriving = destinations.iter().filter(|to| *to == node).count() as i64;
            (0..2).all(|kind| self.used[*node][kind] + arriving * size(job)[kind] <= self.capacity(*node)[kind])
        };
        let keeps_limits = |to: &usize| {
            let in_rack = old_and_new.iter().filter(|node| rack(**node) == rack(*to)).count();
            max_per_rack(job).is_none_or(|limit| in_rack <= limit)
                && (!has_distinct_hosts(job) || old_and_new.iter().filter(|node| *node == to).count() == 1)
        };
        let on_sources = old.iter().filter(|alloc| moved.iter().any(|mv| self.allocs[*mv].source == alloc.location));
        let lowest = on_sources.map(|alloc| alloc.index).sorted().take(pin.len());
        let rules = [
            (pin.iter().all(|planned| planned.key == job.key), "has moves of several jobs"),
            (job.stable && job.groups[0].update.is_some(), "is of a job that cannot have a canary"),
            (destinations.iter().all(has_capacity), "overfills a node while the old allocations run"),
            (destinations.iter().all(keeps_limits), "breaks a constraint while the old allocations run"),
            (lowest.eq(moved.iter().map(|mv| self.allocs[*mv].index).sorted()), "would replace other allocations"),
        ];
        match rules.iter().find(|(holds, _)| !holds) {
            Some((_, rule)) => Err(format!("the pin of {} {rule}", pin[0].label())),
            None => Ok(()),
        }
    }

    /// Moves an allocation. Missing system jobs start on its source as soon as they fit.
    pub fn apply_move(&mut self, alloc: usize, to: usize) {
        let ModelAlloc { job, location: from, .. } = self.allocs[alloc];
        self.add(from, job, -1);
        self.add(to, job, 1);
        self.allocs[alloc].location = to;
        for missing_job in std::mem::take(&mut self.missing_system_jobs[from]) {
            if self.has_capacity(from, missing_job) {
                self.add(from, missing_job, 1);
            } else {
                self.missing_system_jobs[from].push(missing_job);
            }
        }
    }

    fn add(&mut self, node: usize, job: &Job, count: i64) {
        (0..2).for_each(|resource| self.used[node][resource] += count * size(job)[resource]);
    }

    pub fn gaps(&self) -> usize {
        self.missing_system_jobs.iter().map(Vec::len).sum()
    }

    /// The allocated share of CPU and of memory, over all nodes together.
    pub fn mean(&self) -> [f64; 2] {
        let total = |resource: usize| (0..self.nodes.len()).map(|node| self.capacity(node)[resource]).sum::<i64>();
        [0, 1].map(|resource| self.used.iter().map(|used| used[resource]).sum::<i64>() as f64 / total(resource) as f64)
    }

    /// Each node's distance from the average, in percentage points.
    pub fn deviations(&self) -> Vec<[f64; 2]> {
        let mean = self.mean();
        let share =
            |node: usize, resource: usize| self.used[node][resource] as f64 / self.capacity(node)[resource] as f64;
        (0..self.nodes.len())
            .map(|node| [0, 1].map(|resource| 100.0 * (share(node, resource) - mean[resource])))
            .collect()
    }

    pub fn max_deviation(&self) -> f64 {
        self.deviations().into_iter().flatten().map(f64::abs).fold(0.0, f64::max)
    }

    /// Counts the pairs of allocations of one job that share a node.
    pub fn stacked_pairs(&self) -> usize {
        self.allocs
            .iter()
            .counts_by(|alloc| (&alloc.job.key, alloc.location))
            .values()
            .map(|count| count * (count - 1) / 2)
            .sum()
    }

    /// Returns the indexes of a planned move's allocation and destination.
    pub fn find(&self, planned: &Move) -> (usize, usize) {
        let alloc = self.allocs.iter().position(|alloc| alloc.id == planned.alloc.as_str()).unwrap();
        (alloc, self.nodes.iter().position(|node| node.id == planned.to_id).unwrap())
    }
}
