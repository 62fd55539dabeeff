//! The URL parameters that ask where an allocation of a given size would fit.

use serde::{Deserialize, Serialize};

use crate::query_string;

/// A task group that does not exist yet. The values are not validated, and an unset field has Nomad's default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct FitQuery {
    /// In MHz.
    #[cfg_attr(feature = "schema", schemars(with = "Option<u32>"))]
    pub cpu: Option<String>,
    /// In MB.
    #[cfg_attr(feature = "schema", schemars(with = "Option<u32>"))]
    pub memory: Option<String>,
    /// In MB.
    #[cfg_attr(feature = "schema", schemars(with = "Option<u32>"))]
    pub disk: Option<String>,
    pub datacenter: Option<String>,
    pub pool: Option<String>,
    pub driver: Option<String>,
}

impl FitQuery {
    pub fn parse(query: &str) -> Self {
        query_string::parse(query)
    }
}
