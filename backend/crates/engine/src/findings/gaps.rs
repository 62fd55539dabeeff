//! Groups the gaps of system jobs by cause, and finds the gaps that preemption could close.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::cmp::Reverse;
use std::collections::BTreeSet;

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::coverage::Verdict;
use plimsoll_cluster::fit::{Ask, Load, PRIORITY_GAP, Reason};
use plimsoll_cluster::model::{Cluster, Job, JobKind, Node};
use plimsoll_shared::domain::{ReasonKind, State};
use plimsoll_shared::ids::JobKey;

use crate::state::Situation;

/// On how many nodes of one job preemption is simulated.
const TRIED: usize = 50;

pub struct GapSet<'a> {
    /// The kind of reason that the gaps share. `None` means too little capacity, of any resource.
    pub kind: Option<ReasonKind>,
    /// The gaps, sorted by job and then by node name.
    pub gaps: Vec<(&'a Job, &'a Node, &'a Verdict)>,
}

/// Separates causes of the same kind. An unhealthy driver is one cause for all jobs, but a failed allocation is a
/// separate cause for each job.
#[derive(PartialEq, Eq, Hash)]
enum Subject<'a> {
    Any,
    Named(String),
    Job(&'a JobKey),
}

/// Groups the gaps by cause, largest group first. Leaves out gaps where the job is still starting.
pub fn by_cause<'a>(situation: &Situation, analysis: &'a Analysis, sees: &dyn Fn(&JobKey) -> bool) -> Vec<GapSet<'a>> {
    let gaps = analysis.system_jobs().filter(|(job, _)| sees(&job.key)).flat_map(|(job, coverage)| {
        coverage.nodes(State::Missing).iter().filter_map(move |(id, verdict)| {
            let (node, recalled) = (analysis.cluster().nodes.get(id)?, situation.history.recall(&job.key, id, verdict));
            (!recalled.is_starting(situation.now)).then(|| (cause(job, recalled), (job, &**node, verdict)))
        })
    });
    let sets = gaps.into_group_map().into_iter().map(|((kind, _), mut gaps)| {
        gaps.sort_by_key(|(job, node, _)| (&job.key, &node.name));
        GapSet { kind, gaps }
    });
    sets.sorted_by_key(|set| (Reverse(set.gaps.len()), set.gaps.first().map(|(job, node, _)| (&job.key, &node.name))))
        .collect()
}

/// The nodes on which a sysbatch job has failed. A node with no allocation does not count, because Nomad soon
/// garbage-collects completed ones. A node without capacity counts only while the job has a blocked evaluation.
pub fn failed_sysbatch<'a>(
    situation: &Situation,
    analysis: &'a Analysis,
    sees: &dyn Fn(&JobKey) -> bool,
) -> Option<GapSet<'a>> {
    let jobs = analysis.tracked().filter(|(job, _)| job.kind == JobKind::Sysbatch && sees(&job.key));
    let gaps = jobs.flat_map(|(job, coverage)| {
        let is_blocked = analysis.cluster().is_blocked(&job.key);
        let is_failure = move |reason: &Reason| match reason {
            Reason::Pending { trouble, .. } => trouble.as_ref().is_some_and(|trouble| trouble.fault.is_some()),
            _ => reason.kind() == ReasonKind::Failed || (is_blocked && reason.is_lack_of_room()),
        };
        let missing = coverage.nodes(State::Missing).iter();
        let failed = missing
            .filter(move |(id, verdict)| situation.history.recall(&job.key, id, verdict).reasons().any(is_failure));
        failed.filter_map(move |(id, verdict)| Some((job, &**analysis.cluster().nodes.get(id)?, verdict)))
    });
    let gaps = gaps.sorted_by_key(|(job, node, _)| (&job.key, &node.name)).collect_vec();
    (!gaps.is_empty()).then_some(GapSet { kind: Some(ReasonKind::Failed), gaps })
}

