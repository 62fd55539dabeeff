//! The URL parameters of a plan: its scope, its goals and its limits.

use itertools::Itertools;
use serde::{Deserialize, Deserializer, Serialize};

use crate::api::RunPage;
use crate::domain::{Goal, Method, Objective, Scope};
use crate::query_string;

/// The controls of a plan. The values are not validated, and an unset field has its default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct PlanQuery {
    #[serde(flatten)]
    pub scope: Scope,
    /// The goals, separated by commas. A URL may also repeat the parameter.
    #[serde(deserialize_with = "join_with_commas")]
    #[cfg_attr(feature = "schema", schemars(schema_with = "crate::query_schema::goals"))]
    pub goal: Option<String>,
    /// How far a node may be from the average, in percentage points.
    #[cfg_attr(feature = "schema", schemars(with = "Option<f64>"))]
    pub tolerance: Option<String>,
    #[cfg_attr(feature = "schema", schemars(with = "Option<u32>"))]
    pub max_moves: Option<String>,
    /// The most nodes that one move may fence.
    #[cfg_attr(feature = "schema", schemars(with = "Option<u32>"))]
    pub max_fence: Option<String>,
    #[cfg_attr(feature = "schema", schemars(with = "Option<bool>"))]
    pub exact: Option<String>,
    #[cfg_attr(feature = "schema", schemars(with = "Option<bool>"))]
    pub no_headroom: Option<String>,
    /// The allocations and jobs that must not move.
    pub exclude: Vec<String>,
    /// The allocations and jobs that have consent to move.
    pub allow: Vec<String>,
    #[cfg_attr(feature = "schema", schemars(with = "Option<crate::domain::Method>"))]
    pub method: Option<String>,
    /// The risks that are accepted for the whole plan, separated by commas. A URL may also repeat the parameter.
    #[serde(deserialize_with = "join_with_commas")]
    #[cfg_attr(feature = "schema", schemars(schema_with = "crate::query_schema::plan_wide_risks"))]
    pub accept: Option<String>,
    /// The moves to replace, each as the `swap` of one of its alternatives.
    pub swap: Vec<String>,
}

fn join_with_commas<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    let values = Vec::<String>::deserialize(deserializer)?;
    Ok(Some(values.join(",")))
}

impl PlanQuery {
    pub fn for_goals(goals: &[Goal], scope: Scope) -> Self {
        Self { goal: Some(goals.iter().join(",")), ..scope.into() }
    }

    pub fn parse(query: &str) -> Self {
        query_string::parse(query)
    }

    /// This query with the values of one parameter replaced. An empty list unsets the parameter.
    pub fn with(&self, name: &str, values: &[String]) -> Self {
        query_string::with(self, name, values)
    }
}

impl From<Scope> for PlanQuery {
    fn from(scope: Scope) -> Self {
        Self { scope, ..Self::default() }
    }
}

/// The query for a new plan with the same controls as a run's plan. Consent is left out: each plan needs its own.
impl From<&RunPage> for PlanQuery {
    fn from(run: &RunPage) -> Self {
        let Objective { goals, tolerance, scope, method, exclude, exact, no_headroom, max_moves } =
            run.report.objective.clone();
        let goals = goals.iter().filter(|goal| Goal::SELECTABLE.contains(goal)).join(",");
        Self {
            scope,
            goal: Some(goals).filter(|goals| !goals.is_empty()),
            tolerance: (tolerance != Objective::default().tolerance).then(|| tolerance.to_string()),
            max_moves: max_moves.map(|moves| moves.to_string()),
            max_fence: run.max_fence.map(|nodes| nodes.to_string()),
            exact: exact.then(|| true.to_string()),
            no_headroom: no_headroom.then(|| true.to_string()),
            exclude,
            allow: Vec::new(),
            method: (method != Method::default()).then(|| method.to_string()),
            accept: None,
            swap: Vec::new(),
        }
    }
}
