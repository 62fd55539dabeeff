//! Which nodes can be fenced without harming jobs that the plan does not move.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::fit::targeting_reasons;
use plimsoll_cluster::model::{Alloc, AllocStatus, Cluster, GroupFeature, Job, JobKind, Node};
use plimsoll_cluster::side_effects::{SideEffect, triggers_evaluation};
use plimsoll_shared::ids::NodeId;

use super::Obstacle;
use super::obstacle::opts_out;

#[derive(Default)]
pub struct FenceRules<'a> {
    /// Jobs that would be harmed by lifting a fence on any node of their pool and datacenters.
    region_wide: Vec<(&'a Job, Obstacle)>,
    /// Nodes where a fence would harm a job that has an allocation there.
    by_node: HashMap<&'a NodeId, Obstacle>,
    sticky_disk_nodes: HashSet<&'a NodeId>,
}

impl<'a> FenceRules<'a> {
    pub fn of(analysis: &'a Analysis) -> Self {
        let cluster = analysis.cluster();
        let mut fencing = Self::default();
        for job in cluster.jobs.values() {
            fencing.add_side_effect(analysis, job);
            match job.kind {
                JobKind::System => fencing.add_rollout(cluster, job),
                JobKind::Service | JobKind::Batch => fencing.add_sticky_disks(cluster, job),
                JobKind::Sysbatch | JobKind::Other => {}
            }
        }
        fencing
    }

    /// Why the node cannot be fenced, even with the operator's consent.
    pub fn obstacle(&self, node: &Node) -> Option<&Obstacle> {
        let targeted = self.region_wide.iter().find(|(job, _)| targeting_reasons(job, node).is_empty());
        targeted.map(|(_, obstacle)| obstacle).or_else(|| self.by_node.get(&node.id))
    }

    /// Why the node cannot be fenced just to keep a replacement away. This is stricter than the rule for a source.
    pub fn obstacle_for_non_source(&self, node: &Node) -> Option<Obstacle> {
        let opted_out = opts_out(&node.meta).then(|| Obstacle::OtherNodeOptedOut(node.name.clone()));
        let sticky = || self.holds_sticky_disk(node).then(|| Obstacle::OtherNodeHasStickyDisk(node.name.clone()));
        opted_out.or_else(|| self.obstacle(node).cloned()).or_else(sticky)
    }

    /// A group with a sticky disk only stays on its node if the node is eligible when the job is updated.
    pub fn holds_sticky_disk(&self, node: &Node) -> bool {
        self.sticky_disk_nodes.contains(&node.id)
    }

    fn add_side_effect(&mut self, analysis: &'a Analysis, job: &'a Job) {
        let Some(effect) = SideEffect::of(analysis, job) else { return };
        let cluster = analysis.cluster();
        let obstacle = Obstacle::SideEffect(Arc::new(effect));
        let allocs = cluster.allocs_of(&job.key).filter(|alloc| triggers_evaluation(cluster, alloc));
        self.by_node.extend(allocs.map(|alloc| (&alloc.node, obstacle.clone())));
        if job.kind == JobKind::System || cluster.is_blocked(&job.key) {
            self.region_wide.push((job, obstacle));
        }
    }

    /// From Nomad 1.11, evaluating a system job stops its outdated allocations on ineligible nodes.
    fn add_rollout(&mut self, cluster: &'a Cluster, job: &Job) {
        let is_deploying = cluster.is_deploying(&job.key);
        let live = cluster.allocs_of(&job.key).filter(|alloc| alloc.is_live());
        for alloc in live.filter(|alloc| is_deploying || alloc.job_version != Some(job.version)) {
            let rollout = || Obstacle::Rollout { job: job.key.clone(), node: cluster.node_name(&alloc.node).into() };
            self.by_node.entry(&alloc.node).or_insert_with(rollout);
        }
    }

    fn add_sticky_disks(&mut self, cluster: &'a Cluster, job: &Job) {
        // A failed allocation still has its data, and is rescheduled to the same node.
        let has_data = |alloc: &Alloc| {
            alloc.is_live() || (alloc.desired_run && alloc.status == AllocStatus::Failed && alloc.next.is_none())
        };
        for group in job.active_groups().filter(|group| group.has(GroupFeature::StickyDisk)) {
            let allocs = cluster.allocs_of(&job.key).filter(|alloc| alloc.group == group.name && has_data(alloc));
            self.sticky_disk_nodes.extend(allocs.map(|alloc| &alloc.node));
        }
    }
}
