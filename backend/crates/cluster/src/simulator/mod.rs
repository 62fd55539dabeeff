//! A seeded simulation of Nomad's scheduler and clients, for the demo and the fault tests.
//!
//! It covers eligibility, drains, stops, scoring, starts, health and deployments. Time passes only in
//! [`Simulator::advance`].

mod deployment;
mod drain;
mod pin;
pub mod readings;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use plimsoll_shared::domain::SchedulerChange;
use plimsoll_shared::ids::{AllocId, JobKey, NodeId};
use plimsoll_shared::time::Timestamp;

use crate::analysis::Analysis;
use crate::fit::{PlacementRequest, Reason, targeting_reasons};
use crate::health::{AllocHealth, TaskHealth, TaskState};
use crate::model::{
    Alloc, AllocStatus, Cluster, DeploymentStatus, Job, JobKind, Node, NodeEvent, NodeEventKind, PendingEvaluation,
    WriteIndex,
};
use crate::scoring::{MAX_SKIPPED_NODES, Scorer};

const SHUTDOWN_DELAY: Duration = Duration::from_millis(1_500);
const START_DELAY: Duration = Duration::from_millis(1_200);
const HEALTHY_DELAY: Duration = Duration::from_millis(2_000);

/// A simulated Nomad region. The same seed and the same calls always give the same cluster.
pub struct Simulator {
    pub faults: SimulatedFaults,
    /// The allocations whose main task is down while a sidecar keeps their status at running.
    pub tasks_down: BTreeSet<AllocId>,
    analysis: Analysis,
    random: fastrand::Rng,
    /// The Raft index of the last write.
    index: u64,
    now: Timestamp,
    /// Future changes, ordered by time and then by when they were scheduled.
    scheduled: BTreeMap<(Timestamp, u64), Scheduled>,
    /// The stopped allocations whose replacements fit on no node.
    blocked: Vec<Alloc>,
    /// The nodes on which [`Simulator::drain`] was called. A node that was draining from the start stays as it is.
    drains: BTreeSet<NodeId>,
    /// The versions that have been replaced by a registration.
    history: BTreeMap<(JobKey, u64), Arc<Job>>,
    /// For each job, the newest version whose tasks differ from those of the version before.
    tasks_changed_in: BTreeMap<JobKey, u64>,
}

/// Failures of a real cluster that a test can switch on.
#[derive(Clone, Copy, Debug, Default)]
pub struct SimulatedFaults {
    pub replacements_are_unhealthy: bool,
    /// A system job uses freed capacity only after it is evaluated.
    pub system_jobs_need_evaluation: bool,
    /// The drainer misses that only system jobs are left on a node, until the drain is forced.
    pub drains_never_complete: bool,
}

enum Scheduled {
    Alloc(AllocId, AllocTransition),
    /// The scheduler processes an evaluation of a service.
    Evaluation(JobKey),
}

#[derive(Clone, Copy)]
enum AllocTransition {
    Complete,
    Start,
    ReportHealth,
    /// Report health again, after an update in place.
    ConfirmHealth,
}

/// What has happened to the allocation that a new one replaces.
#[derive(Clone, Copy, PartialEq, Eq)]
enum OldAlloc {
    Stopped,
    /// It keeps running beside its canary.
    Running,
}

impl Simulator {
    pub fn new(cluster: Cluster, seed: u64, now: Timestamp) -> Self {
        let events = cluster.nodes.values().flat_map(|node| &node.events).map(|event| event.index);
        let index = cluster.allocs().map(|alloc| alloc.create_index).chain(events).max().unwrap_or(0);
        Self {
            faults: SimulatedFaults::default(),
            tasks_down: BTreeSet::new(),
            analysis: Analysis::new(cluster),
            random: fastrand::Rng::with_seed(seed),
            index,
            now,
            scheduled: BTreeMap::new(),
            blocked: Vec::new(),
            drains: BTreeSet::new(),
            history: BTreeMap::new(),
            tasks_changed_in: BTreeMap::new(),
        }
    }

    pub fn cluster(&self) -> &Cluster {
        self.analysis.cluster()
    }

    /// Changes the cluster from outside, as an operator or a failure would.
    pub fn edit(&mut self, change: impl FnOnce(&mut Cluster)) {
        self.analysis = self.analysis.edit(change);
    }

