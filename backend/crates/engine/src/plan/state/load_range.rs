//! Sets of comparable nodes, and the range of load around a set's average that counts as balanced.

use std::array::from_fn;
use std::collections::HashMap;

use itertools::Itertools;
use plimsoll_cluster::model::JobKind;

use super::{Amounts, CandidateMove, NodeIx, SearchState};

/// One percentage point of a node's CPU or memory, in the unit of [`LoadRange::imbalance`].
pub const PERCENTAGE_POINT: i64 = 10_000;
/// A node counts as at most this many times overloaded, so that sums cannot overflow.
const MAX_OVERLOAD_FACTOR: f64 = 1e5;

#[derive(Default)]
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
    pub fn imbalance(&self, used: Amounts) -> i64 {
        let beyond = |part: usize| (self.low[part] - used.0[part]).max(used.0[part] - self.high[part]).max(0);
        match [beyond(0), beyond(1)] {
            [0, 0] => 0,
            [cpu, memory] => {
                let share = cpu as f64 * self.inverse_capacity[0] + memory as f64 * self.inverse_capacity[1];
                PERCENTAGE_POINT + (share.min(MAX_OVERLOAD_FACTOR) * 1e2 * PERCENTAGE_POINT as f64) as i64
            }
        }
    }

    /// The difference from the average load, as a share of what the node can allocate.
    pub fn deviation(&self, used: Amounts) -> [f64; 2] {
        from_fn(|part| used.0[part] as f64 * self.inverse_capacity[part] - self.mean[part])
    }

    pub fn is_above(&self, used: Amounts) -> bool {
        (0..2).any(|part| used.0[part] > self.high[part])
    }

    pub fn is_below(&self, used: Amounts) -> bool {
        (0..2).any(|part| used.0[part] < self.low[part])
    }
}

impl LoadRanges {
    pub fn new(board: &SearchState) -> Self {
        Self::from_loads(board, find_comparable_sets(board), |site| board[site].used)
    }

    /// The average is a set's total load over its total capacity, so moves within the set do not change it.
    fn from_loads(board: &SearchState, comparable_sets: Vec<Vec<NodeIx>>, load: impl Fn(NodeIx) -> Amounts) -> Self {
        let mut bands = Self { comparable_sets, by_node: vec![None; board.nodes().len()] };
        let tolerance = board.objective.tolerance / 100.0;
        for (comparable_sets, sites) in bands.comparable_sets.iter().enumerate() {
            let used: Amounts = sites.iter().copied().map(&load).sum();
            let all: Amounts = sites.iter().map(|site| board[*site].capacity).sum();
            let mean: [f64; 2] = from_fn(|part| used.0[part] as f64 / all.0[part] as f64);
            for &id in sites {
                let site = &board[id];
                // The tiny margin stops rounding from pushing a load on the edge out of the range.
                let edge =
                    |part: usize, side: f64| (mean[part] + side * (tolerance + 1e-12)) * site.capacity.0[part] as f64;
                let mut low = from_fn(|part| edge(part, -1.0).ceil() as i64);
                let mut high = from_fn(|part| edge(part, 1.0).floor() as i64);
                if !site.in_scope {
                    // A node outside the scope need not improve, but must not get worse.
                    low = from_fn(|part| site.used.0[part].min(low[part]));
                    high = from_fn(|part| site.used.0[part].max(high[part]));
                }
                let inverse_capacity = from_fn(|part| 1.0 / site.capacity.0[part] as f64);
                bands.by_node[id.index()] =
                    Some(LoadRange { set_index: comparable_sets, mean, low, high, inverse_capacity });
            }
        }
        bands
    }

    pub fn of(&self, site: NodeIx) -> Option<&LoadRange> {
        self.by_node.get(site.index())?.as_ref()
    }
}

impl SearchState<'_> {
    /// Recomputes the ranges as they will be after the moves. System jobs that then start raise the average.
    pub fn update_load_ranges_after(&mut self, hops: impl IntoIterator<Item = CandidateMove>) {
        let loads = self.try_then_undo(|board| {
            hops.into_iter().for_each(|hop| _ = board.apply(hop));
            board.nodes().map(|site| board[site].used).collect_vec()
        });
        let peers = std::mem::take(&mut self.load_ranges.comparable_sets);
        self.load_ranges = LoadRanges::from_loads(self, peers, |site| loads[site.index()]);
    }
}

/// Two nodes of a pool are comparable if some service could run on both. This is transitive, so it uses union-find.
fn find_comparable_sets(board: &SearchState) -> Vec<Vec<NodeIx>> {
    let takes_part =
        |site: &NodeIx| board[*site].is_destination && board[*site].capacity.0[..2].iter().all(|all| *all > 0);
    let sites = board.nodes().filter(takes_part).collect_vec();
    let services = board.groups().filter(|team| board[*team].request.job.kind == JobKind::Service);
    let services =
        services.filter(|team| board[*team].allocs().len() > 0).unique_by(|team| board.feasibility_class(*team));

    let mut leaders = board.nodes().collect_vec();
    for team in services {
        let mut first_in_pool = HashMap::new();
        for &site in sites.iter().filter(|site| board.may_host(team, **site)) {
            let first = *first_in_pool.entry(&board[site].node.pool).or_insert(site);
            let ours = find_root(&mut leaders, site);
            let theirs = find_root(&mut leaders, first);
            leaders[ours.max(theirs).index()] = ours.min(theirs);
        }
    }
    let groups = sites.into_iter().into_group_map_by(|site| find_root(&mut leaders, *site));
    groups.into_values().filter(|group| group.len() > 1).sorted().collect()
}

fn find_root(leaders: &mut [NodeIx], mut site: NodeIx) -> NodeIx {
    while leaders[site.index()] != site {
        leaders[site.index()] = leaders[leaders[site.index()].index()];
        site = leaders[site.index()];
    }
    site
}
