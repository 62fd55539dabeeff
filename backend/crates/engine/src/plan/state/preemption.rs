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
    pub fn preemption_risk(&self, alloc: AllocIx) -> Option<PreemptionRisk> {
        self.preemption_by_system_job(alloc).or_else(|| self.preemption_by_blocked_job(alloc))
    }

    fn preemption_by_blocked_job(&self, alloc_ix: AllocIx) -> Option<PreemptionRisk> {
        let node = self[alloc_ix].source;
        let cluster = self.analysis.cluster();
        self.preempting_jobs.iter().find_map(|job| {
            let after =
                self.load(node, |_| true).without(|alloc| !alloc.desired_run || alloc.id == self[alloc_ix].alloc.id);
            let victim = after.allocs().find(|alloc| job.can_preempt(alloc, cluster))?;
            let unplaced = job.active_groups().filter(|group| cluster.unplaced_count(job, group) > 0);
            let mut outcomes = unplaced
                .filter_map(|group| PlacementRequest::new(cluster, job, group).preemption(self[node].node, &after));
            outcomes
                .any(|outcome| outcome.may_preempt())
                .then(|| PreemptionRisk { job: job.key.clone(), victim: victim.clone() })
        })
    }

    fn preemption_by_system_job(&self, alloc_ix: AllocIx) -> Option<PreemptionRisk> {
        let node = self[alloc_ix].source;
        let region_info = &self.analysis.cluster().region_info;
        if !self.has_gap(node) || region_info.forbids_preemption(JobKind::System) {
            return None;
        }
        let before = self.load(node, |_| true).without(|alloc| !alloc.desired_run);
        let after = before.without(|alloc| alloc.id == self[alloc_ix].alloc.id);
        match region_info.scheduler {
            // Lifting the fence triggers an evaluation while the old allocation still holds its resources.
            Some(_) => self.preemption_under_load(node, &before).or_else(|| self.preemption_under_load(node, &after)),
            // The settings are unknown. If Nomad could have preempted already and did not, preemption is off.
            None => {
                self.preemption_under_load(node, &after).filter(|_| self.preemption_under_load(node, &before).is_none())
            }
        }
    }

    fn preemption_under_load(&self, node: NodeIx, load: &Load) -> Option<PreemptionRisk> {
        let waiting = self.waiting_on(node).collect_vec();
        let fit = |placeholders: &[AllocIx], load: &Load| self.fit_on_top_of(node, placeholders, load.clone());
        let priority = |alloc: &Alloc| self.analysis.cluster().job_of(alloc).map_or(i64::MIN, |job| job.priority);
        waiting.iter().find_map(|&placeholder| {
            let job = self.job_of(placeholder);
            let is_preemptible = |alloc: &Alloc| priority(alloc) <= job.priority.saturating_sub(MIN_PRIORITY_DELTA);
            let victim = load.allocs().filter(|alloc| is_preemptible(alloc)).min_by_key(|alloc| priority(alloc))?;
            // Other placeholders that fit may be placed first.
            let competing = waiting.iter().copied().filter(|other| *other != placeholder && fit(&[*other], load));
            let all = competing.chain([placeholder]).collect_vec();
            let needs_preemption =
                |placeholders: &[AllocIx]| !fit(placeholders, load) && fit(placeholders, &load.without(is_preemptible));
            (needs_preemption(&[placeholder]) || needs_preemption(&all))
                .then(|| PreemptionRisk { job: job.key.clone(), victim: victim.clone() })
        })
    }
}
