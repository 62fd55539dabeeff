//! The one source of the time of day. Waiting is left to tokio, whose timers tests can pause.

use std::time::{SystemTime, UNIX_EPOCH};

use plimsoll_shared::time::Timestamp;

#[derive(Clone, Copy, Debug)]
pub enum Clock {
    System,
    /// Counts from 1970 at the given instant, by tokio's time.
    #[cfg(feature = "fixtures")]
    Since(tokio::time::Instant),
}

impl Clock {
    pub fn now(self) -> Timestamp {
        Timestamp(0)
            + match self {
                Self::System => SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default(),
                #[cfg(feature = "fixtures")]
                Self::Since(start) => start.elapsed(),
            }
    }
}
