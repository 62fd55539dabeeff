//! What is in fact used, beside what is reserved.

use serde::{Deserialize, Serialize};

use crate::domain::{Contrast, Reading};

/// The three figures of one resource on one node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Use {
    /// By its allocations.
    pub reserved: i64,
    /// Unset where the allocations are not being asked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allocations: Option<Reading>,
    pub host: Reading,
    /// What the host has. For memory that is its own figure, whatever Nomad has been told.
    pub capacity: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Usage {
    pub cpu: Use,
    pub memory: Use,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub contrasts: Vec<Contrast>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct AllocUse {
    pub cpu: Reading,
    pub memory: Reading,
}
