//! Tracks sign-ins that were revoked before their cookies expire. Replicas share the list through one Nomad Variable.

mod list;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use plimsoll_cluster::acl::SIGN_OUTS;
use plimsoll_engine::state::Task;
use plimsoll_nomad::{self, Secret, SignOutVariable};
use plimsoll_shared::time::Timestamp;
use tokio::sync::{Mutex, Notify, watch};
use tokio::time::{sleep, timeout};

pub use self::list::Entry;
use self::list::List;
use crate::bearers::{SIGN_IN, Unchecked};
use crate::clock::Clock;
use crate::region::Region;

/// How long a request waits for the Variable to be read for the first time after start-up.
const FIRST_READ: Duration = Duration::from_secs(3);
/// How long a sign-out request waits for the Variable to be written.
const PATIENCE: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(2);
/// How often expired entries are pruned, and a denied request is retried.
const RECHECK: Duration = Duration::from_secs(30);
const MOST_CONFLICTS: usize = 10;

/// Access to the Variable that stores the sign-outs. If `token` is set, it is used instead of the server's token.
#[async_trait]
pub trait Store: Send + Sync {
    /// Returns the stored text and its index, or `None` if the Variable does not exist.
    async fn read(&self, token: Option<&Secret>) -> plimsoll_nomad::Result<Option<(String, u64)>>;
    /// Writes with check-and-set against `index`, which is zero to create the Variable. Returns the new index.
    async fn write(&self, text: &str, index: u64, token: Option<&Secret>) -> plimsoll_nomad::Result<u64>;
    /// Waits until the Variable's index differs from `index`.
    async fn changed(&self, index: u64) -> plimsoll_nomad::Result<()>;
}

#[async_trait]
impl Store for SignOutVariable {
    async fn read(&self, token: Option<&Secret>) -> plimsoll_nomad::Result<Option<(String, u64)>> {
        SignOutVariable::read(self, token).await
    }

    async fn write(&self, text: &str, index: u64, token: Option<&Secret>) -> plimsoll_nomad::Result<u64> {
        SignOutVariable::write(self, text, index, token).await
    }

