//! Stored format: the goals of a plan, and the risks that an operator can consent to.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::Scope;
use crate::text;

/// In order of priority.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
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
    pub const ALL: [Self; 6] = [Self::Coverage, Self::Unblock, Self::Stacking, Self::Drift, Self::Balance, Self::Pack];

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

    /// As it stands in a sentence.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Unblock => "unblocking",
            Self::Pack => "packing",
            other => other.word(),
        }
    }

    /// It gives something that does not run the capacity to start, so any job may have to give way.
    pub fn frees_capacity(self) -> bool {
        self <= Self::Unblock
    }

    pub fn meaning(self) -> &'static str {
        match self {
            Self::Coverage => "Make room for starved system jobs",
            Self::Unblock => "Free capacity for blocked services",
            Self::Stacking => "Part copies that share a node, and restore spreads",
            Self::Drift => "Move allocations back in line with their constraints and affinities",
            Self::Balance => "Bring nodes close to their peers' mean load",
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

    fn from_str(typed: &str) -> Result<Self, String> {
        let known = Self::ALL.into_iter().find(|goal| goal.word().eq_ignore_ascii_case(typed.trim()));
        known.ok_or_else(|| format!("the goals are {}", text::list(Self::ALL, usize::MAX)))
    }
}

/// What a run needs in order to tell whether a move still helps.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Aims {
    pub goals: BTreeSet<Goal>,
    /// Half the width of the band, in points.
    pub tolerance: f64,
    pub scope: Scope,
    /// The allocations and jobs that were to stay.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub exclude: Vec<String>,
    /// Exact landings were asked for.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub exact: bool,
    /// Packing need not keep enough capacity to lose a node.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub no_headroom: bool,
    /// The limit on moves, unless it is the default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_moves: Option<usize>,
}

/// Those of a plan that names none.
impl Default for Aims {
    fn default() -> Self {
        let (goals, scope) = ([Goal::Coverage].into(), Scope::default());
        Self { goals, tolerance: 10.0, scope, exclude: Vec::new(), exact: false, no_headroom: false, max_moves: None }
    }
}

/// A harm that a move may do, and that only the operator can weigh.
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

    /// Reads on from the allocation's name.
    pub fn clause(self) -> &'static str {
        match self {
            Self::Downtime => "is the only copy of its group, so a move means downtime",
            Self::LocalMounts => "has mounts from its node, which Nomad knows nothing about",
            Self::StaticPort => "has a static port, which others may reach on this node",
            Self::Device => "holds a device",
            Self::StickyNeighbour => {
                "is on a node where another job has a sticky disk, which a deployment during the move would lose"
            }
        }
    }

    /// A sentence on all that moving one allocation takes.
    pub fn caution(all: &[Self], alloc: &str) -> String {
        format!("{alloc} {}.", all.iter().map(|consent| consent.clause()).collect::<Vec<_>>().join("; it "))
    }
}
