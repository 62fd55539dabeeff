//! The URL parameters of the history's pages. The server validates their values.

use serde::{Deserialize, Serialize};

/// Which events are listed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct EventsQuery {
    #[cfg_attr(feature = "schema", schemars(schema_with = "crate::query_schema::time"))]
    pub from: Option<String>,
    #[cfg_attr(feature = "schema", schemars(schema_with = "crate::query_schema::time"))]
    pub to: Option<String>,
    /// Kinds such as `gap_opened`, or topics such as `gap`.
    #[cfg_attr(feature = "schema", schemars(schema_with = "crate::query_schema::event_kinds"))]
    pub kind: Vec<String>,
    pub namespace: Option<String>,
    /// A job's ID, with or without its namespace and a slash in front.
    pub job: Option<String>,
    pub node: Option<String>,
    /// Lists only the events before the one with this ID.
    pub before: Option<String>,
    #[cfg_attr(feature = "schema", schemars(with = "Option<u32>"))]
    pub limit: Option<String>,
}

/// The two moments to compare.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct CompareQuery {
    #[cfg_attr(feature = "schema", schemars(schema_with = "crate::query_schema::time"))]
    pub from: Option<String>,
    /// The default is the present.
    #[cfg_attr(feature = "schema", schemars(schema_with = "crate::query_schema::time"))]
    pub to: Option<String>,
}
