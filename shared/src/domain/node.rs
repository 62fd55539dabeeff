//! Whether a node accepts allocations, and how much of a resource is allocated on it.

use serde::{Deserialize, Serialize};

/// Whether Nomad would place work on a node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    #[default]
    Ready,
    /// Ineligible for a moment, by a run's doing.
    Fenced,
    Ineligible,
    Draining,
    Initializing,
    Disconnected,
    Down,
}

impl Standing {
    pub fn word(self) -> &'static str {
        match self {
            Self::Ready => "ready",
            Self::Fenced => "fenced",
            Self::Ineligible => "ineligible",
            Self::Draining => "draining",
            Self::Initializing => "initializing",
            Self::Disconnected => "disconnected",
            Self::Down => "down",
        }
    }

    /// Whether the node counts as one that takes work.
    pub fn is_open(self) -> bool {
        matches!(self, Self::Ready | Self::Fenced)
    }

    /// Whether what runs there is going to stay.
    pub fn keeps_work(self) -> bool {
        matches!(self, Self::Ready | Self::Fenced | Self::Ineligible)
    }

    /// Whether its client is in touch with the servers.
    pub fn is_up(self) -> bool {
        !matches!(self, Self::Initializing | Self::Disconnected | Self::Down)
    }
}

/// Allocated, against allocatable.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Gauge {
    pub used: i64,
    pub of: i64,
}

impl Gauge {
    /// `None` where nothing is allocatable.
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
