//! The events of gaps: why a system job went missing from a node, what arrived there before, and what closed the gap.

use std::cmp::Reverse;
use std::time::Duration;

use imbl::OrdMap;
use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::coverage::CoverageVerdict;
use plimsoll_cluster::fit::Reason;
use plimsoll_cluster::model::{Cluster, Job, JobKind, Node, Resources};
use plimsoll_shared::domain::{CoverageState, ReasonKind};
use plimsoll_shared::ids::{JobKey, NodeId};
use plimsoll_shared::time::Timestamp;

use super::Found;
use crate::history::event::{Arrival, Departure, Detail, GapCauses, GapEnding, GapFix, GapReason, Shortage};
use crate::history::moment::ReportedGap;
use crate::run::Run;
use crate::state::RegionState;

/// An allocation that was placed at most this long before a gap opened may have caused it.
pub const ARRIVAL_WINDOW: Duration = Duration::from_mins(15);
/// What happened at most this long before a gap closed may have closed it.
const FIX_WINDOW: Duration = Duration::from_mins(15);
const MAX_JOBS_NAMED: usize = 3;

type ReportedGaps = OrdMap<(JobKey, NodeId), ReportedGap>;

pub(super) fn find(state: &RegionState, old: &Cluster, new: &Analysis, reported: &mut ReportedGaps, found: &mut Found) {
    note_departures(old, new.cluster(), reported, state.now);
    for (key @ (job, node), gap) in &reported.clone() {
        if let Some(ending) = ending(state, new, job, node, gap) {
            let detail = Detail::GapClosed { opened_at: gap.opened_at, since: gap.since, ending };
            found.push(Some(job), Some(&gap.node_name), detail);
            reported.remove(key);
        }
    }
    for (job, coverage) in new.system_jobs() {
        for (id, verdict) in coverage.nodes(CoverageState::Missing) {
            let verdict = state.gap_history.with_past_failures(&job.key, id, verdict);
            let is_certain = !verdict.is_starting(state.now) && !verdict.is_uncertain();
            if let Some(node) = new.cluster().nodes.get(id).filter(|_| is_certain) {
                report(state, new, (job, node), &verdict, reported, found);
            }
        }
    }
}

/// Adds an event if the gap is new, or has a new kind of reason.
fn report(
    state: &RegionState,
    analysis: &Analysis,
    (job, node): (&Job, &Node),
    verdict: &CoverageVerdict,
    reported: &mut ReportedGaps,
    found: &mut Found,
) {
    let key = (job.key.clone(), node.id.clone());
    let known = reported.get(&key);
    // A job that fits again and waits to be placed is on its way, which is no new reason.
    let is_news = |gap: &ReportedGap, kind| kind != ReasonKind::NotPlaced && !gap.reasons.contains(&kind);
    if known.is_some_and(|gap| !verdict.reasons().any(|reason| is_news(gap, reason.kind()))) {
        return;
    }
    let missing_since = state.gap_history.since(&job.key, &node.id, verdict);
    let since = missing_since.map_or(state.now, |since| since.at.min(state.now));
    let is_out_of_capacity = verdict.reasons().any(Reason::is_exhausted_resource);
    let mut causes = GapCauses { reasons: verdict.reasons().map(gap_reason).dedup().collect(), arrivals: Vec::new() };
    if is_out_of_capacity {
        let from = if known.is_some() { state.now } else { since } - ARRIVAL_WINDOW;
        causes.arrivals = arrivals(analysis, &job.key, &node.id, from);
    }
    let detail = match known {
        Some(gap) => Detail::GapChanged { opened_at: gap.opened_at, causes },
        None => Detail::GapOpened { since, causes },
    };
    found.push(Some(&job.key), Some(&node.name), detail);

    let gap = reported.entry(key).or_insert_with(|| ReportedGap {
        node_name: node.name.clone(),
        opened_at: state.now,
        since,
        job_version: job.version,
        reasons: [].into(),
        departures: None,
    });
    gap.reasons.extend(verdict.reasons().map(Reason::kind));
    if is_out_of_capacity {
        gap.departures.get_or_insert_default();
    }
}

fn gap_reason(reason: &Reason) -> GapReason {
    let bare = GapReason { kind: reason.kind(), name: None, shortage: None, holder: None, task_event: None };
    let named = |name: &str| GapReason { name: Some(name.to_owned()), ..bare.clone() };
    match reason {
        Reason::Insufficient { needs, free, .. } | Reason::Bandwidth { needs, free } => {
            GapReason { shortage: Some(Shortage { needs: *needs, free: *free }), ..bare }
        }
        Reason::Driver { name, .. } | Reason::NetworkMode(name) | Reason::DeviceCount { name, .. } => named(name),
        Reason::HostVolume { source, .. } | Reason::Csi { source, .. } => named(source),
        Reason::HostNetwork(port) => named(&port.host_network),
        Reason::Device { request, .. } => named(&request.name),
        Reason::Implied(_, need) => named(&need.what),
        Reason::StaticPort { number, holder, .. } => GapReason { holder: holder.clone(), ..named(&number.to_string()) },
        Reason::PortCollision { number, holder } => {
            GapReason { holder: Some(holder.clone()), ..named(&number.to_string()) }
        }
        Reason::Failed { task_failure, .. } | Reason::Pending { task_failure, .. } => {
            let event = task_failure.as_ref().map(|failure| failure.fault.as_ref().unwrap_or(&failure.last).clone());
            GapReason { task_event: event, ..bare }
        }
        _ => bare,
    }
}

