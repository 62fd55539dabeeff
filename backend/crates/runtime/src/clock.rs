//! The only source of wall-clock time. Code that waits uses tokio's timers instead, which tests can pause.

use std::time::{SystemTime, UNIX_EPOCH};

use plimsoll_shared::time::Timestamp;

#[derive(Clone, Copy, Debug)]
pub enum Clock {
    System,
    /// A clock for tests. It shows the Unix epoch at the given instant, and advances with tokio's time.
    #[cfg(feature = "fixtures")]
    Since(tokio::time::Instant),
}

impl Clock {
    pub fn now(self) -> Timestamp {
        let since_epoch = match self {
            Self::System => SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default(),
            #[cfg(feature = "fixtures")]
            Self::Since(start) => start.elapsed(),
        };
        Timestamp(0) + since_epoch
    }
}
