//! Groups the gaps of system jobs by cause, and finds the gaps that preemption could close.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::cmp::Reverse;
use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::coverage::{Coverage, CoverageVerdict};
use plimsoll_cluster::fit::{Load, MIN_PRIORITY_DELTA, PlacementRequest, Reason};
use plimsoll_cluster::model::{Cluster, Job, JobKind, Node, NodeTransition};
use plimsoll_shared::domain::{CoverageState, ReasonKind};
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::time::Timestamp;

use crate::state::RegionState;

/// On how many nodes of one job preemption is simulated.
const MAX_PREEMPTION_NODES: usize = 50;
/// By default, Nomad keeps a finished allocation for at least this long.
const ALLOC_GC_AGE: Duration = Duration::from_hours(1);

/// A node from which a system or sysbatch job is missing.
#[derive(Clone, Copy)]
pub struct CoverageGap<'a> {
    pub job: &'a Job,
    pub node: &'a Node,
    pub verdict: &'a CoverageVerdict,
}

impl<'a> CoverageGap<'a> {
    fn sort_key(&self) -> (&'a JobKey, &'a str) {
        (&self.job.key, &self.node.name)
    }
}

/// Gaps that have the same cause.
pub struct GapSet<'a> {
    /// The kind of reason that the gaps share. `None` means too little capacity, of any resource.
    pub kind: Option<ReasonKind>,
    /// The gaps, sorted by job and then by node name.
    pub gaps: Vec<CoverageGap<'a>>,
}

impl<'a> GapSet<'a> {
    /// The gaps of each job. No slice is empty.
    pub fn by_job(&self) -> Vec<&[CoverageGap<'a>]> {
        self.gaps.chunk_by(|one, other| one.job.key == other.job.key).collect()
    }

    /// The names of the nodes, sorted and without duplicates.
    pub fn node_names(&self) -> Vec<String> {
        self.gaps.iter().map(|gap| gap.node.name.clone()).sorted().dedup().collect()
    }
}

/// Separates causes of the same kind. An unhealthy driver is one cause for all jobs, but a failed allocation is a
/// separate cause for each job.
#[derive(PartialEq, Eq, Hash)]
enum CauseKey<'a> {
    Any,
    Named(String),
    Job(&'a JobKey),
}

/// Groups the gaps by cause, largest group first. Leaves out gaps where the job is still starting.
pub fn group_by_cause<'a>(
    state: &RegionState,
    analysis: &'a Analysis,
    is_visible: &dyn Fn(&JobKey) -> bool,
) -> Vec<GapSet<'a>> {
    let gaps = analysis.system_jobs().filter(|(job, _)| is_visible(&job.key)).flat_map(|(job, coverage)| {
        coverage.nodes(CoverageState::Missing).iter().filter_map(move |(id, verdict)| {
            let node = analysis.cluster().nodes.get(id)?;
            let with_failures = state.gap_history.with_past_failures(&job.key, id, verdict);
            let is_starting = with_failures.is_starting(state.now);
            (!is_starting).then(|| (grouping_key(job, with_failures), CoverageGap { job, node, verdict }))
        })
    });
    let sets = gaps.into_group_map().into_iter().map(|((kind, _), mut gaps)| {
        gaps.sort_by_key(CoverageGap::sort_key);
        GapSet { kind, gaps }
    });
    sets.sorted_by_key(|set| (Reverse(set.gaps.len()), set.gaps.first().map(CoverageGap::sort_key))).collect()
}

/// The nodes on which a sysbatch job has failed. A node with no allocation does not count, because Nomad soon
/// garbage-collects completed ones. A node without capacity counts only while the job has a blocked evaluation.
pub fn failed_sysbatch<'a>(
    state: &RegionState,
    analysis: &'a Analysis,
    is_visible: &dyn Fn(&JobKey) -> bool,
) -> Option<GapSet<'a>> {
    let jobs = analysis.tracked_jobs().filter(|(job, _)| job.kind == JobKind::Sysbatch && is_visible(&job.key));
    let gaps = jobs.flat_map(|(job, coverage)| {
        let is_blocked = analysis.cluster().is_blocked(&job.key);
        let is_failure = move |reason: &Reason| match reason {
            Reason::Pending { task_failure, .. } => {
                task_failure.as_ref().is_some_and(|failure| failure.fault.is_some())
            }
            _ => reason.kind() == ReasonKind::Failed || (is_blocked && reason.is_exhausted_resource()),
        };
        let missing = coverage.nodes(CoverageState::Missing).iter();
        let failed = missing.filter(move |(id, verdict)| {
            state.gap_history.with_past_failures(&job.key, id, verdict).reasons().any(is_failure)
        });
        failed.filter_map(move |(id, verdict)| {
            let node = analysis.cluster().nodes.get(id)?;
            Some(CoverageGap { job, node, verdict })
        })
    });
    let gaps = gaps.sorted_by_key(CoverageGap::sort_key).collect_vec();
    (!gaps.is_empty()).then_some(GapSet { kind: Some(ReasonKind::Failed), gaps })
}