    /// Returns the health of each live allocation of a group.
    pub fn health(&self, job: &JobKey, group: &str) -> Vec<AllocHealth> {
        let cluster = self.cluster();
        let health = |alloc: &Arc<Alloc>| {
            let is_running = alloc.status == AllocStatus::Running && !self.tasks_down.contains(&alloc.id);
            let state = if is_running { TaskState::Running } else { TaskState::Pending };
            let tasks = cluster.group_of(alloc).into_iter().flat_map(|group| &group.tasks);
            let tasks =
                tasks.map(|task| TaskHealth { name: task.name.clone(), state, started_at: None, restarts: Vec::new() });
            AllocHealth { alloc: Alloc::clone(alloc), tasks: tasks.collect(), check_problem: None }
        };
        cluster.allocs_of_group(job, group).filter(|alloc| alloc.is_live()).map(health).collect()
    }

    /// Advances the Raft index, and returns it with the current time.
    pub fn next_write_index(&mut self) -> WriteIndex {
        self.index += 1;
        WriteIndex { index: self.index, at: self.now }
    }

    /// Sets a node's eligibility. Returns the write's index, 0 if nothing changed, or `None` for an unknown node.
    pub fn set_eligible(&mut self, id: &NodeId, eligible: bool) -> Option<u64> {
        if self.cluster().nodes.get(id)?.eligible == eligible {
            return Some(0);
        }
        let (kind, word) =
            if eligible { (NodeEventKind::Eligible, "eligible") } else { (NodeEventKind::Ineligible, "ineligible") };
        let message = format!("Node marked as {word} for scheduling");
        let index = self.change_node(id, kind, &message, |node| node.eligible = eligible)?;
        if eligible {
            for old in std::mem::take(&mut self.blocked) {
                self.replace(old);
            }
            self.evaluate_node(id);
        }
        Some(index)
    }

    /// Changes a node, and adds an event for that. Returns the write's index.
    fn change_node(
        &mut self,
        id: &NodeId,
        kind: NodeEventKind,
        message: &str,
        change: impl FnOnce(&mut Node),
    ) -> Option<u64> {
        let mut node = Node::clone(self.cluster().nodes.get(id)?);
        let WriteIndex { index, at } = self.next_write_index();
        change(&mut node);
        node.events.push(NodeEvent { index, at, kind, message: message.to_owned() });
        node.events.drain(..node.events.len().saturating_sub(Node::MAX_EVENTS));
        self.edit(|cluster| cluster.put_node(node));
        Some(index)
    }

    /// Stops an allocation and places its replacement. Returns the write's index, or `None` for an unknown allocation.
    pub fn stop(&mut self, id: &AllocId) -> Option<u64> {
        let old = Alloc::clone(self.cluster().alloc(id)?);
        let index = self.next_write_index().index;
        if old.desired_run {
            self.edit(|cluster| {
                cluster.edit_alloc(id, |alloc| {
                    alloc.desired_run = false;
                    alloc.migrating = true;
                });
            });
            self.schedule(id, AllocTransition::Complete, SHUTDOWN_DELAY);
            self.replace(old);
        }
        Some(index)
    }

    /// Places one allocation of a batch job, which completes after `runs_for`. Does nothing if it fits nowhere.
    pub fn run_batch(&mut self, job: &JobKey, group: &str, runs_for: Duration) {
        let name = format!("{}.{group}[0]", job.job);
        let wanted = Alloc { key: job.clone(), group: group.to_owned(), name, ..Alloc::default() };
        if let Some(alloc) = self.choose_replacement(&wanted, OldAlloc::Running) {
            let id = self.launch(alloc, START_DELAY);
            self.schedule(&id, AllocTransition::Complete, runs_for);
        }
    }

    /// Changes the scheduler configuration with check-and-set. Returns false if the change's index is not current.
    pub fn configure(&mut self, change: &SchedulerChange) -> bool {
        let current = self.cluster().region_info.scheduler;
        let Some(mut settings) = current.filter(|settings| settings.index == change.index) else { return false };
        for edit in &change.edits {
            settings.set(edit.setting, &edit.to);
        }
        settings.index = self.next_write_index().index;
        self.edit(|cluster| Arc::make_mut(&mut cluster.region_info).scheduler = Some(settings));
        true
    }

