//! The last event of a gap: when it has really ended, and what closed it.

use std::cmp::Reverse;
use std::time::Duration;

use imbl::OrdMap;
use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::model::{Cluster, Job, JobKind, Node, Resources};
use plimsoll_shared::domain::{CoverageState, ReasonKind, SchedulingStatus};
use plimsoll_shared::ids::{JobKey, NodeId};
use plimsoll_shared::time::Timestamp;

use super::{Found, SETTLE_TIME};
use crate::history::event::{Departure, Detail, GapEnding, GapFix};
use crate::history::moment::ReportedGap;
use crate::run::Run;
use crate::state::RegionState;

/// What happened at most this long before a gap closed may have closed it.
const FIX_WINDOW: Duration = Duration::from_mins(15);
const MAX_JOBS_NAMED: usize = 3;
const MAX_DEPARTURES_KEPT: usize = 8;

pub(super) type ReportedGaps = OrdMap<(JobKey, NodeId), ReportedGap>;

pub(super) fn find(state: &RegionState, old: &Cluster, new: &Analysis, reported: &mut ReportedGaps, found: &mut Found) {
    note_departures(old, new.cluster(), reported, found);
    for (key @ (job, node), gap) in &reported.clone() {
        let latest = ending(state, new, job, node, gap).map(|latest| match gap.ending.clone() {
            Some((first, at)) if first == latest => (first, at),
            // What made the job start is known best at that moment.
            Some((first @ GapEnding::Started(_), at)) if matches!(latest, GapEnding::Started(_)) => (first, at),
            _ => (latest, state.now),
        });
        match latest {
            Some((ending, ended_at)) if !found.is_exact || state.now.since(ended_at) >= time_to_last(gap, &ending) => {
                let detail = Detail::GapClosed { opened_at: gap.opened_at, since: gap.since, ended_at, ending };
                found.push(Some(job), Some(&gap.node_name), detail);
                reported.remove(key);
            }
            ending if ending != gap.ending => drop(reported.insert(key.clone(), ReportedGap { ending, ..gap.clone() })),
            _ => {}
        }
    }
}

/// How long an ending must last before it is believed.
fn time_to_last(gap: &ReportedGap, ending: &GapEnding) -> Duration {
    let has_failed = [ReasonKind::Failed, ReasonKind::Pending].iter().any(|kind| gap.reasons.contains(kind));
    match ending {
        // In a crash loop, the job runs for a moment after each restart.
        GapEnding::Started(_) if has_failed => SETTLE_TIME,
        // The fence of another process's run can be lifted again before its journal arrives.
        GapEnding::NodeUnavailable(SchedulingStatus::Ineligible) => SETTLE_TIME,
        _ => Duration::ZERO,
    }
}

pub(super) fn is_enough(size: Resources, short: Resources) -> bool {
    size.cpu >= short.cpu && size.memory >= short.memory && size.disk >= short.disk
}

/// The first jobs that each have as much as the node lacked. If none has, the largest.
pub(super) fn decisive<T>(mut jobs: Vec<T>, size_of: impl Fn(&T) -> Resources, short: Resources) -> Vec<T> {
    let is_decisive = |job: &T| is_enough(size_of(job), short);
    if jobs.iter().any(is_decisive) {
        jobs.retain(is_decisive);
    } else {
        jobs.sort_by_key(|job| Reverse(size_of(job).memory));
    }
    jobs.truncate(MAX_JOBS_NAMED);
    jobs
}

fn note_departures(old: &Cluster, new: &Cluster, reported: &mut ReportedGaps, found: &Found) {
    if reported.is_empty() {
        return;
    }
    let Found { at, is_exact, .. } = *found;
    let ended = new.changed_allocs(old).filter_map(|(before, after)| {
        before.filter(|before| before.holds_resources() && after.is_none_or(|after| !after.holds_resources()))
    });
    let by_node = ended.into_group_map_by(|alloc| &alloc.node);
    let affected = reported.iter().filter(|((_, node), gap)| gap.shortfall.is_some() && by_node.contains_key(node));
    for key in affected.map(|(key, _)| key.clone()).collect_vec() {
        let Some(ReportedGap { departures, .. }) = reported.get_mut(&key) else { continue };
        departures.retain(|departure| at.since(departure.at) <= FIX_WINDOW);
        for alloc in by_node[&key.1].iter().filter(|alloc| alloc.key != key.0) {
            let earlier = departures.extract_if(.., |departure| departure.job == alloc.key);
            let size = earlier.fold(alloc.size, |sum, departure| sum + departure.size);
            departures.push(Departure { job: alloc.key.clone(), size, at, is_exact });
        }
        departures.sort_by_key(|departure| Reverse(departure.size.memory));
        departures.truncate(MAX_DEPARTURES_KEPT);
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
        gap.shortfall.is_some()
            && (!run.is_over() || is_recent(run.since))
            && moves_off.any(|record| record.was_attempted())
    };
    let run = state.runs.values().map(|run| &**run).rfind(has_freed_capacity);
    let departures = gap.departures.iter().filter(|departure| is_recent(departure.at)).cloned();
    GapFix {
        run: run.map(|run| (run.id.clone(), run.owner.clone())),
        evaluated_by: state.evaluated_by.get(&job.key).filter(|(_, at)| is_recent(*at)).map(|(by, _)| by.clone()),
        new_version: Some(job.version)
            .filter(|version| *version != gap.job_version && job.submitted_at.is_some_and(is_recent)),
        departures: decisive(departures.collect(), |departure| departure.size, gap.shortfall.unwrap_or_default()),
    }
}
