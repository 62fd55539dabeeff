//! The results of the search box.

use serde::{Deserialize, Serialize};

use super::Destination;

/// The output of `GET /api/v1/search`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Hits {
    /// The best matches, best first.
    pub hits: Vec<Hit>,
    /// The total number of matches.
    pub matches: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Hit {
    pub name: String,
    pub detail: String,
    pub to: Destination,
}
