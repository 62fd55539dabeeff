//! What a job prefers but does not require: its affinities, and a node with enough memory for its `memory_max`.

use std::cell::Cell;
use std::cmp::Reverse;

use itertools::Itertools;
use plimsoll_cluster::model::{Group, JobKind};

use super::{AllocIx, AllocRole, GroupIx, NodeIx, SearchState};

/// The affinity weight of each node, computed on first use. Groups with the same affinities share one cache.
pub struct AffinityCache(Box<[Cell<Option<i64>>]>);

impl AffinityCache {
    pub fn new(sites: usize) -> Self {
        Self(vec![Cell::new(None); sites].into())
    }

    /// Returns `None` for a group without affinities.
    pub fn cache_key(group: &Group) -> Option<String> {
        (!group.affinities.is_empty()).then(|| serde_json::to_string(&group.affinities).unwrap_or_default())
    }
}

impl SearchState<'_> {
    pub fn affinity(&self, team: GroupIx, site: NodeIx) -> i64 {
        let Some(affinities) = &self[team].affinities else { return 0 };
        let known = &affinities.0[site.index()];
        let weight = known.get().unwrap_or_else(|| self[team].request.group.affinity_for(self[site].node));
        known.set(Some(weight));
        weight
    }

    pub fn lowers_affinity(&self, tenant: AllocIx, to: NodeIx) -> bool {
        let team = self[tenant].group;
        let home = self[tenant].source;
        self.affinity(team, to) < self.affinity(team, home)
    }

    /// Whether the destination has less memory than the allocation's `memory_max`, and less than its current node.
    pub fn is_below_memory_max(&self, tenant: AllocIx, to: NodeIx) -> bool {
        let memory = |site: NodeIx| self[site].capacity.resources().memory;
        self[tenant].alloc.memory_max.is_some_and(|limit| memory(to) < limit.min(memory(self[tenant].source)))
    }

    pub fn violates_preferences(&self, tenant: AllocIx, to: NodeIx) -> bool {
        self.lowers_affinity(tenant, to) || self.is_below_memory_max(tenant, to)
    }

    /// Nomad weighs affinities against load and job anti-affinity. So a node is only clearly preferred if it gains at
    /// least half of the total affinity weight, has no allocation of the group, and none has failed there.
    pub fn is_clearly_preferred(&self, tenant: AllocIx, to: NodeIx) -> bool {
        let team = self[tenant].group;
        let home = self[tenant].source;
        let gain = self.affinity(team, to).saturating_sub(self.affinity(team, home));
        let weights = self[team].request.group.affinities.iter().map(|affinity| affinity.weight.saturating_abs());
        gain > 0
            && gain.saturating_mul(2) >= weights.fold(0, i64::saturating_add)
            && self[to].allocs().all(|other| other == tenant || self[other].group != team)
            && self[team].allocs().all(|copy| !self[copy].alloc.failed_on.contains(&self[to].node.id))
    }

    /// Assigns each preferred node to one allocation, starting with the allocation on the least preferred node.
    pub(super) fn find_preferred_nodes(&mut self, team: GroupIx) {
        let job = self[team].request.job;
        if self[team].affinities.is_none() || job.kind != JobKind::Service {
            return;
        }
        let copies = self[team]
            .allocs()
            .filter(|copy| self[*copy].role == AllocRole::ServiceOrBatch && self.runs_current_version(*copy));
        let at_home = |copy: AllocIx| self.affinity(team, self[copy].source);
        let copies = copies.sorted_by_key(|copy| (self[*copy].obstacle.is_some(), at_home(*copy))).collect_vec();
        let Some(least) = copies.iter().copied().map(at_home).min() else { return };
        let better = self.nodes().filter(|site| self.affinity(team, *site) > least && self[*site].is_destination);
        let free = better.filter(|site| {
            self[*site].count_of(team) == 0 && self.may_host(team, *site) && self.has_capacity(copies[0], *site)
        });
        let mut free = free.sorted_by_key(|site| Reverse(self.affinity(team, *site))).collect_vec();
        for copy in copies {
            let takes = |site: &NodeIx| {
                self.is_clearly_preferred(copy, *site)
                    && !(self.has_gap(*site)
                        || self.breaks_distinct(copy, *site)
                        || self.is_below_memory_max(copy, *site))
                    && self.stacking_gains(copy, self[copy].source, *site).all(|gain| gain >= 0)
            };
            if let Some(place) = free.iter().position(takes) {
                free.remove(place);
                self.allocs[copy.index()].has_preferred_node = true;
            }
        }
    }
}
