//! The URL parameters of a maintenance's preview.

use serde::{Deserialize, Serialize};

use crate::domain::MaintenanceKind;

/// The values are not validated, and an unset field has its default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct MaintenanceQuery {
    /// `drain` or `rolling`.
    #[cfg_attr(feature = "schema", schemars(with = "Option<MaintenanceKind>"))]
    pub kind: Option<String>,
    /// The nodes, by name or ID.
    pub node: Vec<String>,
    /// More nodes, chosen with the heatmap's filter.
    #[serde(rename = "where")]
    pub filter: Option<String>,
    #[cfg_attr(feature = "schema", schemars(with = "Option<crate::domain::Method>"))]
    pub method: Option<String>,
    /// The risks that are accepted for every allocation. Each value may be a list, separated by commas.
    #[cfg_attr(feature = "schema", schemars(schema_with = "crate::query_schema::plan_wide_risks"))]
    pub accept: Vec<String>,
    /// The jobs and allocations whose every risk is accepted.
    pub allow: Vec<String>,
    pub reason: Option<String>,
    /// A length of time, such as `20m`.
    pub deadline: Option<String>,
    /// A length of time, such as `20m`.
    pub min_ready_time: Option<String>,
    /// A length of time, such as `20m`.
    pub return_timeout: Option<String>,
    #[cfg_attr(feature = "schema", schemars(with = "Option<u32>"))]
    pub parallel: Option<String>,
    #[cfg_attr(feature = "schema", schemars(with = "Option<bool>"))]
    pub no_rebalance: Option<String>,
}

impl MaintenanceQuery {
    pub fn of(kind: MaintenanceKind, node: Vec<String>) -> Self {
        Self { kind: Some(kind.into_str().to_owned()), node, ..Self::default() }
    }
}
