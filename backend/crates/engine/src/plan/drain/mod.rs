//! Forecasts what draining some nodes would do to their allocations, and to allocations on other nodes.

mod blocked;
mod delays;
mod replacement_version;
mod trials;

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::model::{Alloc, AllocStatus, Cluster, Deployment, DeploymentStatus, Job, JobKind, Node};
use plimsoll_shared::ids::NodeId;

use self::blocked::WaitingAllocs;
pub use self::delays::DrainDelay;
use self::trials::TrialSummary;
use super::cancellation::Cancellation;
use super::goals;
use super::options::PlanOptions;
use super::scheduler_model::Trial;
use super::search::simulate;
use super::state::{AllocIx, NodeIx, SearchState};

/// How many times a drain is simulated at most.
pub(super) const MAX_TRIALS: usize = 1_000;

pub struct DrainForecast {
    /// The allocations on the drained nodes, those that their replacements would preempt, and those at risk of that.
    pub allocs: Vec<AllocForecast>,
    /// One allocation of each service group that would have no working allocation, briefly or permanently.
    pub downtime: Vec<Arc<Alloc>>,
    /// One allocation of each service group that stays up in a drain, but goes down if the nodes are lost.
    pub downtime_if_lost: Vec<Arc<Alloc>>,
    /// The cluster afterwards: the nodes are draining and empty, and the replacements are on their new nodes.
    pub after: Analysis,
}

