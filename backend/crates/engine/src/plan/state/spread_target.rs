//! Tracks how many allocations each value of a `spread` attribute has, and how many it should have.

use std::collections::HashMap;
use std::rc::Rc;

use plimsoll_cluster::fair_share::FairShare;
use plimsoll_cluster::model::{Node, REDACTED, Spread, Target};

use super::NodeIx;

/// The nodes, grouped by their value for one attribute.
pub struct NodePartition {
    value_indexes: HashMap<String, usize>,
    by_node: Vec<Option<usize>>,
}

impl NodePartition {
    pub fn new<'n>(target: &str, nodes: impl Iterator<Item = &'n Node>) -> Self {
        let mut value_indexes = HashMap::new();
        let mut number = |value: &str| {
            let next = value_indexes.len();
            *value_indexes.entry(value.to_owned()).or_insert(next)
        };
        Self {
            by_node: nodes.map(|node| Target::parse(target).resolve(node).map(&mut number)).collect(),
            value_indexes,
        }
    }

    pub fn value(&self, node: NodeIx) -> Option<usize> {
        self.by_node[node.index()]
    }

    pub fn is_masked(&self, node: NodeIx) -> bool {
        self.value_indexes.get(REDACTED).is_some_and(|mask| self.value(node) == Some(*mask))
    }
}

#[derive(Clone)]
pub struct SpreadTarget {
    pub attribute: String,
    partition: Rc<NodePartition>,
    /// For each value of the attribute, its index in `shares`.
    share_indexes: Vec<usize>,
    /// The first share is for nodes that should have no allocation.
    shares: Vec<FairShare>,
}

impl SpreadTarget {
    pub fn new(
        spread: &Spread,
        partition: Rc<NodePartition>,
        allocs: usize,
        hosts: impl Iterator<Item = NodeIx>,
    ) -> Self {
        let allocs = allocs as i64;
        let mut shares = vec![FairShare::default()];
        let mut share_indexes = vec![0; partition.value_indexes.len()];
        if spread.targets.is_empty() {
            for value in hosts.filter_map(|node| partition.value(node)) {
                if share_indexes[value] == 0 {
                    share_indexes[value] = shares.len();
                    shares.push(FairShare::default());
                }
            }
            let even = FairShare::of(allocs, shares.len() as i64 - 1);
            shares[1..].fill(even);
        } else {
            let percent = |percent: i64| FairShare::percent(allocs, percent);
            share_indexes.fill(1);
            shares.push(percent(spread.remaining_percent()));
            for (value, target_percent) in spread.named_targets() {
                partition.value_indexes.get(value).into_iter().for_each(|number| share_indexes[*number] = shares.len());
                shares.push(percent(target_percent));
            }
        }
        Self { attribute: spread.attribute.clone(), partition, share_indexes, shares }
    }

    /// The index of the share that allocations on this node count towards.
    pub fn share_index(&self, node: NodeIx) -> usize {
        self.partition.value(node).map_or(0, |value| self.share_indexes[value])
    }

    pub fn add(&mut self, node: NodeIx, allocs: i64) {
        let share = self.share_index(node);
        self.shares[share].actual += allocs;
    }

    /// How much closer one move brings the group to its spread, from -2 to 2.
    pub fn gain(&self, from: NodeIx, to: NodeIx) -> i64 {
        let from = self.share_index(from);
        let to = self.share_index(to);
        if from == to { 0 } else { self.shares[from].improvement(-1) + self.shares[to].improvement(1) }
    }

    pub fn over_and_under(&self) -> [i64; 2] {
        FairShare::total_excess_and_deficit(self.shares.iter().copied())
    }
}
