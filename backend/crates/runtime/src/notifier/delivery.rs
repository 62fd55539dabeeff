//! One message on its way: when to try it again, and when to give up.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use plimsoll_engine::notifications::Batch;
use tokio::time::Instant;

use super::DeliveryError;

/// Twelve attempts, over 18 to 37 minutes.
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_secs(1))
    .with_max_delay(Duration::from_mins(5))
    .with_max_times(11)
    .with_jitter();
const MAX_RETRY_AFTER: Duration = Duration::from_hours(1);

pub(super) struct Delivery {
    pub batch: Batch,
    pub json: String,
    next_attempt: Instant,
    delays: ExponentialBackoff,
}

impl Delivery {
    pub fn new(batch: Batch, json: String) -> Self {
        Self { batch, json, next_attempt: Instant::now(), delays: BACKOFF.build() }
    }

    pub fn is_due(&self) -> bool {
        Instant::now() >= self.next_attempt
    }

    /// Returns the delay before the next attempt, or `None` if there is to be none.
    pub fn postpone(&mut self, error: &DeliveryError) -> Option<Duration> {
        let asked_for = match error {
            DeliveryError::Rejected(_) => return None,
            DeliveryError::Unavailable { retry_after, .. } => retry_after.unwrap_or_default(),
            DeliveryError::NoAnswer(_) => Duration::ZERO,
        };
        let delay = self.delays.next()?.max(asked_for.min(MAX_RETRY_AFTER));
        self.next_attempt = Instant::now() + delay;
        Some(delay)
    }
}
