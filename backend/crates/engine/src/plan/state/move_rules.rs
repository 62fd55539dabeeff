//! Decides whether each allocation of a group may move, and with which methods.

use plimsoll_cluster::model::{
    Alloc, AllocStatus, Cluster, DeploymentStatus, Group, GroupFeature, Job, JobKind, MoveMeta, Node, opts_out,
};
use plimsoll_shared::domain::{Consent, Method};

use super::StopFirstRules;
use super::risks::{GroupRisks, is_tied_to_node};
use super::start_first_rules;
use crate::plan::obstacle::{Obstacle, StartFirstObstacle};
use crate::plan::options::PlanOptions;

/// The methods that may move an allocation. If it needs consent, they are the methods that the consent would allow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Methods {
    pub start_first: Result<(), StartFirstObstacle>,
    pub stop_first: bool,
}

impl Methods {
    pub const STOP_FIRST: Self = Self { start_first: Err(StartFirstObstacle::NotChosen), stop_first: true };

    pub fn preferred(self) -> Method {
        if self.start_first.is_ok() { Method::StartFirst } else { Method::StopFirst }
    }
}

pub struct MoveRules<'a> {
    cluster: &'a Cluster,
    job: &'a Job,
    group: &'a Group,
    options: &'a PlanOptions,
    /// What stops the entire group from moving, because of the job's definition or its deployment.
    job_obstacle: Option<Obstacle>,
    /// What stops the entire group from moving, because one of its allocations is not healthy.
    health_obstacle: Option<Obstacle>,
    start_first_obstacle: Option<StartFirstObstacle>,
    start_first_only: bool,
    pub risks: GroupRisks,
}

impl<'a> MoveRules<'a> {
    /// `start_first_obstacle` is what keeps the whole job from using that method.
    pub fn of(
        cluster: &'a Cluster,
        job: &'a Job,
        group: &'a Group,
        options: &'a PlanOptions,
        start_first_obstacle: Option<StartFirstObstacle>,
    ) -> Self {
        let deployment = cluster.deployments.get(&job.key).map(|deployment| deployment.status);
        let meta = MoveMeta::of(job, group);
        let job_obstacle = first_that_applies([
            (job.kind == JobKind::System, Obstacle::System),
            (job.kind != JobKind::Service, Obstacle::Batch),
            (options.limits.own_job.as_ref() == Some(&job.key), Obstacle::OwnJob),
            (meta.opts_out, Obstacle::OptedOut),
            (group.has(GroupFeature::NeverMigrates), Obstacle::NeverMigrates),
            (group.has(GroupFeature::StickyDisk), Obstacle::StickyDisk),
            (group.volumes.iter().any(is_tied_to_node), Obstacle::HostVolume),
            (group.has(GroupFeature::CsiPlugin), Obstacle::CsiPlugin),
            (job.pin_marker().is_some(), Obstacle::Pinned),
            (deployment == Some(DeploymentStatus::Failed), Obstacle::FailedDeployment),
            (deployment == Some(DeploymentStatus::Active), Obstacle::Deploying),
        ]);
        Self {
            cluster,
            job,
            group,
            options,
            health_obstacle: if job_obstacle.is_none() { health_obstacle(cluster, job, group) } else { None },
            job_obstacle,
            start_first_obstacle: start_first_obstacle
                .or_else(|| start_first_rules::group_obstacle(cluster, job, group, &meta)),
            start_first_only: meta.start_first_only,
            risks: GroupRisks::of(group, &meta),
        }
    }

    /// Why the allocation may not move, and its methods. Consent is only requested if nothing else is in the way.
    ///
    /// `held_below` is the obstacle of an allocation with a lower index on the same node. A pin would replace that one
    /// first, so this one can only start first if whatever frees it also frees that one.
    pub fn judge(
        &self,
        alloc: &Alloc,
        node: &Node,
        fences: &dyn StopFirstRules,
        held_below: Option<&Obstacle>,
    ) -> (Option<Obstacle>, Methods) {
        let obstacle = (self.job_obstacle.clone())
            .or_else(|| self.alloc_obstacle(alloc, node))
            .or_else(|| self.health_obstacle.clone())
            .or_else(|| self.is_excluded(alloc).then_some(Obstacle::Excluded));
        if obstacle.is_some() {
            return (obstacle, Methods::STOP_FIRST);
        }
        let (obstacle, methods) = self.choose_methods(alloc, node, fences, self.start_first_obstacle);
        if methods.start_first.is_ok() && held_below.is_some() && held_below != obstacle.as_ref() {
            return self.choose_methods(alloc, node, fences, Some(StartFirstObstacle::NotLowestIndex));
        }
        (obstacle, methods)
    }

