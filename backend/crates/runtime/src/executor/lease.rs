//! Holds the lock that allows only one run at a time in a region, across all servers and CLI commands.

use std::sync::Arc;
use std::time::Duration;

use plimsoll_engine::run::Message;
use plimsoll_nomad::Error;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::{Audit, Control, LEASE, LOCK, Lock, StartError};
use crate::random::random_hex;
use crate::tasks::catch_panic;

/// The holder's name during recovery. It is stored in the lock and compared by other releases, so it must not change.
pub const RECOVERY: &str = "a recovery";
/// How long to wait for a lock held by recovery. Replicas take it briefly to check whether a run has crashed.
const GLANCE: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_millis(250);

pub type Mailbox = mpsc::UnboundedSender<Message>;

/// A held lock, renewed in the background until it is released. If renewal fails, it sends [`Interrupt::LockLost`].
pub struct Lease {
    control: Arc<dyn Control>,
    id: String,
    audit: Audit,
    mailbox: Mailbox,
    inbox: mpsc::UnboundedReceiver<Message>,
    renewal: AbortOnDropHandle<()>,
}

impl Lease {
    pub async fn take(
        control: Arc<dyn Control>,
        holder: &str,
        audit: Audit,
        patience: Duration,
    ) -> Result<Self, StartError> {
        let (began, store, id) = (Instant::now(), control.store(), random_hex::<16>()?);
        let is_brief = |other: &str| other == RECOVERY && began.elapsed() < GLANCE;
        loop {
            let result = store.lock(holder, &id).await;
            if !matches!(result, Ok(Lock::HeldBy(_))) {
                audit.record("lock", LOCK, &result);
            }
            match result {
                Ok(Lock::Ours) => break,
                Ok(Lock::HeldBy(other)) if began.elapsed() < patience || is_brief(&other) => {
                    sleep(RETRY).await;
                }
                Ok(Lock::HeldBy(other)) => return Err(StartError::Busy(other)),
                Err(error) if !error.is_refusal() && store.renew(&id).await.is_ok() => break,
                Err(error) => return Err(error.into()),
            }
        }
        let (mailbox, inbox) = mpsc::unbounded_channel();
        let renewal = AbortOnDropHandle::new(tokio::spawn(keep(control.clone(), id.clone(), mailbox.clone())));
        Ok(Self { control, id, audit, mailbox, inbox, renewal })
    }

    /// Whether renewal has failed. [`Interrupt::LockLost`] is sent only once, so an earlier run may have consumed it.
    pub fn is_lost(&self) -> bool {
        self.renewal.is_finished()
    }

    /// A channel for interrupting the run that is being driven under this lease.
    pub fn mailbox(&self) -> Mailbox {
        self.mailbox.clone()
    }

    pub async fn message(&mut self, within: Duration) -> Option<Message> {
        match self.inbox.try_recv() {
            Err(_) if !within.is_zero() => timeout(within, self.inbox.recv()).await.ok()?,
            waiting => waiting.ok(),
        }
    }

    pub async fn release(self) {
        drop(self.renewal);
        if let Err(error) = self.audit.write("unlock", LOCK, self.control.store().unlock(&self.id)).await {
            tracing::warn!("the lock may not have been released, and will expire by itself: {error}");
        }
    }
}

async fn keep(control: Arc<dyn Control>, id: String, mailbox: Mailbox) {
    let lost = catch_panic(renew_until_lost(&*control, &id)).await;
    let cause = lost.map_or_else(|| "Plimsoll had an internal error".to_owned(), |error| error.to_string());
    _ = mailbox.send(Message::LockLost(cause));
}

async fn renew_until_lost(control: &dyn Control, id: &str) -> Error {
    let mut renewed = Instant::now();
    loop {
        sleep(LEASE / 4).await;
        match control.store().renew(id).await {
            Ok(()) => renewed = Instant::now(),
            Err(error) if error == Error::Conflict || renewed.elapsed() >= LEASE => return error,
            Err(_) => {}
        }
    }
}
