//! Measured usage of nodes and allocations, for comparison with what is allocated.

use serde::{Deserialize, Serialize};

use crate::domain::{Reading, UsageMismatch};

/// One resource of one node: how much is allocated, used by allocations, and used on the host.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(rename = "Use"))]
pub struct ResourceUsage {
    /// The amount that is allocated to the node's allocations.
    pub reserved: i64,
    /// The amount that the allocations use. Absent if they are not being measured.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allocations: Option<Reading>,
    /// The amount that the whole host uses.
    pub host: Reading,
    /// The host's capacity. For memory this is what the host reports, even if Nomad is configured otherwise.
    pub capacity: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(rename = "Usage"))]
pub struct NodeUsage {
    pub cpu: ResourceUsage,
    pub memory: ResourceUsage,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub contrasts: Vec<UsageMismatch>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(rename = "AllocUse"))]
pub struct AllocUsage {
    pub cpu: Reading,
    pub memory: Reading,
}
