//! What a job prefers but does not require: its affinities, and a node with enough memory for its `memory_max`.

use std::cell::Cell;
use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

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

    /// Marks the allocations of services that have a clearly better node to go to.
    pub(super) fn find_preferred_nodes(&mut self) {
        // Groups with the same affinities and requirements rank the nodes alike.
        let mut rankings = HashMap::new();
        for group in self.groups() {
            let is_service = self[group].request.job.kind == JobKind::Service;
            let Some(affinities) = self[group].affinities.as_ref().filter(|_| is_service) else { continue };
            let ranking =
                rankings.entry((Rc::as_ptr(affinities), self.feasibility_class(group))).or_insert_with(|| {
                    let hosts = self.nodes().filter(|node| self[*node].is_destination && self.may_host(group, *node));
                    hosts.sorted_by_key(|node| Reverse(self.affinity(group, *node))).collect_vec()
                });
            self.assign_preferred_nodes(group, ranking);
        }
    }

    /// Assigns each preferred node to one allocation, starting with the allocation on the least preferred node.
    fn assign_preferred_nodes(&mut self, group: GroupIx, most_preferred_first: &[NodeIx]) {
        let allocs = self[group]
            .allocs()
            .filter(|alloc| self[*alloc].role == AllocRole::ServiceOrBatch && self.runs_current_version(*alloc))
            .map(|alloc| (alloc, self.affinity(group, self[alloc].source)))
            .sorted_by_key(|(alloc, affinity)| (self[*alloc].obstacle.is_some(), *affinity))
            .collect_vec();
        let mut taken_or_full = HashSet::new();
        for &(alloc, affinity) in &allocs {
            let better = most_preferred_first.iter().copied().take_while(|node| self.affinity(group, *node) > affinity);
            let mut acceptable = better.filter(|node| {
                !self.has_gap(*node)
                    && self.is_clearly_preferred(alloc, *node)
                    && !(self.breaks_distinct(alloc, *node) || self.is_below_memory_max(alloc, *node))
                    && self.stacking_gains(alloc, self[alloc].source, *node).all(|gain| gain >= 0)
            });
            let is_found = acceptable.any(|node| taken_or_full.insert(node) && self.has_capacity(allocs[0].0, node));
            self.allocs[alloc.index()].has_preferred_node = is_found;
        }
    }
}
