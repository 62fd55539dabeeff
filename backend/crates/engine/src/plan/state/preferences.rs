//! What a job prefers but does not require: its affinities, and a node with enough memory for its `memory_max`.

use std::cell::Cell;
use std::cmp::Reverse;

use itertools::Itertools;
use plimsoll_cluster::model::{Group, JobKind};

use super::{AllocIx, AllocRole, GroupIx, NodeIx, SearchState};

/// The affinity weight of each node, computed on first use. Groups with the same affinities share one cache.
pub struct AffinityCache(Box<[Cell<Option<i64>>]>);

impl AffinityCache {
    pub fn new(nodes: usize) -> Self {
        Self(vec![Cell::new(None); nodes].into())
    }

    /// Returns `None` for a group without affinities.
    pub fn cache_key(group: &Group) -> Option<String> {
        (!group.affinities.is_empty()).then(|| serde_json::to_string(&group.affinities).unwrap_or_default())
    }
}

impl SearchState<'_> {
    pub fn affinity(&self, group: GroupIx, node: NodeIx) -> i64 {
        let Some(affinities) = &self[group].affinities else { return 0 };
        let known = &affinities.0[node.index()];
        let weight = known.get().unwrap_or_else(|| self[group].request.group.affinity_for(self[node].node));
        known.set(Some(weight));
        weight
    }

    pub fn lowers_affinity(&self, alloc: AllocIx, to: NodeIx) -> bool {
        let group = self[alloc].group;
        let source = self[alloc].source;
        self.affinity(group, to) < self.affinity(group, source)
    }

    /// Whether the destination has less memory than the allocation's `memory_max`, and less than its current node.
    pub fn is_below_memory_max(&self, alloc: AllocIx, to: NodeIx) -> bool {
        let memory = |node: NodeIx| self[node].capacity.resources().memory;
        self[alloc].alloc.memory_max.is_some_and(|limit| memory(to) < limit.min(memory(self[alloc].source)))
    }

    pub fn violates_preferences(&self, alloc: AllocIx, to: NodeIx) -> bool {
        self.lowers_affinity(alloc, to) || self.is_below_memory_max(alloc, to)
    }

    /// Nomad weighs affinities against load and job anti-affinity. So a node is only clearly preferred if it gains at
    /// least half of the total affinity weight, has no allocation of the group, and none has failed there.
    pub fn is_clearly_preferred(&self, alloc: AllocIx, to: NodeIx) -> bool {
        let group = self[alloc].group;
        let source = self[alloc].source;
        let gain = self.affinity(group, to).saturating_sub(self.affinity(group, source));
        let weights = self[group].request.group.affinities.iter().map(|affinity| affinity.weight.saturating_abs());
        gain > 0
            && gain.saturating_mul(2) >= weights.fold(0, i64::saturating_add)
            && self[to].allocs().all(|other| other == alloc || self[other].group != group)
            && self[group].allocs().all(|member| !self[member].alloc.failed_on.contains(&self[to].node.id))
    }

    /// Assigns each preferred node to one allocation, starting with the allocation on the least preferred node.
    pub(super) fn find_preferred_nodes(&mut self, group: GroupIx) {
        let job = self[group].request.job;
        if self[group].affinities.is_none() || job.kind != JobKind::Service {
            return;
        }
        let allocs = self[group]
            .allocs()
            .filter(|alloc| self[*alloc].role == AllocRole::ServiceOrBatch && self.runs_current_version(*alloc));
        let current_affinity = |alloc: AllocIx| self.affinity(group, self[alloc].source);
        let allocs =
            allocs.sorted_by_key(|alloc| (self[*alloc].obstacle.is_some(), current_affinity(*alloc))).collect_vec();
        let Some(least) = allocs.iter().copied().map(current_affinity).min() else { return };
        let better = self.nodes().filter(|node| self.affinity(group, *node) > least && self[*node].is_destination);
        let free = better.filter(|node| {
            self[*node].count_of(group) == 0 && self.may_host(group, *node) && self.has_capacity(allocs[0], *node)
        });
        let mut free = free.sorted_by_key(|node| Reverse(self.affinity(group, *node))).collect_vec();
        for alloc in allocs {
            let accepts = |node: &NodeIx| {
                self.is_clearly_preferred(alloc, *node)
                    && !(self.has_gap(*node)
                        || self.breaks_distinct(alloc, *node)
                        || self.is_below_memory_max(alloc, *node))
                    && self.stacking_gains(alloc, self[alloc].source, *node).all(|gain| gain >= 0)
            };
            if let Some(index) = free.iter().position(accepts) {
                free.remove(index);
                self.allocs[alloc.index()].has_preferred_node = true;
            }
        }
    }
}
