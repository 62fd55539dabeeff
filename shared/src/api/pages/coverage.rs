//! The data of the coverage page.

use serde::{Deserialize, Serialize};

use super::CoverageMatrix;
use crate::api::{BlockedJob, Headline, JobCoverage};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CoveragePage {
    pub answer: Headline,
    pub jobs: Vec<JobCoverage>,
    pub sysbatch: Vec<JobCoverage>,
    pub blocked: Vec<BlockedJob>,
    pub matrix: CoverageMatrix,
}
