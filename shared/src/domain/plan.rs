//! Stored format: a plan, as `plimsoll plan` writes it and `plimsoll apply` reads it.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Consent, Goal, Objective};
use crate::ids::{AllocId, JobKey, NodeId};
use crate::text;

/// The output of `plimsoll plan --json`. This is a stored format: later releases must be able to read it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Plan {
    pub format: u32,
    pub region: String,
    pub max_fence: usize,
    #[serde(flatten)]
    pub objective: Objective,
    pub moves: Vec<Move>,
    /// The gaps that the moves close.
    pub gaps: Vec<Gap>,
    /// The gaps in scope that the moves do not close.
    pub left: Vec<GapLeftOpen>,
    /// What the plan does not achieve for the goals other than coverage.
    #[serde(default)]
    pub unmet: Vec<UnmetGoalReport>,
    /// The task groups that the plan may not move for any goal.
    #[serde(default)]
    pub pinned: Vec<PinnedGroup>,
    /// With the `pack` goal: the nodes that would run only system jobs afterwards, and could be switched off.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub empty: Vec<String>,
    pub warnings: Vec<String>,
    #[serde(default)]
    pub notes: Vec<String>,
    pub before: PlanMetrics,
    pub after: PlanMetrics,
}

impl Plan {
    pub const FORMAT: u32 = 1;

    /// The pinned groups, grouped by reason. Reasons that consent could remove come first.
    pub fn pinned_by_reason(&self) -> Vec<(&str, Vec<&PinnedGroup>)> {
        let reasons = self.pinned.iter().into_group_map_by(|pinned| pinned.why.as_str());
        reasons
            .into_iter()
            .sorted_by_key(|(why, groups)| (groups.iter().all(|group| group.offer.is_empty()), *why))
            .collect()
    }

    /// A sentence about the load that the plan's fences put on Nomad, or `None` if the plan has no moves.
    pub fn describe_fence_cost(&self) -> Option<String> {
        let fenced_nodes = self.moves.iter().map(|planned| planned.fence.len()).sum();
        let evaluations = self.moves.iter().map(|planned| planned.evaluations).sum();
        (!self.moves.is_empty()).then(|| fence_cost(fenced_nodes, evaluations))
    }

    /// Each metric that the plan changes: its name, its value before, and its value after.
    pub fn changed_metrics(&self) -> Vec<(&'static str, String, String)> {
        let pairs = self.before.rows().into_iter().zip(self.after.rows());
        pairs
            .filter_map(|((name, before), (_, after))| Some((name, before?, after?)))
            .filter(|(_, before, after)| before != after)
            .collect()
    }
}

/// A sentence about the load that fences put on Nomad. A node counts once for each time that it is fenced.
pub fn fence_cost(fenced_nodes: usize, evaluations: usize) -> String {
    format!(
        "Fencing causes {} and about {} in Nomad. Each write adds a node event, and Nomad keeps only the last ten.",
        text::count(2 * fenced_nodes, "eligibility write"),
        text::count(evaluations, "evaluation")
    )
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Move {
    pub alloc: AllocId,
    /// The allocation's name, which its replacement keeps.
    pub name: String,
    #[serde(flatten)]
    pub key: JobKey,
    pub job_version: u64,
    pub cpu: i64,
    pub memory: i64,
    pub from: String,
    pub from_id: NodeId,
    /// The most likely destination among the acceptable nodes.
    pub to: String,
    pub to_id: NodeId,
    /// How many nodes are acceptable destinations.
    pub choices: usize,
    /// The probability that the replacement is placed on an acceptable node.
    pub chance: f64,
    /// The probability that the replacement is placed on `to`.
    pub chance_of_to: f64,
    /// Every other eligible node is fenced, so Nomad can only pick `to`.
    pub exact: bool,
    /// The names of the nodes that are fenced (made briefly ineligible) while Nomad places the replacement.
    pub fence: Vec<String>,
    /// About how many evaluations are caused by stopping the allocation and lifting the fence.
    #[serde(default)]
    pub evaluations: usize,
    #[serde(default)]
    pub goal: Goal,
    pub why: String,
    /// The risks that the operator must accept for this move.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub consent: Vec<Consent>,
    /// The jobs that have a sticky disk on `from`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sticky_neighbours: Vec<String>,
}

impl Move {
    /// Sentences about the risks that need consent. `subject` is how they refer to the allocation.
    pub fn consent_warning(&self, subject: &str) -> String {
        let warning = Consent::warning(&self.consent, subject);
        match text::list(&self.sticky_neighbours, 3) {
            jobs if jobs.is_empty() => warning,
            jobs => format!("{warning} Do not deploy {jobs} during the run."),
        }
    }

    pub fn label(&self) -> String {
        self.key.qualify(&self.name)
    }

    pub fn matches_name(&self, input: &str) -> bool {
        self.key.matches_alloc(&self.name, &self.alloc, input)
    }

    /// Describes where the replacement will be placed, with the probability.
    pub fn describe_destination(&self) -> String {
        let to = &self.to;
        let chance = text::percent(self.chance);
        let stands_out = self.chance_of_to * self.choices as f64 > self.chance * 1.01;
        let likeliest = if stands_out {
            format!("most likely {to} ({})", text::percent(self.chance_of_to))
        } else {
            format!("such as {to}")
        };
        match self.choices {
            choices if choices <= 1 || self.chance_of_to == self.chance => format!("{to} ({chance} chance)"),
            choices => format!("one of {} ({chance} chance), {likeliest}", text::count(choices, "node")),
        }
    }
}

/// A system job that is missing from a node because the node does not have enough free capacity.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Gap {
    #[serde(flatten)]
    pub key: JobKey,
    pub groups: Vec<String>,
    pub node: String,
    pub node_id: NodeId,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(rename = "LeftOpen"))]
