//! Elects the one process that notifies a webhook about a region, with a lock in Nomad.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use plimsoll_nomad::{Error, NotificationVariables, Result};
use tokio::time::{Instant, timeout};

use crate::executor::LOCK_TTL;

/// Each attempt to acquire the lock is an entry in Nomad's Raft log. A renewal is not.
const STANDBY_INTERVAL: Duration = Duration::from_secs(5);
const ALONE_INTERVAL: Duration = Duration::from_secs(60);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(4);

/// The lock and the shared record of one webhook. Tests replace it.
#[async_trait]
pub trait SharedStore: Send + Sync {
    /// Fails with a conflict if another process has the lock.
    async fn acquire(&self, id: &str) -> Result<()>;
    async fn renew(&self, id: &str) -> Result<()>;
    async fn release(&self, id: &str) -> Result<()>;
    async fn read(&self) -> Result<Option<String>>;
    async fn write(&self, text: &str) -> Result<()>;
}

#[async_trait]
impl SharedStore for NotificationVariables {
    async fn acquire(&self, id: &str) -> Result<()> {
        in_time(self.acquire_lock(id, LOCK_TTL)).await
    }

    async fn renew(&self, id: &str) -> Result<()> {
        in_time(self.renew_lock(id)).await
    }

    async fn release(&self, id: &str) -> Result<()> {
        in_time(self.release_lock(id)).await
    }

    async fn read(&self) -> Result<Option<String>> {
        in_time(NotificationVariables::read(self)).await
    }

    async fn write(&self, text: &str) -> Result<()> {
        in_time(NotificationVariables::write(self, text)).await
    }
}

/// A Nomad that hangs must not hold back the message that says so.
async fn in_time<T>(request: impl Future<Output = Result<T>>) -> Result<T> {
    let too_slow = |_| Err(Error::Status { status: 504, text: "it was too slow".to_owned() });
    timeout(REQUEST_TIMEOUT, request).await.unwrap_or_else(too_slow)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    /// No attempt to acquire the lock has been answered, or it has been released.
    Unknown,
    Sender,
    Standby,
    /// The lock cannot be used. This process sends, because a message that comes twice is better than none.
    Alone,
}

pub(super) struct Election {
    pub store: Arc<dyn SharedStore>,
    lock_id: String,
    /// How long the lock may fail before this process goes on without it.
    patience: Duration,
    /// The role as of Nomad's last answer.
    role: Role,
    failing_since: Option<Instant>,
    next_attempt: Instant,
}

impl Election {
    pub fn new(store: Arc<dyn SharedStore>, lock_id: String, patience: Duration) -> Self {
        Self { store, lock_id, patience, role: Role::Unknown, failing_since: None, next_attempt: Instant::now() }
    }

    pub fn role(&self) -> Role {
        self.role
    }

    /// Whether the role is certain. While Nomad does not answer, a lock may have expired.
    pub fn is_settled(&self) -> bool {
        self.failing_since.is_none()
    }

    /// An outage of the whole region says nothing about the lock.
    pub fn excuse_failures(&mut self) {
        self.failing_since = self.failing_since.map(|_| Instant::now());
    }

    /// Renews the lock, or tries to acquire it if that is due. Returns true if it has been acquired just now.
    pub async fn advance(&mut self, webhook: usize) -> bool {
        if self.role == Role::Sender && self.store.renew(&self.lock_id).await.is_ok() {
            self.failing_since = None;
            return false;
        } else if Instant::now() < self.next_attempt {
            return false;
        }
        let (role, pause) = match self.store.acquire(&self.lock_id).await {
            Ok(()) => (Role::Sender, Duration::ZERO),
            Err(Error::Conflict) => (Role::Standby, STANDBY_INTERVAL),
            Err(error) => {
                let is_lasting = matches!(error, Error::Denied(..) | Error::NotFound) || self.role == Role::Alone;
                if !is_lasting && self.failing_since.get_or_insert_with(Instant::now).elapsed() < self.patience {
                    return false;
                }
                if self.role != Role::Alone {
                    tracing::warn!(webhook, "another process with this webhook would send the same messages: {error}");
                }
                (Role::Alone, ALONE_INTERVAL)
            }
        };
        match role {
            _ if role == self.role => {}
            Role::Sender => tracing::info!(webhook, "this process sends the notifications"),
            Role::Standby => tracing::info!(webhook, "another process sends the notifications"),
            Role::Unknown | Role::Alone => {}
        }
        self.role = role;
        self.failing_since = None;
        self.next_attempt = Instant::now() + pause;
        role == Role::Sender
    }

    pub async fn resign(&mut self) {
        if self.role == Role::Sender {
            self.role = Role::Unknown;
            // If this fails, the lock expires by itself.
            _ = self.store.release(&self.lock_id).await;
        }
    }
}
