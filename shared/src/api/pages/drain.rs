//! The page data that goes with [`crate::api::drain`].

use serde::{Deserialize, Serialize};

use crate::api::{Answer, Cell, Cells, DrainReport};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DrainPage {
    pub answer: Answer,
    /// Unset until nodes are named, or if one does not exist.
    pub report: Option<DrainReport>,
    pub cells: Cells,
    /// The cells that would differ.
    pub changed: Vec<Cell>,
}