pub struct GapLeftOpen {
    #[serde(flatten)]
    pub key: JobKey,
    pub node: String,
    pub why: String,
    /// Each allocation on the node that may not or cannot move, with the reason.
    pub staying: Vec<String>,
    /// The moves that would close the gap if they had consent.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub offer: Vec<OfferedMove>,
}

/// A move that the plan could make if it had consent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(rename = "Offer"))]
pub struct OfferedMove {
    /// The value to pass to `--allow`.
    pub allow: String,
    pub label: String,
    pub consent: Vec<Consent>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(rename = "Unmet"))]
pub struct UnmetGoalReport {
    pub goal: Goal,
    pub what: String,
    pub why: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub offer: Vec<OfferedMove>,
}

/// The allocations of one task group that may not move for one reason.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(rename = "Pinned"))]
pub struct PinnedGroup {
    #[serde(flatten)]
    pub key: JobKey,
    pub group: String,
    #[serde(rename = "copies")]
    pub allocs: usize,
    /// The reason, worded to follow the word "each".
    pub why: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub offer: Vec<OfferedMove>,
}

/// Metrics for the nodes and jobs in scope. An optional metric is set only if a goal needs it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[cfg_attr(feature = "schema", schemars(rename = "Figures"))]
pub struct PlanMetrics {
    /// The covered nodes, summed over all system jobs.
    pub covered: usize,
    pub expected: usize,
    /// The allocations that blocked services are waiting for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blocked: Option<usize>,
    /// The allocations that exceed their node's even share of their task group.
    pub stacked: usize,
    /// The allocations that would have to move to meet every `spread` block.
    pub off_spread: usize,
    /// The allocations that no longer match their constraints or affinities.
    pub drifted: usize,
    /// The nodes whose load is further from the average of comparable nodes than the tolerance allows.
    #[serde(rename = "out_of_band")]
    pub outside_tolerance: Option<usize>,
    /// The largest distance of a node from the average of comparable nodes, in percentage points.
    pub deviation: Option<f64>,
    /// The nodes that run only system jobs.
    pub empty_nodes: Option<usize>,
}

impl PlanMetrics {
    /// How many problems are left for a goal to fix. `pack` has no target, so it never has any.
    pub fn problem_count(&self, goal: Goal) -> usize {
        match goal {
            Goal::Coverage => self.expected.saturating_sub(self.covered),
            Goal::Unblock => self.blocked.unwrap_or(0),
            Goal::Stacking => self.stacked + self.off_spread,
            Goal::Drift => self.drifted,
            Goal::Balance => self.outside_tolerance.unwrap_or(0),
            Goal::Pack => 0,
        }
    }

    /// The label and the formatted value of each metric.
    pub fn rows(&self) -> [(&'static str, Option<String>); 8] {
        let number = |count: usize| text::number(count as i64);
        [
            ("Coverage", Some(format!("{}/{}", self.covered, self.expected))),
            ("Blocked allocations", self.blocked.map(number)),
            ("Stacked allocations", Some(number(self.stacked))),
            ("Allocations off their spread", Some(number(self.off_spread))),
            ("Drifted allocations", Some(number(self.drifted))),
            ("Nodes outside the tolerance", self.outside_tolerance.map(number)),
            ("Imbalance, in percentage points", self.deviation.map(|points| format!("{points:.1}"))),
            ("Empty nodes", self.empty_nodes.map(number)),
        ]
    }
}

/// The progress towards one goal after each move, from 0 to 1.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GoalProgress {
    pub goal: Goal,
    pub reached: Vec<f64>,
}
