//! The services that have a critical finding, whether they are failing or blocked.

use std::collections::BTreeMap;

use plimsoll_cluster::model::{Cluster, Group, Job};
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::time::Timestamp;

use super::failing::effective_group;
use super::{blocked_jobs, degraded_services};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outage {
    /// A group is below its count, and will stay so until somebody acts.
    Partial,
    /// A group has no working allocation.
    Down,
}

pub fn service_outages(cluster: &Cluster, now: Timestamp) -> BTreeMap<&JobKey, Outage> {
    let failing = degraded_services(cluster, now, &|_| true).into_iter().filter(|service| service.is_critical());
    let blocked = blocked_jobs(cluster, &|_| true).into_iter().filter(|blocked| blocked.is_outage());
    let groups = failing.map(|each| (each.job, each.group)).chain(blocked.map(|each| (each.job, each.group)));
    let mut outages = BTreeMap::new();
    for (job, group) in groups {
        let outage = if working_count(cluster, job, group) == 0 { Outage::Down } else { Outage::Partial };
        outages.entry(&job.key).and_modify(|worst| *worst = outage.max(*worst)).or_insert(outage);
    }
    outages
}

impl Outage {
    /// Whether the service has recovered. While a replacement is starting, it has no finding, and has not recovered.
    pub fn is_over(self, cluster: &Cluster, job: &Job) -> bool {
        job.active_groups().all(|group| {
            let needed = if self == Self::Down { 1 } else { effective_group(cluster, job, group).count };
            working_count(cluster, job, group) >= needed
        })
    }
}

fn working_count(cluster: &Cluster, job: &Job, group: &Group) -> usize {
    let allocs = cluster.allocs_of_group(&job.key, &group.name);
    allocs.filter(|alloc| alloc.is_current() && !alloc.canary && alloc.is_main_task_running()).count()
}
