//! Which nodes can be fenced without harming jobs that the plan does not move.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::fit::targeting_reasons;
use plimsoll_cluster::model::{Alloc, AllocStatus, Cluster, Job, JobKind, Node, has_protected_sticky_disk, opts_out};
use plimsoll_cluster::side_effects::{SideEffect, triggers_evaluation};
use plimsoll_shared::domain::Consent;
use plimsoll_shared::ids::{JobKey, NodeId};

use crate::plan::obstacle::Obstacle;
use crate::plan::state::StopFirstRules;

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
        let mut rules = Self::default();
        for job in cluster.jobs.values() {
            rules.add_side_effect(analysis, job);
            match job.kind {
                JobKind::System => rules.add_rollout(cluster, job),
                JobKind::Service | JobKind::Batch => rules.add_sticky_disks(cluster, job),
                JobKind::Sysbatch | JobKind::Other => {}
            }
        }
        rules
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
        for group in job.active_groups().filter(|group| has_protected_sticky_disk(job, group)) {
            let allocs = cluster.allocs_of_group(&job.key, &group.name).filter(|alloc| has_data(alloc));
            // A fence changes nothing on a node that is ineligible anyway.
            let is_schedulable = |id: &&NodeId| {
                cluster.nodes.get(*id).is_some_and(|node| cluster.scheduling_status(node).is_schedulable())
            };
            self.sticky_disk_nodes.extend(allocs.map(|alloc| &alloc.node).filter(is_schedulable));
        }
    }
}

impl StopFirstRules for FenceRules<'_> {
    /// The source of a move is always fenced, so nothing can leave a node that cannot be.
    fn source_obstacle(&self, node: &Node) -> Option<Obstacle> {
        let targeted = self.region_wide.iter().find(|(job, _)| targeting_reasons(job, node).is_empty());
        targeted.map(|(_, obstacle)| obstacle).or_else(|| self.by_node.get(&node.id)).cloned()
    }

    /// A group with a sticky disk only stays on its node if the node is eligible when the job is updated.
    fn source_consent(&self, node: &Node) -> Option<Consent> {
        self.sticky_disk_nodes.contains(&node.id).then_some(Consent::StickyNeighbour)
    }

    /// The rule for other nodes is stricter than for the source, because no consent is asked for them.
    fn exclusion_obstacle(&self, node: &Node) -> Option<Obstacle> {
        if opts_out(&node.meta) {
            return Some(Obstacle::OtherNodeOptedOut(node.name.clone()));
        }
        self.source_obstacle(node).or_else(|| {
            self.sticky_disk_nodes.contains(&node.id).then(|| Obstacle::OtherNodeHasStickyDisk(node.name.clone()))
        })
    }
}

/// The jobs that have a sticky disk on a node.
pub fn sticky_disk_jobs(cluster: &Cluster, node: &NodeId) -> Vec<JobKey> {
    let is_sticky = |alloc: &Alloc| {
        let spec = cluster.jobs.get(&alloc.key).zip(cluster.group_of(alloc));
        spec.is_some_and(|(job, group)| has_protected_sticky_disk(job, group))
    };
    let allocs = cluster.allocs_on(node).filter(|alloc| alloc.desired_run && is_sticky(alloc));
    allocs.map(|alloc| alloc.key.clone()).unique().collect()
}
