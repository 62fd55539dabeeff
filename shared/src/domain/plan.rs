//! Stored format: a plan, as `plimsoll plan` writes it and `plimsoll apply` reads it.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Aims, Consent, Goal};
use crate::ids::{AllocId, JobKey, NodeId};
use crate::text;

/// `plimsoll plan --json`. A stored format: later releases must read it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Plan {
    pub format: u32,
    pub region: String,
    pub max_fence: usize,
    #[serde(flatten)]
    pub aims: Aims,
    pub moves: Vec<Move>,
    /// The gaps that the moves close.
    pub gaps: Vec<Gap>,
    /// The gaps in scope that they do not.
    pub left: Vec<LeftOpen>,
    /// What the other goals fall short of.
    #[serde(default)]
    pub unmet: Vec<Unmet>,
    /// What the plan leaves alone, whatever the goal.
    #[serde(default)]
    pub pinned: Vec<Pinned>,
    /// With `pack`: the nodes that then run only system jobs, and could be switched off.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub empty: Vec<String>,
    pub warnings: Vec<String>,
    #[serde(default)]
    pub notes: Vec<String>,
    pub before: Figures,
    pub after: Figures,
}

impl Plan {
    pub const FORMAT: u32 = 1;

    /// What consent could free comes first.
    pub fn pinned_by_reason(&self) -> Vec<(&str, Vec<&Pinned>)> {
        let reasons = self.pinned.iter().into_group_map_by(|pinned| pinned.why.as_str());
        reasons
            .into_iter()
            .sorted_by_key(|(why, groups)| (groups.iter().all(|group| group.offer.is_empty()), *why))
            .collect()
    }

    /// A sentence on the work that its fences make for Nomad. Unset if it has no moves.
    pub fn cost(&self) -> Option<String> {
        let posts = self.moves.iter().map(|planned| planned.fence.len()).sum();
        let evaluations = self.moves.iter().map(|planned| planned.evaluations).sum();
        (!self.moves.is_empty()).then(|| fence_cost(posts, evaluations))
    }

    /// Each figure that differs: its name, and its value before and after.
    pub fn changes(&self) -> Vec<(&'static str, String, String)> {
        let pairs = self.before.rows().into_iter().zip(self.after.rows());
        pairs.filter_map(|((name, was), (_, is))| Some((name, was?, is?))).filter(|(_, was, is)| was != is).collect()
    }
}

/// A sentence. `posts` counts each node as often as it is fenced.
pub fn fence_cost(posts: usize, evaluations: usize) -> String {
    format!(
        "Fencing makes {} and about {} in Nomad. Each write pushes out one of the ten events that a node keeps.",
        text::count(2 * posts, "eligibility write"),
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
    /// The most probable of the acceptable nodes.
    pub to: String,
    pub to_id: NodeId,
    /// How many nodes are acceptable.
    pub choices: usize,
    /// The chance of landing on one of them.
    pub chance: f64,
    /// The chance of landing on `to`.
    pub chance_of_to: f64,
    /// Every rival of `to` is fenced.
    pub exact: bool,
    /// The names of the nodes that are made ineligible while Nomad decides.
    pub fence: Vec<String>,
    /// About how many evaluations its stop and the lifting of its fence cause.
    #[serde(default)]
    pub evaluations: usize,
    #[serde(default)]
    pub goal: Goal,
    pub why: String,
    /// What the operator has to accept for this move.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub consent: Vec<Consent>,
    /// The jobs that have a sticky disk on `from`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sticky_neighbours: Vec<String>,
}

impl Move {
    /// Sentences on what its consent accepts, with `subject` for the allocation.
    pub fn caution(&self, subject: &str) -> String {
        let caution = Consent::caution(&self.consent, subject);
        match text::list(&self.sticky_neighbours, 3) {
            jobs if jobs.is_empty() => caution,
            jobs => format!("{caution} Do not deploy {jobs} during the run."),
        }
    }

    pub fn label(&self) -> String {
        self.key.qualify(&self.name)
    }

    pub fn answers_to(&self, typed: &str) -> bool {
        self.key.names_alloc(&self.name, &self.alloc, typed)
    }

    /// Where it lands, as surely as can be said.
    pub fn destination(&self) -> String {
        let (to, sure) = (&self.to, text::percent(self.chance));
        let stands_out = self.chance_of_to * self.choices as f64 > self.chance * 1.01;
        let likeliest = if stands_out {
            format!("most likely {to} ({})", text::percent(self.chance_of_to))
        } else {
            format!("such as {to}")
        };
        match self.choices {
            choices if choices <= 1 || self.chance_of_to == self.chance => format!("{to} ({sure} sure)"),
            choices => format!("one of {} ({sure} sure), {likeliest}", text::count(choices, "node")),
        }
    }
}

/// A system job that a node has no room for.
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
pub struct LeftOpen {
    #[serde(flatten)]
    pub key: JobKey,
    pub node: String,
    pub why: String,
    /// Each allocation on the node that may not or cannot move, with the reason.
    pub staying: Vec<String>,
    /// With consent to these moves, the gap would close.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub offer: Vec<Offer>,
}

/// A move that waits for consent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Offer {
    /// As `--allow` takes it.
    pub allow: String,
    pub label: String,
    pub consent: Vec<Consent>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Unmet {
    pub goal: Goal,
    pub what: String,
    pub why: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub offer: Vec<Offer>,
}

/// The allocations of one group that stay for one reason.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Pinned {
    #[serde(flatten)]
    pub key: JobKey,
    pub group: String,
    pub copies: usize,
    /// Reads on from "each".
    pub why: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub offer: Vec<Offer>,
}

/// How the nodes and jobs in scope stand. A figure is unset where no goal asks for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Figures {
    /// Coverage, summed over the system jobs.
    pub covered: usize,
    pub expected: usize,
    /// The allocations that blocked services wait for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blocked: Option<usize>,
    /// Copies beyond their node's even share of their group.
    pub stacked: usize,
    /// Copies that would have to move for each `spread` to hold.
    pub off_spread: usize,
    pub drifted: usize,
    pub out_of_band: Option<usize>,
    /// How many points the furthest node lies from its peers' mean.
    pub deviation: Option<f64>,
    /// Nodes with nothing but system jobs.
    pub empty_nodes: Option<usize>,
}

impl Figures {
    /// Each with its name.
    pub fn rows(&self) -> [(&'static str, Option<String>); 8] {
        let whole = |count: usize| text::number(count as i64);
        [
            ("Coverage", Some(format!("{}/{}", self.covered, self.expected))),
            ("Blocked allocations", self.blocked.map(whole)),
            ("Stacked copies", Some(whole(self.stacked))),
            ("Copies off their spread", Some(whole(self.off_spread))),
            ("Drifted copies", Some(whole(self.drifted))),
            ("Nodes outside the band", self.out_of_band.map(whole)),
            ("Furthest node, in points", self.deviation.map(|points| format!("{points:.1}"))),
            ("Empty nodes", self.empty_nodes.map(whole)),
        ]
    }
}

/// How much of what one goal asks for is reached after each move, from 0 to 1.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Curve {
    pub goal: Goal,
    pub reached: Vec<f64>,
}
