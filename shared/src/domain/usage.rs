//! Measured resource usage, and how it differs from what is allocated.

use serde::{Deserialize, Serialize};

use crate::text;

/// One measured figure, in MHz or MB. None of the ways in which it can be lacking is a zero.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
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
            Self::Measured { amount } | Self::Suspect { amount, .. } => text::number(*amount),
            Self::AtLeast { amount, .. } => format!("≥ {}", text::number(*amount)),
        }
    }
}

/// What is allocated and what is used lie far apart.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Contrast {
    pub kind: ContrastKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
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