    async fn changed(&self, index: u64) -> plimsoll_nomad::Result<()> {
        SignOutVariable::changed(self, index).await
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Unsaved {
    #[error(transparent)]
    Nomad(#[from] plimsoll_nomad::Error),
    #[error("the Variable {SIGN_OUTS} cannot be used: {0}")]
    Unreadable(String),
    #[error("Nomad gave no answer in time")]
    TimedOut,
}

/// Whether the sign-outs from before this process started have been loaded.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Past {
    #[default]
    Awaited,
    /// Nomad has not answered, but a later attempt may succeed.
    Unanswered,
    Unreadable,
    Known,
}

#[derive(Default)]
struct State {
    list: List,
    past: Past,
    /// The Variable's index when it was last read or written.
    index: u64,
}

pub struct SignOuts {
    /// `None` if cookies are valid only in this process, so that sign-outs need not be stored.
    store: Option<Arc<dyn Store>>,
    state: watch::Sender<State>,
    syncing: Mutex<()>,
    unsaved: Notify,
    clock: Clock,
    started: Timestamp,
}

impl SignOuts {
    pub fn start(store: Option<Arc<dyn Store>>, home: &Arc<Region>, clock: Clock) -> Arc<Self> {
        let past = if store.is_some() { Past::Awaited } else { Past::Known };
        let (state, (syncing, unsaved)) = (watch::Sender::new(State { past, ..State::default() }), Default::default());
        let this = Arc::new(Self { store: store.clone(), state, syncing, unsaved, clock, started: clock.now() });
        if let Some(store) = store {
            let this = this.clone();
            home.supervise(Task::SignOuts, move |_| this.clone().follow(store.clone()));
        }
        this
    }

    /// Checks a sign-in. One from before this process started is accepted only after the stored list has been loaded.
    pub async fn is_revoked(&self, sign_in: &Entry) -> Result<bool, Unchecked> {
        _ = timeout(FIRST_READ, self.state.subscribe().wait_for(|state| state.past != Past::Awaited)).await;
        let state = self.state.borrow();
        match state.past {
            _ if state.list.covers(sign_in) => Ok(true),
            _ if sign_in.until >= self.started + SIGN_IN => Ok(false),
            Past::Known => Ok(false),
            Past::Unreadable => Ok(true),
            Past::Awaited | Past::Unanswered => Err(Unchecked::NoAnswer),
        }
    }

    /// Revokes a sign-in on this replica immediately. A background task saves it, and retries until that succeeds.
    pub fn revoke(&self, sign_in: Entry) {
        self.state.send_modify(|state| {
            state.list.prune(self.clock.now());
            state.list.insert(sign_in);
        });
        self.unsaved.notify_one();
    }

    /// Waits until all local sign-outs are stored in Nomad. `token` is tried if the server's own token is denied.
    pub async fn save(&self, token: Option<&Secret>) -> Result<(), Unsaved> {
        let Some(store) = self.store.as_deref() else { return Ok(()) };
        let saving = async {
            match self.sync(store, None).await {
                Err(denied @ Unsaved::Nomad(plimsoll_nomad::Error::Denied(..))) if token.is_some() => {
                    self.sync(store, token).await.or(Err(denied))
                }
                other => other,
            }
        };
        timeout(PATIENCE, saving).await.unwrap_or(Err(Unsaved::TimedOut))
    }

    async fn follow(self: Arc<Self>, store: Arc<dyn Store>) {
        let mut logged = None;
        loop {
            let error = self.sync(&*store, None).await.err();
            let is_lasting =
                matches!(error, Some(Unsaved::Nomad(plimsoll_nomad::Error::Denied(..)) | Unsaved::Unreadable(_)));
            self.state.send_modify(|state| match state.past {
                Past::Known => {}
                _ if is_lasting => state.past = Past::Unreadable,
                _ => state.past = Past::Unanswered,
            });
            let cause = error.as_ref().map(Unsaved::to_string);
            if let Some(cause) = cause.as_ref().filter(|cause| logged.as_ref() != Some(*cause)) {
                tracing::warn!("cannot share sign-outs with other replicas: {cause}");
            }
            logged = cause;

            let (index, pause) =
                (self.state.borrow().index, if error.is_none() || is_lasting { RECHECK } else { RETRY });
            let changed = async {
                if store.changed(index).await.is_err() {
                    sleep(RETRY).await;
                }
            };
            tokio::select! {
                _ = timeout(pause, changed) => {}
                () = self.unsaved.notified() => {}
            }
        }
    }

    /// Merges the stored list into the local one, and writes it back if it has missing or expired entries.
    async fn sync(&self, store: &dyn Store, token: Option<&Secret>) -> Result<(), Unsaved> {
        let _syncing = self.syncing.lock().await;
        for _ in 0..MOST_CONFLICTS {
            let (text, index) = store.read(token).await?.unzip();
            let index = index.unwrap_or(0);
            self.state.send_modify(|state| state.index = index);
            let stored = text.as_deref().map(List::parse).transpose().map_err(Unsaved::Unreadable)?.unwrap_or_default();
            let now = self.clock.now();
            self.state.send_modify(|state| {
                state.list.merge(&stored);
                state.list.prune(now);
                state.past = Past::Known;
            });
            let merged = self.state.borrow().list.clone();
            if stored.is_up_to_date(&merged, now) {
                return Ok(());
            }
            match store.write(&merged.to_json(), index, token).await {
                Err(plimsoll_nomad::Error::Conflict) => {}
                written => {
                    let index = written?;
                    self.state.send_modify(|state| state.index = index);
                    return Ok(());
                }
            }
        }
        Err(plimsoll_nomad::Error::Conflict.into())
    }
}
