//! The data of the overview page.

use serde::{Deserialize, Serialize};

use super::CoverageRow;
use crate::api::{ClusterTotals, FindingsReport, NodeCells};
use crate::ids::JobKey;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OverviewPage {
    pub diagnosis: FindingsReport,
    /// The coverage of each system job, worst first.
    pub jobs: Vec<CoverageRow>,
    pub totals: ClusterTotals,
    pub cells: NodeCells,
    /// The job that a wall's URL highlights.
    pub highlighted_job: Option<JobKey>,
}
