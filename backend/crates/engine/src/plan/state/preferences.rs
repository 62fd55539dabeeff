//! What a job prefers but does not require: its affinities, and a node with enough memory for its `memory_max`.

use std::cell::Cell;
use std::cmp::Reverse;

use itertools::Itertools;
use plimsoll_cluster::model::{Group, JobKind};

use super::{Board, Role, SiteId, TeamId, TenantId};

/// The affinity weight of each node, computed on first use. Groups with the same affinities share one cache.
pub struct Affinities(Box<[Cell<Option<i64>>]>);

impl Affinities {
    pub fn new(sites: usize) -> Self {
        Self(vec![Cell::new(None); sites].into())
    }

    /// Returns `None` for a group without affinities.
    pub fn signature(group: &Group) -> Option<String> {
        (!group.affinities.is_empty()).then(|| serde_json::to_string(&group.affinities).unwrap_or_default())
    }
}

impl Board<'_> {
    pub fn affinity(&self, team: TeamId, site: SiteId) -> i64 {
        let Some(affinities) = &self[team].affinities else { return 0 };
        let known = &affinities.0[site.index()];
        let weight = known.get().unwrap_or_else(|| self[team].ask.group.affinity_for(self[site].node));
        known.set(Some(weight));
        weight
    }

    pub fn lowers_affinity(&self, tenant: TenantId, to: SiteId) -> bool {
        let (team, home) = (self[tenant].team, self[tenant].home);
        self.affinity(team, to) < self.affinity(team, home)
    }

    /// Whether the destination has less memory than the allocation's `memory_max`, and less than its current node.
    pub fn is_below_memory_max(&self, tenant: TenantId, to: SiteId) -> bool {
        let memory = |site: SiteId| self[site].capacity.resources().memory;
        self[tenant].alloc.memory_max.is_some_and(|limit| memory(to) < limit.min(memory(self[tenant].home)))
    }

    pub fn goes_against_job(&self, tenant: TenantId, to: SiteId) -> bool {
        self.lowers_affinity(tenant, to) || self.is_below_memory_max(tenant, to)
    }

    /// Nomad weighs affinities against load and job anti-affinity. So a node is only clearly preferred if it gains at
    /// least half of the total affinity weight, has no allocation of the group, and none has failed there.
    pub fn is_clearly_preferred(&self, tenant: TenantId, to: SiteId) -> bool {
        let (team, home) = (self[tenant].team, self[tenant].home);
        let gain = self.affinity(team, to).saturating_sub(self.affinity(team, home));
        let weights = self[team].ask.group.affinities.iter().map(|affinity| affinity.weight.saturating_abs());
        gain > 0
            && gain.saturating_mul(2) >= weights.fold(0, i64::saturating_add)
            && self[to].residents().all(|other| other == tenant || self[other].team != team)
            && self[team].copies().all(|copy| !self[copy].alloc.failed_on.contains(&self[to].node.id))
    }

    /// Assigns each preferred node to one allocation, starting with the allocation on the least preferred node.
    pub(super) fn find_preferred_sites(&mut self, team: TeamId) {
        let job = self[team].ask.job;
        if self[team].affinities.is_none() || job.kind != JobKind::Service {
            return;
        }
        let copies = self[team].copies().filter(|copy| self[*copy].role == Role::Work && self.is_current(*copy));
        let at_home = |copy: TenantId| self.affinity(team, self[copy].home);
        let copies = copies.sorted_by_key(|copy| (self[*copy].obstacle.is_some(), at_home(*copy))).collect_vec();
        let Some(least) = copies.iter().copied().map(at_home).min() else { return };
        let better = self.sites().filter(|site| self.affinity(team, *site) > least && self[*site].spare);
        let free = better.filter(|site| {
            self[*site].copies_of(team) == 0 && self.may_host(team, *site) && self.has_room(copies[0], *site)
        });
        let mut free = free.sorted_by_key(|site| Reverse(self.affinity(team, *site))).collect_vec();
        for copy in copies {
            let takes = |site: &SiteId| {
                self.is_clearly_preferred(copy, *site)
                    && !(self.has_gap(*site) || self.is_crowded(copy, *site) || self.is_below_memory_max(copy, *site))
                    && self.partings(copy, self[copy].home, *site).all(|gain| gain >= 0)
            };
            if let Some(place) = free.iter().position(takes) {
                free.remove(place);
                self.tenants[copy.index()].has_preferred_site = true;
            }
        }
    }
}
