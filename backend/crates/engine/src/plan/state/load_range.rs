//! Sets of comparable nodes, and the range of load around a set's average that counts as balanced.

use std::array::from_fn;

use itertools::Itertools;
use plimsoll_cluster::model::JobKind;

use super::{Amounts, CandidateMove, NodeIx, SearchState};

/// One percentage point of a node's CPU or memory, in the unit of [`LoadRange::imbalance`].
pub const PERCENTAGE_POINT: i64 = 10_000;
/// A node counts as at most this many times overloaded, so that sums cannot overflow.
const MAX_OVERLOAD_FACTOR: f64 = 1e5;

#[derive(Clone, Default)]
pub struct LoadRanges {
    /// The sets of comparable nodes. Each has at least two.
    pub comparable_sets: Vec<Vec<NodeIx>>,
    by_node: Vec<Option<LoadRange>>,
}

/// The balanced range of load for one node. Each pair holds CPU, then memory.
#[derive(Clone, Copy)]
pub struct LoadRange {
    /// The index of the node's set in [`LoadRanges::comparable_sets`].
    pub set_index: usize,
    pub mean: [f64; 2],
    pub low: [i64; 2],
    pub high: [i64; 2],
    inverse_capacity: [f64; 2],
}

impl LoadRange {
    /// How far a load is outside the range. Being outside at all costs one percentage point, so the last step into
    /// the range is worth a move however small it is.
    pub fn imbalance(&self, allocated: Amounts) -> i64 {
        let beyond = |resource: usize| {
            (self.low[resource] - allocated.0[resource]).max(allocated.0[resource] - self.high[resource]).max(0)
        };
        match [beyond(0), beyond(1)] {
            [0, 0] => 0,
            [cpu, memory] => {
                let share = cpu as f64 * self.inverse_capacity[0] + memory as f64 * self.inverse_capacity[1];
                PERCENTAGE_POINT + (share.min(MAX_OVERLOAD_FACTOR) * 1e2 * PERCENTAGE_POINT as f64) as i64
            }
        }
    }

    /// The difference from the average load, as a share of what the node can allocate.
    pub fn deviation(&self, allocated: Amounts) -> [f64; 2] {
        from_fn(|resource| allocated.0[resource] as f64 * self.inverse_capacity[resource] - self.mean[resource])
    }

    pub fn squared_deviation(&self, allocated: Amounts) -> f64 {
        let [cpu, memory] = self.deviation(allocated);
        cpu * cpu + memory * memory
    }

    pub fn is_above(&self, allocated: Amounts) -> bool {
        (0..2).any(|resource| allocated.0[resource] > self.high[resource])
    }

    pub fn is_below(&self, allocated: Amounts) -> bool {
        (0..2).any(|resource| allocated.0[resource] < self.low[resource])
    }
}

impl LoadRanges {
    pub fn new(state: &SearchState) -> Self {
        Self::from_loads(state, find_comparable_sets(state), |node| state[node].allocated)
    }

    /// The average is a set's total load over its total capacity, so moves within the set do not change it.
    fn from_loads(state: &SearchState, comparable_sets: Vec<Vec<NodeIx>>, load: impl Fn(NodeIx) -> Amounts) -> Self {
        let mut ranges = Self { comparable_sets, by_node: vec![None; state.nodes().len()] };
        let tolerance = state.objective.tolerance / 100.0;
        for (set_index, nodes) in ranges.comparable_sets.iter().enumerate() {
            let allocated: Amounts = nodes.iter().copied().map(&load).sum();
            let all: Amounts = nodes.iter().map(|node| state[*node].capacity).sum();
            let mean: [f64; 2] = from_fn(|resource| allocated.0[resource] as f64 / all.0[resource] as f64);
            for &id in nodes {
                let node = &state[id];
                // The tiny margin stops rounding from pushing a load on the edge out of the range.
                let edge = |resource: usize, side: f64| {
                    (mean[resource] + side * (tolerance + 1e-12)) * node.capacity.0[resource] as f64
                };
                let mut low = from_fn(|resource| edge(resource, -1.0).ceil() as i64);
                let mut high = from_fn(|resource| edge(resource, 1.0).floor() as i64);
                if !node.in_scope {
                    // A node outside the scope need not improve, but must not get worse.
                    low = from_fn(|resource| node.allocated.0[resource].min(low[resource]));
                    high = from_fn(|resource| node.allocated.0[resource].max(high[resource]));
                }
                let inverse_capacity = from_fn(|resource| 1.0 / node.capacity.0[resource] as f64);
                ranges.by_node[id.index()] = Some(LoadRange { set_index, mean, low, high, inverse_capacity });
            }
        }
        ranges
    }

    pub fn of(&self, node: NodeIx) -> Option<&LoadRange> {
        self.by_node.get(node.index())?.as_ref()
    }
}

impl SearchState<'_> {
    /// Recomputes the ranges as they will be after the moves. System jobs that then start raise the average.
    pub fn update_load_ranges_after(&mut self, moves: impl IntoIterator<Item = CandidateMove>) {
        let loads = self.try_then_undo(|state| {
            for mv in moves {
                state.apply(mv);
            }
            state.nodes().map(|node| state[node].allocated).collect_vec()
        });
        let sets = std::mem::take(&mut self.load_ranges.comparable_sets);
        self.load_ranges = LoadRanges::from_loads(self, sets, |node| loads[node.index()]);
    }
}

/// Two nodes of a pool are comparable if some service could run on both. This is transitive, so it uses union-find.
fn find_comparable_sets(state: &SearchState) -> Vec<Vec<NodeIx>> {
    let has_capacity = |node: NodeIx| state[node].capacity.cpu() > 0 && state[node].capacity.memory() > 0;
    let nodes = state.nodes().filter(|node| state[*node].is_destination && has_capacity(*node)).collect_vec();
    let services = state.groups().filter(|group_ix| state[*group_ix].request.job.kind == JobKind::Service);
    let services = services
        .filter(|group_ix| state[*group_ix].allocs().len() > 0)
        .unique_by(|group_ix| state.feasibility_class(*group_ix));

    let pools = nodes.iter().copied().into_group_map_by(|node| &state[*node].node.pool);
    let mut parents = state.nodes().collect_vec();
    for (group_ix, pool) in services.cartesian_product(pools.values()) {
        let mut pool = pool.iter().copied();
        let Some(first) = pool.find(|node| state.may_host(group_ix, *node)) else { continue };
        for node in pool {
            let root = find_root(&mut parents, node);
            let other_root = find_root(&mut parents, first);
            // Checking a node is slow, and after the first few services nearly all nodes are in one set.
            if root != other_root && state.may_host(group_ix, node) {
                parents[root.max(other_root).index()] = root.min(other_root);
            }
        }
    }
    let sets = nodes.into_iter().into_group_map_by(|node| find_root(&mut parents, *node));
    sets.into_values().filter(|set| set.len() > 1).sorted().collect()
}

fn find_root(parents: &mut [NodeIx], mut node: NodeIx) -> NodeIx {
    while parents[node.index()] != node {
        parents[node.index()] = parents[parents[node.index()].index()];
        node = parents[node.index()];
    }
    node
}
