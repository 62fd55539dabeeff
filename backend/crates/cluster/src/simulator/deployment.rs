//! Simulates new versions of a service: updates in place, canaries, promotion and rolling replacement.

use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use plimsoll_shared::ids::JobKey;

use super::{AllocTransition, HEALTHY_DELAY, OldAlloc, START_DELAY, Scheduled, Simulator};
use crate::fit::{PlacementRequest, Reason, targeting_reasons};
use crate::model::{Alloc, Deployment, DeploymentStatus, Group, Job};

/// How long an evaluation waits for the scheduler. A caller that does not wait for it can overtake it, as in Nomad.
const EVALUATION_DELAY: Duration = Duration::from_millis(70);

impl Simulator {
    /// Registers a service's next version, with the same tasks.
    pub fn register(&mut self, job: Job) {
        let key = job.key.clone();
        let previous = self.cluster().jobs.get(&key).cloned();
        let version = previous.as_ref().map_or(0, |previous| previous.version + 1);
        self.history.extend(previous.map(|previous| ((key.clone(), previous.version), previous)));
        let job = Job { version, stable: false, submitted_at: Some(self.now), ..job };
        self.edit(|cluster| cluster.put_job(job));
        self.add_scheduled(Scheduled::Evaluation(key), EVALUATION_DELAY);
    }

    /// Registers a service's next version with changed tasks, so that each of its allocations has to be replaced.
    pub fn deploy(&mut self, job: Job) {
        let key = job.key.clone();
        self.register(job);
        self.tasks_changed_in.extend(self.analysis.cluster().jobs.get(&key).map(|job| (key, job.version)));
    }

    /// Stops a job's allocations, and forgets the job with its versions and deployments.
    pub fn purge(&mut self, key: &JobKey) {
        self.live_allocs(key).iter().for_each(|alloc| self.shut_down(&alloc.id));
        self.history.retain(|(job, _), _| job != key);
        self.edit(|cluster| {
            cluster.jobs.remove(key);
            cluster.deployments.remove(key);
        });
    }

    /// Pauses a deployment and promotes its canaries. Returns false if it is not active, or a canary is not healthy.
    pub fn pause_and_promote(&mut self, key: &JobKey, id: &str) -> bool {
        let Some(mut deployment) = self.active_deployment(key).filter(|deployment| deployment.id == id) else {
            return false;
        };
        let canaries = self.live_allocs(key).into_iter().filter(|alloc| alloc.canary).collect_vec();
        let are_healthy = deployment.unpromoted.iter().all(|group| {
            let wanted =
                self.cluster().jobs.get(key).and_then(|job| job.group(group)?.update).map(|update| update.canary);
            Some(canaries.iter().filter(|alloc| alloc.group == *group && alloc.is_healthy()).count()) == wanted
        });
        deployment.paused = true;
        if are_healthy {
            let version = deployment.job_version.unwrap_or_default();
            deployment
                .promoted
                .extend(std::mem::take(&mut deployment.unpromoted).into_iter().map(|group| (group, version)));
            self.edit(|cluster| {
                canaries.iter().for_each(|canary| cluster.edit_alloc(&canary.id, |alloc| alloc.canary = false));
            });
            self.add_scheduled(Scheduled::Evaluation(key.clone()), EVALUATION_DELAY);
        }
        self.edit(|cluster| cluster.put_deployment(deployment));
        are_healthy
    }

    pub(super) fn on_health_report(&mut self, key: &JobKey) {
        if self.history.range((key.clone(), 0)..=(key.clone(), u64::MAX)).next().is_some() {
            self.reconcile(key);
        }
    }

    /// Takes a service's allocations one step towards its current version.
    pub(super) fn reconcile(&mut self, key: &JobKey) {
        let Some(job) = self.cluster().jobs.get(key).cloned() else { return };
        let is_abandoned =
            |alloc: &&Arc<Alloc>| job.stopped || (alloc.canary && alloc.job_version != Some(job.version));
        self.live_allocs(key).iter().filter(is_abandoned).for_each(|alloc| self.shut_down(&alloc.id));
        if job.stopped {
            return self.end_deployment(key, DeploymentStatus::Finished);
        }
        if self.cluster().deployments.get(key).is_none_or(|latest| latest.job_version != Some(job.version)) {
            self.begin_deployment(&job);
        }
        let Some(deployment) = self.active_deployment(key) else { return };
        for group in &job.groups {
            self.stop_surplus(&job, group, &deployment);
            self.update_group(&job, group, &deployment);
        }

        let (current, outdated): (Vec<_>, Vec<_>) =
            self.live_allocs(key).into_iter().partition(|alloc| alloc.job_version == Some(job.version));
        if current.iter().any(|alloc| alloc.healthy == Some(false)) {
            self.end_deployment(key, DeploymentStatus::Failed);
        } else if outdated.is_empty()
            && deployment.unpromoted.is_empty()
            && current.iter().all(|alloc| alloc.is_healthy())
        {
            self.end_deployment(key, DeploymentStatus::Finished);
            self.edit(|cluster| cluster.put_job(Job { stable: true, ..Job::clone(&job) }));
        }
    }

