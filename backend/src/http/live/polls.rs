//! Keeps a page's view up to date between polls, so that pollers share it as sockets do. Limits the rate of polls.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use axum::http::StatusCode;
use plimsoll_shared::api::Role;
use tokio::time::{Instant, sleep};

use super::{RevisionReceiver, Topic};
use crate::http::error::{ApiError, ApiResult};

/// Enough for about 800 browser tabs. Callers who must still sign in have a separate limit, a tenth as large.
pub const MAX_POLLS_PER_SECOND: usize = 1_000;
/// A page's view is dropped when nobody has polled it for about this long.
pub const POLLED_PAGE_TIMEOUT: Duration = Duration::from_secs(3);
/// Past this number, the view that was polled longest ago is dropped.
const MAX_POLLED_VIEWS: usize = 200;

#[derive(Default)]
pub struct Polls(Mutex<PollState>);

#[derive(Default)]
struct PollState {
    /// Each view's subscription, and the time of its last poll. While there are any, a task drops the idle ones.
    views: HashMap<Topic, (RevisionReceiver, Instant)>,
    viewers: PollCount,
    unauthenticated: PollCount,
}

/// The polls of the current second.
#[derive(Default)]
struct PollCount {
    resets_at: Option<Instant>,
    count: usize,
}

impl Polls {
    /// Counts a poll. Fails with 429 if there are too many.
    pub fn count(&self, role: Role) -> ApiResult<()> {
        match role {
            Role::Unauthenticated => self.state().unauthenticated.add(MAX_POLLS_PER_SECOND / 10),
            _ => self.state().viewers.add(MAX_POLLS_PER_SECOND),
        }
    }

    /// Holds a subscription until the next poll, so that its publisher goes on.
    pub fn keep(self: &Arc<Self>, topic: Topic, revisions: RevisionReceiver) {
        let mut state = self.state();
        if state.views.is_empty() {
            tokio::spawn(self.clone().drop_idle_views());
        }
        state.views.insert(topic, (revisions, Instant::now()));
        if state.views.len() > MAX_POLLED_VIEWS
            && let Some((oldest, _)) = state.views.iter().min_by_key(|(_, (_, polled_at))| *polled_at)
        {
            let oldest = oldest.clone();
            state.views.remove(&oldest);
        }
    }

    async fn drop_idle_views(self: Arc<Self>) {
        loop {
            sleep(POLLED_PAGE_TIMEOUT / 3).await;
            let mut state = self.state();
            state.views.retain(|_, (_, polled_at)| polled_at.elapsed() < POLLED_PAGE_TIMEOUT);
            if state.views.is_empty() {
                return;
            }
        }
    }

    fn state(&self) -> MutexGuard<'_, PollState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl PollCount {
    fn add(&mut self, limit: usize) -> ApiResult<()> {
        let now = Instant::now();
        if self.resets_at.is_none_or(|at| at <= now) {
            *self = Self { resets_at: Some(now + Duration::from_secs(1)), count: 0 };
        }
        if self.count == limit {
            let message = "too many pages are polling; let WebSockets through to Plimsoll, or raise --max-streams";
            return Err(ApiError::new(StatusCode::TOO_MANY_REQUESTS, message));
        }
        self.count += 1;
        Ok(())
    }
}
