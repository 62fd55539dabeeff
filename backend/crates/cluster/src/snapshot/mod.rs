//! Snapshots: the state of a region as a file. This is a stored format, which later releases must be able to read.

mod aliases;
mod anonymize;

use std::collections::BTreeSet;
use std::sync::Arc;

use plimsoll_shared::time::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{
    Alloc, Cluster, Deployment, DeploymentStatus, Job, JobKind, Node, PendingEvaluation, RegionInfo, Update, Volumes,
};
use crate::redaction::Redaction;

const DEFAULT_UPDATE: Update =
    Update { canary: 0, manual_health: false, min_healthy_seconds: 10, healthy_deadline_seconds: 300 };

/// The state of a region, as `plimsoll snapshot` writes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    pub format: u32,
    pub taken_at: Timestamp,
    #[serde(flatten)]
    region_info: RegionInfo,
    nodes: Vec<Node>,
    jobs: Vec<Job>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    earlier_jobs: Vec<Job>,
    allocations: Vec<Arc<Alloc>>,
    deployments: Vec<Deployment>,
    evaluations: Vec<PendingEvaluation>,
    #[serde(default)]
    volumes: Arc<Volumes>,
}

impl Snapshot {
    /// Format 1 has no `update` blocks, no stable versions, and one feature for mounts of every kind.
    pub const FORMAT: u32 = 2;

    pub fn of(cluster: &Cluster, redaction: &Redaction, taken_at: Timestamp) -> Self {
        // A fence lasts only moments and a fenced node is treated as eligible, so it is recorded as eligible.
        let recorded =
            |node: &Node| Node { eligible: node.eligible || cluster.is_fenced(node), ..redaction.node(node) };
        Self {
            format: Self::FORMAT,
            taken_at,
            region_info: RegionInfo::clone(&cluster.region_info),
            nodes: cluster.nodes.values().map(|node| recorded(node)).collect(),
            jobs: cluster.jobs.values().map(|job| redaction.job(job)).collect(),
            earlier_jobs: cluster.earlier_jobs_in_use().map(|job| redaction.job(job)).collect(),
            allocations: cluster.allocs().cloned().collect(),
            deployments: cluster.deployments.values().cloned().collect(),
            evaluations: cluster.evaluations.iter().cloned().collect(),
            volumes: cluster.volumes.clone(),
        }
    }

    fn job_versions_mut(&mut self) -> impl Iterator<Item = &mut Job> {
        self.jobs.iter_mut().chain(&mut self.earlier_jobs)
    }

    /// Gives the services of a format 1 snapshot Nomad's default `update` block, and marks those stable whose
    /// deployment is over. Without that, no start-first move could be previewed. A run checks the real job in any case.
    fn assume_default_updates(&mut self) {
        let unfinished = self.deployments.iter().filter(|deployment| deployment.status != DeploymentStatus::Finished);
        let unfinished: BTreeSet<_> = unfinished.map(|deployment| &deployment.key).collect();
        for job in self.jobs.iter_mut().filter(|job| job.kind == JobKind::Service) {
            job.stable = !unfinished.contains(&job.key);
            job.groups.iter_mut().for_each(|group| group.update = Some(DEFAULT_UPDATE));
        }
    }

    pub fn into_cluster(mut self) -> Cluster {
        if self.format == 1 {
            self.assume_default_updates();
        }
        let mut cluster = Cluster::new(self.region_info);
        self.nodes.into_iter().for_each(|node| cluster.put_node(node));
        self.jobs.into_iter().for_each(|job| cluster.put_job(job));
        self.earlier_jobs.into_iter().for_each(|job| cluster.put_earlier_job(job));
        self.allocations.into_iter().for_each(|alloc| cluster.put_alloc(Arc::unwrap_or_clone(alloc)));
        self.deployments.into_iter().for_each(|deployment| cluster.put_deployment(deployment));
        cluster.evaluations = self.evaluations.into_iter().collect();
        cluster.volumes = self.volumes;
        cluster
    }
}
