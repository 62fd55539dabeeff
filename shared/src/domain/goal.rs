//! Stored format: the goals of a plan.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use strum::EnumCount;

use super::{Method, Scope};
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
    /// The move that an operator has asked for, with `plimsoll move` or a page's Move action.
    Manual,
    /// The moves off a node that a drain or a maintenance has made ineligible.
    Drain,
}

impl Goal {
    /// Every goal, in order of priority.
    pub const ALL: [Self; Self::COUNT] = [
        Self::Coverage,
        Self::Unblock,
        Self::Stacking,
        Self::Drift,
        Self::Balance,
        Self::Pack,
        Self::Manual,
        Self::Drain,
    ];
    /// The goals that can be chosen for a rebalance.
    pub const SELECTABLE: [Self; 6] =
        [Self::Coverage, Self::Unblock, Self::Stacking, Self::Drift, Self::Balance, Self::Pack];

    pub fn word(self) -> &'static str {
        match self {
            Self::Coverage => "coverage",
            Self::Unblock => "unblock",
            Self::Stacking => "stacking",
            Self::Drift => "drift",
            Self::Balance => "balance",
            Self::Pack => "pack",
            Self::Manual => "manual",
            Self::Drain => "drain",
        }
    }

    /// Whether the goal frees capacity for something that is not running. Such a goal may move any job.
    pub fn frees_capacity(self) -> bool {
        match self {
            Self::Coverage | Self::Unblock => true,
            Self::Stacking | Self::Drift | Self::Balance | Self::Pack | Self::Manual | Self::Drain => false,
        }
    }

    /// Whether the goal's moves exist to close the plan's gaps. A run pauses for such a move where it would skip
    /// another.
    pub fn closes_gaps(self) -> bool {
        match self {
            Self::Coverage => true,
            Self::Unblock | Self::Stacking | Self::Drift | Self::Balance | Self::Pack | Self::Manual | Self::Drain => {
                false
            }
        }
    }

    /// Whether a plan has the goal if none is chosen. `uses_spread` says that every pool in scope uses the `spread`
    /// algorithm. Other algorithms make load uneven on purpose.
    pub fn is_on_by_default(self, uses_spread: bool) -> bool {
        match self {
            Self::Coverage | Self::Unblock | Self::Stacking | Self::Drift => true,
            Self::Balance => uses_spread,
            Self::Pack | Self::Manual | Self::Drain => false,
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
            Self::Manual => "Move one allocation, as requested",
            Self::Drain => "Empty a node that is being drained",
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
        let known = Self::SELECTABLE.into_iter().find(|goal| goal.word().eq_ignore_ascii_case(name.trim()));
        known.ok_or_else(|| format!("the goals are {}", text::list(Self::SELECTABLE, usize::MAX)))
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
    /// The method that was chosen. With `start-first`, some moves may still be `stop-first`.
    pub method: Method,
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
        Self {
            goals: [Goal::Coverage].into(),
            tolerance: 10.0,
            scope: Scope::default(),
            method: Method::StopFirst,
            exclude: Vec::new(),
            exact: false,
            no_headroom: false,
            max_moves: None,
        }
    }
}
