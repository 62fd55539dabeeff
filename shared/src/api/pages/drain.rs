//! The data of the what-if page, which shows what a drain would do.

use serde::{Deserialize, Serialize};

use crate::api::{DrainReport, Headline, NodeCell, NodeCells};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DrainPage {
    pub answer: Headline,
    /// `None` if no node is named, or if a named node does not exist.
    pub report: Option<DrainReport>,
    pub cells: NodeCells,
    /// The cells that would change, with their new values, and those of the added nodes.
    pub changed: Vec<NodeCell>,
    /// For each datacenter and zone, the filter that chooses its nodes.
    pub zones: Vec<String>,
}
