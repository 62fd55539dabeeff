//! The events of open gaps: why a system job went missing from a node, and what arrived there before.

use std::cmp::Reverse;
use std::time::Duration;

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::coverage::CoverageVerdict;
use plimsoll_cluster::fit::Reason;
use plimsoll_cluster::model::{Cluster, Dimension, Job, JobKind, Node, Resources};
use plimsoll_shared::domain::{CoverageState, ReasonKind};
use plimsoll_shared::ids::{JobKey, NodeId};
use plimsoll_shared::time::Timestamp;

use super::Found;
use super::gap_endings::{self, ReportedGaps, decisive, is_enough};
use crate::history::event::{Arrival, Detail, GapCauses, GapReason, Shortage};
use crate::history::moment::ReportedGap;
use crate::state::RegionState;

/// An allocation that was placed at most this long before a gap opened may have caused it.
pub const ARRIVAL_WINDOW: Duration = Duration::from_mins(15);

pub(super) fn find(state: &RegionState, old: &Cluster, new: &Analysis, reported: &mut ReportedGaps, found: &mut Found) {
    gap_endings::find(state, old, new, reported, found);
    for (job, coverage) in new.system_jobs() {
        for (id, verdict) in coverage.nodes(CoverageState::Missing) {
            let verdict = state.gap_history.with_past_failures(&job.key, id, verdict);
            if let Some(node) = new.cluster().nodes.get(id).filter(|_| verdict.is_certain_gap(state.now)) {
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
    let short = verdict.reasons().any(Reason::is_exhausted_resource).then(|| shortfall(verdict));
    let mut causes = GapCauses { reasons: verdict.reasons().map(gap_reason).dedup().collect(), arrivals: Vec::new() };
    if let Some(short) = short {
        let from = if known.is_some() { state.now } else { since } - ARRIVAL_WINDOW;
        causes.arrivals = arrivals(analysis, &job.key, &node.id, from, short);
    }
    let detail = match known {
        Some(gap) => Detail::GapChanged { opened_at: gap.opened_at, causes },
        None => Detail::GapOpened { since, causes },
    };
    found.push(Some(&job.key), Some(&node.name), detail);

    let gap = reported.entry(key).or_insert_with(|| ReportedGap::new(&node.name, state.now, since, job.version));
    gap.reasons.extend(verdict.reasons().map(Reason::kind));
    gap.shortfall = short.or(gap.shortfall);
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

/// What the node lacks of each resource.
fn shortfall(verdict: &CoverageVerdict) -> Resources {
    let short_of = |wanted: Dimension| {
        let amounts = verdict.reasons().filter_map(|reason| match *reason {
            Reason::Insufficient { dimension, needs, free, .. } if dimension == wanted => {
                Some(needs.saturating_sub(free))
            }
            _ => None,
        });
        amounts.max().unwrap_or(0)
    };
    Resources { cpu: short_of(Dimension::Cpu), memory: short_of(Dimension::Memory), disk: short_of(Dimension::Disk) }
}

fn arrivals(analysis: &Analysis, missing: &JobKey, node: &NodeId, from: Timestamp, short: Resources) -> Vec<Arrival> {
    let jobs = &analysis.cluster().jobs;
    let recent = analysis.load(node).allocs().filter(|alloc| alloc.key != *missing && alloc.created_at >= Some(from));
    let by_version = recent.into_group_map_by(|alloc| (&alloc.key, alloc.job_version));
    let arrivals = by_version.into_iter().map(|((job, version), allocs)| {
        let at = allocs.iter().filter_map(|alloc| alloc.created_at).max().unwrap_or(from);
        Arrival {
            job: job.clone(),
            version: jobs.get(job).map_or(version, |newest| version_when_placed(newest, version, at)),
            size: allocs.iter().map(|alloc| alloc.size).sum(),
            at,
        }
    });
    let arrivals = arrivals.collect_vec();
    // If the job would not fit without them either, they are not the cause.
    if !is_enough(arrivals.iter().map(|arrival| arrival.size).sum(), short) {
        return Vec::new();
    }
    // Another system job belongs on the node as much as the missing one does, so it is the last to be blamed.
    let is_system = |arrival: &Arrival| jobs.get(&arrival.job).is_some_and(|job| job.kind == JobKind::System);
    let likeliest_first =
        arrivals.into_iter().sorted_by_key(|arrival| (is_system(arrival), Reverse(arrival.at), arrival.job.clone()));
    decisive(likeliest_first.collect(), |arrival| arrival.size, short)
}

/// `None` if the allocation has been updated in place since, so that its version is not the one that arrived.
fn version_when_placed(newest: &Job, version: Option<u64>, placed_at: Timestamp) -> Option<u64> {
    // Nomad's events leave the version out, and a new allocation is nearly always of the newest.
    let version = version.unwrap_or(newest.version);
    (version != newest.version || newest.submitted_at <= Some(placed_at)).then_some(version)
}
