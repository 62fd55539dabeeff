//! Tracks how many allocations each value of a `spread` attribute has, and how many it should have.

use std::collections::HashMap;
use std::rc::Rc;

use plimsoll_cluster::model::{MASK, Node, Spread, Target};
use plimsoll_cluster::spread::Share;

use super::SiteId;

/// The nodes, grouped by their value for one attribute.
pub struct Partition {
    numbers: HashMap<String, usize>,
    of_site: Vec<Option<usize>>,
}

impl Partition {
    pub fn new<'n>(target: &str, nodes: impl Iterator<Item = &'n Node>) -> Self {
        let mut numbers = HashMap::new();
        let mut number = |value: &str| {
            let next = numbers.len();
            *numbers.entry(value.to_owned()).or_insert(next)
        };
        Self { of_site: nodes.map(|node| Target::parse(target).on(node).map(&mut number)).collect(), numbers }
    }

    pub fn value(&self, site: SiteId) -> Option<usize> {
        self.of_site[site.index()]
    }

    pub fn is_masked(&self, site: SiteId) -> bool {
        self.numbers.get(MASK).is_some_and(|mask| self.value(site) == Some(*mask))
    }
}

pub struct Quota {
    pub attribute: String,
    partition: Rc<Partition>,
    /// For each value of the attribute, its index in `shares`.
    share_of: Vec<usize>,
    /// The first share is for nodes that should have no allocation.
    shares: Vec<Share>,
}

impl Quota {
    pub fn new(spread: &Spread, partition: Rc<Partition>, copies: usize, hosts: impl Iterator<Item = SiteId>) -> Self {
        let (copies, mut shares) = (copies as i64, vec![Share::default()]);
        let mut share_of = vec![0; partition.numbers.len()];
        if spread.targets.is_empty() {
            for value in hosts.filter_map(|site| partition.value(site)) {
                if share_of[value] == 0 {
                    share_of[value] = shares.len();
                    shares.push(Share::default());
                }
            }
            let even = Share::of(copies, shares.len() as i64 - 1);
            shares[1..].fill(even);
        } else {
            let percent = |percent: i64| Share::percent(copies, percent);
            share_of.fill(1);
            shares.push(percent(spread.remainder()));
            for (value, wanted) in spread.named() {
                partition.numbers.get(value).into_iter().for_each(|number| share_of[*number] = shares.len());
                shares.push(percent(wanted));
            }
        }
        Self { attribute: spread.attribute.clone(), partition, share_of, shares }
    }

    /// The index of the share that allocations on this node count towards.
    pub fn share(&self, site: SiteId) -> usize {
        self.partition.value(site).map_or(0, |value| self.share_of[value])
    }

    pub fn add(&mut self, site: SiteId, copies: i64) {
        let share = self.share(site);
        self.shares[share].has += copies;
    }

    /// How much closer one move brings the group to its spread, from -2 to 2.
    pub fn gain(&self, from: SiteId, to: SiteId) -> i64 {
        let (from, to) = (self.share(from), self.share(to));
        if from == to { 0 } else { self.shares[from].gain(-1) + self.shares[to].gain(1) }
    }

    pub fn misfit(&self) -> [i64; 2] {
        Share::misfit(self.shares.iter().copied())
    }
}
