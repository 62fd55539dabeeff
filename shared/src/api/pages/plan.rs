//! A plan, as it is previewed, saved and approved.

use serde::{Deserialize, Serialize};

use crate::api::{Answer, Cell, Cells, RunSummary};
use crate::domain::{Curve, Goal, Plan};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Preview {
    pub answer: Answer,
    /// The goals that hold if none is chosen.
    pub default_goals: Vec<Goal>,
    pub menus: Menus,
    /// Unset where the picture is not good enough to plan on, or the controls make no sense.
    pub plan: Option<Plan>,
    pub curves: Vec<Curve>,
    pub cells: Cells,
    /// The cells that differ once the plan has landed as previewed.
    pub changed: Vec<Cell>,
    /// Newest first.
    pub runs: Vec<RunSummary>,
}

/// The values that a scope can have in this cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Menus {
    pub pools: Vec<String>,
    pub datacenters: Vec<String>,
    pub classes: Vec<String>,
    pub nodes: Vec<String>,
    pub namespaces: Vec<String>,
    pub jobs: Vec<String>,
}
