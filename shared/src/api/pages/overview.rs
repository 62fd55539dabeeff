//! The data of the overview page.

use serde::{Deserialize, Serialize};

use crate::api::{Cells, FindingsReport, JobCoverage, Timeline, Totals};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Overview {
    pub diagnosis: FindingsReport,
    pub timeline: Timeline,
    /// The coverage of each system job, worst first.
    pub jobs: Vec<JobCoverage>,
    pub totals: Totals,
    pub cells: Cells,
}
