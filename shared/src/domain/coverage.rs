//! The state of a system job on a node, and the kinds of reason why it is not there.

use serde::{Deserialize, Serialize};

use crate::time::Timestamp;

/// When a job went missing from a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(rename = "Since"))]
pub struct MissingSince {
    pub at: Timestamp,
    /// True if Plimsoll saw the gap open. Otherwise the gap may be older.
    pub exact: bool,
}

impl MissingSince {
    /// The age of the gap, such as `for 5 min` or `for at least 5 min`.
    pub fn describe(self, now: Timestamp) -> String {
        format!("for {}{}", if self.exact { "" } else { "at least " }, crate::text::format_duration(now.since(self.at)))
    }
}

/// The state of a system job on one node. The variants are in display order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::IntoStaticStr)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "schema", schemars(rename = "State"))]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum CoverageState {
    Missing,
    Unavailable,
    Excluded,
    Covered,
}

// Stored format: the history keeps these names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum ReasonKind {
    Datacenter,
    NodePool,
    Constraint,
    DistinctProperty,
    Down,
    Disconnected,
    Initializing,
    Draining,
    Ineligible,
    ImpliedConstraint,
    Driver,
    HostVolume,
    Csi,
    Network,
    Device,
    Cpu,
    Cores,
    Memory,
    Disk,
    Port,
    Bandwidth,
    DeviceCount,
    MaxAllocs,
    Failed,
    Pending,
    NotPlaced,
    Unknown,
}
