//! The page data that goes with [`crate::api::coverage`].

use serde::{Deserialize, Serialize};

use super::Matrix;
use crate::api::{Answer, BlockedJob, JobCoverage};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CoveragePage {
    pub answer: Answer,
    pub jobs: Vec<JobCoverage>,
    pub sysbatch: Vec<JobCoverage>,
    pub blocked: Vec<BlockedJob>,
    pub matrix: Matrix,
}
