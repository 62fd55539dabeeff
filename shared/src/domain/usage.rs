//! Measured resource usage, and how it differs from what is allocated.

use serde::{Deserialize, Serialize};

use crate::text;

/// One measurement, in MHz or MB. A missing measurement has its own state, and is never reported as zero.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum Reading {
    /// The measurement has been requested and has not arrived yet.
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
    /// The reported amount cannot be right. It is given as reported.
    Suspect {
        amount: i64,
        why: String,
    },
}

impl Reading {
    /// The amount, if it is reliable enough to colour a cell or count towards a total.
    pub fn trusted_amount(&self) -> Option<i64> {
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

    pub fn display_amount(&self) -> String {
        match self {
            Self::Awaited => "…".to_owned(),
            Self::Absent { .. } => "no data".to_owned(),
            Self::Measured { amount } | Self::Suspect { amount, .. } => text::number(*amount),
            Self::AtLeast { amount, .. } => format!("≥ {}", text::number(*amount)),
        }
    }
}

/// A large difference between what is allocated on a node and what is used.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(rename = "Contrast"))]
pub struct UsageMismatch {
    pub kind: UsageMismatchKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::VariantArray)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "schema", schemars(rename = "ContrastKind"))]
pub enum UsageMismatchKind {
    #[serde(rename = "busy_in_fact")]
    UsedAboveAllocated,
    #[serde(rename = "idle_in_fact")]
    UsedBelowAllocated,
}

impl UsageMismatchKind {
    pub fn label(self) -> &'static str {
        match self {
            Self::UsedAboveAllocated => "Low allocation, high usage",
            Self::UsedBelowAllocated => "High allocation, low usage",
        }
    }
}
