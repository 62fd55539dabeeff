//! The coverage matrix: a row for each system job and a column for each node, so that a faulty node stands out.

use serde::{Deserialize, Serialize};

use crate::ids::{JobKey, NodeId};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CoverageMatrix {
    /// The columns, worst first.
    pub columns: Vec<MatrixColumn>,
    pub rows: Vec<MatrixRow>,
    /// How many nodes have no column. They are the nodes with the fewest problems.
    pub left_out: usize,
}

/// One node. In a large region, one column stands for all the nodes on which every job has the same state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MatrixColumn {
    pub id: NodeId,
    /// The names of the first few nodes.
    pub names: Vec<String>,
    pub nodes: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MatrixRow {
    pub id: String,
    pub key: JobKey,
    /// For each column, the job's state and the labels of the reasons for it.
    #[serde(rename = "spots")]
    pub cells: Vec<(MatrixCellState, String)>,
}

/// The state of one job in one column. The variants are ordered worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum MatrixCellState {
    Missing,
    Unknown,
    Unavailable,
    Starting,
    #[strum(serialize = "at risk")]
    AtRisk,
    Outdated,
    Covered,
    Excluded,
}