/// What most likely happens to one allocation.
pub struct AllocForecast {
    pub alloc: Arc<Alloc>,
    pub outcome: AllocOutcome,
    /// The allocation whose replacement preempts this one.
    pub preempted_by: Option<Arc<Alloc>>,
    /// The group does worse if Nomad happens to use another order or other nodes.
    pub at_risk: bool,
    /// Why the drain waits for this allocation until the deadline.
    pub delay: Option<DrainDelay>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AllocOutcome {
    Moves(NodeId),
    /// The allocation is not on a drained node, and is only at risk of being preempted.
    Stays,
    NoNode,
    /// A batch allocation that is stopped at the deadline and never replaced.
    Killed,
    /// The job's deployment stops Nomad from placing a replacement.
    NotReplaced,
    /// A canary that is stopped together with every old allocation of its group. Nomad replaces only those,
    /// and the drain causes no further evaluation that would place the canary.
    CanaryDropped,
    /// The replacement would run this job version, whose deployment failed.
    FailedVersion(u64),
    /// The replacement would run this job version, which has a failing allocation.
    FailingVersion(u64),
    /// The replacement would run this job version, which has not had a healthy allocation yet.
    UnprovenVersion(u64),
    /// The replacement would only fit on a node where some constraint could not be checked.
    UnknownFit,
    /// The job version of the replacement is not known.
    UnknownVersion,
}

impl AllocOutcome {
    /// Whether a service allocation ends up without a working replacement.
    pub fn is_loss(&self) -> bool {
        matches!(
            self,
            Self::NoNode | Self::NotReplaced | Self::CanaryDropped | Self::FailedVersion(_) | Self::FailingVersion(_)
        )
    }
}

/// Forecasts a drain of `nodes`. Nodes that are already draining are included, as their allocations need capacity too.
pub fn forecast_drain(analysis: &Analysis, nodes: &BTreeSet<NodeId>, cancellation: &Cancellation) -> DrainForecast {
    forecast_in_trials(analysis, nodes, MAX_TRIALS, cancellation)
}

pub(super) fn forecast_in_trials(
    analysis: &Analysis,
    nodes: &BTreeSet<NodeId>,
    max_trials: usize,
    cancellation: &Cancellation,
) -> DrainForecast {
    let drained = analysis.edit(|cluster| {
        for node in nodes.iter().filter_map(|id| analysis.cluster().nodes.get(id)) {
            cluster.put_node(Node { draining: true, eligible: false, ..Node::clone(node) });
        }
    });
    let options =
        PlanOptions { goals: Some(BTreeSet::new()), cancellation: cancellation.clone(), ..PlanOptions::default() };
    let cluster = drained.cluster();
    let a_drained_node = cluster.nodes.values().find(|node| node.draining);
    let missing = a_drained_node.map(|node| blocked::missing_allocs(cluster, node)).unwrap_or_default();
    let with_missing = drained.edit(|cluster| missing.into_iter().for_each(|alloc| cluster.put_alloc(alloc)));
    let mut state = goals::search_state(&with_missing, &options);

    let on_draining = state.nodes().filter(|node| state[*node].node.draining).flat_map(|node| state[node].allocs());
    let (system, others): (Vec<_>, Vec<_>) =
        on_draining.partition(|alloc| state.job_of(*alloc).kind == JobKind::System);
    let (displaced, missing): (Vec<_>, Vec<_>) =
        others.into_iter().partition(|alloc| cluster.alloc(&state[*alloc].alloc.id).is_some());
    missing.iter().for_each(|alloc| state.put(*alloc, None));
    let missing = blocked::blocked_now(&mut state, missing);
    displaced.iter().for_each(|alloc| state.put(*alloc, None));
    let summary = simulate_replacements(cluster, &mut state, &displaced, missing, max_trials);
    summary.likeliest.placements.iter().for_each(|(alloc, node)| state.put(*alloc, *node));

    let mut after = cluster.clone();
    let leaving = displaced.iter().chain(summary.likeliest.preemptions.keys()).unique().copied().collect_vec();
    // An allocation with a volume stays until it is replaced, because its claim and its index are read from it.
    let without_volume =
        leaving.iter().copied().filter(|alloc| state.group_of(*alloc).request.group.volumes.is_empty());
    without_volume.chain(system).for_each(|alloc| after.remove_alloc(&state[alloc].alloc.id));

    // A preempted allocation with a volume must be removed before the one that preempts it is placed.
    let lowest_priority_first = leaving.into_iter().sorted_by_key(|alloc| state.job_of(*alloc).priority);
    let mut allocs = Vec::new();
    for alloc in lowest_priority_first {
        let mut forecast = replace(cluster, &state, &summary.likeliest, alloc, &mut after);
        forecast.at_risk = matches!(forecast.outcome, AllocOutcome::Moves(_)) && summary.at_risk.contains(&alloc);
        allocs.push(forecast);
    }
    for alloc in summary.at_risk.iter().filter(|alloc| !summary.likeliest.placements.contains_key(alloc)) {
        allocs.push(AllocForecast { at_risk: true, ..simple_forecast(&state[*alloc].alloc, AllocOutcome::Stays) });
    }
    let drained_allocs =
        cluster.nodes.values().filter(|node| node.draining).flat_map(|node| cluster.allocs_on(&node.id));
    let of_unknown_jobs = drained_allocs.filter(|alloc| alloc.is_live() && !cluster.jobs.contains_key(&alloc.key));
    allocs.extend(of_unknown_jobs.map(|alloc| simple_forecast(alloc, AllocOutcome::UnknownVersion)));
    mark_single_attempts(cluster, &mut allocs);
    let [downtime, downtime_if_lost] = delays::set_delays_and_find_downtime(cluster, &mut allocs);
    DrainForecast { allocs, downtime, downtime_if_lost, after: drained.advance(after) }
}

/// Runs the trials for those of the displaced allocations that Nomad would try to replace.
fn simulate_replacements(
    cluster: &Cluster,
    state: &mut SearchState,
    displaced: &[AllocIx],
    missing: Vec<AllocIx>,
    max_trials: usize,
) -> TrialSummary {
    let mut to_place = Vec::new();
    let mut of_failed_version = Vec::new();
    let mut behind_canary = Vec::new();
    for &alloc in displaced {
        match outcome_regardless_of_capacity(cluster, &state[alloc].alloc) {
            None => to_place.push(alloc),
            Some(AllocOutcome::FailedVersion(_)) => of_failed_version.push(alloc),
            Some(AllocOutcome::NotReplaced) => behind_canary.push(alloc),
            Some(_) => {}
        }
    }
    // Nomad places a failed version like any other, so it takes up capacity.
    to_place.extend(of_failed_version);
    trials::summarize_trials(state, &to_place, &WaitingAllocs { missing, behind_canary }, max_trials)
}

/// Replaces one allocation in `after` as the trial did, if the full placement check agrees, and returns the outcome.
fn replace(
    cluster: &Cluster,
    state: &SearchState,
    trial: &Trial,
    index: AllocIx,
    after: &mut Cluster,
) -> AllocForecast {
    let alloc = &state[index].alloc;
    let location = state[index].location;
    let preempted_by = trial.preemptions.get(&index).map(|preemptor| state[*preemptor].alloc.clone());
    let replacement = location.and_then(|node| simulate::replacement_on(after, alloc, state[node].node));
    let might_fit_on = |node: NodeIx| {
        state[node].schedulable && node != state[index].source && state.nomad_might_place(index, node).is_some()
    };
    let outcome = match &replacement {
        Some(new) => replacement_version::version_outcome(cluster, alloc)
            .unwrap_or_else(|| AllocOutcome::Moves(new.node.clone())),
        None if preempted_by.is_some() && !cluster.is_placed_again(alloc) => AllocOutcome::NotReplaced,
        None if !cluster.is_service_or_batch(alloc) => AllocOutcome::NoNode,
        None if location.is_some() || state.nodes().any(might_fit_on) => AllocOutcome::UnknownFit,
        None => AllocOutcome::NoNode,
    };
    match replacement {
        Some(new) => after.put_alloc(new),
        None => after.edit_alloc(&alloc.id, |alloc| {
            alloc.desired_run = false;
            alloc.status = AllocStatus::Complete;
        }),
    }
    let is_drained = state.source_of(index).node.draining;
    let outcome = outcome_regardless_of_capacity(cluster, alloc).filter(|_| is_drained).unwrap_or(outcome);
    AllocForecast { preempted_by, ..simple_forecast(alloc, outcome) }
}

fn simple_forecast(alloc: &Arc<Alloc>, outcome: AllocOutcome) -> AllocForecast {
    AllocForecast { alloc: alloc.clone(), outcome, preempted_by: None, at_risk: false, delay: None }
}

/// The outcome for a drained allocation, if it is the same however much capacity is free.
fn outcome_regardless_of_capacity(cluster: &Cluster, alloc: &Alloc) -> Option<AllocOutcome> {
    let job = cluster.jobs.get(&alloc.key)?;
    match job.kind {
        JobKind::Service => {}
        JobKind::Batch if !cluster.region_info.oldest_release().drains_kill_batch_allocs() => return None,
        _ => return Some(AllocOutcome::Killed),
    }
    let Some(replacement) = cluster.replacement_job(alloc) else { return Some(AllocOutcome::UnknownVersion) };
    let deployment = cluster.unfinished_deployment(job);
    let is_running = deployment.is_some_and(Deployment::is_running);
    if cluster.awaits_promotion(job, &alloc.group) {
        // While an old allocation stays, Nomad places a missing canary first. If that fails, it skips the group.
        let fails_first =
            || is_running && cluster.is_blocked(&job.key) && !all_old_leave_at_once(cluster, job, &alloc.group);
        if (alloc.canary && !is_running) || (!alloc.canary && fails_first()) {
            return Some(AllocOutcome::NotReplaced);
        }
        if alloc.canary && all_old_leave_at_once(cluster, job, &alloc.group) {
            return Some(AllocOutcome::CanaryDropped);
        }
    }
    let is_update = replacement.version == job.version && alloc.job_version.is_some_and(|own| own != job.version);
    let is_under_way = || cluster.is_blocked(&job.key) || cluster.has_pending_evaluation(&job.key);
    // Nomad garbage-collects a failed deployment after an hour, and leaves the old allocations running.
    let has_failed = deployment.map_or(!is_under_way(), |deployment| deployment.status == DeploymentStatus::Failed);
    (is_update && has_failed).then_some(AllocOutcome::FailedVersion(job.version))
}

/// Whether the drain's first batch holds all of the group's old allocations, and the canaries on the drained nodes
/// too. Each canary makes the batch one larger.
fn all_old_leave_at_once(cluster: &Cluster, job: &Job, group: &str) -> bool {
    let live = cluster.allocs_of_group(&job.key, group).filter(|alloc| alloc.is_live()).collect_vec();
    let is_drained = |alloc: &Alloc| cluster.nodes.get(&alloc.node).is_some_and(|node| node.draining);
    let staying = live.iter().filter(|alloc| !is_drained(alloc)).collect_vec();
    let canaries = live.iter().filter(|alloc| alloc.canary).count();
    let batch = job.group(group).map_or(0, |group| group.max_parallel().saturating_add(canaries));
    staying.iter().all(|alloc| alloc.canary) && live.len() - staying.len() <= batch
}

/// Marks allocations as at risk if Nomad gets only one attempt to replace them, as when a deployment suspends
/// placements. The attempt can fail for a temporary reason that the trials do not model: a canary and an old
/// allocation in one evaluation, or a preempted allocation that has not stopped yet.
fn mark_single_attempts(cluster: &Cluster, forecasts: &mut [AllocForecast]) {
    let group_of = |forecast: &AllocForecast| (forecast.alloc.key.clone(), forecast.alloc.group.clone());
    let groups_with = |test: fn(&AllocForecast) -> bool| -> HashSet<_> {
        forecasts
            .iter()
            .filter(|forecast| forecast.outcome != AllocOutcome::Stays && test(forecast))
            .map(group_of)
            .collect()
    };
    let old_leaves = groups_with(|forecast| !forecast.alloc.canary);
    let canary_may_fail = groups_with(|forecast| {
        forecast.alloc.canary
            && (forecast.at_risk
                || forecast.preempted_by.is_some()
                || matches!(forecast.outcome, AllocOutcome::NoNode | AllocOutcome::UnknownFit))
    });
    let preemptors: HashSet<_> =
        forecasts.iter().filter_map(|forecast| Some(forecast.preempted_by.as_ref()?.id.clone())).collect();
    for forecast in forecasts.iter_mut().filter(|forecast| matches!(forecast.outcome, AllocOutcome::Moves(_))) {
        // A canary and an old allocation of its group are then replaced in the same evaluation.
        let groups_of_other_kind = if forecast.alloc.canary { &old_leaves } else { &canary_may_fail };
        let is_mixed = groups_of_other_kind.contains(&group_of(forecast));
        let another_preempts = preemptors.iter().any(|preemptor| *preemptor != forecast.alloc.id);
        let has_one_attempt = !cluster.is_placed_again(&forecast.alloc);
        forecast.at_risk |= is_mixed || (has_one_attempt && another_preempts);
    }
}
