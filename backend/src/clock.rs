//! The one source of the time of day. Waiting is left to tokio, whose timers tests can pause.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use plimsoll_shared::time::Timestamp;

#[derive(Clone, Copy, Debug)]
pub enum Clock {
    System,
    /// Counts from 1970 at the given instant, by tokio's time.
    #[cfg(test)]
    Since(tokio::time::Instant),
}

impl Clock {
    pub fn now(self) -> Timestamp {
        Timestamp(0)
            + match self {
                Self::System => SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default(),
                #[cfg(test)]
                Self::Since(start) => start.elapsed(),
            }
    }
}

/// `2026-12-25T08:22:09Z`.
pub fn rfc3339(at: Timestamp) -> String {
    const LAST_WRITABLE: Duration = Duration::from_secs(253_402_300_799);
    humantime::format_rfc3339_seconds(UNIX_EPOCH + at.since(Timestamp(0)).min(LAST_WRITABLE)).to_string()
}
