//! Limits the number of open WebSockets, and closes them at shutdown.

use std::sync::Arc;

use axum::http::StatusCode;
use plimsoll_shared::api::Role;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::http::error::{ApiError, ApiResult};

/// The open WebSockets.
pub struct Streams {
    viewers: Arc<Semaphore>,
    /// Callers who must still sign in have a separate limit, a tenth as large, so that they cannot lock viewers out.
    unauthenticated: Arc<Semaphore>,
    open: TaskTracker,
    closing: CancellationToken,
}

impl Streams {
    pub fn new(max_streams: usize) -> Self {
        Self {
            viewers: Arc::new(Semaphore::new(max_streams)),
            unauthenticated: Arc::new(Semaphore::new(max_streams.div_ceil(10))),
            open: TaskTracker::new(),
            closing: CancellationToken::new(),
        }
    }

    /// A permit for one more socket, or a 429 error if the limit is reached.
    pub fn try_acquire(&self, role: Role) -> ApiResult<OwnedSemaphorePermit> {
        let semaphore = if role == Role::Unauthenticated { &self.unauthenticated } else { &self.viewers };
        let message = "too many pages are open, so this one has to poll; --max-streams raises the limit";
        semaphore.clone().try_acquire_owned().map_err(|_| ApiError::new(StatusCode::TOO_MANY_REQUESTS, message))
    }

    /// Registers an open socket. [`Self::close`] waits until the token is dropped.
    pub fn track(&self) -> TaskTrackerToken {
        self.open.token()
    }

    /// Records that a shutdown has begun. The sockets stay open until [`Self::close`].
    pub fn begin_shutdown(&self) {
        self.open.close();
    }

    pub fn is_shutting_down(&self) -> bool {
        self.open.is_closed()
    }

    /// Asks every socket to close, and waits until they have.
    pub async fn close(&self) {
        self.closing.cancel();
        self.open.wait().await;
    }

    /// Resolves when [`Self::close`] is called.
    pub async fn wait_for_close(&self) {
        self.closing.cancelled().await;
    }
}
