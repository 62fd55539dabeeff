//! The plan that is previewed, saved and approved.

use serde::{Deserialize, Serialize};

use crate::api::{Answer, Cell, Cells, RunSummary};
use crate::domain::{Curve, Goal, Plan};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Preview {
    pub answer: Answer,
    /// The goals that apply if none is chosen.
    pub default_goals: Vec<Goal>,
    pub menus: Menus,
    /// `None` if the data is not good enough to plan with, or if a control has an invalid value.
    pub plan: Option<Plan>,
    pub curves: Vec<Curve>,
    pub cells: Cells,
    /// The cells that the plan would change, with their new values.
    pub changed: Vec<Cell>,
    /// The latest runs, newest first.
    pub runs: Vec<RunSummary>,
}

/// The values that each field of a scope can have in this cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Menus {
    pub pools: Vec<String>,
    pub datacenters: Vec<String>,
    pub classes: Vec<String>,
    pub nodes: Vec<String>,
    pub namespaces: Vec<String>,
    pub jobs: Vec<String>,
}
