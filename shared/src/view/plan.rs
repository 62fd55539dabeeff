//! A plan, as it is previewed, saved and approved.

use serde::{Deserialize, Serialize};

use super::{Answer, Cell, RunSummary};
use crate::link::Scope;
use crate::names::{AllocId, JobKey, NodeId};
use crate::words;

/// `plimsoll plan --json`. A stored format: later releases must read it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub format: u32,
    pub region: String,
    pub max_fence: usize,
    pub moves: Vec<Move>,
    /// The gaps that the moves close.
    pub gaps: Vec<Gap>,
    /// The gaps in scope that they do not.
    pub left: Vec<LeftOpen>,
    pub warnings: Vec<String>,
    pub before: Figures,
    pub after: Figures,
}

impl Plan {
    pub const FORMAT: u32 = 1;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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
    pub why: String,
}

impl Move {
    pub fn label(&self) -> String {
        self.key.qualify(&self.name)
    }

    /// Where it lands, as surely as can be said.
    pub fn destination(&self) -> String {
        let (to, sure) = (&self.to, words::percent(self.chance));
        let stands_out = self.chance_of_to * self.choices as f64 > self.chance * 1.01;
        let likeliest = if stands_out {
            format!("most likely {to} ({})", words::percent(self.chance_of_to))
        } else {
            format!("such as {to}")
        };
        match self.choices {
            0 | 1 => format!("{to} ({sure} sure)"),
            choices => format!("one of {} ({sure} sure), {likeliest}", words::count(choices, "node")),
        }
    }
}

/// A system job that a node has no room for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gap {
    #[serde(flatten)]
    pub key: JobKey,
    pub groups: Vec<String>,
    pub node: String,
    pub node_id: NodeId,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LeftOpen {
    #[serde(flatten)]
    pub key: JobKey,
    pub node: String,
    pub why: String,
    /// Each allocation on the node that may not or cannot move, with the reason.
    pub staying: Vec<String>,
}

/// Coverage, summed over the system jobs in scope.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Figures {
    pub covered: usize,
    pub expected: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Preview {
    pub answer: Answer,
    pub scope: Scope,
    /// Unset where the picture is not good enough to plan on.
    pub plan: Option<Plan>,
    pub cells: Vec<Cell>,
    /// The cells that differ once the plan has landed as previewed.
    pub changed: Vec<Cell>,
    /// Newest first.
    pub runs: Vec<RunSummary>,
}
