//! Checks `distinct_hosts` and `distinct_property`, the constraints that depend on where the job already runs.

use std::collections::HashMap;

use itertools::Itertools;
use plimsoll_shared::ids::NodeId;

use super::{Ask, Load, Reason, Unjudged};
use crate::model::constraint::go;
use crate::model::{Alloc, Constraint, Job, MASK, Node, Target};

/// A `distinct_hosts` or `distinct_property` constraint.
#[derive(Clone, Copy)]
pub struct Separation<'a> {
    pub rule: &'a Constraint,
    /// The group's name, for a group-level constraint. Such a constraint counts only that group's allocations.
    pub group: Option<&'a str>,
    pub apart: Apart,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Apart {
    Hosts,
    /// The maximum number of allocations for each value, or `None` if the constraint's limit does not parse.
    Property(Option<usize>),
}

/// A `distinct_property` constraint, with the node of each existing allocation, grouped by property value.
pub(super) struct Tally<'a> {
    rule: &'a Constraint,
    group: Option<&'a str>,
    limit: Option<usize>,
    holders: HashMap<&'a str, Vec<&'a NodeId>>,
}

impl Job {
    /// Whether the job uses `distinct_property`, so that an allocation on one node can rule out another node.
    pub fn has_distinct_property(&self) -> bool {
        self.constraints.iter().chain(self.groups.iter().flat_map(|group| &group.constraints)).any(is_property)
    }
}

fn is_property(rule: &Constraint) -> bool {
    rule.operand == "distinct_property"
}

impl<'a> Ask<'a> {
    pub fn separations(&self) -> impl Iterator<Item = Separation<'a>> + use<'a> {
        let shares_hosts = self.job.kind.is_per_node();
        self.levels().into_iter().flat_map(move |(rules, group)| {
            let hosts = rules.iter().find(|rule| rule.operand == "distinct_hosts");
            let hosts = hosts.filter(|rule| !shares_hosts && go::boolean(&rule.right) != Some(false));
            let properties = rules.iter().filter(|rule| is_property(rule)).map(|rule| {
                let limit = if rule.right.is_empty() { Some(1) } else { rule.right.parse().ok() };
                (rule, Apart::Property(limit.filter(|limit| *limit > 0)))
            });
            let all = hosts.map(|rule| (rule, Apart::Hosts)).into_iter().chain(properties);
            all.map(move |(rule, apart)| Separation { rule, group, apart })
        })
    }

    pub(super) fn tally(&self) -> Vec<Tally<'a>> {
        let tallies = self.separations().filter_map(|Separation { rule, group, apart }| {
            let Apart::Property(limit) = apart else { return None };
            let copies =
                self.cluster.allocs_of(&self.job.key).filter(|copy| self.stays(copy) && self.is_own(copy, group));
            let nodes = copies.filter_map(|copy| self.cluster.nodes.get(&copy.node));
            let holders = nodes.filter_map(|node| Some((Target::parse(&rule.left).on(node)?, &node.id)));
            Some(Tally { rule, group, limit, holders: holders.into_group_map() })
        });
        tallies.collect()
    }

    pub(super) fn too_close(&self, node: &Node, load: &Load) -> Vec<Reason> {
        let shares_host = self.separations().any(|separation| {
            separation.apart == Apart::Hosts && load.allocs().any(|alloc| self.is_own(alloc, separation.group))
        });
        let hosts = shares_host.then_some(Reason::DistinctHosts);
        hosts.into_iter().chain(self.tallies.iter().filter_map(|tally| self.crowded(tally, node, load))).collect()
    }

    fn crowded(&self, Tally { rule, group, limit, holders }: &Tally, node: &Node, load: &Load) -> Option<Reason> {
        let reason = |holders| Reason::DistinctProperty { rule: Constraint::clone(rule), holders };
        let (value, limit) = match (Target::parse(&rule.left).on(node), *limit) {
            (None, _) => return Some(reason(Vec::new())),
            (Some(MASK), _) | (_, None) => {
                return Some(Reason::Unknown(Unjudged::Constraint(Constraint::clone(rule))));
            }
            (Some(value), Some(limit)) => (value, limit),
        };
        // Count this node's allocations from `load`, because the caller may pass a hypothetical load.
        let elsewhere = holders.get(value).into_iter().flatten().copied().filter(|id| **id != node.id);
        let here = load.allocs().filter(|alloc| alloc.wanted && self.is_own(alloc, *group)).map(|_| &node.id);
        let holders = elsewhere.chain(here).collect_vec();
        (holders.len() >= limit).then(|| reason(holders.into_iter().cloned().sorted().collect()))
    }

    fn levels(&self) -> [(&'a [Constraint], Option<&'a str>); 2] {
        [(&self.job.constraints, None), (&self.group.constraints, Some(&self.group.name))]
    }

    fn is_own(&self, alloc: &Alloc, group: Option<&str>) -> bool {
        alloc.key == self.job.key && group.is_none_or(|name| alloc.group == name)
    }
}
