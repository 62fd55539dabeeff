//! What the search box finds.

use serde::{Deserialize, Serialize};

use super::Destination;

/// `GET /api/v1/search`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Hits {
    /// The best first.
    pub hits: Vec<Hit>,
    /// How many match in all.
    pub matches: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Hit {
    pub name: String,
    pub detail: String,
    pub to: Destination,
}