/// On how many nodes a recent launch of a sysbatch job has no allocation, although it should. Of an older launch that
/// is not known, because Nomad has garbage-collected the completed allocations.
pub fn skipped_nodes(cluster: &Cluster, job: &Job, coverage: &Coverage, now: Timestamp) -> usize {
    let Some(launched_at) = job.submitted_at.filter(|at| now.since(*at) < ALLOC_GC_AGE) else { return 0 };
    let placed: HashSet<_> = cluster.allocs_of(&job.key).map(|alloc| &alloc.node).collect();
    let has_joined_since = |node: &Node| {
        node.events.iter().any(|event| event.transition() == Some(NodeTransition::Joined) && event.at > launched_at)
    };
    let skipped = coverage.nodes(CoverageState::Missing).iter().filter(|(id, verdict)| {
        verdict.is_certain_gap(now)
            && !placed.contains(id)
            && cluster.nodes.get(*id).is_some_and(|node| !has_joined_since(node))
    });
    skipped.count()
}

fn grouping_key<'a>(job: &'a Job, verdict: Cow<CoverageVerdict>) -> (Option<ReasonKind>, CauseKey<'a>) {
    let decisive = verdict.reasons().find(|reason| !reason.is_exhausted_resource() && **reason != Reason::NotPlaced);
    let reason = match decisive {
        _ if verdict.is_uncertain() => return (Some(ReasonKind::Unknown), CauseKey::Job(&job.key)),
        None if verdict.reasons().any(Reason::is_exhausted_resource) => return (None, CauseKey::Any),
        None => return (Some(ReasonKind::NotPlaced), CauseKey::Any),
        Some(reason) => reason,
    };
    let key = match reason {
        Reason::Driver { name, .. } | Reason::NetworkMode(name) => CauseKey::Named(name.clone()),
        Reason::HostVolume { source, .. } | Reason::Csi { source, .. } => CauseKey::Named(source.clone()),
        Reason::HostNetwork(port) => CauseKey::Named(port.host_network.clone()),
        Reason::Device { request, .. } => CauseKey::Named(request.name.clone()),
        Reason::Implied(rule, _) => CauseKey::Named(rule.to_string()),
        Reason::Unknown(_) => CauseKey::Any,
        _ => CauseKey::Job(&job.key),
    };
    (Some(reason.kind()), key)
}

/// A system job whose gaps preemption could close, if it were enabled or the job had a higher priority.
pub struct PreemptionOpportunity<'a> {
    pub job: &'a Job,
    pub nodes: Vec<&'a Node>,
    /// The lowest priority that works on all of `nodes` without preempting a system job. May be the job's current one.
    pub priority: i64,
    /// The other system jobs on those nodes. Nomad preempts them like any other job.
    pub other_system_jobs: Vec<&'a Job>,
}

pub fn preemption_opportunities<'a>(analysis: &'a Analysis, sets: &[GapSet<'a>]) -> Vec<PreemptionOpportunity<'a>> {
    let is_preemption_off = analysis.cluster().region_info.forbids_preemption(JobKind::System);
    // Give every system job the highest priority, so that the simulation never preempts one.
    let protected = LazyCell::new(|| {
        let mut cluster = analysis.cluster().clone();
        for (job, _) in analysis.system_jobs() {
            cluster.put_job(Job { priority: i64::MAX, ..job.clone() });
        }
        cluster
    });
    let capacity_gaps = sets.iter().filter(|set| set.kind.is_none());
    let opportunities = capacity_gaps.flat_map(GapSet::by_job).filter_map(|gaps| {
        let job = gaps.first()?.job;
        let needs = gaps.iter().take(MAX_PREEMPTION_NODES).filter_map(|&CoverageGap { node, verdict, .. }| {
            Some((node, lowest_priority_that_preempts(&protected, job, node, analysis.load(&node.id), verdict)?))
        });
        let (nodes, priorities): (Vec<_>, Vec<_>) =
            needs.filter(|(_, needed)| is_preemption_off || *needed > job.priority).unzip();
        let present: BTreeSet<_> =
            nodes.iter().flat_map(|node| analysis.load(&node.id).allocs()).map(|alloc| &alloc.key).collect();
        let other_system_jobs = analysis.system_jobs().map(|(other, _)| other);
        let other_system_jobs =
            other_system_jobs.filter(|other| other.key != job.key && present.contains(&other.key)).collect();
        Some(PreemptionOpportunity { job, nodes, priority: priorities.into_iter().max()?, other_system_jobs })
    });
    opportunities.collect()
}

/// The lowest priority at which the job could preempt enough on the node. `None` if no priority is enough.
fn lowest_priority_that_preempts(
    cluster: &Cluster,
    job: &Job,
    node: &Node,
    load: &Load,
    verdict: &CoverageVerdict,
) -> Option<i64> {
    let other_jobs = load.allocs().filter_map(|alloc| cluster.jobs.get(&alloc.key));
    let other_jobs = other_jobs.filter(|other| other.kind != JobKind::System);
    let candidates = other_jobs.map(|other| other.priority.saturating_add(MIN_PRIORITY_DELTA).max(job.priority));
    candidates.collect::<BTreeSet<_>>().into_iter().find(|priority| {
        let raised = Job { priority: *priority, ..job.clone() };
        let exhausted = verdict.causes.iter().filter(|cause| cause.reason.is_exhausted_resource());
        let mut groups = exhausted.filter_map(|cause| raised.group(cause.group.as_ref()?));
        groups.all(|group| {
            PlacementRequest::new(cluster, &raised, group)
                .preemption(node, load)
                .is_some_and(|preemption| preemption.may_preempt())
        })
    })
}
