//! What is in fact used, beside what is reserved.

use serde::{Deserialize, Serialize};

use crate::words;

/// One measured figure, in MHz or MB. None of the ways in which it can be lacking is a zero.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "engine", derive(schemars::JsonSchema))]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum Reading {
    /// It has been asked for.
    Awaited,
    Absent {
        why: String,
    },
    Measured {
        amount: i64,
    },
    /// A sum that leaves out some allocations.
    AtLeast {
        amount: i64,
        why: String,
    },
    /// It cannot be true. The amount is as it was reported.
    Suspect {
        amount: i64,
        why: String,
    },
}

impl Reading {
    /// The amount, if it may colour a cell or count towards a total.
    pub fn trusted(&self) -> Option<i64> {
        match self {
            Self::Measured { amount } => Some(*amount),
            _ => None,
        }
    }

    /// The amount, whether or not it can be trusted.
    pub fn amount(&self) -> Option<i64> {
        match self {
            Self::Measured { amount } | Self::AtLeast { amount, .. } | Self::Suspect { amount, .. } => Some(*amount),
            Self::Awaited | Self::Absent { .. } => None,
        }
    }

    pub fn is_suspect(&self) -> bool {
        matches!(self, Self::Suspect { .. })
    }

    pub fn why(&self) -> Option<&str> {
        match self {
            Self::Absent { why } | Self::AtLeast { why, .. } | Self::Suspect { why, .. } => Some(why),
            Self::Awaited | Self::Measured { .. } => None,
        }
    }

    pub fn figure(&self) -> String {
        match self {
            Self::Awaited => "…".to_owned(),
            Self::Absent { .. } => "no data".to_owned(),
            Self::Measured { amount } | Self::Suspect { amount, .. } => words::number(*amount),
            Self::AtLeast { amount, .. } => format!("≥ {}", words::number(*amount)),
        }
    }
}

/// The three figures of one resource on one node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "engine", derive(schemars::JsonSchema))]
pub struct Use {
    /// By its allocations.
    pub reserved: i64,
    /// Unset where the allocations are not being asked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allocations: Option<Reading>,
    pub host: Reading,
    /// What the host has. For memory that is its own figure, whatever Nomad has been told.
    pub capacity: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "engine", derive(schemars::JsonSchema))]
pub struct Usage {
    pub cpu: Use,
    pub memory: Use,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub contrasts: Vec<Contrast>,
}

/// What is allocated and what is used lie far apart.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "engine", derive(schemars::JsonSchema))]
pub struct Contrast {
    pub kind: ContrastKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "engine", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum ContrastKind {
    BusyInFact,
    IdleInFact,
}

impl ContrastKind {
    pub const ALL: [Self; 2] = [Self::BusyInFact, Self::IdleInFact];

    pub fn label(self) -> &'static str {
        match self {
            Self::BusyInFact => "Roomy on paper, busy in fact",
            Self::IdleInFact => "Full on paper, idle in fact",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "engine", derive(schemars::JsonSchema))]
pub struct AllocUse {
    pub cpu: Reading,
    pub memory: Reading,
}
