//! The page data that goes with [`crate::api::job`].

use serde::{Deserialize, Serialize};

use crate::api::{Activity, Answer, Cells, FitReport, Host, SpreadReport};
use crate::ids::JobKey;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobPage {
    pub answer: Answer,
    pub key: JobKey,
    /// Its copies are stacked or off a spread, and a plan may move them.
    pub uneven: bool,
    /// The nodes of its pool and datacenters, and any other that has a copy.
    pub cells: Cells,
    pub hosts: Vec<Host>,
    pub spreads: Vec<SpreadReport>,
    pub fit: FitReport,
    pub activity: Activity,
}
