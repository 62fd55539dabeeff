//! The data of the rebalance page, which previews a plan.

use serde::{Deserialize, Serialize};

use crate::api::{Headline, NodeCell, NodeCells, RunSummary};
use crate::domain::{Goal, GoalProgress, Plan};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlanPreview {
    pub answer: Headline,
    /// The goals that apply if none is chosen.
    pub default_goals: Vec<Goal>,
    /// The tolerance that applies if the URL sets none, in percentage points.
    pub default_tolerance: f64,
    /// The limit on moves that applies if the URL sets none.
    pub default_max_moves: usize,
    pub menus: ScopeChoices,
    /// `None` if the data is not good enough to plan with, or if a control has an invalid value.
    pub plan: Option<Plan>,
    pub curves: Vec<GoalProgress>,
    pub cells: NodeCells,
    /// The cells that the plan would change, with their new values.
    pub changed: Vec<NodeCell>,
    /// The latest runs, newest first.
    pub runs: Vec<RunSummary>,
}

/// The values that each field of a scope can have in this cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ScopeChoices {
    pub pools: Vec<String>,
    pub datacenters: Vec<String>,
    pub classes: Vec<String>,
    pub nodes: Vec<String>,
    pub namespaces: Vec<String>,
    pub jobs: Vec<String>,
}