fn arrivals(analysis: &Analysis, missing: &JobKey, node: &NodeId, from: Timestamp) -> Vec<Arrival> {
    let recent = analysis.load(node).allocs().filter(|alloc| alloc.key != *missing && alloc.created_at >= Some(from));
    let by_version = recent.into_group_map_by(|alloc| (&alloc.key, alloc.job_version));
    let arrivals = by_version.into_iter().map(|((job, version), allocs)| {
        let at = allocs.iter().filter_map(|alloc| alloc.created_at).max().unwrap_or(from);
        Arrival {
            job: job.clone(),
            version: analysis
                .cluster()
                .jobs
                .get(job)
                .map_or(version, |newest| version_when_placed(newest, version, at)),
            size: allocs.iter().fold(Resources::default(), |sum, alloc| sum + alloc.size),
            at,
        }
    });
    let largest_first = |arrival: &Arrival| (Reverse((arrival.size.memory, arrival.at)), arrival.job.clone());
    arrivals.k_smallest_by_key(MAX_JOBS_NAMED, largest_first).collect()
}

/// `None` if the allocation has been updated in place since, so that its version is not the one that arrived.
fn version_when_placed(newest: &Job, version: Option<u64>, placed_at: Timestamp) -> Option<u64> {
    // Nomad's events leave the version out, and a new allocation is nearly always of the newest.
    let version = version.unwrap_or(newest.version);
    (version != newest.version || newest.submitted_at <= Some(placed_at)).then_some(version)
}

fn note_departures(old: &Cluster, new: &Cluster, reported: &mut ReportedGaps, now: Timestamp) {
    if reported.is_empty() {
        return;
    }
    let ended = new.changed_allocs(old).filter_map(|(before, after)| {
        before.filter(|before| before.holds_resources() && after.is_none_or(|after| !after.holds_resources()))
    });
    let by_node = ended.into_group_map_by(|alloc| &alloc.node);
    let affected = reported.iter().filter(|((_, node), gap)| gap.departures.is_some() && by_node.contains_key(node));
    for key in affected.map(|(key, _)| key.clone()).collect_vec() {
        let Some(departures) = reported.get_mut(&key).and_then(|gap| gap.departures.as_mut()) else { continue };
        departures.retain(|departure| now.since(departure.at) <= FIX_WINDOW);
        for alloc in by_node[&key.1].iter().filter(|alloc| alloc.key != key.0) {
            let earlier = departures.extract_if(.., |departure| departure.job == alloc.key);
            let size = earlier.fold(alloc.size, |sum, departure| sum + departure.size);
            departures.push(Departure { job: alloc.key.clone(), size, at: now });
        }
        departures.drain(..departures.len().saturating_sub(MAX_JOBS_NAMED));
    }
}

/// How a gap has ended. `None` while it is open, or while that cannot be known.
fn ending(
    state: &RegionState,
    analysis: &Analysis,
    job: &JobKey,
    node: &NodeId,
    gap: &ReportedGap,
) -> Option<GapEnding> {
    let cluster = analysis.cluster();
    let were_all_read = cluster.region_info.unreadable.is_empty();
    let spec = cluster.jobs.get(job).filter(|spec| spec.kind == JobKind::System);
    let Some((spec, coverage)) = spec.zip(analysis.coverage(job)) else {
        return were_all_read.then_some(GapEnding::JobStopped);
    };
    let Some((node, verdict)) = cluster.nodes.get(node).zip(coverage.of_node(node)) else {
        return were_all_read.then_some(GapEnding::NodeRemoved);
    };
    match verdict.state {
        CoverageState::Missing => None,
        CoverageState::Excluded => Some(GapEnding::Excluded),
        CoverageState::Unavailable => Some(GapEnding::NodeUnavailable(cluster.scheduling_status(node))),
        CoverageState::Covered => Some(GapEnding::Started(fix(state, spec, node, gap))),
    }
}

fn fix(state: &RegionState, job: &Job, node: &Node, gap: &ReportedGap) -> GapFix {
    let is_recent = |at: Timestamp| at >= gap.since && state.now.since(at) <= FIX_WINDOW;
    let has_freed_capacity = |run: &&Run| {
        let mut moves_off = run.moves.iter().filter(|record| record.planned.from_id == node.id);
        gap.departures.is_some()
            && (!run.is_over() || is_recent(run.since))
            && moves_off.any(|record| record.was_attempted())
    };
    let run = state.runs.values().map(|run| &**run).rfind(has_freed_capacity);
    GapFix {
        run: run.map(|run| (run.id.clone(), run.owner.clone())),
        evaluated_by: state.evaluated_by.get(&job.key).filter(|(_, at)| is_recent(*at)).map(|(by, _)| by.clone()),
        new_version: Some(job.version)
            .filter(|version| *version != gap.job_version && job.submitted_at.is_some_and(is_recent)),
        departures: gap.departures.iter().flatten().filter(|departure| is_recent(departure.at)).cloned().collect(),
    }
}