fn cause<'a>(job: &'a Job, verdict: Cow<Verdict>) -> (Option<ReasonKind>, Subject<'a>) {
    let decisive = verdict.reasons().find(|reason| !reason.is_lack_of_room() && **reason != Reason::NotPlaced);
    let reason = match decisive {
        _ if verdict.is_doubtful() => return (Some(ReasonKind::Unknown), Subject::Job(&job.key)),
        None if verdict.reasons().any(Reason::is_lack_of_room) => return (None, Subject::Any),
        None => return (Some(ReasonKind::NotPlaced), Subject::Any),
        Some(reason) => reason,
    };
    let subject = match reason {
        Reason::Driver { name, .. } | Reason::NetworkMode(name) => Subject::Named(name.clone()),
        Reason::HostVolume { source, .. } | Reason::Csi { source, .. } => Subject::Named(source.clone()),
        Reason::HostNetwork(port) => Subject::Named(port.host_network.clone()),
        Reason::Device { request, .. } => Subject::Named(request.name.clone()),
        Reason::Implied(rule, _) => Subject::Named(rule.to_string()),
        Reason::Unknown(_) => Subject::Any,
        _ => Subject::Job(&job.key),
    };
    (Some(reason.kind()), subject)
}

/// A system job whose gaps preemption could close, if it were enabled or the job had a higher priority.
pub struct Claim<'a> {
    pub job: &'a Job,
    pub nodes: Vec<&'a Node>,
    /// The lowest priority that works on all of `nodes` without preempting a system job. May be the job's current one.
    pub priority: i64,
    /// The other system jobs on those nodes. Nomad preempts them like any other job.
    pub neighbours: Vec<&'a Job>,
}

pub fn claims<'a>(analysis: &'a Analysis, sets: &[GapSet<'a>]) -> Vec<Claim<'a>> {
    let is_off = analysis.cluster().facts.forbids_preemption(JobKind::System);
    let sparing = LazyCell::new(|| {
        let mut cluster = analysis.cluster().clone();
        analysis.system_jobs().for_each(|(job, _)| cluster.put_job(Job { priority: i64::MAX, ..job.clone() }));
        cluster
    });
    let starved = sets.iter().filter(|set| set.kind.is_none());
    let claims = starved.flat_map(|set| set.gaps.chunk_by(|a, b| a.0.key == b.0.key)).filter_map(|gaps| {
        let job = gaps.first()?.0;
        let needs = gaps.iter().take(TRIED).filter_map(|(_, node, verdict)| {
            Some((*node, least_priority(&sparing, job, node, analysis.load(&node.id), verdict)?))
        });
        let (nodes, priorities): (Vec<_>, Vec<_>) =
            needs.filter(|(_, needed)| is_off || *needed > job.priority).unzip();
        let present: BTreeSet<_> =
            nodes.iter().flat_map(|node| analysis.load(&node.id).allocs()).map(|alloc| &alloc.key).collect();
        let neighbours = analysis.system_jobs().map(|(other, _)| other);
        let neighbours = neighbours.filter(|other| other.key != job.key && present.contains(&other.key)).collect();
        Some(Claim { job, nodes, priority: priorities.into_iter().max()?, neighbours })
    });
    claims.collect()
}

/// The lowest priority at which the job could preempt enough on the node. `None` if no priority is enough.
fn least_priority(cluster: &Cluster, job: &Job, node: &Node, load: &Load, verdict: &Verdict) -> Option<i64> {
    let rivals = load.allocs().filter_map(|alloc| cluster.jobs.get(&alloc.key));
    let rivals = rivals.filter(|rival| rival.kind != JobKind::System);
    let steps = rivals.map(|rival| rival.priority.saturating_add(PRIORITY_GAP).max(job.priority));
    steps.collect::<BTreeSet<_>>().into_iter().find(|priority| {
        let raised = Job { priority: *priority, ..job.clone() };
        let crowded = verdict.causes.iter().filter(|cause| cause.reason.is_lack_of_room());
        let mut groups = crowded.filter_map(|cause| raised.group(cause.group.as_ref()?));
        groups.all(|group| Ask::new(cluster, &raised, group).preemption(node, load).is_some_and(|it| it.may_evict()))
    })
}
