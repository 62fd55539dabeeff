//! The page of a service or batch job: where its allocations are, and where one more would fit.

use serde::{Deserialize, Serialize};

use crate::api::{Activity, FitReport, Headline, JobNode, NodeCells, SpreadReport};
use crate::ids::JobKey;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobPage {
    pub answer: Headline,
    pub key: JobKey,
    /// The job's allocations are stacked or violate a `spread` block, and a plan may move them.
    pub uneven: bool,
    /// The nodes in the job's pool and datacenters, and any other node that has one of its allocations.
    pub cells: NodeCells,
    /// The nodes that have the job's allocations, starting with the node that has the most.
    pub hosts: Vec<JobNode>,
    pub spreads: Vec<SpreadReport>,
    pub fit: FitReport,
    pub activity: Activity,
}
