//! Simulates Nomad's drainer, and nodes that go down and come back.

use std::sync::Arc;

use itertools::Itertools;
use plimsoll_shared::ids::NodeId;

use super::Simulator;
use crate::model::{Alloc, AllocStatus, DrainMark, DrainedBy, JobKind, NodeEventKind, NodeStatus};

impl Simulator {
    /// Starts or updates a drain that has no deadline. With `force`, it stops everything at once. Returns `None` for an
    /// unknown node.
    pub fn drain(&mut self, id: &NodeId, mark: Option<DrainMark>, force: bool) -> Option<()> {
        let was_draining = self.cluster().nodes.get(id)?.draining;
        self.drains.insert(id.clone());
        self.faults.drains_never_complete &= !force;
        let message = if was_draining { "Node drain strategy updated" } else { "Node drain strategy set" };
        self.change_node(id, NodeEventKind::Drain, message, |node| {
            node.draining = true;
            node.eligible = false;
            if mark.is_some() || !was_draining {
                node.drained_by = mark.map(|mark| DrainedBy::Plimsoll(mark).into());
            }
        });
        for alloc in self.allocs_to_drain(id).into_iter().filter(|_| force) {
            self.stop_for_drain(&alloc);
        }
        self.continue_drains();
        Some(())
    }

    /// Ends a drain, and leaves the node ineligible. Returns `None` for an unknown node.
    pub fn cancel_drain(&mut self, id: &NodeId) -> Option<()> {
        if self.cluster().nodes.get(id)?.draining {
            self.change_node(id, NodeEventKind::Drain, "Node drain disabled", |node| node.draining = false);
        }
        Some(())
    }

    /// Makes a node with no allocations go down, or come back.
    pub fn set_up(&mut self, id: &NodeId, is_up: bool) {
        let (status, message) =
            if is_up { (NodeStatus::Ready, "Node re-registered") } else { (NodeStatus::Down, "Node heartbeat missed") };
        self.change_node(id, NodeEventKind::Other, message, |node| node.status = status);
    }

    /// Stops what each drain may stop now, and completes the drains that have nothing left to wait for.
    pub(super) fn continue_drains(&mut self) {
        let draining = self.drains.iter().filter(|id| self.cluster().nodes.get(*id).is_some_and(|node| node.draining));
        for id in draining.cloned().collect_vec() {
            for alloc in self.allocs_to_drain(&id) {
                if self.may_migrate(&alloc) {
                    self.stop_for_drain(&alloc);
                }
            }
            let held = self.analysis.load(&id).allocs().cloned().collect_vec();
            let is_empty = held.iter().all(|alloc| self.kind_of(alloc) == Some(JobKind::System));
            if is_empty && !self.faults.drains_never_complete {
                held.iter().filter(|alloc| alloc.desired_run).for_each(|alloc| self.shut_down(&alloc.id));
                self.change_node(&id, NodeEventKind::Drain, "Node drain complete", |node| node.draining = false);
            }
        }
    }

    fn kind_of(&self, alloc: &Alloc) -> Option<JobKind> {
        self.cluster().jobs.get(&alloc.key).map(|job| job.kind)
    }

    fn allocs_to_drain(&self, id: &NodeId) -> Vec<Arc<Alloc>> {
        let live = self.cluster().allocs_on(id).filter(|alloc| alloc.is_live());
        live.filter(|alloc| self.kind_of(alloc) != Some(JobKind::System)).cloned().collect()
    }

    /// A drain stops a service allocation only while its group has enough others whose health is known.
    fn may_migrate(&self, alloc: &Alloc) -> bool {
        let cluster = self.cluster();
        let judged = cluster
            .allocs_of_group(&alloc.key, &alloc.group)
            .filter(|other| other.is_live() && other.healthy.is_some() && other.status != AllocStatus::Pending);
        self.kind_of(alloc) == Some(JobKind::Service)
            && cluster.group_of(alloc).is_some_and(|group| judged.count() + group.max_parallel() > group.count)
    }

    fn stop_for_drain(&mut self, alloc: &Alloc) {
        if self.kind_of(alloc) == Some(JobKind::Service) {
            self.stop(&alloc.id);
        } else {
            self.shut_down(&alloc.id);
        }
    }
}
