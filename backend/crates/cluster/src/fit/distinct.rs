//! Checks `distinct_hosts` and `distinct_property`, the constraints that depend on where the job already runs.

use std::collections::HashMap;

use itertools::Itertools;
use plimsoll_shared::ids::NodeId;

use super::{Load, PlacementRequest, Reason, UnknownCause};
use crate::model::constraint::go_strconv;
use crate::model::{Alloc, Constraint, Job, Node, REDACTED, Target};

/// A `distinct_hosts` or `distinct_property` constraint.
#[derive(Clone, Copy)]
pub struct DistinctRule<'a> {
    pub rule: &'a Constraint,
    /// The group's name, for a group-level constraint. Such a constraint counts only that group's allocations.
    pub group: Option<&'a str>,
    pub kind: DistinctKind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DistinctKind {
    Hosts,
    /// The maximum number of allocations for each value, or `None` if the constraint's limit does not parse.
    Property(Option<usize>),
}

/// A `distinct_property` constraint, with the node of each existing allocation, grouped by property value.
#[derive(Clone)]
pub(super) struct PropertyUsage<'a> {
    rule: &'a Constraint,
    group: Option<&'a str>,
    limit: Option<usize>,
    holders: HashMap<&'a str, Vec<&'a NodeId>>,
}

impl Job {
    /// Whether the job uses `distinct_property`, so that an allocation on one node can rule out another node.
    pub fn has_distinct_property(&self) -> bool {
        self.constraints.iter().chain(self.groups.iter().flat_map(|group| &group.constraints)).any(is_distinct_property)
    }
}

fn is_distinct_property(rule: &Constraint) -> bool {
    rule.operand == "distinct_property"
}

impl<'a> PlacementRequest<'a> {
    /// Returns the `distinct_*` constraints of the job and of the group.
    pub fn distinct_rules(&self) -> impl Iterator<Item = DistinctRule<'a>> + use<'a> {
        // Nomad ignores `distinct_hosts` in system and sysbatch jobs.
        let is_per_node = self.job.kind.is_per_node();
        self.constraints_by_level().into_iter().flat_map(move |(rules, group)| {
            let hosts = rules.iter().find(|rule| rule.operand == "distinct_hosts");
            let hosts = hosts.filter(|rule| !is_per_node && go_strconv::parse_bool(&rule.right) != Some(false));
            let properties = rules.iter().filter(|rule| is_distinct_property(rule)).map(|rule| {
                let limit = if rule.right.is_empty() { Some(1) } else { rule.right.parse().ok() };
                (rule, DistinctKind::Property(limit.filter(|limit| *limit > 0)))
            });
            let all = hosts.map(|rule| (rule, DistinctKind::Hosts)).into_iter().chain(properties);
            all.map(move |(rule, kind)| DistinctRule { rule, group, kind })
        })
    }

    pub(super) fn count_property_usage(&self) -> Vec<PropertyUsage<'a>> {
        let usage = self.distinct_rules().filter_map(|DistinctRule { rule, group, kind }| {
            let DistinctKind::Property(limit) = kind else { return None };
            let allocs = self
                .cluster
                .allocs_of(&self.job.key)
                .filter(|alloc| self.will_remain(alloc) && self.counts_for_rule(alloc, group));
            let nodes = allocs.filter_map(|alloc| self.cluster.nodes.get(&alloc.node));
            let holders = nodes.filter_map(|node| Some((Target::parse(&rule.left).resolve(node)?, &node.id)));
            Some(PropertyUsage { rule, group, limit, holders: holders.into_group_map() })
        });
        usage.collect()
    }

    pub(super) fn distinct_violations(&self, node: &Node, load: &Load) -> Vec<Reason> {
        let shares_host = self.distinct_rules().any(|distinct| {
            distinct.kind == DistinctKind::Hosts
                && load.allocs().any(|alloc| self.counts_for_rule(alloc, distinct.group))
        });
        let hosts_violation = shares_host.then_some(Reason::DistinctHosts);
        let property_violations =
            self.property_usage.iter().filter_map(|usage| self.property_violation(usage, node, load));
        hosts_violation.into_iter().chain(property_violations).collect()
    }

    fn property_violation(
        &self,
        PropertyUsage { rule, group, limit, holders }: &PropertyUsage,
        node: &Node,
        load: &Load,
    ) -> Option<Reason> {
        let reason = |holders| Reason::DistinctProperty { rule: Constraint::clone(rule), holders };
        let (value, limit) = match (Target::parse(&rule.left).resolve(node), *limit) {
            (None, _) => return Some(reason(Vec::new())),
            (Some(REDACTED), _) | (_, None) => {
                return Some(Reason::Unknown(UnknownCause::Constraint(Constraint::clone(rule))));
            }
            (Some(value), Some(limit)) => (value, limit),
        };
        // Count this node's allocations from `load`, because the caller may pass a hypothetical load.
        let elsewhere = holders.get(value).into_iter().flatten().copied().filter(|id| **id != node.id);
        let here =
            load.allocs().filter(|alloc| alloc.desired_run && self.counts_for_rule(alloc, *group)).map(|_| &node.id);
        let holders = elsewhere.chain(here).collect_vec();
        (holders.len() >= limit).then(|| reason(holders.into_iter().cloned().sorted().collect()))
    }

    fn constraints_by_level(&self) -> [(&'a [Constraint], Option<&'a str>); 2] {
        [(&self.job.constraints, None), (&self.group.constraints, Some(&self.group.name))]
    }

    fn counts_for_rule(&self, alloc: &Alloc, group: Option<&str>) -> bool {
        alloc.key == self.job.key && group.is_none_or(|name| alloc.group == name)
    }
}
