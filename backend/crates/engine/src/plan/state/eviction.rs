//! Detects moves that could trigger preemption. A move frees capacity, and a waiting job that then almost fits may
//! preempt other allocations to get the rest. Nobody approved that, so the planner does not make such a move.

use std::sync::Arc;

use itertools::Itertools;
use plimsoll_cluster::fit::{Ask, Load, PRIORITY_GAP};
use plimsoll_cluster::model::{Alloc, JobKind};
use plimsoll_shared::ids::JobKey;

use super::{Board, SiteId, TenantId};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("once some capacity is freed, Nomad could preempt {} to get the rest for {job}", victim.label())]
pub struct Eviction {
    pub job: JobKey,
    pub victim: Arc<Alloc>,
}

impl Board<'_> {
    /// The preemption that moving this allocation away could trigger, if any.
    pub fn eviction_by(&self, tenant: TenantId) -> Option<Eviction> {
        self.eviction_for_system_job(tenant).or_else(|| self.eviction_for_blocked_job(tenant))
    }

    fn eviction_for_blocked_job(&self, tenant: TenantId) -> Option<Eviction> {
        let (site, cluster) = (self[tenant].home, self.analysis.cluster());
        self.preemptors.iter().find_map(|job| {
            let after = self.load(site, |_| true).without(|alloc| !alloc.wanted || alloc.id == self[tenant].alloc.id);
            let victim = after.allocs().find(|alloc| job.outranks(alloc, cluster))?;
            let unplaced = job.wanted_groups().filter(|group| cluster.unplaced(job, group) > 0);
            let mut outcomes = unplaced.filter_map(|it| Ask::new(cluster, job, it).preemption(self[site].node, &after));
            outcomes.any(|it| it.may_evict()).then(|| Eviction { job: job.key.clone(), victim: victim.clone() })
        })
    }

    fn eviction_for_system_job(&self, tenant: TenantId) -> Option<Eviction> {
        let (site, facts) = (self[tenant].home, &self.analysis.cluster().facts);
        if !self.has_gap(site) || facts.forbids_preemption(JobKind::System) {
            return None;
        }
        let before = self.load(site, |_| true).without(|alloc| !alloc.wanted);
        let after = before.without(|alloc| alloc.id == self[tenant].alloc.id);
        match facts.scheduler {
            // Lifting the fence triggers an evaluation while the old allocation still holds its resources.
            Some(_) => self.eviction(site, &before).or_else(|| self.eviction(site, &after)),
            // The settings are unknown. If Nomad could have preempted already and did not, preemption is off.
            None => self.eviction(site, &after).filter(|_| self.eviction(site, &before).is_none()),
        }
    }

    fn eviction(&self, site: SiteId, load: &Load) -> Option<Eviction> {
        let waiting = self.waiting_on(site).collect_vec();
        let fit = |seats: &[TenantId], load: &Load| self.fit_beside(site, seats, load.clone());
        let priority = |alloc: &Alloc| self.analysis.cluster().job_of(alloc).map_or(i64::MIN, |job| job.priority);
        waiting.iter().find_map(|&seat| {
            let job = self.team_of(seat).ask.job;
            let is_weaker = |alloc: &Alloc| priority(alloc) <= job.priority.saturating_sub(PRIORITY_GAP);
            let victim = load.allocs().filter(|alloc| is_weaker(alloc)).min_by_key(|alloc| priority(alloc))?;
            // Other placeholders that fit may be placed first.
            let rivals = waiting.iter().copied().filter(|other| *other != seat && fit(&[*other], load));
            let all = rivals.chain([seat]).collect_vec();
            let forced = |seats: &[TenantId]| !fit(seats, load) && fit(seats, &load.without(is_weaker));
            (forced(&[seat]) || forced(&all)).then(|| Eviction { job: job.key.clone(), victim: victim.clone() })
        })
    }
}