    /// Evaluates each system job that targets the node's pool and datacenter, and each job that runs on the node.
    pub fn evaluate_node(&mut self, id: &NodeId) {
        let cluster = self.cluster().clone();
        let Some(node) = cluster.nodes.get(id) else { return };
        let system =
            cluster.jobs.values().filter(|job| job.kind == JobKind::System && targeting_reasons(job, node).is_empty());
        let on_node = cluster.allocs_on(id).filter(|alloc| alloc.is_live()).map(|alloc| &alloc.key);
        for key in system.map(|job| &job.key).chain(on_node).unique() {
            self.update_one_alloc(key);
        }
        self.fill_gaps(id);
    }

    /// Starts the system jobs that are missing from a node and fit there, highest priority first.
    fn fill_gaps(&mut self, id: &NodeId) {
        let jobs = self.analysis.gaps_on(id).map(|(job, _)| (std::cmp::Reverse(job.priority), job.key.clone()));
        for (_, key) in jobs.sorted() {
            self.fill_gap(&key, id);
        }
    }

    /// Starts a system job on every node where it is missing and fits.
    pub fn evaluate_job(&mut self, key: &JobKey) {
        self.update_one_alloc(key);
        for id in self.cluster().nodes.clone().keys() {
            self.fill_gap(key, id);
        }
    }

    /// Replaces one outdated allocation of a job. An unfinished deployment prevents this, except for a system job.
    fn update_one_alloc(&mut self, key: &JobKey) {
        let cluster = self.cluster();
        let Some(job) = cluster.jobs.get(key).filter(|job| job.kind != JobKind::Sysbatch) else { return };
        let is_system = job.kind == JobKind::System;
        let deployment = cluster.deployments.get(key);
        if !is_system && deployment.is_some_and(|latest| latest.status != DeploymentStatus::Finished) {
            return;
        }
        let is_outdated = |alloc: &Alloc| alloc.job_version.is_some_and(|version| version < job.version);
        let Some(old) = cluster.allocs_of(key).find(|alloc| alloc.is_live() && is_outdated(alloc)) else { return };
        let old = Alloc::clone(old);
        self.shut_down(&old.id);
        if !is_system {
            self.replace(old);
        }
    }

    fn shut_down(&mut self, id: &AllocId) {
        self.edit(|cluster| cluster.edit_alloc(id, |alloc| alloc.desired_run = false));
        self.schedule(id, AllocTransition::Complete, SHUTDOWN_DELAY);
    }

    /// Starts the groups of a system job that are missing from a node and fit there.
    fn fill_gap(&mut self, key: &JobKey, id: &NodeId) {
        let before = self.analysis.clone();
        let Some(node) = before.cluster().nodes.get(id).filter(|node| node.is_schedulable()) else { return };
        let Some((job, verdict)) = before.gaps_on(id).find(|(job, _)| job.key == *key) else { return };
        for group in verdict.unplaced_groups().filter_map(|name| job.group(name)) {
            let request = PlacementRequest::new(self.cluster(), job, group);
            let load = self.analysis.load(id);
            if request.fit(node, load).is_empty() {
                let alloc = Alloc { name: format!("{}.{}[0]", key.job, group.name), ..request.new_alloc(node, load) };
                self.launch(alloc, START_DELAY);
            }
        }
    }

    /// Moves time forward, and applies the scheduled changes that are due.
    pub fn advance(&mut self, now: Timestamp) {
        while let Some(entry) = self.scheduled.first_entry().filter(|entry| entry.key().0 <= now) {
            let ((at, _), scheduled) = entry.remove_entry();
            self.now = at;
            match scheduled {
                Scheduled::Alloc(id, change) => self.change_alloc(&id, change),
                Scheduled::Evaluation(job) => self.reconcile(&job),
            }
            self.continue_drains();
        }
        self.now = self.now.max(now);
    }

    fn change_alloc(&mut self, id: &AllocId, change: AllocTransition) {
        let is_new_healthy = !self.faults.replacements_are_unhealthy;
        let is_working = !self.tasks_down.contains(id);
        self.edit(|cluster| {
            cluster.edit_alloc(id, |alloc| match change {
                AllocTransition::Complete => alloc.status = AllocStatus::Complete,
                _ if !alloc.holds_resources() => {}
                AllocTransition::Start => alloc.status = AllocStatus::Running,
                AllocTransition::ReportHealth => alloc.healthy = Some(is_new_healthy),
                AllocTransition::ConfirmHealth => alloc.healthy = Some(is_working),
            });
        });
        let Some(alloc) = self.cluster().alloc(id).cloned() else { return };
        match change {
            AllocTransition::Complete if !self.faults.system_jobs_need_evaluation => self.fill_gaps(&alloc.node),
            AllocTransition::ReportHealth | AllocTransition::ConfirmHealth => self.on_health_report(&alloc.key),
            AllocTransition::Complete | AllocTransition::Start => {}
        }
    }

