//! A builder for small clusters with a history. Each step leaves the events and allocations that Nomad would leave.

use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use plimsoll_cluster::fixtures::{cluster, deploy, node, service};
use plimsoll_cluster::model::*;
use plimsoll_engine::state::RegionState;
use plimsoll_present::fixtures::region_state;
use plimsoll_shared::ids::{AllocId, NodeId};
use plimsoll_shared::time::Timestamp;

/// 2026-12-25, 14:00 UTC.
pub const START: Timestamp = Timestamp(1_798_207_200_000);

pub type ScenarioSteps = fn(&mut Scenario) -> &mut Scenario;

/// A cluster that uses the `spread` algorithm. Each step advances the clock by a minute and the Raft index by one.
pub struct Scenario {
    pub cluster: Cluster,
    steps: u64,
}

impl Scenario {
    pub fn with_nodes(nodes: &[&str]) -> Self {
        let mut scenario = Self { cluster: cluster([]), steps: 0 };
        scenario.edit_scheduler(|scheduler| {
            scheduler.algorithm = Algorithm::Spread;
            scheduler.system_jobs_preempt = true;
        });
        scenario.join(nodes);
        scenario
    }

    /// Four nodes. Each runs one allocation of each of four services, and has 40% of its memory allocated.
    pub fn balanced() -> Self {
        let mut scenario = Self::with_nodes(&["a", "b", "c", "d"]);
        for job in ["api", "mail", "queue", "web"] {
            scenario.run_job(service(job, 4, 410), &["a", "b", "c", "d"]);
        }
        scenario
    }

    pub fn now(&self) -> Timestamp {
        START + Duration::from_secs(60 * self.steps)
    }

    pub fn state(&self) -> RegionState {
        RegionState { now: self.now(), ..region_state(self.cluster.clone()) }
    }

    pub fn edit_region(&mut self, edit: impl FnOnce(&mut RegionInfo)) -> &mut Self {
        edit(Arc::make_mut(&mut self.cluster.region_info));
        self
    }

    pub fn edit_scheduler(&mut self, edit: impl FnOnce(&mut SchedulerConfiguration)) -> &mut Self {
        self.edit_region(|region_info| edit(region_info.scheduler.as_mut().unwrap()))
    }

    pub fn join(&mut self, names: &[&str]) -> &mut Self {
        self.steps += 1;
        for name in names {
            let event =
                NodeEvent { index: 0, at: self.now(), kind: NodeEventKind::Other, message: "Node registered".into() };
            self.cluster.put_node(Node { create_index: self.steps, events: vec![event], ..node(name) });
        }
        self
    }

    pub fn edit_node(&mut self, name: &str, edit: impl FnOnce(&mut Node)) -> &mut Self {
        let mut node = Node::clone(&self.cluster.nodes[&NodeId::from(name)]);
        edit(&mut node);
        self.cluster.put_node(node);
        self
    }

    pub fn run_job(&mut self, job: Job, nodes: &[&str]) -> &mut Self {
        self.steps += 1;
        let key = job.key.clone();
        let create_index = self.steps;
        let created_at = Some(self.now());
        deploy(&mut self.cluster, job, nodes);
        for alloc in self.cluster.allocs_of(&key).cloned().collect_vec() {
            self.cluster.put_alloc(Alloc { create_index, created_at, ..Alloc::clone(&alloc) });
        }
        self
    }

    pub fn add_event(&mut self, name: &str, kind: NodeEventKind, message: &str) -> &mut Self {
        self.steps += 1;
        let event = NodeEvent { index: self.steps, at: self.now(), kind, message: message.to_owned() };
        self.edit_node(name, |node| {
            node.events.push(event);
            node.events.drain(..node.events.len().saturating_sub(Node::MAX_EVENTS));
        })
    }

    pub fn mark_ineligible(&mut self, name: &str) -> &mut Self {
        self.edit_node(name, |node| node.eligible = false).add_event(name, NodeEventKind::Ineligible, "marked")
    }

    pub fn mark_eligible(&mut self, name: &str) -> &mut Self {
        self.edit_node(name, |node| node.eligible = true).add_event(name, NodeEventKind::Eligible, "marked")
    }

    /// Makes a node eligible without an event, as `nomad node drain -disable` does after a completed drain.
    pub fn mark_eligible_without_event(&mut self, name: &str) -> &mut Self {
        self.edit_node(name, |node| node.eligible = true)
    }

    /// Drains a node onto the nodes in `to`, and leaves it ineligible.
    pub fn drain(&mut self, name: &str, to: &[&str]) -> &mut Self {
        let began = self.add_event(name, NodeEventKind::Drain, "Node drain strategy set").now();
        let ended =
            self.replace_allocs(name, to, true).add_event(name, NodeEventKind::Drain, "Node drain complete").now();
        self.edit_node(name, |node| {
            node.eligible = false;
            node.last_drain = Some([began, ended]);
        })
    }

    pub fn reboot(&mut self, name: &str, to: &[&str]) -> &mut Self {
        self.add_event(name, NodeEventKind::Other, "Node heartbeat missed").replace_allocs(name, to, false);
        self.add_event(name, NodeEventKind::Other, "Node reregistered by heartbeat")
    }

    /// Replaces the service allocations of a node, distributing the replacements round-robin over `to`.
    /// `migrating` marks the old allocations as a drain or `nomad alloc stop` would.
    pub fn replace_allocs(&mut self, from: &str, to: &[&str], migrating: bool) -> &mut Self {
        self.steps += 1;
        let is_service =
            |alloc: &&Arc<Alloc>| alloc.is_live() && self.cluster.jobs[&alloc.key].kind == JobKind::Service;
        let leaving = self.cluster.allocs_on(&from.into()).filter(is_service).cloned().collect_vec();
        for (old, node) in leaving.iter().zip(to.iter().cycle()) {
            let id = AllocId::from(&format!("{}'", old.id));
            let old = Alloc::clone(old);
            let create_index = self.steps;
            let created_at = Some(self.now());
            self.cluster.put_alloc(Alloc {
                id: id.clone(),
                node: node.into(),
                create_index,
                created_at,
                ..old.clone()
            });
            self.cluster.put_alloc(Alloc {
                next: Some(id),
                status: AllocStatus::Complete,
                desired_run: false,
                migrating,
                ..old
            });
        }
        self
    }

    pub fn collect_garbage(&mut self) -> &mut Self {
        let dead = self.cluster.allocs().filter(|alloc| !alloc.is_live()).map(|alloc| alloc.id.clone()).collect_vec();
        dead.iter().for_each(|id| self.cluster.remove_alloc(id));
        self
    }

    /// Pushes the node's earlier events out of Nomad's list of ten, as five fences would.
    pub fn push_out_events(&mut self, name: &str) -> &mut Self {
        (0..5).fold(self, |scenario, _| scenario.mark_ineligible(name).mark_eligible(name))
    }
}
