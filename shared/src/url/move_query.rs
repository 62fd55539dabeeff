//! The URL parameters of the move of one allocation.

use serde::{Deserialize, Serialize};

use crate::query_string;

/// The values are not validated, and an unset field has its default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct MoveQuery {
    /// The destination's name or ID. The default is the best node.
    pub to: Option<String>,
    #[cfg_attr(feature = "schema", schemars(with = "Option<crate::domain::Method>"))]
    pub method: Option<String>,
}

impl MoveQuery {
    pub fn parse(query: &str) -> Self {
        query_string::parse(query)
    }
}
