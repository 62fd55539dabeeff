//! The data of the coverage page.

use serde::{Deserialize, Serialize};

use super::CoverageMatrix;
use crate::api::{BlockedJob, GapRemedy, Headline, JobCoverage};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CoveragePage {
    pub answer: Headline,
    pub jobs: Vec<CoverageRow>,
    pub sysbatch: Vec<CoverageRow>,
    pub blocked: Vec<BlockedJob>,
    pub matrix: CoverageMatrix,
}

/// A job in a list: its count, and in brief why it is missing from nodes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CoverageRow {
    pub id: String,
    pub job: JobCoverage,
    /// One line for each kind of gap that the job has.
    pub gaps: Vec<GapLine>,
}

impl CoverageRow {
    pub fn new(job: JobCoverage, gaps: Vec<GapLine>) -> Self {
        Self { id: job.id.clone(), job, gaps }
    }
}

/// A job's gaps of one kind, with the first as an example.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GapLine {
    pub kind: GapKind,
    pub node: String,
    /// What follows the node's name, such as ` is 154 MB short of memory`.
    pub reason: String,
    /// How many more nodes have a gap of this kind.
    pub others: usize,
    pub remedy: Option<GapRemedy>,
    /// A new evaluation of the job could close the gap on `node`.
    pub evaluable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GapKind {
    /// The node has too little of a resource.
    Exhausted,
    /// The node fails a requirement, so more capacity would not help.
    Filtered,
    /// The job fits, but has failed, is pending or has not been placed.
    NotRunning,
}

impl GapKind {
    pub fn label(self) -> &'static str {
        match self {
            Self::Exhausted => "exhausted",
            Self::Filtered => "filtered",
            Self::NotRunning => "not running",
        }
    }

    pub fn meaning(self) -> &'static str {
        match self {
            Self::Exhausted => "The node has too little free capacity.",
            Self::Filtered => "The node fails a requirement, so more capacity would not help.",
            Self::NotRunning => "Plimsoll sees nothing that keeps the job off the node.",
        }
    }
}
