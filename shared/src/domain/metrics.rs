//! Stored format: the figures by which a plan and a run are judged.

use serde::{Deserialize, Serialize};

use super::Goal;
use crate::text;

/// Metrics for the nodes and jobs in scope. An optional metric is set only if a goal needs it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[cfg_attr(feature = "schema", schemars(rename = "Figures"))]
pub struct PlanMetrics {
    /// The covered nodes, summed over all system jobs.
    pub covered: usize,
    pub expected: usize,
    /// The allocations that blocked services are waiting for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blocked: Option<usize>,
    /// The allocations that exceed their node's even share of their task group.
    pub stacked: usize,
    /// The allocations that would have to move to meet every `spread` block.
    pub off_spread: usize,
    /// The allocations that no longer match their constraints or affinities.
    pub drifted: usize,
    /// The nodes whose load is further from the average of comparable nodes than the tolerance allows.
    #[serde(rename = "out_of_band")]
    pub outside_tolerance: Option<usize>,
    /// The largest distance of a node from the average of comparable nodes, in percentage points.
    pub deviation: Option<f64>,
    /// The nodes that run only system jobs.
    pub empty_nodes: Option<usize>,
}

impl PlanMetrics {
    /// How many problems are left for a goal to fix. `pack` and `manual` have no target, so they have none.
    pub fn problem_count(&self, goal: Goal) -> usize {
        match goal {
            Goal::Coverage => self.expected.saturating_sub(self.covered),
            Goal::Unblock => self.blocked.unwrap_or(0),
            Goal::Stacking => self.stacked + self.off_spread,
            Goal::Drift => self.drifted,
            Goal::Balance => self.outside_tolerance.unwrap_or(0),
            Goal::Pack | Goal::Manual | Goal::Drain => 0,
        }
    }

    /// The label and the formatted value of each metric.
    pub fn rows(&self) -> [(&'static str, Option<String>); 8] {
        let number = |count: usize| text::number(count as i64);
        [
            ("Coverage", Some(format!("{}/{}", self.covered, self.expected))),
            ("Blocked allocations", self.blocked.map(number)),
            ("Stacked allocations", Some(number(self.stacked))),
            ("Allocations off their spread", Some(number(self.off_spread))),
            ("Drifted allocations", Some(number(self.drifted))),
            ("Nodes outside the tolerance", self.outside_tolerance.map(number)),
            ("Imbalance, in percentage points", self.deviation.map(|points| format!("{points:.1}"))),
            ("Empty nodes", self.empty_nodes.map(number)),
        ]
    }
}
