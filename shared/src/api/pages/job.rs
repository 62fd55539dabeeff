//! The page data that goes with [`crate::api::job`].

use serde::{Deserialize, Serialize};

use crate::api::{Activity, Answer, Cells, FitReport, Host, SpreadReport};
use crate::ids::JobKey;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobPage {
    pub answer: Answer,
    pub key: JobKey,
    /// The job's allocations are stacked or violate a `spread` block, and a plan may move them.
    pub uneven: bool,
    /// The nodes in the job's pool and datacenters, and any other node that has one of its allocations.
    pub cells: Cells,
    /// The nodes that have the job's allocations, starting with the node that has the most.
    pub hosts: Vec<Host>,
    pub spreads: Vec<SpreadReport>,
    pub fit: FitReport,
    pub activity: Activity,
}
