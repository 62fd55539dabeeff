//! Tracks sign-ins that were revoked before their cookies expire. Replicas share the list through one Nomad Variable.

mod revocation_list;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use plimsoll_cluster::acl::SIGN_OUTS_PATH;
use plimsoll_engine::state::BackgroundTask;
use plimsoll_nomad::{self, SecretId, SignOutVariable};
use plimsoll_shared::time::Timestamp;
use tokio::sync::{Mutex, Notify, watch};
use tokio::time::{sleep, timeout};

use self::revocation_list::RevocationList;
pub use self::revocation_list::SignInEntry;
use crate::clock::Clock;
use crate::region::Region;
use crate::token_cache::{MAX_SIGN_IN_AGE, TokenCheckError};

/// How long a request waits for the Variable to be read for the first time after start-up.
const FIRST_READ_TIMEOUT: Duration = Duration::from_secs(3);
/// How long a sign-out request waits for the Variable to be written.
const SAVE_TIMEOUT: Duration = Duration::from_secs(10);
const RETRY_INTERVAL: Duration = Duration::from_secs(2);
/// How often expired entries are pruned, and a denied request is retried.
const RECHECK_INTERVAL: Duration = Duration::from_secs(30);
const MAX_CONFLICTS: usize = 10;

/// Access to the Variable that stores the sign-outs. If `token` is set, it is used instead of the server's token.
#[async_trait]
pub trait SignOutStore: Send + Sync {
    /// Returns the stored text and its index, or `None` if the Variable does not exist.
    async fn read(&self, token: Option<&SecretId>) -> plimsoll_nomad::Result<Option<(String, u64)>>;
    /// Writes with check-and-set against `index`, which is zero to create the Variable. Returns the new index.
    async fn write(&self, text: &str, index: u64, token: Option<&SecretId>) -> plimsoll_nomad::Result<u64>;
    /// Waits until the Variable's index differs from `index`.
    async fn wait_for_change(&self, index: u64) -> plimsoll_nomad::Result<()>;
}

#[async_trait]
impl SignOutStore for SignOutVariable {
    async fn read(&self, token: Option<&SecretId>) -> plimsoll_nomad::Result<Option<(String, u64)>> {
        SignOutVariable::read(self, token).await
    }

    async fn write(&self, text: &str, index: u64, token: Option<&SecretId>) -> plimsoll_nomad::Result<u64> {
        SignOutVariable::write(self, text, index, token).await
    }

    async fn wait_for_change(&self, index: u64) -> plimsoll_nomad::Result<()> {
        SignOutVariable::wait_for_change(self, index).await
    }
}

#[derive(Debug, thiserror::Error)]
pub enum SignOutError {
    #[error(transparent)]
    Nomad(#[from] plimsoll_nomad::Error),
    #[error("the Variable {SIGN_OUTS_PATH} cannot be used: {0}")]
    Unreadable(String),
    #[error("Nomad gave no answer in time")]
    TimedOut,
}

/// Whether the sign-outs from before this process started have been loaded.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum InitialLoad {
    #[default]
    Pending,
    /// Nomad has not answered, but a later attempt may succeed.
    NoAnswer,
    Unreadable,
    Done,
}

#[derive(Default)]
struct State {
    list: RevocationList,
    initial_load: InitialLoad,
    /// The Variable's index when it was last read or written.
    index: u64,
}

pub struct SignOuts {
    /// `None` if cookies are valid only in this process, so that sign-outs need not be stored.
    store: Option<Arc<dyn SignOutStore>>,
    state: watch::Sender<State>,
    syncing: Mutex<()>,
    save_requested: Notify,
    clock: Clock,
    started_at: Timestamp,
}

impl SignOuts {
    pub fn start(store: Option<Arc<dyn SignOutStore>>, home: &Arc<Region>, clock: Clock) -> Arc<Self> {
        let initial_load = if store.is_some() { InitialLoad::Pending } else { InitialLoad::Done };
        let state = watch::Sender::new(State { initial_load, ..State::default() });
        let this = Arc::new(Self {
            store: store.clone(),
            state,
            syncing: Mutex::default(),
            save_requested: Notify::new(),
            clock,
            started_at: clock.now(),
        });
        if let Some(store) = store {
            let this = this.clone();
            home.supervise(BackgroundTask::SignOuts, move |_| this.clone().sync_loop(store.clone()));
        }
        this
    }

