//! Detects what is wrong with a cluster, and why, as typed data. The `present` crate turns it into sentences.

mod absence;
mod blocked;
mod failing;
mod gaps;
mod hot_nodes;
mod outages;
mod root_cause;
mod usage;

use std::cell::LazyCell;
use std::sync::Arc;

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::model::{Algorithm, Alloc, Job, Node, NodeEventKind, NodeStatus};
use plimsoll_cluster::scheduler_config;
use plimsoll_shared::domain::{CoverageState, SchedulingStatus, Setting};
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::time::Timestamp;

pub use self::absence::{Absence, AbsenceKind, SavedRecords};
pub use self::blocked::{
    BlockedAction, BlockedCause, BlockedJobDiagnosis, Fragmentation, UnblockingMoves, blocked_jobs,
};
pub use self::failing::{AllocFailure, DegradedService, degraded_services};
pub use self::gaps::{CoverageGap, GapSet, PreemptionOpportunity, failed_sysbatch, skipped_nodes};
pub use self::hot_nodes::{SaturatedHost, host_probes_due, saturated_hosts};
pub use self::outages::{Outage, service_outages};
use self::root_cause::CauseFinder;
pub use self::root_cause::{ImbalanceCause, MoveCause};
pub use self::usage::{SuspectReading, probes_due, suspect_readings};
use crate::maintenance::Maintenance;
use crate::plan::{
    DetectedProblems, DriftedAlloc, ImbalancedNodes, IneffectiveSpread, MoveLimits, NoHeadroom, OffSpread, Outlier,
    SingleDatacenterGroup, StackedGroup, detect_problems,
};
use crate::state::RegionState;

