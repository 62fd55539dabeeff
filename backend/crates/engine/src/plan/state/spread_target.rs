//! Tracks how many allocations each value of a `spread` attribute has, and how many it should have.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use itertools::Itertools;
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

/// Which share of a spread each node counts towards. A spread over `${node.unique.id}` has a share for every node, so
/// groups with the same spread and the same hosts use one of these together.
pub struct SpreadShares {
    attribute: String,
    partition: Rc<NodePartition>,
    /// The share of each value of the attribute, or `None` if its nodes should have no allocation.
    by_value: Vec<Option<u32>>,
    sizes: ShareSizes,
}

enum ShareSizes {
    Even { count: u32 },
    Percent(Vec<i64>),
}

impl SpreadShares {
    pub fn new(spread: &Spread, partition: Rc<NodePartition>, hosts: impl Iterator<Item = NodeIx>) -> Self {
        let mut by_value = vec![None; partition.value_indexes.len()];
        let sizes = if spread.targets.is_empty() {
            let mut count = 0;
            for value in hosts.filter_map(|node| partition.value(node)).unique() {
                by_value[value] = Some(count);
                count += 1;
            }
            ShareSizes::Even { count }
        } else {
            by_value.fill(Some(0));
            let mut percents = vec![spread.remaining_percent()];
            for (value, percent) in spread.named_targets() {
                if let Some(&value) = partition.value_indexes.get(value) {
                    by_value[value] = Some(percents.len() as u32);
                }
                percents.push(percent);
            }
            ShareSizes::Percent(percents)
        };
        Self { attribute: spread.attribute.clone(), partition, by_value, sizes }
    }
}

/// One `spread` block of one group.
#[derive(Clone)]
pub struct SpreadTarget {
    shares: Rc<SpreadShares>,
    allocs: i64,
    /// The number of allocations in each share that has any.
    actual: BTreeMap<Option<u32>, i64>,
}

impl SpreadTarget {
    pub fn new(shares: Rc<SpreadShares>, allocs: usize) -> Self {
        Self { shares, allocs: allocs as i64, actual: BTreeMap::new() }
    }

    pub fn attribute(&self) -> &str {
        &self.shares.attribute
    }

    /// The share that allocations on this node count towards, or `None` if it should have none.
    pub fn share_index(&self, node: NodeIx) -> Option<u32> {
        self.shares.by_value[self.shares.partition.value(node)?]
    }

    pub fn add(&mut self, node: NodeIx, allocs: i64) {
        let index = self.share_index(node);
        let actual = self.actual.entry(index).or_default();
        *actual += allocs;
        if *actual == 0 {
            self.actual.remove(&index);
        }
    }

    /// How much closer one move brings the group to its spread, from -2 to 2.
    pub fn gain(&self, from: NodeIx, to: NodeIx) -> i64 {
        let from = self.share_index(from);
        let to = self.share_index(to);
        if from == to { 0 } else { self.share(from).improvement(-1) + self.share(to).improvement(1) }
    }

    pub fn over_and_under(&self) -> [i64; 2] {
        let occupied = self.actual.keys().map(|index| self.share(*index));
        let [excess, deficit] = FairShare::total_excess_and_deficit(occupied.clone());
        let deficit_of_empty = self.sum_of_minimums() - occupied.map(|share| share.min).sum::<i64>();
        [excess, deficit + deficit_of_empty]
    }

    fn share(&self, index: Option<u32>) -> FairShare {
        let fair = index.map(|index| match &self.shares.sizes {
            ShareSizes::Even { count } => FairShare::of(self.allocs, (*count).into()),
            ShareSizes::Percent(percents) => FairShare::percent(self.allocs, percents[index as usize]),
        });
        fair.unwrap_or_default().with_actual(self.actual.get(&index).copied().unwrap_or(0))
    }

    fn sum_of_minimums(&self) -> i64 {
        match &self.shares.sizes {
            ShareSizes::Even { count } => i64::from(*count) * FairShare::of(self.allocs, (*count).into()).min,
            ShareSizes::Percent(percents) => {
                percents.iter().map(|percent| FairShare::percent(self.allocs, *percent).min).sum()
            }
        }
    }
}
