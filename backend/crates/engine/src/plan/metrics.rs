//! Measures a cluster for each goal, so that its state before and after a plan can be compared.

use std::collections::HashMap;

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::model::JobKind;
use plimsoll_shared::domain::{CoverageState, Goal, Method, Objective, PlanMetrics};
use plimsoll_shared::ids::NodeId;

use super::goals;
use super::options::{MoveLimits, PlanOptions};
use super::state::SearchState;

/// Measures the nodes and jobs in an objective's scope as they are now.
pub fn measure(analysis: &Analysis, objective: &Objective) -> PlanMetrics {
    let options = options_to_measure(objective);
    plan_metrics(&goals::search_state(analysis, &options))
}

/// The total imbalance of the nodes in an objective's scope. The number is only meaningful in comparisons.
pub fn total_imbalance(analysis: &Analysis, objective: &Objective) -> i64 {
    let options = options_to_measure(objective);
    goals::search_state(analysis, &options).total_imbalance()
}

/// No metric depends on the method, and checking every job for `start-first` is slow.
fn options_to_measure(objective: &Objective) -> PlanOptions {
    PlanOptions { method: Method::StopFirst, ..PlanOptions::for_objective(objective, &MoveLimits::default()) }
}

/// Numbers each set of comparable nodes, and returns the number for each node. Balance is measured within a set.
pub fn comparable_node_sets(analysis: &Analysis) -> HashMap<NodeId, usize> {
    let options = PlanOptions { goals: Some([Goal::Balance].into()), ..PlanOptions::default() };
    let state = goals::search_state(analysis, &options);
    state.nodes().filter_map(|node| Some((state.node_id(node), state.load_ranges.of(node)?.set_index))).collect()
}

pub fn plan_metrics(state: &SearchState) -> PlanMetrics {
    let covered = count_system_job_nodes(state, CoverageState::Covered);
    let stacking = state.service_groups().map(|group| state.stacking(group)).collect_vec();
    let imbalanced = state.nodes().filter(|node| state[*node].in_scope && state.imbalance(*node) > 0);
    PlanMetrics {
        covered,
        expected: covered + count_system_job_nodes(state, CoverageState::Missing),
        blocked: state.has_goal(Goal::Unblock).then(|| count_blocked_allocs(state)),
        stacked: stacking.iter().map(|group| group.stacked).sum(),
        off_spread: stacking.iter().map(|group| group.off_spread).sum(),
        drifted: state.drifted_allocs_in_scope().count(),
        outside_tolerance: state.has_goal(Goal::Balance).then(|| imbalanced.count()),
        deviation: state.has_goal(Goal::Balance).then(|| max_deviation(state)),
        empty_nodes: state.has_goal(Goal::Pack).then(|| state.idle_nodes().count()),
    }
}

/// Counts the nodes in scope with this coverage, once for each system job in scope.
fn count_system_job_nodes(state: &SearchState, coverage_state: CoverageState) -> usize {
    let scope = &state.objective.scope;
    let jobs = state.analysis.system_jobs().filter(|(job, _)| scope.includes_job(&job.key));
    let nodes = jobs.flat_map(|(_, coverage)| coverage.nodes(coverage_state).keys());
    nodes.filter(|id| state.analysis.cluster().nodes.get(*id).is_some_and(|node| node.is_in(scope))).count()
}

fn count_blocked_allocs(state: &SearchState) -> usize {
    let cluster = state.analysis.cluster();
    let services = cluster.blocked_jobs().filter(|job| job.kind == JobKind::Service);
    let in_scope = services.filter(|job| state.objective.scope.includes_job(&job.key));
    in_scope.flat_map(|job| job.active_groups().map(move |group| cluster.unplaced_count(job, group))).sum()
}

/// How far the furthest node in scope is from its average, in percentage points with one decimal.
fn max_deviation(state: &SearchState) -> f64 {
    let nodes = state.nodes().filter(|node| state[*node].in_scope);
    let deviations =
        nodes.filter_map(|node| Some(state.load_ranges.of(node)?.deviation(state[node].allocated))).flatten();
    (deviations.map(f64::abs).fold(0.0, f64::max) * 1e3).round() / 10.0
}
