//! Checks a start-first plan for balance on a large cluster with the reference model. The planner's benchmark uses it
//! too.

use itertools::Itertools;
use plimsoll_cluster::fixtures::{ClusterHistory, ClusterSpec};
use plimsoll_cluster::model::Cluster;
use plimsoll_engine::plan::PlanOptions;
use plimsoll_present::fixtures::options_for_goals;
use plimsoll_shared::domain::{Goal, Method, Plan};

use crate::reference_model::{ReferenceModel, is_movable, size};

/// The nodes that a plan leaves out of range.
#[derive(Debug, PartialEq, Eq)]
pub struct NodesLeft {
    /// The allocations that may not move are enough to put these nodes above the range, so no plan can fix them.
    pub impossible: usize,
    pub unexplained: usize,
}

pub fn large_cluster(history: ClusterHistory, nodes: usize, seed: u64) -> Cluster {
    ClusterSpec { history, nodes, allocs: 20 * nodes, system_jobs: 0, load: 0.55, seed }.build()
}

pub fn full_balance(method: Method) -> PlanOptions {
    PlanOptions { method, max_moves: usize::MAX, ..options_for_goals(&[Goal::Balance]) }
}

/// Replays the plan, and panics if it breaks a rule or misreports its result.
pub fn nodes_left(cluster: &Cluster, plan: &Plan) -> NodesLeft {
    let mut model = ReferenceModel::of(cluster);
    for step in plan.moves.chunk_by(|a, b| a.pin == b.pin) {
        if step[0].method == Method::StartFirst {
            model.check_pin(step).unwrap();
        }
        for planned in step {
            let (alloc, to) = model.find(planned);
            assert!(model.allows(alloc, to), "{} may not go to {}", planned.label(), planned.to);
            model.apply_move(alloc, to);
        }
    }
    let tolerance = plan.objective.tolerance + 1e-6;
    let deviations = model.deviations();
    let outside = deviations.iter().positions(|node| node.iter().any(|points| points.abs() > tolerance)).collect_vec();
    assert_eq!(Some(outside.len()), plan.after.outside_tolerance);
    // Moves do not change the average, so this holds for every plan.
    let mean = model.mean();
    let is_impossible = |node: usize| {
        let fixed = || model.allocs.iter().filter(|alloc| alloc.source == node && !is_movable(alloc.job));
        (0..2).any(|resource| {
            let load: i64 = fixed().map(|alloc| size(alloc.job)[resource]).sum();
            100.0 * (load as f64 / model.capacity(node)[resource] as f64 - mean[resource]) > tolerance
        })
    };
    let impossible = outside.iter().filter(|node| is_impossible(**node)).count();
    NodesLeft { impossible, unexplained: outside.len() - impossible }
}
