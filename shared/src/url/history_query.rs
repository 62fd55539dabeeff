//! The URL parameters of the history's pages. The server validates their values.

use serde::{Deserialize, Serialize};

/// Which events are listed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct EventsQuery {
    pub from: Option<String>,
    pub to: Option<String>,
    /// Kinds such as `gap_opened`, or topics such as `gap`.
    pub kind: Vec<String>,
    pub namespace: Option<String>,
    /// A job's ID, with or without its namespace and a slash in front.
    pub job: Option<String>,
    pub node: Option<String>,
    /// Lists only the events before the one with this ID.
    pub before: Option<String>,
    pub limit: Option<String>,
}

/// The two moments to compare.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct CompareQuery {
    pub from: Option<String>,
    /// The default is the present.
    pub to: Option<String>,
}
