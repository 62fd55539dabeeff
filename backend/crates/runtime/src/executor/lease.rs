//! Holds the lock that allows only one run at a time in a region, across all servers and CLI commands.

use std::sync::Arc;
use std::time::Duration;

use plimsoll_engine::run::Interrupt;
use plimsoll_nomad::Error;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::{Audit, ClusterApi, LOCK_PATH, LOCK_TTL, LockResult, StartError};
use crate::random::random_hex;
use crate::tasks::catch_panic;

/// The holder's name during recovery. It is stored in the lock and compared by other releases, so it must not change.
pub const RECOVERY_HOLDER: &str = "a recovery";
/// How long to wait for a lock held by recovery. Replicas take it briefly to check whether a run has crashed.
const RECOVERY_WAIT_TIMEOUT: Duration = Duration::from_secs(2);
const RETRY_INTERVAL: Duration = Duration::from_millis(250);

pub type InterruptSender = mpsc::UnboundedSender<Interrupt>;

/// A held lock, renewed in the background until it is released. If renewal fails, it sends [`Interrupt::LockLost`].
pub struct Lease {
    api: Arc<dyn ClusterApi>,
    id: String,
    audit: Audit,
    sender: InterruptSender,
    receiver: mpsc::UnboundedReceiver<Interrupt>,
    renewal: AbortOnDropHandle<()>,
}

impl Lease {
    pub async fn acquire(
        api: Arc<dyn ClusterApi>,
        holder: &str,
        audit: Audit,
        lock_timeout: Duration,
    ) -> Result<Self, StartError> {
        let began = Instant::now();
        let store = api.store();
        let id = random_hex::<16>()?;
        let is_short_recovery = |other: &str| other == RECOVERY_HOLDER && began.elapsed() < RECOVERY_WAIT_TIMEOUT;
        loop {
            let result = store.lock(holder, &id).await;
            if !matches!(result, Ok(LockResult::HeldBy(_))) {
                audit.record("lock", LOCK_PATH, &result);
            }
            match result {
                Ok(LockResult::Acquired) => break,
                Ok(LockResult::HeldBy(other)) if began.elapsed() < lock_timeout || is_short_recovery(&other) => {
                    sleep(RETRY_INTERVAL).await;
                }
                Ok(LockResult::HeldBy(other)) => return Err(StartError::Busy(other)),
                // The call got no reply. If the lease can be renewed, the call did acquire the lock.
                Err(error) if !error.is_certainly_not_applied() && store.renew(&id).await.is_ok() => break,
                Err(error) => return Err(error.into()),
            }
        }
        let (sender, receiver) = mpsc::unbounded_channel();
        let renewal = AbortOnDropHandle::new(tokio::spawn(keep_renewing(api.clone(), id.clone(), sender.clone())));
        Ok(Self { api, id, audit, sender, receiver, renewal })
    }

    /// Whether renewal has failed. [`Interrupt::LockLost`] is sent only once, so an earlier run may have consumed it.
    pub fn is_lost(&self) -> bool {
        self.renewal.is_finished()
    }

    /// A channel for interrupting the run that is being driven under this lease.
    pub fn sender(&self) -> InterruptSender {
        self.sender.clone()
    }

    pub async fn next_interrupt(&mut self, max_wait: Duration) -> Option<Interrupt> {
        match self.receiver.try_recv() {
            Err(_) if !max_wait.is_zero() => timeout(max_wait, self.receiver.recv()).await.ok()?,
            waiting => waiting.ok(),
        }
    }

    pub async fn release(self) {
        drop(self.renewal);
        if let Err(error) = self.audit.write("unlock", LOCK_PATH, self.api.store().unlock(&self.id)).await {
            tracing::warn!("the lock may not have been released, and will expire by itself: {error}");
        }
    }
}

async fn keep_renewing(api: Arc<dyn ClusterApi>, id: String, sender: InterruptSender) {
    let lost = catch_panic(renew_until_lost(&*api, &id)).await;
    let cause = lost.map_or_else(|| "Plimsoll had an internal error".to_owned(), |error| error.to_string());
    _ = sender.send(Interrupt::LockLost(cause));
}

async fn renew_until_lost(api: &dyn ClusterApi, id: &str) -> Error {
    let mut renewed = Instant::now();
    loop {
        sleep(LOCK_TTL / 4).await;
        match api.store().renew(id).await {
            Ok(()) => renewed = Instant::now(),
            Err(error) if error == Error::Conflict || renewed.elapsed() >= LOCK_TTL => return error,
            Err(_) => {}
        }
    }
}
