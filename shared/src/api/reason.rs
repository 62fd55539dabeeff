//! The reasons why a task group is not on a node, and the advice for each.

use std::cmp::Reverse;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::domain::ReasonKind;
use crate::text;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Explanation {
    pub kind: ReasonKind,
    /// The task group. Null if the reason applies to the whole job.
    pub group: Option<String>,
    /// How much is missing: requested minus free, in MHz, cores or MB.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub short: Option<i64>,
    /// A short label. It names no node, so similar reasons have the same label.
    pub label: String,
    /// The reason as a sentence that starts with the node's name.
    pub message: String,
    /// The reason's key in Nomad's placement metrics. Absent if Nomad has no key for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nomad_key: Option<String>,
    pub advice: Advice,
    #[serde(rename = "room", default, skip_serializing_if = "Option::is_none")]
    pub shortage: Option<ResourceShortage>,
}

/// A resource that a node does not have enough of, and what it is allocated to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(rename = "Room"))]
pub struct ResourceShortage {
    pub unit: String,
    pub allocatable: i64,
    pub needs: i64,
    /// What the resource is allocated to, largest first. The amounts add up to the total allocated.
    pub holders: Vec<ResourceConsumer>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(rename = "Holder"))]
pub struct ResourceConsumer {
    pub name: String,
    pub amount: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Advice {
    pub text: String,
    /// A command, already quoted for a shell.
    pub command: String,
    /// A path in Nomad's UI.
    pub ui: String,
}

/// Whether preemption would help on a node whose only problem is free capacity.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct PreemptionNote {
    pub outcome: PreemptionOutcome,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum PreemptionOutcome {
    Off,
    PrioritiesTooClose,
    VictimsTooSmall,
    CannotFree,
    MayWork,
    WouldWork,
}

/// Nodes whose reasons have the same labels.
pub struct ReasonGroup<T> {
    pub labels: String,
    pub nodes: Vec<T>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ReasonGroupOrder {
    LargestFirst,
    /// Groups are in the order of their first nodes.
    FirstSeen,
}

impl<T> ReasonGroup<T> {
    /// Groups nodes by their reasons, largest group first. The nodes within a group keep their order.
    pub fn group(nodes: impl IntoIterator<Item = T>, reasons: impl Fn(&T) -> &[Explanation]) -> Vec<Self> {
        Self::group_in_order(ReasonGroupOrder::LargestFirst, nodes, reasons)
    }

    pub fn group_in_order(
        order: ReasonGroupOrder,
        nodes: impl IntoIterator<Item = T>,
        reasons: impl Fn(&T) -> &[Explanation],
    ) -> Vec<Self> {
        let by_labels = nodes.into_iter().enumerate().into_group_map_by(|(_, node)| join_labels(reasons(node)));
        let sorted = by_labels.into_iter().sorted_by_key(|(_, members)| {
            let size = (order == ReasonGroupOrder::LargestFirst).then_some(members.len());
            let first_index = members.first().map(|(index, _)| *index);
            (Reverse(size), first_index)
        });
        sorted
            .map(|(labels, members)| Self { labels, nodes: members.into_iter().map(|(_, node)| node).collect() })
            .collect()
    }

    /// A heading such as `38 nodes: docker unhealthy`.
    pub fn title(&self) -> String {
        self.title_with(0)
    }

    /// The heading of a group that has more nodes than are listed.
    pub fn title_with(&self, omitted: usize) -> String {
        format!("{}: {}", text::count(self.nodes.len() + omitted, "node"), self.labels)
    }
}

pub fn join_labels(reasons: &[Explanation]) -> String {
    reasons.iter().map(|reason| &reason.label).unique().join(", ")
}

/// The advice of all the reasons. Advice with the same command is merged into one entry.
pub fn merge_advice(reasons: &[Explanation]) -> Vec<Advice> {
    let all = || reasons.iter().map(|reason| &reason.advice);
    let text = |command| all().filter(|advice| advice.command == command).map(|advice| &advice.text).unique().join(" ");
    all()
        .unique_by(|advice| &advice.command)
        .map(|advice| Advice { text: text(advice.command.as_str()), ..advice.clone() })
        .collect()
}
