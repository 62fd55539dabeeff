//! An exhaustive search over all sequences of moves, to check that the planner closes gaps in the fewest moves.

use std::collections::HashMap;

use itertools::Itertools;
use plimsoll_cluster::fixtures::{ClusterHistory, ClusterSpec};
use plimsoll_engine::plan::PlanOptions;
use plimsoll_present::fixtures::plan;
use plimsoll_shared::domain::Goal;

use crate::reference_model::{ReferenceModel, is_movable, size};

/// How a plan compares with the shortest sequence of moves that closes every gap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Comparison {
    NoGap,
    /// The plan closes every gap, and no shorter sequence does.
    Minimal,
    /// The plan is minimal, and one of its moves is from a node that has no gap.
    MinimalWithIndirectMove,
    /// The plan leaves a gap, and so does every sequence.
    Impossible,
    /// There were too many sequences to try.
    Undecided,
    /// The plan closes every gap, but a shorter sequence does too.
    TooLong,
    /// The plan leaves a gap, although some sequence closes them all.
    Missed,
}

/// The specification of a cluster of up to 8 nodes and 30 service allocations.
pub fn small_cluster_spec(seed: u64) -> ClusterSpec {
    let mut random = fastrand::Rng::with_seed(seed);
    let history = ClusterHistory::ALL[seed as usize % ClusterHistory::ALL.len()];
    let nodes = random.usize(3..=8);
    let allocs = random.usize(nodes * 5 / 2..=30.min(nodes * 6));
    ClusterSpec { history, nodes, allocs, system_jobs: random.usize(1..=2), load: 0.65 + 0.25 * random.f64(), seed }
}

/// Compares the planner's result with an exhaustive search, which gives up after `max_states` states.
pub fn compare_with_exhaustive_search(spec: ClusterSpec, max_states: usize) -> Comparison {
    let cluster = spec.build();
    let start = ReferenceModel::of(&cluster);
    if start.gaps() == 0 {
        return Comparison::NoGap;
    }
    let plan =
        plan(&cluster, &PlanOptions { goals: Some([Goal::Coverage].into()), max_moves: 30, ..PlanOptions::default() })
            .unwrap();
    let mut end = start.clone();
    for (alloc, to) in plan.moves.iter().map(|planned| start.find(planned)) {
        assert!(end.allows(alloc, to), "{spec:?}");
        end.apply_move(alloc, to);
    }
    let mut search = ExhaustiveSearch { seen: HashMap::new(), states_left: max_states };
    let max_moves = if end.gaps() == 0 { plan.moves.len() - 1 } else { start.allocs.len() };
    let has_indirect_move = plan
        .moves
        .iter()
        .any(|planned| start.missing_system_jobs[start.allocs[start.find(planned).0].source].is_empty());
    match ((0..=max_moves.min(6)).chain([max_moves]).any(|moves| search.can_close_gaps(&start, moves)), end.gaps() == 0)
    {
        (true, true) => Comparison::TooLong,
        (true, false) => Comparison::Missed,
        (false, _) if search.states_left == 0 => Comparison::Undecided,
        (false, true) if has_indirect_move => Comparison::MinimalWithIndirectMove,
        (false, true) => Comparison::Minimal,
        (false, false) => Comparison::Impossible,
    }
}

struct ExhaustiveSearch {
    /// The largest number of moves that has been tried from each state.
    seen: HashMap<(Vec<u8>, Vec<usize>), usize>,
    states_left: usize,
}

impl ExhaustiveSearch {
    fn can_close_gaps(&mut self, model: &ReferenceModel, moves: usize) -> bool {
        if model.gaps() == 0 {
            return true;
        }
        if self.states_left == 0 || lower_bound(model).is_none_or(|minimum| minimum > moves) {
            return false;
        }
        let state = (
            model.allocs.iter().map(|alloc| alloc.location as u8).collect(),
            model.missing_system_jobs.iter().map(Vec::len).collect(),
        );
        if self.seen.get(&state).is_some_and(|tried| *tried >= moves) {
            return false;
        }
        self.seen.insert(state, moves);
        self.states_left -= 1;
        // Allocations of one job on one node are interchangeable, so only the first is tried.
        let unmoved =
            (0..model.allocs.len()).filter(|alloc| model.allocs[*alloc].location == model.allocs[*alloc].source);
        let distinct =
            unmoved.unique_by(|alloc| (&model.allocs[*alloc].job.key, model.allocs[*alloc].source)).collect_vec();
        let mut allowed = distinct
            .into_iter()
            .cartesian_product(0..model.nodes.len())
            .filter(|(alloc, to)| model.allows(*alloc, *to));
        allowed.any(|(alloc, to)| {
            let mut next = model.clone();
            next.apply_move(alloc, to);
            self.can_close_gaps(&next, moves - 1)
        })
    }
}

/// Each move leaves one node, so the minimum for each node adds up to a lower bound. `None` means no solution exists.
fn lower_bound(model: &ReferenceModel) -> Option<usize> {
    let shortfall = |node: usize, resource: usize| {
        let needed: i64 = model.missing_system_jobs[node].iter().map(|job| size(job)[resource]).sum();
        model.used[node][resource] + needed - model.capacity(node)[resource]
    };
    let nodes = 0..model.nodes.len();
    if (0..2).any(|resource| nodes.clone().map(|node| shortfall(node, resource)).sum::<i64>() > 0) {
        return None;
    }
    let min_moves_off = |node: usize, resource: usize| {
        let movable =
            model.allocs.iter().filter(|alloc| alloc.source == node && alloc.location == node && is_movable(alloc.job));
        let sizes = movable.map(|alloc| size(alloc.job)[resource]).sorted().rev().collect_vec();
        (0..=sizes.len()).find(|count| sizes[..*count].iter().sum::<i64>() >= shortfall(node, resource))
    };
    nodes.clone().map(|node| Some(min_moves_off(node, 0)?.max(min_moves_off(node, 1)?))).sum()
}
