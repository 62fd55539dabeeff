//! What a run reads of one job while it follows a move.

use std::sync::Arc;

use itertools::Itertools;
use plimsoll_cluster::model::{Alloc, Cluster, Deployment, Job, PinMarker};
use plimsoll_shared::ids::{AllocId, JobKey};

/// A job and its allocations.
#[derive(Debug, Default)]
pub struct JobAllocs {
    pub allocs: Vec<Alloc>,
    /// The job, read no earlier than its allocations. `None` if it has been purged.
    pub job: Option<Arc<Job>>,
}

impl JobAllocs {
    pub fn of(cluster: &Cluster, job: &JobKey) -> Self {
        let allocs = cluster.allocs_of(job).map(|alloc| Alloc::clone(alloc)).collect();
        Self { allocs, job: cluster.jobs.get(job).cloned() }
    }

    pub fn alloc(&self, id: &AllocId) -> Option<&Alloc> {
        self.allocs.iter().find(|alloc| alloc.id == *id)
    }
}

/// A job with a pin, or that had one.
#[derive(Debug, Default)]
pub struct PinnedJob {
    /// The job's latest deployment, read before its allocations.
    pub deployment: Option<Deployment>,
    pub job_allocs: JobAllocs,
}

impl PinnedJob {
    pub fn marker(&self) -> Option<PinMarker> {
        self.job_allocs.job.as_ref()?.pin_marker()
    }

    pub(super) fn deployment_of(&self, version: u64) -> Option<&Deployment> {
        self.deployment.as_ref().filter(|deployment| deployment.job_version == Some(version))
    }

    pub(super) fn live_allocs(&self) -> impl Iterator<Item = &Alloc> {
        self.job_allocs.allocs.iter().filter(|alloc| alloc.is_live())
    }

    /// Whether the pin's canaries have been promoted.
    pub(super) fn is_promoted(&self) -> bool {
        let deployment = self.job_allocs.job.as_ref().and_then(|job| self.deployment_of(job.version));
        deployment.is_some_and(|deployment| deployment.unpromoted.is_empty())
    }

    /// Whether the canaries are promoted, but Nomad has not stopped the allocations that they replace yet. A restore
    /// must wait for that, or Nomad would stop the highest indexes instead.
    ///
    /// Nomad stops only what exceeds the count. So if the group has lost an allocation, an old one may stay for good.
    pub fn awaits_stops(&self) -> bool {
        let Some(job) = self.job_allocs.job.as_ref().filter(|_| self.is_promoted()) else { return false };
        job.groups.iter().any(|group| {
            let allocs = self.live_allocs().filter(|alloc| alloc.group == group.name).collect_vec();
            let is_replaced =
                |old: &&Alloc| allocs.iter().any(|new| new.name == old.name && new.job_version > old.job_version);
            allocs.len() > group.count && allocs.iter().any(is_replaced)
        })
    }
}