    fn begin_deployment(&mut self, job: &Job) {
        let needs_canaries = |group: &Group| {
            group.update.is_some_and(|update| update.canary > 0)
                && self.outdated(job, group).iter().any(|alloc| !self.updates_in_place(job, group, alloc))
        };
        let (unpromoted, promoted): (Vec<_>, Vec<_>) = job.groups.iter().partition(|group| needs_canaries(group));
        let create_index = self.next_write_index().index;
        let deployment = Deployment {
            key: job.key.clone(),
            id: format!("deployment-{create_index}"),
            create_index,
            job_version: Some(job.version),
            unpromoted: unpromoted.iter().map(|group| group.name.clone()).collect(),
            promoted: promoted.iter().map(|group| (group.name.clone(), job.version)).collect(),
            ..Deployment::default()
        };
        self.edit(|cluster| cluster.put_deployment(deployment));
    }

    fn end_deployment(&mut self, key: &JobKey, status: DeploymentStatus) {
        if let Some(deployment) =
            self.cluster().deployments.get(key).filter(|latest| latest.status == DeploymentStatus::Active).cloned()
        {
            self.edit(|cluster| cluster.put_deployment(Deployment { status, paused: false, ..deployment }));
        }
    }

    /// Stops the allocations beyond the count: those that a promoted canary replaces, or else the highest indexes.
    fn stop_surplus(&mut self, job: &Job, group: &Group, deployment: &Deployment) {
        let allocs = self
            .live_allocs(&job.key)
            .into_iter()
            .filter(|alloc| alloc.group == group.name && !alloc.canary)
            .collect_vec();
        let is_replaced = |old: &Alloc| {
            let is_its_canary = |new: &Arc<Alloc>| new.name == old.name && new.job_version == deployment.job_version;
            old.job_version != deployment.job_version && allocs.iter().any(is_its_canary)
        };
        let first_to_stop = allocs.iter().sorted_by_key(|alloc| (is_replaced(alloc), alloc.index())).rev();
        first_to_stop.take(allocs.len().saturating_sub(group.count)).for_each(|alloc| self.shut_down(&alloc.id));
    }

    fn update_group(&mut self, job: &Job, group: &Group, deployment: &Deployment) {
        let (in_place, to_replace): (Vec<_>, Vec<_>) =
            self.outdated(job, group).into_iter().partition(|alloc| self.updates_in_place(job, group, alloc));
        for alloc in in_place {
            self.edit(|cluster| {
                cluster.edit_alloc(&alloc.id, |alloc| {
                    alloc.job_version = Some(job.version);
                    alloc.healthy = None;
                });
            });
            self.schedule(&alloc.id, AllocTransition::ConfirmHealth, HEALTHY_DELAY);
        }
        if deployment.paused {
            return;
        }
        let current = self
            .live_allocs(&job.key)
            .into_iter()
            .filter(|alloc| alloc.group == group.name && alloc.job_version == Some(job.version))
            .collect_vec();
        if deployment.unpromoted.contains(&group.name) {
            let placed = current.iter().filter(|alloc| alloc.canary).count();
            let missing = group.update.map_or(0, |update| update.canary).saturating_sub(placed);
            for old in to_replace.iter().filter(|old| current.iter().all(|new| new.name != old.name)).take(missing) {
                if let Some(new) = self.choose_replacement(old, OldAlloc::Running) {
                    self.launch(Alloc { canary: true, ..new }, START_DELAY);
                }
            }
        } else if let Some(old) = to_replace.first().filter(|_| current.iter().all(|alloc| alloc.is_healthy())) {
            self.shut_down(&old.id);
            self.replace(Alloc::clone(old));
        }
    }

    /// The group's live allocations of earlier versions, lowest index first.
    fn outdated(&self, job: &Job, group: &Group) -> Vec<Arc<Alloc>> {
        let allocs = self
            .live_allocs(&job.key)
            .into_iter()
            .filter(|alloc| alloc.group == group.name && alloc.job_version != Some(job.version));
        allocs.sorted_by_key(|alloc| alloc.index()).collect()
    }

    /// Whether an allocation has the job's tasks, and its node still meets the job's constraints.
    pub(super) fn updates_in_place(&self, job: &Job, group: &Group, alloc: &Alloc) -> bool {
        let request = PlacementRequest::replacing(self.cluster(), job, group, Some(&alloc.id));
        let is_feasible = |node: &Arc<_>| {
            targeting_reasons(job, node).is_empty() && request.filter_reasons(node).iter().all(Reason::is_unknown)
        };
        alloc.job_version >= self.tasks_changed_in.get(&job.key).copied()
            && self.cluster().nodes.get(&alloc.node).is_some_and(is_feasible)
    }

    /// The job's latest deployment, if it is active and for the current version.
    fn active_deployment(&self, key: &JobKey) -> Option<Deployment> {
        let version = self.cluster().jobs.get(key)?.version;
        self.cluster()
            .deployments
            .get(key)
            .filter(|latest| latest.status == DeploymentStatus::Active && latest.job_version == Some(version))
            .cloned()
    }

    pub(super) fn live_allocs(&self, key: &JobKey) -> Vec<Arc<Alloc>> {
        self.cluster().allocs_of(key).filter(|alloc| alloc.is_live()).cloned().collect()
    }
}
