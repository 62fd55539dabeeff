//! The demo's day of history. Its cluster was recorded from a real Nomad that went through a rolling drain in a few
//! minutes, and its allocations and node events still say what happened when. This stretches that over hours.

use std::time::Duration;

use itertools::Itertools;
use plimsoll_cluster::model::{Alloc, AllocStatus, Cluster, Job, JobKind, Node, NodeEvent, NodeTransition};
use plimsoll_engine::state::RegionState;
use plimsoll_shared::domain::SyncStatus;
use plimsoll_shared::time::Timestamp;

use super::incident;
use crate::history::Recorder;

const LENGTH: Duration = Duration::from_hours(24);
const FIRST_DRAIN_AGE: Duration = Duration::from_hours(20);
/// What came before the first drain is older than the history.
const SETUP_AGE: Duration = Duration::from_hours(30);
const INCIDENT_AGE: Duration = Duration::from_hours(6);
const SLOWDOWN: i64 = 150;
/// Changes within this time become one moment.
const STEP: Duration = Duration::from_mins(2);

pub struct DemoPast {
    /// The recorded cluster, with the new times.
    present: Cluster,
    now: Timestamp,
}

impl DemoPast {
    pub fn new(recorded: &Cluster, now: Timestamp) -> Self {
        let events = recorded.nodes.values().flat_map(|node| &node.events);
        let drains = events.filter(|event| event.transition() == Some(NodeTransition::DrainStarted));
        let first_drain = drains.map(|event| event.at).min().unwrap_or(now);
        let retime = |at: Timestamp| match at.0 - first_drain.0 {
            before @ ..0 => Timestamp((now - SETUP_AGE).0 + before),
            after => Timestamp((now - FIRST_DRAIN_AGE).0 + after * SLOWDOWN).min(now),
        };
        let mut present = recorded.clone();
        for node in recorded.nodes.values() {
            let events = node.events.iter().map(|event| NodeEvent { at: retime(event.at), ..event.clone() }).collect();
            present.put_node(Node {
                events,
                last_drain: node.last_drain.map(|times| times.map(retime)),
                ..Node::clone(node)
            });
        }
        for job in recorded.jobs.values() {
            present.put_job(Job { submitted_at: job.submitted_at.map(retime), ..Job::clone(job) });
        }
        for alloc in recorded.allocs() {
            present.edit_alloc(&alloc.id, |alloc| alloc.created_at = alloc.created_at.map(retime));
        }
        Self { present, now }
    }

    pub fn present(&self) -> Cluster {
        self.present.clone()
    }

    pub fn record(&self, recorder: &mut Recorder) {
        let start = self.now - LENGTH;
        let mut state = RegionState { sync_status: SyncStatus::Demo, ..RegionState::default() };
        let mut cluster = Cluster::default();
        for at in [start].into_iter().chain(self.times_of_changes(start)) {
            self.rewind(&mut cluster, at);
            state.advance(cluster.clone(), at, at > start);
            recorder.record_simulated(RegionState { now: at, ..state.clone() });
        }
        incident::play(&mut state, self.now - INCIDENT_AGE, |state| recorder.record_simulated(state));
        recorder.continue_from_simulated(&state);
    }

    /// The last change of each step, in order.
    fn times_of_changes(&self, start: Timestamp) -> Vec<Timestamp> {
        let events = self.present.nodes.values().flat_map(|node| &node.events).map(|event| event.at);
        let allocs = self.present.allocs().filter_map(|alloc| alloc.created_at);
        let jobs = self.present.jobs.values().filter_map(|job| self.deployed_at(job));
        let times = events.chain(allocs).chain(jobs).filter(|at| *at > start);
        let by_step = times.into_grouping_map_by(|at| at.0 / STEP.as_millis() as i64);
        by_step.max().into_values().sorted().collect()
    }

    /// A job appears together with its first allocation, so that it is not missing from every node for a step.
    fn deployed_at(&self, job: &Job) -> Option<Timestamp> {
        self.present.allocs_of(&job.key).filter_map(|alloc| alloc.created_at).min().or(job.submitted_at)
    }

    /// Makes `cluster` what the demo's cluster was at a time. It must not be of a later time.
    fn rewind(&self, cluster: &mut Cluster, at: Timestamp) {
        let present = &self.present;
        cluster.region_info = present.region_info.clone();
        cluster.volumes = present.volumes.clone();
        present.nodes.values().for_each(|node| cluster.put_node(node_at(node, at)));
        for job in present.jobs.values().filter(|job| self.deployed_at(job) <= Some(at)) {
            cluster.jobs.insert(job.key.clone(), job.clone());
            cluster.deployments.extend(present.deployments.get(&job.key).map(|it| (job.key.clone(), it.clone())));
        }
        let evaluations = present.evaluations.iter().filter(|eval| cluster.jobs.contains_key(&eval.key));
        cluster.evaluations = evaluations.cloned().collect();
        for alloc in present.allocs().filter(|alloc| alloc.created_at <= Some(at)) {
            let alloc = Alloc::clone(alloc);
            cluster.put_alloc(match self.stopped_at(&alloc) {
                Some(stopped_at) if stopped_at > at => {
                    Alloc { status: AllocStatus::Running, desired_run: true, migrating: false, next: None, ..alloc }
                }
                _ => alloc,
            });
        }
    }

    /// A service's allocation stopped when it was replaced, and a system job's when its node was drained.
    fn stopped_at(&self, alloc: &Alloc) -> Option<Timestamp> {
        let replaced_at = self.present.successor(alloc)?.created_at;
        if self.present.jobs.get(&alloc.key)?.kind != JobKind::System {
            return replaced_at;
        }
        let events =
            self.present.nodes.get(&alloc.node)?.events.iter().filter(|event| Some(event.at) > alloc.created_at);
        let mut drains = events.filter(|event| event.transition() == Some(NodeTransition::DrainCompleted));
        drains.next().map(|event| event.at).or(replaced_at)
    }
}

fn node_at(node: &Node, at: Timestamp) -> Node {
    let events = node.events.iter().filter(|event| event.at <= at).cloned().collect_vec();
    if events.len() == node.events.len() {
        return node.clone();
    }
    let last = events.iter().rev().find_map(NodeEvent::transition);
    let draining = last == Some(NodeTransition::DrainStarted);
    let eligible =
        !draining && !matches!(last, Some(NodeTransition::DrainCompleted | NodeTransition::MarkedIneligible));
    Node { events, draining, eligible, last_drain: None, ..node.clone() }
}
