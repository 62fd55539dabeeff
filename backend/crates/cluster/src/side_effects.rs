//! Predicts what Nomad stops or restarts when it evaluates a job, and which jobs it evaluates for a node.
//!
//! An evaluation reconciles a job with all of its allocations, on every node. So making one node eligible can roll a
//! failed job version out to allocations on other nodes.

use std::collections::HashMap;
use std::fmt;

use itertools::Itertools;
use plimsoll_shared::domain::{CoverageState, EffectKind};
use plimsoll_shared::ids::{JobKey, NodeId};
use plimsoll_shared::text;
use serde::{Deserialize, Serialize};

use crate::analysis::Analysis;
use crate::fit::{Load, PlacementRequest, targeting_reasons};
use crate::model::{Alloc, AllocStatus, Cluster, DeploymentStatus, Job, JobKind, Node, NodeStatus};

/// The most nodes that a side effect lists by name.
const MAX_NAMED_NODES: usize = 3;

/// The worst thing that evaluating one job now would do to running allocations.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SideEffect {
    pub job: JobKey,
    pub kind: EffectKind,
    /// The names of the affected nodes, formatted as an English list.
    pub nodes: String,
    pub deployment: Option<DeploymentStatus>,
}

impl SideEffect {
    pub fn of(analysis: &Analysis, job: &Job) -> Option<Self> {
        let cluster = analysis.cluster();
        let effects = match job.kind {
            _ if job.stopped => return None,
            JobKind::System => system_job_effects(analysis, job),
            JobKind::Service | JobKind::Batch => service_effects(cluster, job),
            JobKind::Sysbatch | JobKind::Other => return None,
        };
        let kind = effects.iter().map(|(kind, _)| *kind).min()?;
        let nodes = effects.iter().filter(|(other, _)| *other == kind).map(|(_, node)| &node.name);
        Some(Self {
            job: job.key.clone(),
            kind,
            nodes: text::list(nodes.sorted().dedup(), MAX_NAMED_NODES),
            deployment: cluster.deployments.get(&job.key).map(|deployment| deployment.status),
        })
    }

    /// Returns the first side effect of evaluating a node or of making it eligible.
    pub fn of_node(analysis: &Analysis, node: &Node) -> Option<Self> {
        Self::all_of_node(analysis, node).next()
    }

    pub fn all_of_node<'a>(analysis: &'a Analysis, node: &'a Node) -> impl Iterator<Item = Self> + use<'a> {
        let cluster = analysis.cluster();
        let unblocked = cluster.blocked_jobs().filter(|job| targeting_reasons(job, node).is_empty());
        jobs_evaluated_with_node(analysis, node).chain(unblocked).filter_map(|job| Self::of(analysis, job))
    }

    /// Whether the side effect goes away by itself when the job's deployment finishes.
    pub fn is_temporary(&self) -> bool {
        self.deployment == Some(DeploymentStatus::Active)
    }

    /// Returns a clause that says what must happen for the side effect to go away.
    pub fn condition(&self) -> String {
        if self.is_temporary() {
            format!("the deployment of {} has finished", self.job)
        } else {
            format!("{} is fixed", self.job)
        }
    }

    /// Returns a sentence that tells the operator how to remove the side effect.
    pub fn advice(&self) -> String {
        let job = &self.job;
        match self.kind {
            _ if self.is_temporary() => format!("Wait for the deployment of {job}, or resume, promote or revert it."),
            EffectKind::Updates | EffectKind::StopsOutdated => {
                format!("Revert {job}, or deploy a version of it that works.")
            }
            _ => format!("Check the coverage page of {job}. If you want this change, evaluate the job from there."),
        }
    }
}

/// Formats the side effect as a clause, for use inside a sentence.
impl fmt::Display for SideEffect {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Nomad would evaluate {}, which {} {}", self.job, self.kind.phrase(), self.nodes)
    }
}

/// Returns the jobs that Nomad evaluates when a node is evaluated or becomes eligible.
fn jobs_evaluated_with_node<'a>(analysis: &'a Analysis, node: &'a Node) -> impl Iterator<Item = &'a Job> {
    let cluster = analysis.cluster();
    let system = analysis.system_jobs().map(|(job, _)| job).filter(|job| targeting_reasons(job, node).is_empty());
    let allocs = cluster.allocs_on(&node.id).filter(|alloc| triggers_evaluation(cluster, alloc));
    let others = allocs.filter_map(|alloc| cluster.jobs.get(&alloc.key)).map(|job| &**job);
    system.chain(others.filter(|job| job.kind != JobKind::Sysbatch)).unique_by(|job| &job.key)
}

/// Counts the evaluations that moves cause.
pub struct EvaluationCounter<'a> {
    analysis: &'a Analysis,
    by_node: HashMap<&'a NodeId, usize>,
}

impl<'a> EvaluationCounter<'a> {
    pub fn new(analysis: &'a Analysis) -> Self {
        Self { analysis, by_node: HashMap::new() }
    }

