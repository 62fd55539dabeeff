//! The page data that goes with [`crate::api::drain`].

use serde::{Deserialize, Serialize};

use crate::api::{Answer, Cell, Cells, DrainReport};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DrainPage {
    pub answer: Answer,
    /// `None` if no node is named, or if a named node does not exist.
    pub report: Option<DrainReport>,
    pub cells: Cells,
    /// The cells that the drain would change, with their new values.
    pub changed: Vec<Cell>,
}
