//! The URL parameters of the what-if about nodes.

use serde::{Deserialize, Serialize};

/// The nodes to take away, and those to add. The values are not validated.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct DrainQuery {
    /// The nodes that are drained or lost, by name or ID.
    pub drain: Vec<String>,
    /// More such nodes, chosen with the heatmap's filter.
    #[serde(rename = "where")]
    pub filter: Option<String>,
    /// How many nodes to add.
    #[cfg_attr(feature = "schema", schemars(with = "Option<u32>"))]
    pub add: Option<String>,
    /// The node that the added ones are like.
    pub like: Option<String>,
}

impl DrainQuery {
    pub fn of(drain: Vec<String>) -> Self {
        Self { drain, ..Self::default() }
    }
}
