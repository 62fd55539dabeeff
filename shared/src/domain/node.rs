//! Whether a node accepts allocations, and how much of a resource is allocated on it.

use serde::{Deserialize, Serialize};

/// A node's status and eligibility in one value. It says whether Nomad would place allocations on the node.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::IntoStaticStr,
)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "schema", schemars(rename = "Standing"))]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum SchedulingStatus {
    #[default]
    Ready,
    /// A run has made the node briefly ineligible.
    Fenced,
    Ineligible,
    Draining,
    Initializing,
    Disconnected,
    Down,
}

impl SchedulingStatus {
    /// Whether the node counts as ready and eligible. A fenced node does, because a fence is brief.
    pub fn is_schedulable(self) -> bool {
        matches!(self, Self::Ready | Self::Fenced)
    }

    /// Whether the allocations on the node are going to stay there.
    pub fn keeps_allocs(self) -> bool {
        matches!(self, Self::Ready | Self::Fenced | Self::Ineligible)
    }

    /// Whether the node's client is connected to the servers.
    pub fn is_up(self) -> bool {
        !matches!(self, Self::Initializing | Self::Disconnected | Self::Down)
    }
}

/// How much of a resource is allocated (`used`), out of how much is allocatable (`of`).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Gauge {
    pub used: i64,
    pub of: i64,
}

impl Gauge {
    /// The allocated fraction, or `None` if nothing is allocatable.
    pub fn share(self) -> Option<f64> {
        (self.of > 0).then(|| self.used as f64 / self.of as f64)
    }

    pub fn free(self) -> i64 {
        self.of.saturating_sub(self.used)
    }
}

impl std::iter::Sum for Gauge {
    fn sum<I: Iterator<Item = Self>>(gauges: I) -> Self {
        gauges.fold(Self::default(), |a, b| Self { used: a.used.saturating_add(b.used), of: a.of.saturating_add(b.of) })
    }
}
