//! Where one more copy of a group would fit, and why not elsewhere.

use serde::{Deserialize, Serialize};

use super::{Answer, Explanation, PreemptionNote};
use crate::ids::{JobKey, NodeId};

/// `plimsoll fit --json`, `GET /api/v1/jobs/{namespace}/{job}` and `GET /api/v1/fit`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct FitReport {
    pub answer: Answer,
    pub complete: bool,
    /// Unset for a what-if.
    #[serde(flatten)]
    pub key: Option<JobKey>,
    /// Nomad has looked for room for the job, and waits for more.
    pub blocked: bool,
    /// The job's path in Nomad's UI.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ui: Option<String>,
    pub groups: Vec<GroupFit>,
}

impl FitReport {
    pub fn without_groups(answer: Answer, complete: bool) -> Self {
        Self { answer, complete, key: None, blocked: false, ui: None, groups: Vec::new() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct GroupFit {
    pub group: String,
    /// How many copies the job wants, and Nomad has not placed.
    pub unplaced: usize,
    /// For a what-if: how many copies fit in all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub copies: Option<i64>,
    /// Every node, the most promising first.
    pub nodes: Vec<Candidate>,
}

impl GroupFit {
    pub fn with(&self, outlook: Outlook) -> impl Iterator<Item = &Candidate> {
        self.nodes.iter().filter(move |node| node.outlook == outlook)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Candidate {
    pub name: String,
    pub id: NodeId,
    pub outlook: Outlook,
    /// Nothing is in the way but that it is ineligible, draining or out of touch.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub fits_if_available: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub copies: Option<i64>,
    pub reasons: Vec<Explanation>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preemption: Option<PreemptionNote>,
}

/// Ordered as a list shows them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Outlook {
    Fits,
    Unknown,
    Exhausted,
    Filtered,
    Unavailable,
    Excluded,
}

impl Outlook {
    pub const ALL: [Self; 6] =
        [Self::Fits, Self::Unknown, Self::Exhausted, Self::Filtered, Self::Unavailable, Self::Excluded];

    pub fn word(self) -> &'static str {
        match self {
            Self::Fits => "fits",
            Self::Unknown => "unknown",
            Self::Exhausted => "exhausted",
            Self::Filtered => "filtered",
            Self::Unavailable => "unavailable",
            Self::Excluded => "excluded",
        }
    }
}

/// A service or batch job that waits for room.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct BlockedJob {
    pub id: String,
    #[serde(flatten)]
    pub key: JobKey,
    pub unplaced: usize,
}
