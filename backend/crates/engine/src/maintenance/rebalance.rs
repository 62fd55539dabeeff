//! The rebalance that closes a rolling maintenance. The last node comes back empty, and Nomad would never refill it.

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::model::Node;
use plimsoll_shared::domain::{Consent, Goal, MaintenanceStage, Method, Scope};
use plimsoll_shared::ids::RunId;
use plimsoll_shared::time::Timestamp;

use super::{Action, Event, Maintenance, Reading, Reason};
use crate::plan::{PlanOptions, make_plan};

impl Maintenance {
    pub(super) fn rebalance(&mut self, reading: &Reading) -> Action {
        let is_wanted = self.is_rolling() && self.options().rebalance && !self.done.is_empty();
        let plan = is_wanted.then(|| make_plan(reading.analysis, &self.rebalance_options(reading)).ok()).flatten();
        match plan.filter(|plan| !plan.moves.is_empty()) {
            Some(plan) => self.start_run(plan, reading),
            None => self.end(None, None, reading.now),
        }
    }

    pub(super) fn on_rebalance_ended(&mut self, run: &RunId, allocs: usize, problem: Option<Reason>, now: Timestamp) {
        self.record_event(now, Event::Rebalanced { run: run.clone(), allocs });
        self.end(Some(run.clone()), problem, now);
    }

    /// Nobody has seen these moves, so they take no downtime and nothing that was accepted by name. With `start-first`,
    /// none stops first.
    fn rebalance_options(&self, reading: &Reading) -> PlanOptions {
        let cluster = reading.analysis.cluster();
        let nodes = self
            .nodes_in(MaintenanceStage::Done)
            .filter_map(|id| cluster.nodes.get(&id).map(|node| &**node))
            .collect_vec();
        let pool = nodes.iter().map(|node| &node.pool).all_equal_value().ok();
        let method = self.options().method;
        let required = (method == Method::StartFirst).then_some(method);
        let defaults = PlanOptions::default();
        PlanOptions {
            // Balance is not a default under binpack, but there too the last node comes back empty.
            goals: Some(Goal::SELECTABLE.into_iter().filter(|goal| *goal != Goal::Pack).collect()),
            scope: pool.map_or_else(Scope::default, |pool| Scope::pool(pool)),
            tolerance: refill_tolerance(reading.analysis, &nodes),
            max_moves: defaults.max_moves.max(2 * self.most_allocs_in_a_round),
            method,
            accept: self.options().accept.iter().copied().filter(|risk| *risk != Consent::Downtime).collect(),
            only: cluster.allocs().map(|alloc| (alloc.id.clone(), required)).collect(),
            limits: reading.limits.clone(),
            ..defaults
        }
    }
}

/// A tenth of the nodes' average load, in percentage points. With a fixed tolerance, an empty node would count as
/// balanced in a lightly loaded cluster.
pub fn refill_tolerance(analysis: &Analysis, nodes: &[&Node]) -> f64 {
    let tenths_of_a_point = average_load(analysis, nodes).round();
    (tenths_of_a_point / 10.0).clamp(*PlanOptions::TOLERANCE_RANGE.start(), PlanOptions::default().tolerance)
}

/// Whether a node's load is further below that of its pool than the tolerance of a refill allows.
pub fn needs_refill(analysis: &Analysis, node: &Node, pool: &[&Node]) -> bool {
    average_load(analysis, &[node]) + refill_tolerance(analysis, pool) < average_load(analysis, pool)
}

/// In percent of each node's CPU or memory, whichever is fuller.
fn average_load(analysis: &Analysis, nodes: &[&Node]) -> f64 {
    let load = |node: &&Node| {
        let (allocated, capacity) = (analysis.load(&node.id).allocated(), node.allocatable());
        let share = |used: i64, total: i64| used as f64 / total.max(1) as f64;
        share(allocated.cpu, capacity.cpu).max(share(allocated.memory, capacity.memory))
    };
    100.0 * nodes.iter().map(load).sum::<f64>() / nodes.len().max(1) as f64
}
