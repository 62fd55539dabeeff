//! Detects moves that could trigger preemption. A move frees capacity, and a waiting job that then almost fits may
//! preempt other allocations to get the rest. Nobody approved that, so the planner does not make such a move.

use std::sync::Arc;

use itertools::Itertools;
use plimsoll_cluster::fit::{Load, MIN_PRIORITY_DELTA, PlacementRequest};
use plimsoll_cluster::model::{Alloc, JobKind};
use plimsoll_shared::ids::JobKey;

use super::{AllocIx, NodeIx, SearchState};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("once some capacity is freed, Nomad could preempt {} to get the rest for {job}", victim.label())]
pub struct PreemptionRisk {
    pub job: JobKey,
    pub victim: Arc<Alloc>,
}

impl SearchState<'_> {
    /// The preemption that moving this allocation away could trigger, if any.
    pub fn preemption_risk(&self, tenant: AllocIx) -> Option<PreemptionRisk> {
        self.preemption_by_system_job(tenant).or_else(|| self.preemption_by_blocked_job(tenant))
    }

    fn preemption_by_blocked_job(&self, tenant: AllocIx) -> Option<PreemptionRisk> {
        let site = self[tenant].source;
        let cluster = self.analysis.cluster();
        self.preempting_jobs.iter().find_map(|job| {
            let after =
                self.load(site, |_| true).without(|alloc| !alloc.desired_run || alloc.id == self[tenant].alloc.id);
            let victim = after.allocs().find(|alloc| job.can_preempt(alloc, cluster))?;
            let unplaced = job.active_groups().filter(|group| cluster.unplaced_count(job, group) > 0);
            let mut outcomes =
                unplaced.filter_map(|it| PlacementRequest::new(cluster, job, it).preemption(self[site].node, &after));
            outcomes.any(|it| it.may_evict()).then(|| PreemptionRisk { job: job.key.clone(), victim: victim.clone() })
        })
    }

    fn preemption_by_system_job(&self, tenant: AllocIx) -> Option<PreemptionRisk> {
        let site = self[tenant].source;
        let facts = &self.analysis.cluster().region_info;
        if !self.has_gap(site) || facts.forbids_preemption(JobKind::System) {
            return None;
        }
        let before = self.load(site, |_| true).without(|alloc| !alloc.desired_run);
        let after = before.without(|alloc| alloc.id == self[tenant].alloc.id);
        match facts.scheduler {
            // Lifting the fence triggers an evaluation while the old allocation still holds its resources.
            Some(_) => self.preemption_under_load(site, &before).or_else(|| self.preemption_under_load(site, &after)),
            // The settings are unknown. If Nomad could have preempted already and did not, preemption is off.
            None => {
                self.preemption_under_load(site, &after).filter(|_| self.preemption_under_load(site, &before).is_none())
            }
        }
    }

    fn preemption_under_load(&self, site: NodeIx, load: &Load) -> Option<PreemptionRisk> {
        let waiting = self.waiting_on(site).collect_vec();
        let fit = |seats: &[AllocIx], load: &Load| self.fit_on_top_of(site, seats, load.clone());
        let priority = |alloc: &Alloc| self.analysis.cluster().job_of(alloc).map_or(i64::MIN, |job| job.priority);
        waiting.iter().find_map(|&seat| {
            let job = self.group_of(seat).request.job;
            let is_weaker = |alloc: &Alloc| priority(alloc) <= job.priority.saturating_sub(MIN_PRIORITY_DELTA);
            let victim = load.allocs().filter(|alloc| is_weaker(alloc)).min_by_key(|alloc| priority(alloc))?;
            // Other placeholders that fit may be placed first.
            let rivals = waiting.iter().copied().filter(|other| *other != seat && fit(&[*other], load));
            let all = rivals.chain([seat]).collect_vec();
            let forced = |seats: &[AllocIx]| !fit(seats, load) && fit(seats, &load.without(is_weaker));
            (forced(&[seat]) || forced(&all)).then(|| PreemptionRisk { job: job.key.clone(), victim: victim.clone() })
        })
    }
}
