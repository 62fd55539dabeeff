//! Why a group is not on a node, and what to do about it.

use std::cmp::Reverse;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::domain::ReasonKind;
use crate::text;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Explanation {
    pub kind: ReasonKind,
    /// Unset where the reason holds for the whole job.
    pub group: Option<String>,
    /// Asked minus free, in MHz, cores or MB.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub short: Option<i64>,
    /// A few words that name no node, and are the same for like reasons.
    pub label: String,
    /// It begins with the node's name.
    pub message: String,
    /// What Nomad's placement metrics call it. Unset where they have no word for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nomad_key: Option<String>,
    pub advice: Advice,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub room: Option<Room>,
}

/// One resource of a node that is short of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Room {
    pub unit: String,
    pub allocatable: i64,
    pub needs: i64,
    /// Largest first. They add up to all that is allocated.
    pub holders: Vec<Holder>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Holder {
    pub name: String,
    pub amount: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Advice {
    pub text: String,
    /// For a shell, already quoted.
    pub command: String,
    /// A path in Nomad's own UI.
    pub ui: String,
}

/// What preemption does about a node that lacks only room.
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
pub struct Alike<T> {
    pub labels: String,
    pub nodes: Vec<T>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sorting {
    LargestFirst,
    /// As their first nodes come.
    AsRanked,
}

impl<T> Alike<T> {
    /// The largest set first. Within each, the nodes keep their order.
    pub fn group(nodes: impl IntoIterator<Item = T>, reasons: impl Fn(&T) -> &[Explanation]) -> Vec<Self> {
        Self::group_in(Sorting::LargestFirst, nodes, reasons)
    }

    pub fn group_in(
        sorting: Sorting,
        nodes: impl IntoIterator<Item = T>,
        reasons: impl Fn(&T) -> &[Explanation],
    ) -> Vec<Self> {
        let sets = nodes.into_iter().enumerate().into_group_map_by(|(_, node)| labels(reasons(node)));
        let sets = sets.into_iter().sorted_by_key(|(_, nodes)| {
            (Reverse((sorting == Sorting::LargestFirst).then_some(nodes.len())), nodes.first().map(|(place, _)| *place))
        });
        sets.map(|(labels, nodes)| Self { labels, nodes: nodes.into_iter().map(|(_, node)| node).collect() }).collect()
    }

    /// `38 nodes: docker unhealthy`.
    pub fn title(&self) -> String {
        format!("{}: {}", text::count(self.nodes.len(), "node"), self.labels)
    }
}

pub fn labels(reasons: &[Explanation]) -> String {
    reasons.iter().map(|reason| &reason.label).unique().join(", ")
}

/// Reasons that lead to the same command share it.
pub fn advice(reasons: &[Explanation]) -> Vec<Advice> {
    let all = || reasons.iter().map(|reason| &reason.advice);
    let text = |command| all().filter(|advice| advice.command == command).map(|advice| &advice.text).unique().join(" ");
    all()
        .unique_by(|advice| &advice.command)
        .map(|advice| Advice { text: text(advice.command.as_str()), ..advice.clone() })
        .collect()
}
