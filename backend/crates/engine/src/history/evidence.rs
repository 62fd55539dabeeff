//! Keeps what explains an imbalance after Nomad has dropped it: a node's older events, and the allocations that left a
//! node and were garbage-collected.

use std::ops::RangeInclusive;
use std::sync::Arc;

use imbl::OrdMap;
use itertools::Itertools;
use plimsoll_cluster::model::{
    Alloc, AllocStatus, Cluster, JobKind, MAX_AUTO_LIFT_AGE, Node, NodeEvent, NodeEventKind,
};
use plimsoll_shared::ids::{AllocId, NodeId};
use plimsoll_shared::time::Timestamp;

/// The newest are kept, because the nodes that were emptied last are the emptiest.
pub const MAX_ALLOCS: usize = 4_000;
pub const MAX_EVENTS_PER_NODE: usize = 20;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Evidence {
    /// The events by node and Raft index.
    pub(super) node_events: OrdMap<(NodeId, u64), NodeEvent>,
    /// The allocations by the time at which Nomad removed them.
    pub(super) allocs: OrdMap<(Timestamp, AllocId), Arc<Alloc>>,
}

impl Evidence {
    /// Keeps what is in `old` and no longer in `new`.
    pub fn advance(&mut self, old: &Cluster, new: &Cluster, now: Timestamp) {
        for change in new.changed_nodes(old) {
            match change {
                (Some(before), Some(after)) => self.keep_dropped_events(before, after),
                (Some(removed), None) => self.trim_events(&removed.id, 0),
                (None, _) => {}
            }
        }
        let removed = new.changed_allocs(old).filter_map(|(before, after)| before.filter(|_| after.is_none()));
        for alloc in removed.filter(|alloc| has_left_its_node(old, alloc)) {
            self.allocs.insert((now, alloc.id.clone()), Arc::new(essentials(alloc)));
        }
        self.trim_allocs();
    }

    /// Adds earlier evidence. `may_name` says which allocations to take.
    pub fn extend(&mut self, earlier: &Self, may_name: impl Fn(&Alloc) -> bool) {
        self.node_events.extend(earlier.node_events.clone());
        self.allocs.extend(earlier.allocs.clone().into_iter().filter(|(_, alloc)| may_name(alloc)));
        self.trim_allocs();
    }

    pub fn forget_before(&mut self, cutoff: Timestamp) {
        let old_events = self.node_events.iter().filter(|(_, event)| event.at < cutoff).map(|(key, _)| key.clone());
        for key in old_events.collect_vec() {
            self.node_events.remove(&key);
        }
        while let Some((oldest, _)) = self.allocs.get_min().filter(|((removed_at, _), _)| *removed_at < cutoff) {
            self.allocs.remove(&oldest.clone());
        }
    }

    /// The events that Nomad no longer has, oldest first.
    pub fn events_of(&self, node: &NodeId) -> impl DoubleEndedIterator<Item = &NodeEvent> + use<'_> {
        self.node_events.range(keys_of(node)).map(|(_, event)| event)
    }

    /// The allocations that Nomad no longer has. All are of services.
    pub fn allocs(&self) -> impl Iterator<Item = &Alloc> {
        self.allocs.values().map(|alloc| &**alloc)
    }

    /// Whether this is a clone of `other`. That is much quicker to check than equality.
    pub fn ptr_eq(&self, other: &Self) -> bool {
        self.node_events.ptr_eq(&other.node_events) && self.allocs.ptr_eq(&other.allocs)
    }

    fn keep_dropped_events(&mut self, before: &Node, after: &Node) {
        let dropped =
            before.events.iter().filter(|event| event.transition().is_some() && !after.events.contains(event));
        for event in dropped {
            let last = self.events_of(&after.id).next_back();
            match last.filter(|last| is_brief_ineligibility(last, event)).map(|last| last.index) {
                // Fences explain nothing, and would soon push out the drains.
                Some(fence) => drop(self.node_events.remove(&(after.id.clone(), fence))),
                None => drop(self.node_events.insert((after.id.clone(), event.index), event.clone())),
            }
        }
        self.trim_events(&after.id, MAX_EVENTS_PER_NODE);
    }

    fn trim_events(&mut self, node: &NodeId, limit: usize) {
        for index in self.events_of(node).rev().skip(limit).map(|event| event.index).collect_vec() {
            self.node_events.remove(&(node.clone(), index));
        }
    }

    fn trim_allocs(&mut self) {
        while let Some((oldest, _)) = self.allocs.get_min().filter(|_| self.allocs.len() > MAX_ALLOCS) {
            self.allocs.remove(&oldest.clone());
        }
    }
}

fn keys_of(node: &NodeId) -> RangeInclusive<(NodeId, u64)> {
    (node.clone(), 0)..=(node.clone(), u64::MAX)
}

fn is_brief_ineligibility(first: &NodeEvent, second: &NodeEvent) -> bool {
    (first.kind, second.kind) == (NodeEventKind::Ineligible, NodeEventKind::Eligible)
        && second.at.since(first.at) < MAX_AUTO_LIFT_AGE
}

/// Whether a service's allocation was moved, lost or stopped for good. One that an update replaced does not count.
fn has_left_its_node(cluster: &Cluster, alloc: &Alloc) -> bool {
    let was_displaced = alloc.migrating || alloc.status == AllocStatus::Lost;
    let is_service = cluster.jobs.get(&alloc.key).is_some_and(|job| job.kind == JobKind::Service);
    is_service && !alloc.is_live() && (was_displaced || (alloc.next.is_none() && !alloc.desired_run))
}

fn essentials(alloc: &Alloc) -> Alloc {
    let Alloc { id, name, key, group, node, migrating, next, size, cores, create_index, created_at, .. } =
        alloc.clone();
    let status = AllocStatus::Complete;
    Alloc {
        id,
        name,
        key,
        group,
        node,
        status,
        migrating,
        next,
        size,
        cores,
        create_index,
        created_at,
        ..Alloc::default()
    }
}
