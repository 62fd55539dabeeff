//! System jobs against nodes, so that one sick node shows as a column.

use serde::{Deserialize, Serialize};

use crate::ids::{JobKey, NodeId};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Matrix {
    /// Worst first.
    pub columns: Vec<Column>,
    pub rows: Vec<Row>,
    /// How many nodes, the least troubled, have no column.
    pub left_out: usize,
}

/// One node; or in a large region, all the nodes on which every job fares alike.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub id: NodeId,
    /// The first few.
    pub names: Vec<String>,
    pub nodes: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Row {
    pub id: String,
    pub key: JobKey,
    /// One for each column, with the labels of its reasons.
    pub spots: Vec<(Spot, String)>,
}

/// Ordered worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Spot {
    Missing,
    Unknown,
    Unavailable,
    Starting,
    AtRisk,
    Outdated,
    Covered,
    Excluded,
}

impl Spot {
    pub fn word(self) -> &'static str {
        match self {
            Self::Missing => "missing",
            Self::Unknown => "unknown",
            Self::Unavailable => "unavailable",
            Self::Starting => "starting",
            Self::AtRisk => "at risk",
            Self::Outdated => "outdated",
            Self::Covered => "covered",
            Self::Excluded => "excluded",
        }
    }
}
