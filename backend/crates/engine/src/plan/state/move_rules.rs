//! Finds the obstacle, if any, that stops each allocation of a group from being moved.

use plimsoll_cluster::model::{Alloc, AllocStatus, Cluster, DeploymentStatus, Group, GroupFeature, Job, JobKind, Node};
use plimsoll_shared::domain::Consent;

use crate::plan::method::MethodRules;
use crate::plan::obstacle::{Obstacle, opts_out};
use crate::plan::options::PlanOptions;

/// Decides whether the allocations of one group may move.
pub struct MoveRules<'a> {
    cluster: &'a Cluster,
    job: &'a Job,
    options: &'a PlanOptions,
    /// What stops the entire group from moving, because of the job's definition or its deployment.
    job_obstacle: Option<Obstacle>,
    /// What stops the entire group from moving, because one of its allocations is not healthy.
    health_obstacle: Option<Obstacle>,
    pub consents: Vec<Consent>,
}

impl<'a> MoveRules<'a> {
    pub fn of(cluster: &'a Cluster, job: &'a Job, group: &Group, options: &'a PlanOptions) -> Self {
        let deployment = cluster.deployments.get(&job.key).map(|deployment| deployment.status);
        let job_obstacle = first_that_applies([
            (job.kind == JobKind::System, Obstacle::System),
            (job.kind != JobKind::Service, Obstacle::Batch),
            (options.limits.own_job.as_ref() == Some(&job.key), Obstacle::OwnJob),
            (opts_out(&job.meta) || opts_out(&group.meta), Obstacle::OptedOut),
            (group.has(GroupFeature::NeverMigrates), Obstacle::NeverMigrates),
            (group.has(GroupFeature::StickyDisk), Obstacle::StickyDisk),
            (!group.volumes.is_empty() || group.has(GroupFeature::CsiPlugin), Obstacle::Volume),
            (deployment == Some(DeploymentStatus::Failed), Obstacle::FailedDeployment),
            (deployment == Some(DeploymentStatus::Active), Obstacle::Deploying),
        ]);
        let task_ports = group.tasks.iter().flat_map(|task| &task.network).flat_map(|network| &network.ports);
        let consents = [
            (group.count <= 1, Consent::Downtime),
            (group.has(GroupFeature::LocalMounts), Consent::LocalMounts),
            (group.network.ports.iter().chain(task_ports).any(|port| port.number.is_some()), Consent::StaticPort),
            (group.tasks.iter().any(|task| !task.devices.is_empty()), Consent::Device),
        ];
        let consents = consents.into_iter().filter_map(|(needed, consent)| needed.then_some(consent)).collect();
        let health_obstacle = if job_obstacle.is_none() { health_obstacle(cluster, job, group) } else { None };
        Self { cluster, job, options, job_obstacle, health_obstacle, consents }
    }

    /// Why the allocation may not move. Consent is checked last, so it is only requested if nothing else is in the way.
    pub fn obstacle(&self, alloc: &Alloc, node: &Node, method: &dyn MethodRules) -> Option<Obstacle> {
        self.job_obstacle
            .clone()
            .or_else(|| self.alloc_obstacle(alloc, node))
            .or_else(|| self.health_obstacle.clone())
            .or_else(|| self.is_excluded(alloc).then_some(Obstacle::Excluded))
            .or_else(|| method.source_obstacle(node))
            .or_else(|| self.missing_consent(alloc, node, method).map(Obstacle::NeedsConsent))
    }

    fn alloc_obstacle(&self, alloc: &Alloc, node: &Node) -> Option<Obstacle> {
        first_that_applies([
            (opts_out(&node.meta), Obstacle::OptedOut),
            (alloc.canary || alloc.job_version != Some(self.job.version), Obstacle::Outdated),
            (!alloc.is_running(), Obstacle::NotRunning),
            (!self.cluster.scheduling_status(node).is_schedulable(), Obstacle::SourceUnschedulable),
        ])
    }

    fn is_excluded(&self, alloc: &Alloc) -> bool {
        let matches = |name: &String| alloc.matches_name_or_id(name) || alloc.key.matches_name(&alloc.key.job, name);
        self.options.exclude.iter().any(matches)
    }

    fn missing_consent(&self, alloc: &Alloc, node: &Node, method: &dyn MethodRules) -> Option<Consent> {
        let needed = self.consents.first().copied().or_else(|| method.source_consent(node))?;
        let is_allowed = self.options.allow.iter().any(|name| alloc.matches_name_or_id(name));
        (!is_allowed).then_some(needed)
    }
}

fn health_obstacle(cluster: &Cluster, job: &Job, group: &Group) -> Option<Obstacle> {
    let mut allocs = cluster.allocs_of_group(&job.key, &group.name).filter(|alloc| alloc.desired_run);
    let starting =
        |alloc: &Alloc| alloc.status == AllocStatus::Pending || (alloc.is_running() && alloc.healthy.is_none());
    let is_below_count = cluster.healthy_count(&job.key, &group.name) < group.count;
    first_that_applies([
        (allocs.any(|alloc| starting(alloc)), Obstacle::SiblingStarting),
        (is_below_count || cluster.is_blocked(&job.key), Obstacle::GroupDegraded),
    ])
}

fn first_that_applies<const N: usize>(rules: [(bool, Obstacle); N]) -> Option<Obstacle> {
    rules.into_iter().find_map(|(applies, obstacle)| applies.then_some(obstacle))
}
