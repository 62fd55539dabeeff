//! Snapshots: the state of a region as a file. This is a stored format, which later releases must be able to read.

mod aliases;
mod anonymize;

use std::sync::Arc;

use plimsoll_shared::time::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{Alloc, Cluster, Deployment, Job, Node, PendingEvaluation, RegionInfo, Volumes};
use crate::redaction::Redaction;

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
    pub const FORMAT: u32 = 1;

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
            evaluations: cluster.evaluations.values().cloned().collect(),
            volumes: cluster.volumes.clone(),
        }
    }

    fn job_versions_mut(&mut self) -> impl Iterator<Item = &mut Job> {
        self.jobs.iter_mut().chain(&mut self.earlier_jobs)
    }

    pub fn into_cluster(self) -> Cluster {
        let mut cluster = Cluster::new(self.region_info);
        self.nodes.into_iter().for_each(|node| cluster.put_node(node));
        self.jobs.into_iter().for_each(|job| cluster.put_job(job));
        self.earlier_jobs.into_iter().for_each(|job| cluster.put_earlier_job(job));
        self.allocations.into_iter().for_each(|alloc| cluster.put_alloc(Arc::unwrap_or_clone(alloc)));
        self.deployments.into_iter().for_each(|deployment| cluster.put_deployment(deployment));
        cluster.evaluations = self.evaluations.into_iter().map(|eval| (eval.id.clone(), eval)).collect();
        cluster.volumes = self.volumes;
        cluster
    }
}
