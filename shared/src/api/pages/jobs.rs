//! The list of all jobs, with the totals of each namespace.

use serde::{Deserialize, Serialize};

use crate::api::{Activity, AllocUsage, Headline};
use crate::ids::JobKey;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobsPage {
    pub answer: Headline,
    /// The first of the jobs that match, in the order that the URL asks for.
    pub jobs: Vec<JobRow>,
    pub matches: usize,
    /// The totals of the jobs that match.
    pub namespaces: Vec<NamespaceRow>,
    /// Every namespace that has a job, whatever the URL asks for.
    pub namespace_names: Vec<String>,
    /// Why the list is not as the URL asks, or why use is missing.
    pub notes: Vec<String>,
    /// Only for a token that cannot read nodes, which has no other page with it.
    pub activity: Option<Activity>,
}

/// A job. A periodic or parameterized job's row includes its launches.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobRow {
    pub id: String,
    pub key: JobKey,
    /// The job's `name`, if it differs from its ID.
    pub name: Option<String>,
    /// The type, and a remark such as `stopped`.
    pub kind: String,
    pub totals: JobTotals,
    /// `None` for a batch job, or if it depends on nodes that the token cannot read.
    pub desired: Option<usize>,
    /// What is not running as it should, such as `1 pending, 2 not placed`.
    pub problems: String,
    pub nodes: usize,
    /// The number of datacenters. `None` if the token cannot read nodes.
    pub zones: Option<usize>,
    /// `None` if nothing runs.
    pub movable: Option<Movable>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NamespaceRow {
    pub id: String,
    pub jobs: usize,
    pub totals: JobTotals,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobTotals {
    pub running: usize,
    /// Allocated MB.
    pub memory: i64,
    /// Allocated MHz.
    pub cpu: i64,
    /// `None` if it is not being measured.
    pub used: Option<AllocUsage>,
}

/// Whether a plan may move a job's allocations. It does not say that another node has the capacity.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Movable {
    pub verdict: MoveVerdict,
    /// A few words, such as `host volume`.
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MoveVerdict {
    Yes,
    WithConsent,
    /// Some of its groups can move, and others cannot.
    Partly,
    NotNow,
    No,
}

impl MoveVerdict {
    pub fn label(self) -> &'static str {
        match self {
            Self::Yes => "yes",
            Self::WithConsent => "with consent",
            Self::Partly => "partly",
            Self::NotNow => "not now",
            Self::No => "no",
        }
    }
}