    /// Prefers `start-first`. It falls back to `stop-first` if only that has all the consent that it needs.
    fn choose_methods(
        &self,
        alloc: &Alloc,
        node: &Node,
        fences: &dyn StopFirstRules,
        start_first_obstacle: Option<StartFirstObstacle>,
    ) -> (Option<Obstacle>, Methods) {
        let required = self.options.only.get(&alloc.id).copied().flatten();
        let missing_consent = |method| self.missing_consent(alloc, method, fences.source_consent(node));
        let start_first = match start_first_obstacle {
            _ if required == Some(Method::StopFirst) => Err(StartFirstObstacle::NotChosen),
            Some(obstacle) => Err(obstacle),
            None => Ok(missing_consent(Method::StartFirst)),
        };
        let stop_first = match start_first {
            Err(StartFirstObstacle::NotChosen) if self.start_first_only => Some(Obstacle::StartFirstOnly),
            _ if self.start_first_only || required == Some(Method::StartFirst) => Some(
                start_first.as_ref().err().map_or(Obstacle::StartFirstOnly, |why| Obstacle::CannotStartFirst(*why)),
            ),
            _ => fences.source_obstacle(node).or_else(|| missing_consent(Method::StopFirst)),
        };
        match (start_first, stop_first) {
            (Ok(Some(_)), None) => {
                (None, Methods { start_first: Err(StartFirstObstacle::OverlapNotAccepted), stop_first: true })
            }
            (Ok(needs_consent), stop_first) => {
                (needs_consent, Methods { start_first: Ok(()), stop_first: stop_first.is_none() })
            }
            (Err(why), obstacle) => (obstacle, Methods { start_first: Err(why), stop_first: true }),
        }
    }

    fn alloc_obstacle(&self, alloc: &Alloc, node: &Node) -> Option<Obstacle> {
        first_that_applies([
            (opts_out(&node.meta), Obstacle::OptedOut),
            (alloc.canary || alloc.job_version != Some(self.job.version), Obstacle::Outdated),
            (!alloc.is_running(), Obstacle::NotRunning),
            (!self.options.may_move_off(self.cluster.scheduling_status(node)), Obstacle::SourceUnschedulable),
        ])
    }

    fn is_excluded(&self, alloc: &Alloc) -> bool {
        let PlanOptions { exclude, only, .. } = self.options;
        exclude.iter().any(|name| alloc.matches_alloc_or_job(name))
            || !(only.is_empty() || only.contains_key(&alloc.id))
    }

    fn missing_consent(&self, alloc: &Alloc, method: Method, of_fence: Option<Consent>) -> Option<Obstacle> {
        let PlanOptions { accept, allow, .. } = self.options;
        let missing =
            self.risks.of_move(method, of_fence).for_operator.into_iter().find(|risk| !accept.contains(risk))?;
        let is_allowed = allow.iter().any(|name| alloc.matches_alloc_or_job(name));
        (!is_allowed).then(|| Obstacle::NeedsConsent(missing, self.group.host_data()))
    }
}

/// The risks that the operator must accept to move one of a group's allocations, or what keeps all of them from moving.
/// A single allocation can still have an obstacle of its own, or no destination.
pub fn group_mobility(
    cluster: &Cluster,
    job: &Job,
    group: &Group,
    options: &PlanOptions,
) -> Result<Vec<Consent>, Obstacle> {
    let rules = MoveRules::of(cluster, job, group, options, Some(StartFirstObstacle::NotChosen));
    let method = if rules.start_first_only { Method::StartFirst } else { Method::StopFirst };
    match rules.job_obstacle.or(rules.health_obstacle) {
        Some(obstacle) => Err(obstacle),
        None => Ok(rules.risks.of_move(method, None).for_operator),
    }
}

fn health_obstacle(cluster: &Cluster, job: &Job, group: &Group) -> Option<Obstacle> {
    let allocs = || cluster.allocs_of_group(&job.key, &group.name).filter(|alloc| alloc.desired_run);
    let starting =
        |alloc: &Alloc| alloc.status == AllocStatus::Pending || (alloc.is_running() && alloc.healthy.is_none());
    let is_below_count = cluster.healthy_count(&job.key, &group.name) < group.count;
    first_that_applies([
        (allocs().any(|alloc| starting(alloc)), Obstacle::SiblingStarting),
        (is_below_count || cluster.is_blocked(&job.key), Obstacle::GroupDegraded),
    ])
    .or_else(|| {
        Some(Obstacle::SiblingRestarting { alloc: allocs().find(|alloc| alloc.is_restarting())?.alloc_name().into() })
    })
}

fn first_that_applies<const N: usize>(rules: [(bool, Obstacle); N]) -> Option<Obstacle> {
    rules.into_iter().find_map(|(applies, obstacle)| applies.then_some(obstacle))
}
