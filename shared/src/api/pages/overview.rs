//! The data of the overview page.

use serde::{Deserialize, Serialize};

use crate::api::{ClusterTotals, FindingsReport, JobCoverage, NodeCells, Timeline};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OverviewPage {
    pub diagnosis: FindingsReport,
    pub timeline: Timeline,
    /// The coverage of each system job, worst first.
    pub jobs: Vec<JobCoverage>,
    pub totals: ClusterTotals,
    pub cells: NodeCells,
}
