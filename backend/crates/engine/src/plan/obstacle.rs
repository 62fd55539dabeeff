//! The reasons why an allocation cannot be moved, and the rules that find them.

use std::collections::BTreeMap;
use std::sync::Arc;

use plimsoll_cluster::model::{
    Alloc, AllocStatus, Cluster, DeploymentStatus, Group, GroupFeature, Job, JobKind, Node, OPT_OUT,
};
use plimsoll_cluster::side_effects::SideEffect;
use plimsoll_shared::domain::Consent;
use plimsoll_shared::ids::JobKey;

use super::PlanOptions;
use super::fence_rules::FenceRules;

/// Why an allocation cannot be moved. Each message continues a sentence that starts with the allocation's name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
pub enum Obstacle {
    #[error("belongs to a job that has been stopped, purged or changed")]
    UnknownJob,
    #[error("is a system allocation, which stays on its node")]
    System,
    #[error("is a batch allocation, so its progress would be lost")]
    Batch,
    #[error("is Plimsoll itself, which must keep running to make fenced nodes eligible again")]
    OwnJob,
    #[error("is opted out with the meta key plimsoll.move")]
    OptedOut,
    #[error("has a migrate block with max_parallel = 0, so none of its group may be stopped")]
    NeverMigrates,
    #[error("has a sticky disk, and would lose its data")]
    StickyDisk,
    #[error("uses a volume, or is a CSI plugin")]
    Volume,
    #[error("{}", .0.risk())]
    NeedsConsent(Consent),
    #[error("is excluded from this plan")]
    Excluded,
    #[error("is outside this plan's scope")]
    OutOfScope,
    #[error("has already been moved once")]
    AlreadyMoved,
    #[error("belongs to a job that is being deployed")]
    Deploying,
    #[error("belongs to a job whose last deployment failed, so its replacement could be the failed version")]
    FailedDeployment,
    #[error("is a canary, or may not be running its job's current version")]
    Outdated,
    #[error("is not running, or is already being stopped")]
    NotRunning,
    #[error("is in a group with an allocation that is still starting")]
    SiblingStarting,
    #[error("is in a group that is already missing a healthy allocation")]
    GroupDegraded,
    #[error("is on a node that is draining, ineligible, disconnected or down")]
    SourceUnschedulable,
    #[error("does not fit on any other node")]
    NoDestination,
    #[error("cannot move while {job} is being rolled out: a fence on {node} could stop it there")]
    Rollout { job: JobKey, node: String },
    #[error("cannot move until {}: when the fence is lifted, {}", .0.condition(), .0)]
    SideEffect(Arc<SideEffect>),
    #[error("could be placed on {0}, which is never fenced because it has a sticky disk")]
    OtherNodeHasStickyDisk(String),
    #[error(
        "could be placed on {0}, which is never fenced because of its meta key plimsoll.move; make that node ineligible first"
    )]
    OtherNodeOptedOut(String),
    #[error("needs a fence of more than {0} nodes (--max-fence) to reach a good node")]
    FenceTooLarge(usize),
    /// Replaces any obstacle of an allocation that the viewer's token cannot read.
    #[error("cannot be moved (your token cannot read its namespace, so the reason is hidden)")]
    Hidden,
}

impl Obstacle {
    /// Whether the obstacle will probably clear by itself within a minute or two.
    pub fn is_temporary(&self) -> bool {
        match self {
            Self::SideEffect(effect) => effect.is_temporary(),
            _ => matches!(self, Self::Deploying | Self::SiblingStarting | Self::Rollout { .. }),
        }
    }

    /// Whether the obstacle comes from the job's definition, so that neither waiting nor consent clears it.
    pub fn is_permanent(&self) -> bool {
        use Obstacle::{Batch, NeverMigrates, OptedOut, OwnJob, StickyDisk, System, Volume};
        matches!(self, System | Batch | OwnJob | OptedOut | NeverMigrates | StickyDisk | Volume)
    }
}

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
        let frail = if job_obstacle.is_none() { health_obstacle(cluster, job, group) } else { None };
        Self { cluster, job, options, job_obstacle, health_obstacle: frail, consents }
    }

    /// Why the allocation may not move. Consent is checked last, so it is only requested if nothing else is in the way.
    pub fn obstacle(&self, alloc: &Alloc, node: &Node, fencing: &FenceRules) -> Option<Obstacle> {
        let PlanOptions { exclude, allow, .. } = self.options;
        let own = || {
            first_that_applies([
                (opts_out(&node.meta), Obstacle::OptedOut),
                (alloc.canary || alloc.job_version != Some(self.job.version), Obstacle::Outdated),
                (!alloc.is_running(), Obstacle::NotRunning),
                (!self.cluster.scheduling_status(node).is_schedulable(), Obstacle::SourceUnschedulable),
            ])
        };
        let is_excluded = || {
            exclude.iter().any(|typed| alloc.matches_name_or_id(typed) || alloc.key.matches_name(&alloc.key.job, typed))
        };
        let consent = || {
            let neighbour = fencing.holds_sticky_disk(node).then_some(Consent::StickyNeighbour);
            let is_allowed = || allow.iter().any(|typed| alloc.matches_name_or_id(typed));
            self.consents.first().copied().or(neighbour).filter(|_| !is_allowed())
        };
        (self.job_obstacle.clone().or_else(own).or_else(|| self.health_obstacle.clone()))
            .or_else(|| is_excluded().then_some(Obstacle::Excluded))
            .or_else(|| fencing.obstacle(node).cloned())
            .or_else(|| consent().map(Obstacle::NeedsConsent))
    }
}

fn health_obstacle(cluster: &Cluster, job: &Job, group: &Group) -> Option<Obstacle> {
    let mut copies = cluster.allocs_of(&job.key).filter(|copy| copy.group == group.name && copy.desired_run);
    let starting = |copy: &Alloc| copy.status == AllocStatus::Pending || (copy.is_running() && copy.healthy.is_none());
    let is_short = cluster.healthy_count(&job.key, &group.name) < group.count;
    first_that_applies([
        (copies.any(|copy| starting(copy)), Obstacle::SiblingStarting),
        (is_short || cluster.is_blocked(&job.key), Obstacle::GroupDegraded),
    ])
}

fn first_that_applies<const N: usize>(rules: [(bool, Obstacle); N]) -> Option<Obstacle> {
    rules.into_iter().find_map(|(applies, obstacle)| applies.then_some(obstacle))
}

pub fn opts_out(meta: &BTreeMap<String, String>) -> bool {
    meta.get(OPT_OUT.0).is_some_and(|value| value == OPT_OUT.1)
}
