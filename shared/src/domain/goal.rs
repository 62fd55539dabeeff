//! Stored format: the goals of a plan, and the risks that an operator can consent to.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use strum::EnumCount;

use super::Scope;
use crate::text;

/// What a plan tries to achieve. The goals are listed in order of priority.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, EnumCount)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Goal {
    #[default]
    Coverage,
    Unblock,
    Stacking,
    Drift,
    Balance,
    Pack,
}

impl Goal {
    /// Every goal, in order of priority.
    pub const ALL: [Self; Self::COUNT] =
        [Self::Coverage, Self::Unblock, Self::Stacking, Self::Drift, Self::Balance, Self::Pack];

    pub fn word(self) -> &'static str {
        match self {
            Self::Coverage => "coverage",
            Self::Unblock => "unblock",
            Self::Stacking => "stacking",
            Self::Drift => "drift",
            Self::Balance => "balance",
            Self::Pack => "pack",
        }
    }

    /// Whether the goal frees capacity for something that is not running. Such a goal may move any job.
    pub fn frees_capacity(self) -> bool {
        match self {
            Self::Coverage | Self::Unblock => true,
            Self::Stacking | Self::Drift | Self::Balance | Self::Pack => false,
        }
    }

    /// Whether the goal's moves exist to close the plan's gaps. A run pauses for such a move where it would skip another.
    pub fn closes_gaps(self) -> bool {
        match self {
            Self::Coverage => true,
            Self::Unblock | Self::Stacking | Self::Drift | Self::Balance | Self::Pack => false,
        }
    }

    /// Whether a plan has the goal if none is chosen. `uses_spread` says that every pool in scope uses the `spread`
    /// algorithm. Other algorithms make load uneven on purpose.
    pub fn is_on_by_default(self, uses_spread: bool) -> bool {
        match self {
            Self::Coverage | Self::Unblock | Self::Stacking | Self::Drift => true,
            Self::Balance => uses_spread,
            Self::Pack => false,
        }
    }

    pub fn description(self) -> &'static str {
        match self {
            Self::Coverage => "Free up capacity for missing system jobs",
            Self::Unblock => "Free up capacity for blocked services",
            Self::Stacking => "Spread allocations that share a node, and restore each job's spread",
            Self::Drift => "Move allocations to nodes that match their constraints and affinities",
            Self::Balance => "Bring each node's load close to the average",
            Self::Pack => "Empty as many nodes as possible",
        }
    }
}

impl fmt::Display for Goal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.word())
    }
}

impl FromStr for Goal {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let known = Self::ALL.into_iter().find(|goal| goal.word().eq_ignore_ascii_case(name.trim()));
        known.ok_or_else(|| format!("the goals are {}", text::list(Self::ALL, usize::MAX)))
    }
}

/// The goals and scope of a plan. A run uses them to check whether each move still helps.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[cfg_attr(feature = "schema", schemars(rename = "Aims"))]
pub struct Objective {
    pub goals: BTreeSet<Goal>,
    /// How far from average a node's load may be, in percentage points.
    pub tolerance: f64,
    pub scope: Scope,
    /// The allocations and jobs that must not be moved.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub exclude: Vec<String>,
    /// Each replacement must be placed on its previewed node.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub exact: bool,
    /// Packing need not keep enough capacity to lose a node.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub no_headroom: bool,
    /// The limit on the number of moves. It is left out if it is the default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_moves: Option<usize>,
}

/// The objective of a stored plan that does not state one.
impl Default for Objective {
    fn default() -> Self {
        let goals = [Goal::Coverage].into();
        let scope = Scope::default();
        Self { goals, tolerance: 10.0, scope, exclude: Vec::new(), exact: false, no_headroom: false, max_moves: None }
    }
}

/// A risk of a move that only the operator can decide to accept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Consent {
    Downtime,
    LocalMounts,
    StaticPort,
    Device,
    StickyNeighbour,
}

impl Consent {
    pub fn label(self) -> &'static str {
        match self {
            Self::Downtime => "downtime",
            Self::LocalMounts => "local mounts",
            Self::StaticPort => "static port",
            Self::Device => "device",
            Self::StickyNeighbour => "sticky neighbour",
        }
    }

    /// Describes the risk, continuing a sentence that starts with the allocation's name.
    pub fn risk(self) -> &'static str {
        match self {
            Self::Downtime => "is the only allocation of its group, so a move means downtime",
            Self::LocalMounts => "mounts paths from its node, which Nomad does not move with it",
            Self::StaticPort => "has a static port, which callers may expect at this node's address",
            Self::Device => "uses a device",
            Self::StickyNeighbour => {
                "shares its node with another job's sticky disk, which loses its data if that job is deployed during the move"
            }
        }
    }

    /// One sentence that lists all the risks of moving an allocation.
    pub fn warning(risks: &[Self], alloc: &str) -> String {
        format!("{alloc} {}.", risks.iter().map(|consent| consent.risk()).collect::<Vec<_>>().join("; it "))
    }
}
