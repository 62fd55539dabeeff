//! The page that moves one allocation.

use serde::{Deserialize, Serialize};

use crate::api::{MoveReport, NodeCell, NodeCells};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MovePage {
    pub report: MoveReport,
    pub cells: NodeCells,
    /// The cells that the move changes, as they would be afterwards.
    pub changed: Vec<NodeCell>,
}
