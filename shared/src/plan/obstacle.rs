//! Why an allocation stays where it is, and why a node may not be fenced.

use std::collections::BTreeMap;

use super::Limits;
use crate::analysis::Analysis;
use crate::model::{Alloc, AllocStatus, Cluster, DeploymentStatus, Group, Job, JobKind, NodeStatus, OPT_OUT, Trait};
use crate::names::{JobKey, NodeId};

/// Each reads on from the allocation's name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Obstacle {
    #[error("belongs to a job that is stopped, gone or changed")]
    Orphan,
    #[error("is a system allocation, and belongs to its node")]
    System,
    #[error("is batch work, which would be lost or repeated")]
    Batch,
    #[error("is Plimsoll itself, and nobody would be left to lift the fence")]
    Plimsoll,
    #[error("is opted out with the meta key plimsoll.move")]
    OptedOut,
    #[error("has a sticky disk, and would lose its data")]
    StickyDisk,
    #[error("uses a volume, or serves one")]
    Volume,
    #[error("has mounts from its node, which Nomad knows nothing about")]
    LocalMounts,
    #[error("has a static port, which others may reach on this node")]
    StaticPort,
    #[error("holds a device")]
    Device,
    #[error("is the only copy of its group, so a move is an outage")]
    OnlyCopy,
    #[error("belongs to a job that is being deployed")]
    Deploying,
    #[error("belongs to a job whose last deployment failed, so its replacement could be the failed version")]
    FailedDeployment,
    #[error("is a canary, or not known to run its job's current version")]
    Outdated,
    #[error("is not running, or is already being stopped")]
    Unsettled,
    #[error("is in a group with a copy that is still starting")]
    SiblingStarting,
    #[error("is in a group that already lacks a healthy copy")]
    GroupDegraded,
    #[error("is on a node that is draining, ineligible or out of touch")]
    SourceClosed,
    #[error("has no other node that it fits on")]
    NoDestination,
    #[error("cannot move while {job} is being rolled out: a fence on {node} could stop it there")]
    Rollout { job: JobKey, node: String },
    #[error("could land on {0}, which is opted out with the meta key plimsoll.move")]
    RivalOptedOut(String),
    #[error("cannot be steered with a fence of at most {0} nodes (--max-fence)")]
    FenceTooLarge(usize),
}

impl Obstacle {
    /// It may well clear within a minute or two, with nobody acting.
    pub fn is_passing(&self) -> bool {
        matches!(self, Self::Deploying | Self::SiblingStarting | Self::Rollout { .. })
    }
}

/// The allocation's job and group, if it may be moved at all.
pub fn movable<'a>(cluster: &'a Cluster, alloc: &Alloc, limits: &Limits) -> Result<(&'a Job, &'a Group), Obstacle> {
    let job = cluster.jobs.get(&alloc.key).filter(|job| !job.stopped).ok_or(Obstacle::Orphan)?;
    let group = job.group(&alloc.group).ok_or(Obstacle::Orphan)?;
    let node = cluster.nodes.get(&alloc.node).ok_or(Obstacle::SourceClosed)?;
    let deployment = cluster.deployments.get(&job.key).map(|deployment| deployment.status);

    let copies = || cluster.allocs_of(&job.key).filter(|copy| copy.group == group.name && copy.wanted);
    let stays_put = |copy: &Alloc| {
        cluster.nodes.get(&copy.node).is_some_and(|node| node.status == NodeStatus::Ready && !node.draining)
    };
    let healthy = copies().filter(|copy| copy.is_settled() && copy.healthy == Some(true) && stays_put(copy)).count();
    let starting = |copy: &Alloc| copy.status == AllocStatus::Pending || (copy.is_settled() && copy.healthy.is_none());

    let rules = [
        (job.kind == JobKind::System, Obstacle::System),
        (job.kind != JobKind::Service, Obstacle::Batch),
        (limits.own_job.as_ref() == Some(&job.key), Obstacle::Plimsoll),
        ([&job.meta, &group.meta, &node.meta].into_iter().any(opts_out), Obstacle::OptedOut),
        (group.has(Trait::StickyDisk), Obstacle::StickyDisk),
        (!group.volumes.is_empty() || group.has(Trait::CsiPlugin), Obstacle::Volume),
        (group.has(Trait::LocalMounts), Obstacle::LocalMounts),
        (group.network.ports.iter().any(|port| port.number.is_some()), Obstacle::StaticPort),
        (group.tasks.iter().any(|task| !task.devices.is_empty()), Obstacle::Device),
        (group.count <= 1, Obstacle::OnlyCopy),
        (deployment == Some(DeploymentStatus::Failed), Obstacle::FailedDeployment),
        (deployment == Some(DeploymentStatus::Active), Obstacle::Deploying),
        (alloc.canary || alloc.job_version != Some(job.version), Obstacle::Outdated),
        (!alloc.is_settled(), Obstacle::Unsettled),
        (!cluster.standing(node).is_open(), Obstacle::SourceClosed),
        (copies().any(|copy| starting(copy)), Obstacle::SiblingStarting),
        (healthy < group.count || cluster.is_blocked(&job.key), Obstacle::GroupDegraded),
    ];
    rules.into_iter().find(|(applies, _)| *applies).map_or(Ok((job, group)), |(_, obstacle)| Err(obstacle))
}

pub fn opts_out(meta: &BTreeMap<String, String>) -> bool {
    meta.get(OPT_OUT.0).is_some_and(|value| value == OPT_OUT.1)
}

pub fn fenceable(analysis: &Analysis, node: &NodeId) -> Result<(), Obstacle> {
    let cluster = analysis.cluster();
    if let Some(node) = cluster.nodes.get(node).filter(|node| opts_out(&node.meta)) {
        return Err(Obstacle::RivalOptedOut(node.name.clone()));
    }
    // From Nomad 1.11, evaluating a system job stops its outdated allocations on ineligible nodes.
    let endangered = analysis.load(node).allocs().filter(|alloc| alloc.wanted).find(|alloc| {
        let deploying = cluster.deployments.get(&alloc.key).is_some_and(|d| d.status == DeploymentStatus::Active);
        let job = cluster.jobs.get(&alloc.key);
        job.is_some_and(|job| job.kind == JobKind::System && (deploying || alloc.job_version != Some(job.version)))
    });
    endangered.map_or(Ok(()), |alloc| {
        Err(Obstacle::Rollout { job: alloc.key.clone(), node: cluster.node_name(node).to_owned() })
    })
}
