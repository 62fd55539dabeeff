//! Timestamps and periods. They are plain data: nothing here reads a clock.

use std::ops::{Add, Sub};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

/// Milliseconds since 1970. A JavaScript number holds this exactly, but could not hold Nomad's nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Timestamp(pub i64);

impl Timestamp {
    pub fn from_nanos(nanos: i64) -> Self {
        Self(nanos / 1_000_000)
    }

    /// The time since `earlier`, or zero if `earlier` is later than this.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.millis_since(earlier))
    }

    /// Formats the time as `2026-12-25T08:22:09Z`.
    pub fn rfc3339(self) -> String {
        humantime::format_rfc3339_seconds(self.system_time()).to_string()
    }

    /// Formats the time as `2026-12-25T08:22:09.250Z`, for a link to exactly this moment.
    pub fn rfc3339_millis(self) -> String {
        humantime::format_rfc3339_millis(self.system_time()).to_string()
    }

    /// Formats the time as `2026-12-25 08:22:09 UTC`, for a sentence.
    pub fn utc(self) -> String {
        self.rfc3339().replace('T', " ").replace('Z', " UTC")
    }

    fn system_time(self) -> SystemTime {
        const END_OF_YEAR_9999: Duration = Duration::from_secs(253_402_300_799);
        UNIX_EPOCH + self.since(Self(0)).min(END_OF_YEAR_9999)
    }

    pub fn millis_since(self, earlier: Self) -> u64 {
        u64::try_from(self.0.saturating_sub(earlier.0)).unwrap_or(0)
    }
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(i64::try_from(span.as_millis()).unwrap_or(i64::MAX)))
    }
}

impl Sub<Duration> for Timestamp {
    type Output = Self;

    fn sub(self, span: Duration) -> Self {
        Self(self.0.saturating_sub(i64::try_from(span.as_millis()).unwrap_or(i64::MAX)))
    }
}

/// A span of time that includes both of its ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Period {
    pub from: Timestamp,
    pub to: Timestamp,
}

impl Period {
    pub const ALL_TIME: Self = Self { from: Timestamp(i64::MIN), to: Timestamp(i64::MAX) };

    pub fn contains(self, at: Timestamp) -> bool {
        self.from <= at && at <= self.to
    }

    pub fn length(self) -> Duration {
        self.to.since(self.from)
    }

    pub fn overlap(self, other: Self) -> Option<Self> {
        Some(Self { from: self.from.max(other.from), to: self.to.min(other.to) }).filter(|both| both.from <= both.to)
    }
}
