//! Job versions: which version a service's allocation runs, and which version its replacement would run.

use std::collections::BTreeSet;
use std::sync::Arc;

use itertools::Itertools;
use plimsoll_shared::ids::JobKey;

use super::{Alloc, Cluster, Deployment, Group, GroupFeature, Job, JobKind};

impl Cluster {
    /// Returns one version of a job, if it is the newest or is among the earlier versions that are kept.
    pub fn job_version(&self, key: &JobKey, version: u64) -> Option<&Job> {
        let earlier = || self.earlier_jobs.get(&(key.clone(), version));
        self.jobs.get(key).filter(|job| job.version == version).or_else(earlier).map(|job| &**job)
    }

    /// Returns the job version that the allocation runs, or the newest version if that one is not known.
    pub fn job_of(&self, alloc: &Alloc) -> Option<&Job> {
        let alloc_version = alloc.job_version.and_then(|version| self.job_version(&alloc.key, version));
        alloc_version.or_else(|| self.jobs.get(&alloc.key).map(|job| &**job))
    }

    pub fn group_of(&self, alloc: &Alloc) -> Option<&Group> {
        self.job_of(alloc)?.group(&alloc.group)
    }

    /// Returns the deployment of the job's newest version, if it is active or has failed.
    pub fn unfinished_deployment(&self, job: &Job) -> Option<&Deployment> {
        self.deployments.get(&job.key).filter(|deployment| deployment.is_unfinished_for(job))
    }

    /// Whether the group's newest version waits for its canaries to be placed or promoted.
    pub fn awaits_promotion(&self, job: &Job, group: &str) -> bool {
        self.unfinished_deployment(job).is_some_and(|deployment| deployment.unpromoted.contains(group))
    }

    /// Whether a deployment holds back new placements of the group. See [`Deployment::suspends_placements`].
    pub fn suspends_placements(&self, job: &JobKey, group: &str) -> bool {
        let deployment = self.jobs.get(job).and_then(|job| self.unfinished_deployment(job));
        deployment.is_some_and(|deployment| deployment.suspends_placements(group))
    }

    /// Whether Nomad would try to place the allocation again after it was preempted or blocked.
    pub fn is_placed_again(&self, alloc: &Alloc) -> bool {
        let deployment = self.jobs.get(&alloc.key).and_then(|job| self.unfinished_deployment(job));
        let Some(deployment) = deployment else { return true };
        let is_replaceable_canary = alloc.canary && self.region_info.oldest_release().replaces_stopped_canaries();
        (is_replaceable_canary && deployment.is_running()) || !deployment.suspends_placements(&alloc.group)
    }

    /// Returns the job version that Nomad would place if the allocation migrated, or `None` if that is not known.
    pub fn replacement_job(&self, alloc: &Alloc) -> Option<&Job> {
        let newest = &**self.jobs.get(&alloc.key)?;
        let is_outdated = newest.kind == JobKind::Service && !alloc.canary && alloc.job_version != Some(newest.version);
        let Some(deployment) = self.unfinished_deployment(newest).filter(|_| is_outdated) else { return Some(newest) };
        // An older snapshot has neither the deployment's version nor its promotions.
        deployment.job_version?;
        if !deployment.unpromoted.contains(&alloc.group) {
            return Some(newest);
        }
        // Until the canaries are promoted, Nomad uses the last promoted version, if it still has that deployment.
        let alloc_version = alloc.job_version?;
        match deployment.promoted.get(&alloc.group) {
            Some(&promoted) if promoted >= alloc_version => self.job_version(&alloc.key, promoted),
            Some(_) => Some(newest),
            None => {
                let job = self.job_version(&alloc.key, alloc_version)?;
                Some(if job.group(&alloc.group)?.has(GroupFeature::NoJobUpdate) { job } else { newest })
            }
        }
    }

    /// Returns the outdated allocation that Nomad would replace next, if the group is fully placed and its rolling
    /// update is blocked.
    pub fn next_to_update(&self, job: &Job, group: &Group) -> Option<&Alloc> {
        let is_outdated = |alloc: &&Alloc| alloc.job_version.is_some_and(|version| version != job.version);
        let live = self.allocs_of_group(&job.key, &group.name).map(|alloc| &**alloc).filter(|alloc| alloc.is_live());
        let first = live.filter(is_outdated).min_by_key(|alloc| alloc.index())?;
        let is_rolling = !job.kind.is_per_node() && !self.awaits_promotion(job, &group.name);
        (is_rolling && self.unplaced_count(job, group) == 0 && self.is_blocked(&job.key)).then_some(first)
    }

    /// Returns the earlier job versions that a live allocation runs, or that its replacement would run.
    pub fn earlier_jobs_in_use(&self) -> impl Iterator<Item = &Arc<Job>> {
        let keys = self.earlier_jobs.keys().map(|(key, _)| key).dedup();
        let allocs = keys.flat_map(|key| self.allocs_of(key)).filter(|alloc| alloc.is_live());
        let jobs = allocs.flat_map(|alloc| [self.job_of(alloc), self.replacement_job(alloc)]).flatten();
        let versions: BTreeSet<_> = jobs.map(|job| (job.key.clone(), job.version)).collect();
        versions.into_iter().filter_map(|version| self.earlier_jobs.get(&version))
    }

    /// Stores an earlier version of a service job. Does nothing unless the cluster has a newer version of it.
    pub fn put_earlier_job(&mut self, job: Job) {
        let is_earlier = self.jobs.get(&job.key).is_some_and(|newest| job.version < newest.version);
        if is_earlier && job.kind == JobKind::Service {
            self.earlier_jobs.insert((job.key.clone(), job.version), Arc::new(job));
        }
    }

    /// Removes the stored earlier versions from `version` on.
    ///
    /// A job's version can go down in two ways. The job is purged and registered again. Or the deployment of an earlier
    /// version succeeds just after a registration, and Nomad makes that version the current one again.
    pub(super) fn remove_versions_from(&mut self, key: &JobKey, version: u64) {
        let not_earlier = self.earlier_jobs.range((key.clone(), version)..=(key.clone(), u64::MAX));
        for entry in not_earlier.map(|(entry, _)| entry.clone()).collect_vec() {
            self.earlier_jobs.remove(&entry);
        }
    }

    /// Removes the versions that are older than every live allocation of their job, and the versions of purged jobs.
    pub fn prune_earlier_jobs(&mut self) {
        let is_unused = |(key, version): &&(JobKey, u64)| {
            let mut live = self.allocs_of(key).filter(|alloc| alloc.is_live());
            self.jobs.get(key).is_none_or(|newest| newest.version <= *version)
                || live.all(|alloc| alloc.job_version.is_some_and(|alloc_version| alloc_version > *version))
        };
        for unused in self.earlier_jobs.keys().filter(is_unused).cloned().collect_vec() {
            self.earlier_jobs.remove(&unused);
        }
    }
}