    /// Places the replacement of a stopped allocation, or records a blocked evaluation if it fits nowhere.
    fn replace(&mut self, old: Alloc) {
        let id = format!("blocked/{}", old.id);
        if let Some(new) = self.choose_replacement(&old, OldAlloc::Stopped) {
            let new = self.launch(new, SHUTDOWN_DELAY + START_DELAY);
            self.edit(|cluster| {
                cluster.edit_alloc(&old.id, |alloc| alloc.next = Some(new));
                cluster.evaluations.remove(&id);
            });
        } else {
            let evaluation = PendingEvaluation { id, key: old.key.clone(), blocked: true };
            self.edit(|cluster| cluster.evaluations.put(evaluation));
            self.blocked.push(old);
        }
    }

    /// Builds the replacement for an allocation, on the best of a random sample of the nodes where it fits.
    fn choose_replacement(&mut self, old: &Alloc, old_alloc: OldAlloc) -> Option<Alloc> {
        let replaces = (old_alloc == OldAlloc::Stopped).then_some(&old.id);
        let cluster = self.analysis.cluster();
        let job = cluster.jobs.get(&old.key)?;
        let group = job.group(&old.group)?;
        let siblings = cluster.allocs_of_group(&job.key, &group.name).filter(|alloc| alloc.is_live());
        let hosts = siblings.filter_map(|alloc| cluster.nodes.get(&alloc.node)).map(|node| &**node);
        let request = PlacementRequest::replacing(cluster, job, group, replaces);
        let scorer = Scorer::new(cluster, &request, hosts, None).penalizing(&old.failed_on);
        let vacated = self.analysis.load(&old.node).without(|alloc| Some(&alloc.id) == replaces);

        let eligible =
            cluster.nodes.values().filter(|node| node.is_schedulable() && targeting_reasons(job, node).is_empty());
        let mut eligible = eligible.collect_vec();
        self.random.shuffle(&mut eligible);
        let scored = eligible.iter().filter_map(|node| {
            let load = if node.id == old.node { &vacated } else { self.analysis.load(&node.id) };
            let new = request.fit(node, load).iter().all(Reason::is_unknown).then(|| request.new_alloc(node, load))?;
            let group_allocs = load.allocs().filter(|alloc| alloc.belongs_to(&job.key, &group.name)).count();
            Some((scorer.score(node, node.allocatable(), load.allocated() + new.size, group_allocs), new))
        });
        let sample = scorer.sample_size(eligible.len());
        // Like Nomad, skip the first few nodes that score zero or less, and use them only to fill up the sample.
        let mut skipped = Vec::new();
        let sampled = scored.filter_map(|(score, new)| {
            if score > 0.0 || skipped.len() == MAX_SKIPPED_NODES {
                return Some((score, new));
            }
            skipped.push((score, new));
            None
        });
        let sampled = sampled.take(sample).collect_vec();
        let (_, new) = sampled.into_iter().chain(skipped).take(sample).max_by(|(a, _), (b, _)| a.total_cmp(b))?;
        Some(Alloc { name: old.name.clone(), ..new })
    }

    /// Adds a pending allocation with a new ID. It starts after `delay`, and reports its health a little later.
    fn launch(&mut self, alloc: Alloc, delay: Duration) -> AllocId {
        let create_index = self.next_write_index().index;
        let id = AllocId::from(&format!("{:08x}-0000-0000-0000-{create_index:012x}", self.random.u32(..)));
        let alloc = Alloc { id: id.clone(), create_index, created_at: Some(self.now), ..alloc };
        self.edit(|cluster| cluster.put_alloc(alloc));
        self.schedule(&id, AllocTransition::Start, delay);
        self.schedule(&id, AllocTransition::ReportHealth, delay + HEALTHY_DELAY);
        id
    }

    fn schedule(&mut self, id: &AllocId, change: AllocTransition, delay: Duration) {
        self.add_scheduled(Scheduled::Alloc(id.clone(), change), delay);
    }

    fn add_scheduled(&mut self, scheduled: Scheduled, delay: Duration) {
        let order = self.next_write_index().index;
        self.scheduled.insert((self.now + delay, order), scheduled);
    }
}