    /// Counts the evaluations of one move: one for the stop, and those caused by lifting the fence.
    pub fn of_move(&mut self, fence: &[NodeId]) -> usize {
        let Self { analysis, by_node } = self;
        let nodes = fence.iter().filter_map(|id| analysis.cluster().nodes.get(id));
        let lifts = nodes
            .map(|node| *by_node.entry(&node.id).or_insert_with(|| jobs_evaluated_with_node(analysis, node).count()));
        1 + lifts.sum::<usize>()
    }
}

/// Whether evaluating the allocation's node also evaluates the allocation's job.
pub fn triggers_evaluation(cluster: &Cluster, alloc: &Alloc) -> bool {
    alloc.desired_run || alloc.holds_resources() || !cluster.region_info.oldest_release().evaluates_only_live_jobs()
}

/// Returns the job's live allocations, except those marked to migrate, which already have an evaluation queued.
fn live_allocs_not_migrating<'a>(cluster: &'a Cluster, job: &Job) -> impl Iterator<Item = &'a Alloc> + use<'a> {
    let allocs = cluster.allocs_of(&job.key).map(|alloc| &**alloc);
    allocs.filter(|alloc| alloc.is_live() && !alloc.migrating && alloc.job_version.is_some())
}

fn system_job_effects<'a>(analysis: &'a Analysis, job: &Job) -> Vec<(EffectKind, &'a Node)> {
    let cluster = analysis.cluster();
    let stops = live_allocs_not_migrating(cluster, job).filter_map(|alloc| {
        let node = &**cluster.nodes.get(&alloc.node)?;
        Some((effect_on_alloc(analysis, job, alloc, node)?, node))
    });
    // If the settings cannot be read, assume no preemption: if it were enabled, Nomad would have preempted already.
    let coverage = analysis.coverage(&job.key).filter(|_| cluster.region_info.scheduler.is_some());
    let gaps = coverage.into_iter().flat_map(|coverage| coverage.nodes(CoverageState::Missing));
    let preemptions = gaps.filter(|(_, verdict)| verdict.needs_capacity()).filter_map(|(id, verdict)| {
        let node = &**cluster.nodes.get(id)?;
        let mut groups = verdict.unplaced_groups().filter_map(|name| job.group(name));
        let preempts = groups
            .any(|group| would_preempt(analysis, &PlacementRequest::new(cluster, job, group), node, analysis.load(id)));
        preempts.then_some((EffectKind::Preempts, node))
    });
    stops.chain(preemptions).collect()
}

/// Whether some allocations run another job version, and no evaluation or deployment explains that.
pub fn has_stalled_update(cluster: &Cluster, job: &Job) -> bool {
    !job.stopped && !service_effects(cluster, job).is_empty()
}

/// Lists the updates that evaluating a service or batch job would start.
///
/// An active deployment limits the pace of an update, and a failed one stops it. But once Nomad garbage-collects a
/// failed deployment, the next evaluation starts the update again.
fn service_effects<'a>(cluster: &'a Cluster, job: &Job) -> Vec<(EffectKind, &'a Node)> {
    let outdated = live_allocs_not_migrating(cluster, job)
        .filter(|alloc| alloc.job_version != Some(job.version) && alloc.status != AllocStatus::Unknown);
    let nodes = outdated.filter_map(|alloc| cluster.nodes.get(&alloc.node)).collect_vec();
    let deployment = cluster.deployments.get(&job.key);
    let has_unfinished_deployment = deployment.is_some_and(|latest| latest.status != DeploymentStatus::Finished);
    if nodes.is_empty() || has_unfinished_deployment || cluster.has_pending_evaluation(&job.key) {
        return Vec::new();
    }
    nodes.into_iter().map(|node| (EffectKind::Updates, &**node)).collect()
}

/// Returns what evaluating a system job does to one of its allocations.
pub fn effect_on_alloc(analysis: &Analysis, job: &Job, alloc: &Alloc, node: &Node) -> Option<EffectKind> {
    let outdated = alloc.job_version != Some(job.version);
    if alloc.migrating || job.active_groups().all(|group| group.name != alloc.group) {
        Some(EffectKind::StopsUnwanted)
    } else if node.draining || node.status == NodeStatus::Disconnected {
        None
    } else if !node.is_schedulable() {
        (outdated && analysis.cluster().region_info.oldest_release().stops_outdated_allocs())
            .then_some(EffectKind::StopsOutdated)
    } else if !targeting_reasons(job, node).is_empty() {
        Some(EffectKind::StopsUnwanted)
    } else {
        outdated.then_some(EffectKind::Updates)
    }
}

/// Whether placing the group may preempt other allocations. Assumes that preemption is on if the setting is unreadable.
pub fn would_preempt(analysis: &Analysis, request: &PlacementRequest, node: &Node, load: &Load) -> bool {
    !analysis.cluster().region_info.forbids_preemption(request.job.kind)
        && request
            .preemption(node, &load_without_own_allocs(request, load))
            .is_some_and(|outcome| outcome.may_preempt())
}

/// Returns the load without the group's own allocations. An evaluation can at once reuse the capacity that it frees.
pub fn load_without_own_allocs(request: &PlacementRequest, load: &Load) -> Load {
    load.without(|alloc| alloc.desired_run && alloc.belongs_to(&request.job.key, &request.group.name))
}
