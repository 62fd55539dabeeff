//! If these nodes are drained or lost, does their work fit elsewhere?

use serde::{Deserialize, Serialize};

use super::{Answer, Cell, Cells};
use crate::names::{AllocId, JobKey};

/// `plimsoll what-if --json`, and `GET /api/v1/what-if`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "engine", derive(schemars::JsonSchema))]
pub struct DrainReport {
    pub answer: Answer,
    pub region: String,
    pub nodes: Vec<String>,
    /// Unset if it cannot be told.
    pub fits: Option<bool>,
    /// It fits, but Nomad, which places one copy at a time, may not find the way.
    pub tight: bool,
    /// Those without a node first.
    pub allocations: Vec<Displaced>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "engine", derive(schemars::JsonSchema))]
pub struct Displaced {
    pub id: AllocId,
    pub name: String,
    #[serde(flatten)]
    pub key: JobKey,
    pub cpu: i64,
    pub memory: i64,
    pub from: String,
    /// A node that would take it. Nomad may pick another.
    pub to: Option<String>,
    /// Why none would.
    pub why: Option<String>,
}

impl Displaced {
    pub fn label(&self) -> String {
        self.key.qualify(&self.name)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DrainPage {
    pub answer: Answer,
    /// Unset until nodes are named, or if one does not exist.
    pub report: Option<DrainReport>,
    pub cells: Cells,
    /// The cells that would differ.
    pub changed: Vec<Cell>,
}
