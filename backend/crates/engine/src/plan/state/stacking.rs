//! Measures how stacked a group is, and how far it is from its `spread`.

use itertools::Itertools;
use plimsoll_cluster::fair_share::FairShare;

use super::{GroupIx, NodeIx, SearchState};

/// How far a group is from being spread as evenly as its feasible nodes allow.
#[derive(Default)]
pub struct GroupStacking {
    /// How many allocations exceed their node's even share.
    pub stacked: usize,
    pub off_spread: usize,
    /// What fixing all of it would gain, in the unit of [`super::Gain`].
    pub possible_gain: i64,
}

impl SearchState<'_> {
    pub fn stacking(&self, group: GroupIx) -> GroupStacking {
        let nodes = self[group].allocs().filter_map(|alloc| self[alloc].location).sorted_unstable().collect_vec();
        if !nodes.iter().any(|node| self[*node].in_scope) {
            return GroupStacking::default();
        }
        let spread_errors = || self[group].spread_targets.iter().map(|target| target.over_and_under());
        let off_spread = spread_errors().map(|[over, under]| over.max(under)).sum::<i64>() as usize;
        let spread_gain: i64 = spread_errors().flatten().sum();
        let stacked_nodes =
            || nodes.iter().dedup_with_count().filter(|(count, node)| *count > 1 && self[**node].in_scope);
        let Some(lowest_affinity) = stacked_nodes().map(|(_, node)| self.affinity(group, *node)).min() else {
            return GroupStacking { stacked: 0, off_spread, possible_gain: spread_gain };
        };

        // A move for stacking never goes to a node with a lower affinity, so such nodes do not count.
        let is_usable = |node: &NodeIx| {
            self.may_host(group, *node)
                && (self.affinity(group, *node) >= lowest_affinity || self[*node].count_of(group) > 0)
        };
        let usable_nodes = self.nodes().filter(is_usable).take(nodes.len()).count().max(1) as i64;
        let counts = stacked_nodes().map(|(count, _)| count as i64).collect_vec();

        // At best, `remainder` nodes have one allocation more than `per_node`, and the rest have `per_node`.
        let total = nodes.len() as i64;
        let per_node = total / usable_nodes;
        let remainder = total % usable_nodes;
        let even_share = FairShare::of(total, usable_nodes);
        let mut stacked: i64 = counts.iter().map(|count| even_share.with_actual(*count).excess()).sum();
        if remainder > 0 {
            let nodes_with_more = counts.iter().filter(|count| **count > per_node).count() as i64;
            stacked += (nodes_with_more - remainder).max(0);
        }
        let unavoidable_pairs = remainder * pairs(per_node + 1) + (usable_nodes - remainder) * pairs(per_node);
        let avoidable_pairs = (counts.into_iter().map(pairs).sum::<i64>() - unavoidable_pairs).max(0);
        GroupStacking { stacked: stacked as usize, off_spread, possible_gain: spread_gain + avoidable_pairs }
    }
}

/// How many pairs there are among this many allocations.
fn pairs(allocs: i64) -> i64 {
    allocs * (allocs - 1) / 2
}