/// A problem that has been detected but not yet put into words. Every list is non-empty and sorted worst first.
pub enum RawFinding<'a> {
    DegradedServices(Vec<DegradedService<'a>>),
    /// The jobs that an interrupted start-first move has left pinned.
    LeftoverPins(Vec<&'a JobKey>),
    Gaps(GapSet<'a>),
    /// The nodes on which the newest launch of a sysbatch job has failed, or has no capacity.
    FailedSysbatch(GapSet<'a>),
    /// System jobs whose datacenters, pool or constraints exclude every node.
    NoMatchingNode(Vec<&'a Job>),
    Preemption(Vec<PreemptionOpportunity<'a>>),
    /// Stacked groups, and why the other nodes were absent when the worst group was placed, if they all were.
    Stacking(Vec<StackedGroup>, Option<AbsenceKind>),
    /// A set of unevenly loaded nodes, and the outliers that explain it, each with its cause.
    Imbalance(ImbalancedNodes, Vec<(Outlier, ImbalanceCause)>),
    InOneDatacenter(Vec<SingleDatacenterGroup>),
    GroupsNotSpread(Vec<IneffectiveSpread>),
    Drifted(Vec<DriftedAlloc>),
    OffAffinity(Vec<DriftedAlloc>),
    OffSpread(Vec<OffSpread>),
    Blocked(Vec<BlockedJobDiagnosis<'a>>),
    Headroom(NoHeadroom),
    /// Ineligible nodes that run only system jobs, each with the time it became ineligible, if its events have that.
    IdleNodes(Vec<(&'a Node, Option<Timestamp>)>),
    /// The nodes that are in maintenance, and the maintenances that have not ended. One of the lists may be empty.
    Maintenance(Vec<&'a Node>, Vec<&'a Maintenance>),
    SchedulerPaused,
    PoolOverrides(Vec<(&'a str, Algorithm)>),
    UnsupportedSettings(Vec<(Setting, String)>),
    SuspectReadings(Vec<SuspectReading<'a>>),
    HotNodes(Vec<SaturatedHost<'a>>),
}

/// The findings that are cheap enough to compute after every change. `is_visible` selects the jobs that may be named.
/// If the cluster state is incomplete, findings that depend on free capacity are left out.
pub fn quick_findings<'a>(
    state: &'a RegionState,
    analysis: &'a Analysis,
    is_visible: &dyn Fn(&JobKey) -> bool,
) -> Vec<RawFinding<'a>> {
    let cluster = analysis.cluster();
    let gaps = gaps::group_by_cause(state, analysis, is_visible);
    let opportunities =
        if cluster.is_complete() { gaps::preemption_opportunities(analysis, &gaps) } else { Vec::new() };
    let unmatched = analysis.system_jobs().filter(|(job, coverage)| {
        is_visible(&job.key)
            && coverage.count(CoverageState::Excluded) == cluster.nodes.len()
            && !cluster.nodes.is_empty()
    });
    let hot = saturated_hosts(analysis, &state.readings).into_iter().filter(|host| host.is_hot);
    let lists = [
        finding_if_any(hot.collect(), RawFinding::HotNodes),
        cluster.is_scheduler_paused().then_some(RawFinding::SchedulerPaused),
        finding_if_any(state.leftover_pins.iter().filter(|job| is_visible(job)).collect(), RawFinding::LeftoverPins),
        finding_if_any(unmatched.map(|(job, _)| job).collect(), RawFinding::NoMatchingNode),
        failed_sysbatch(state, analysis, is_visible).map(RawFinding::FailedSysbatch),
        finding_if_any(opportunities, RawFinding::Preemption),
        maintenance_finding(state, analysis),
        finding_if_any(idle_nodes(analysis), RawFinding::IdleNodes),
        finding_if_any(cluster.region_info.overriding_pools().collect(), RawFinding::PoolOverrides),
        finding_if_any(unsupported_settings(analysis), RawFinding::UnsupportedSettings),
        finding_if_any(suspect_readings(analysis, &state.readings, is_visible), RawFinding::SuspectReadings),
    ];
    gaps.into_iter().map(RawFinding::Gaps).chain(lists.into_iter().flatten()).collect()
}

/// The findings that require a pass over every allocation.
pub fn expensive_findings<'a>(
    state: &'a RegionState,
    analysis: &'a Analysis,
    is_visible: &dyn Fn(&JobKey) -> bool,
    limits: &MoveLimits,
) -> Vec<RawFinding<'a>> {
    let cluster = analysis.cluster();
    let cause_finder = LazyCell::new(|| CauseFinder::new(state, cluster));
    let DetectedProblems {
        mut stacks,
        mut in_one_datacenter,
        mut ineffective_spreads,
        mut drifted,
        mut off_affinity,
        mut off_spread,
        imbalanced,
        no_headroom,
    } = if cluster.is_complete() { detect_problems(analysis, limits) } else { DetectedProblems::default() };
    stacks.retain(|stack| is_visible(&stack.newest.key));
    in_one_datacenter.retain(|group| is_visible(&group.job));
    ineffective_spreads.retain(|spread| is_visible(&spread.job));
    drifted.retain(|drifted| is_visible(&drifted.alloc.key));
    off_affinity.retain(|drifted| is_visible(&drifted.alloc.key));
    off_spread.retain(|group| is_visible(&group.job));

    let lists = [
        finding_if_any(degraded_services(cluster, state.now, is_visible), RawFinding::DegradedServices),
        finding_if_any(blocked::diagnose_blocked_jobs(analysis, limits, is_visible), RawFinding::Blocked),
        stacks.first().map(|worst| cause_finder.stacking_cause(worst)).map(|why| RawFinding::Stacking(stacks, why)),
        finding_if_any(in_one_datacenter, RawFinding::InOneDatacenter),
        finding_if_any(ineffective_spreads, RawFinding::GroupsNotSpread),
        finding_if_any(drifted, RawFinding::Drifted),
        finding_if_any(off_affinity, RawFinding::OffAffinity),
        finding_if_any(off_spread, RawFinding::OffSpread),
    ];
    let imbalances = imbalanced.into_iter().map(|imbalanced| {
        let causes = cause_finder.imbalance_causes(&imbalanced);
        RawFinding::Imbalance(imbalanced, causes)
    });
    lists.into_iter().flatten().chain(imbalances).chain(no_headroom.into_iter().map(RawFinding::Headroom)).collect()
}

fn finding_if_any<'a, T>(cases: Vec<T>, finding: fn(Vec<T>) -> RawFinding<'a>) -> Option<RawFinding<'a>> {
    (!cases.is_empty()).then(|| finding(cases))
}

fn maintenance_finding<'a>(state: &'a RegionState, analysis: &'a Analysis) -> Option<RawFinding<'a>> {
    let cluster = analysis.cluster();
    let nodes = cluster.nodes.values().map(|node| &**node).filter(|node| cluster.is_in_maintenance(node));
    // A node that was drained in order to be removed stays listed until Nomad garbage-collects it.
    let is_named = |node: &Node| {
        state.unfinished_maintenances().flat_map(Maintenance::stages).any(|(named, _)| named.id == node.id)
    };
    let nodes = nodes.filter(|node| node.status != NodeStatus::Down || is_named(node));
    let nodes = nodes.sorted_by_key(|node| &node.name).collect_vec();
    let unfinished = state.unfinished_maintenances().collect_vec();
    (!nodes.is_empty() || !unfinished.is_empty()).then_some(RawFinding::Maintenance(nodes, unfinished))
}

/// The ineligible nodes that run only system jobs. The one that has been ineligible longest comes first.
fn idle_nodes(analysis: &Analysis) -> Vec<(&Node, Option<Timestamp>)> {
    let cluster = analysis.cluster();
    let is_service_or_batch = |alloc: &Arc<Alloc>| cluster.is_service_or_batch(alloc);
    let ineligible = cluster
        .nodes
        .values()
        .filter(|node| cluster.is_complete() && cluster.scheduling_status(node) == SchedulingStatus::Ineligible)
        .filter(|node| !cluster.is_in_maintenance(node));
    let idle = ineligible.filter(|node| !analysis.load(&node.id).allocs().any(is_service_or_batch)).map(|node| {
        let last_change = node.events.iter().rfind(|event| event.kind != NodeEventKind::Other);
        (&**node, last_change.filter(|event| event.kind != NodeEventKind::Eligible).map(|event| event.at))
    });
    idle.sorted_by_key(|(node, since)| (*since, &node.name)).collect()
}

/// The settings that some server is too old for. The algorithm is always checked, since an old server ignores it
/// silently. Other settings are checked only if they are on.
fn unsupported_settings(analysis: &Analysis) -> Vec<(Setting, String)> {
    let region_info = &analysis.cluster().region_info;
    let is_on =
        |setting: &Setting| region_info.scheduler.is_some_and(|config| config.value(*setting) == Setting::on_off(true));
    let relevant = Setting::all().filter(|setting| *setting == Setting::Algorithm || is_on(setting));
    relevant
        .filter_map(|setting| Some((setting, scheduler_config::unsupported_reason(region_info, setting)?)))
        .collect()
}