    /// Checks a sign-in. One from before this process started is accepted only after the stored list has been loaded.
    pub async fn is_revoked(&self, sign_in: &SignInEntry) -> Result<bool, TokenCheckError> {
        let mut changes = self.state.subscribe();
        _ = timeout(FIRST_READ_TIMEOUT, changes.wait_for(|state| state.initial_load != InitialLoad::Pending)).await;
        let state = self.state.borrow();
        match state.initial_load {
            _ if state.list.covers(sign_in) => Ok(true),
            // This sign-in happened after this process started.
            _ if sign_in.until >= self.started_at + MAX_SIGN_IN_AGE => Ok(false),
            InitialLoad::Done => Ok(false),
            InitialLoad::Unreadable => Ok(true),
            InitialLoad::Pending | InitialLoad::NoAnswer => Err(TokenCheckError::NoAnswer),
        }
    }

    /// Revokes a sign-in on this replica immediately. A background task saves it, and retries until that succeeds.
    pub fn revoke(&self, sign_in: SignInEntry) {
        self.state.send_modify(|state| {
            state.list.prune(self.clock.now());
            state.list.insert(sign_in);
        });
        self.save_requested.notify_one();
    }

    /// Waits until all local sign-outs are stored in Nomad. `token` is tried if the server's own token is denied.
    pub async fn save(&self, token: Option<&SecretId>) -> Result<(), SignOutError> {
        let Some(store) = self.store.as_deref() else { return Ok(()) };
        let saving = async {
            match self.sync(store, None).await {
                Err(denied @ SignOutError::Nomad(plimsoll_nomad::Error::Denied(..))) if token.is_some() => {
                    self.sync(store, token).await.or(Err(denied))
                }
                other => other,
            }
        };
        timeout(SAVE_TIMEOUT, saving).await.unwrap_or(Err(SignOutError::TimedOut))
    }

    async fn sync_loop(self: Arc<Self>, store: Arc<dyn SignOutStore>) {
        let mut last_logged = None;
        loop {
            let error = self.sync(&*store, None).await.err();
            let is_permanent = matches!(
                error,
                Some(SignOutError::Nomad(plimsoll_nomad::Error::Denied(..)) | SignOutError::Unreadable(_))
            );
            self.state.send_modify(|state| match state.initial_load {
                InitialLoad::Done => {}
                _ if is_permanent => state.initial_load = InitialLoad::Unreadable,
                _ => state.initial_load = InitialLoad::NoAnswer,
            });
            let cause = error.as_ref().map(SignOutError::to_string);
            if let Some(cause) = cause.as_ref().filter(|cause| last_logged.as_ref() != Some(*cause)) {
                tracing::warn!("cannot share sign-outs with other replicas: {cause}");
            }
            last_logged = cause;

            let index = self.state.borrow().index;
            let interval = if error.is_none() || is_permanent { RECHECK_INTERVAL } else { RETRY_INTERVAL };
            let changed = async {
                if store.wait_for_change(index).await.is_err() {
                    sleep(RETRY_INTERVAL).await;
                }
            };
            tokio::select! {
                _ = timeout(interval, changed) => {}
                () = self.save_requested.notified() => {}
            }
        }
    }

    /// Merges the stored list into the local one, and writes it back if it has missing or expired entries.
    async fn sync(&self, store: &dyn SignOutStore, token: Option<&SecretId>) -> Result<(), SignOutError> {
        let _syncing = self.syncing.lock().await;
        for _ in 0..MAX_CONFLICTS {
            let (text, index) = store.read(token).await?.unzip();
            let index = index.unwrap_or(0);
            self.state.send_modify(|state| state.index = index);
            let stored = match text {
                Some(text) => RevocationList::parse(&text).map_err(SignOutError::Unreadable)?,
                None => RevocationList::default(),
            };
            let now = self.clock.now();
            self.state.send_modify(|state| {
                state.list.merge(&stored);
                state.list.prune(now);
                state.initial_load = InitialLoad::Done;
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
