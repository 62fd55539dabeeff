//! The data of the pages that plan a maintenance and follow one.

use serde::{Deserialize, Serialize};

use crate::api::{Headline, MaintenancePreview, MaintenanceReport, NodeCells};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MaintenancePlanPage {
    pub answer: Headline,
    /// `None` if no node is chosen, or if the link has a mistake.
    pub preview: Option<MaintenancePreview>,
    pub cells: NodeCells,
    /// The maintenances on record, newest first, without their nodes and logs.
    pub history: Vec<MaintenanceReport>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MaintenancePage {
    pub report: MaintenanceReport,
    pub cells: NodeCells,
}
