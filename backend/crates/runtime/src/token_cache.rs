//! Caches Nomad's answer about each token that is signed in to one region. Each token is checked again periodically,
//! and all browser tabs with the same token share one check.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use plimsoll_nomad::{self, Client, SecretId, TokenAccess};
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};

use crate::region::Region;
use crate::tasks::catch_panic;

/// A check that is older than this is repeated in the background.
const REFRESH_INTERVAL: Duration = Duration::from_secs(15);
/// A token check is valid for data up to this much newer than the check. While Nomad is unreachable there is no newer
/// data, so the check stays valid.
const MAX_CHECK_AGE: Duration = Duration::from_secs(45);
/// How long a sign-in lasts, and therefore how long a valid token stays in the cache.
pub const MAX_SIGN_IN_AGE: Duration = Duration::from_secs(12 * 3_600);
/// Short, because whoever sets up an auth method reloads the sign-in page at once.
const METHODS_REFRESH_INTERVAL: Duration = Duration::from_secs(3);
const CHECK_TIMEOUT: Duration = Duration::from_secs(10);
/// How many tokens are checked with Nomad at the same time.
const MAX_CONCURRENT_CHECKS: usize = 4;
/// How many tokens may wait for their first check.
const MAX_WAITING_NEW_TOKENS: usize = 32;

/// The requests that the cache makes to Nomad. Tests replace them.
#[async_trait]
pub trait TokenValidator: Send + Sync + 'static {
    async fn has_acls(&self) -> plimsoll_nomad::Result<bool>;
    async fn oidc_methods(&self) -> plimsoll_nomad::Result<Vec<String>> {
        Ok(Vec::new())
    }
    /// Returns what the token may do in `namespaces`, or `None` if Nomad rejects it. `last` is the previous result.
    async fn validate(
        &self,
        token: &SecretId,
        namespaces: BTreeSet<String>,
        last: Option<&TokenAccess>,
    ) -> plimsoll_nomad::Result<Option<TokenAccess>>;
}

pub struct NomadTokenValidator {
    pub client: Client,
    pub state_namespace: String,
}

#[async_trait]
impl TokenValidator for NomadTokenValidator {
    async fn has_acls(&self) -> plimsoll_nomad::Result<bool> {
        self.client.has_acls().await
    }

    async fn oidc_methods(&self) -> plimsoll_nomad::Result<Vec<String>> {
        self.client.oidc_methods().await
    }

    async fn validate(
        &self,
        token: &SecretId,
        namespaces: BTreeSet<String>,
        last: Option<&TokenAccess>,
    ) -> plimsoll_nomad::Result<Option<TokenAccess>> {
        self.client.on_behalf_of(token).token_access(namespaces, &self.state_namespace, last).await
    }
}

#[derive(Debug, thiserror::Error)]
pub enum TokenCheckError {
    #[error("too many tokens are being checked; try again in a few seconds")]
    Busy,
    /// The cause is only logged, because it contains Nomad's address and the caller is not authenticated.
    #[error("the token cannot be checked because Nomad does not answer; try again when this region is reachable")]
    NoAnswer,
}

#[derive(Clone)]
struct TokenStatus {
    /// What the token may do, or `None` if Nomad rejected it.
    access: Option<Arc<TokenAccess>>,
    checked_at: Instant,
}

#[derive(Default)]
struct CacheEntry {
    status: Mutex<Option<TokenStatus>>,
    /// Held during a request to Nomad, so that only one check per token runs at a time.
    refresh_lock: tokio::sync::Mutex<()>,
}

pub struct TokenCache {
    validator: Box<dyn TokenValidator>,
    region: Arc<Region>,
    entries: Mutex<HashMap<SecretId, Arc<CacheEntry>>>,
    /// The last answer to whether ACLs are enabled, and its time.
    acls: tokio::sync::Mutex<Option<(Option<bool>, Instant)>>,
    /// The OIDC auth methods that Nomad last listed, and when it was last asked.
    oidc_methods: tokio::sync::Mutex<(Vec<String>, Option<Instant>)>,
    check_permits: Semaphore,
    new_token_permits: Semaphore,
}

impl TokenCache {
    pub fn new(validator: impl TokenValidator, region: Arc<Region>) -> Arc<Self> {
        Arc::new(Self {
            validator: Box::new(validator),
            region,
            entries: Mutex::default(),
            acls: tokio::sync::Mutex::default(),
            oidc_methods: tokio::sync::Mutex::default(),
            check_permits: Semaphore::new(MAX_CONCURRENT_CHECKS),
            new_token_permits: Semaphore::new(MAX_WAITING_NEW_TOKENS),
        })
    }

    /// Returns whether ACLs are enabled, or `None` if Nomad has not answered.
    pub async fn has_acls(&self) -> Option<bool> {
        let mut cached = self.acls.lock().await;
        if cached.is_none_or(|(_, at)| at.elapsed() >= REFRESH_INTERVAL) {
            *cached = Some((self.validator.has_acls().await.ok(), Instant::now()));
        }
        cached.and_then(|(answer, _)| answer)
    }

    /// The names of the OIDC auth methods. While Nomad is unreachable, these are the last known ones.
    pub async fn oidc_methods(&self) -> Vec<String> {
        let (methods, asked_at) = &mut *self.oidc_methods.lock().await;
        if asked_at.is_none_or(|at| at.elapsed() >= METHODS_REFRESH_INTERVAL) {
            if let Ok(Ok(listed)) = timeout(METHODS_REFRESH_INTERVAL, self.validator.oidc_methods()).await {
                *methods = listed;
            }
            *asked_at = Some(Instant::now());
        }
        methods.clone()
    }

    /// Returns what the token may do, or `None` if it is invalid, revoked or expired in this region.
    pub async fn validate(self: &Arc<Self>, token: &SecretId) -> Result<Option<Arc<TokenAccess>>, TokenCheckError> {
        let entry = self.entry(token);
        let state = self.region.state();
        let last_checked_at = entry.status().map(|status| status.checked_at);
        let data_age = match state.confirmed_at {
            _ if state.sync_status.is_current() => Duration::ZERO,
            at => at.map_or(MAX_SIGN_IN_AGE, |at| state.now.since(at)),
        };
        let is_recent_enough = |status: &TokenStatus| status.checked_at.elapsed() < MAX_CHECK_AGE + data_age;
        let namespaces = state.namespaces();
        let covers_namespaces =
            |status: &TokenStatus| status.access.iter().all(|access| access.was_checked_for(&namespaces));
        match entry.status().filter(|status| is_recent_enough(status) && covers_namespaces(status)) {
            Some(status) if status.checked_at.elapsed() < REFRESH_INTERVAL => {}
            Some(_) if entry.refresh_lock.try_lock().is_err() => {}
            Some(_) => {
                let this = self.clone();
                let token = token.clone();
                let entry = entry.clone();
                tokio::spawn(async move { this.refresh(&token, &entry, namespaces, last_checked_at).await });
            }
            None => {
                let permit = last_checked_at.is_none().then(|| self.new_token_permits.try_acquire());
                let _permit = permit.transpose().map_err(|_| TokenCheckError::Busy)?;
                self.refresh(token, &entry, namespaces, last_checked_at).await;
            }
        }
        let status = entry.status().filter(is_recent_enough).ok_or(TokenCheckError::NoAnswer)?;
        Ok(status.access.filter(|access| access.expires.is_none_or(|at| state.now < at)))
    }

    /// Checks the token with Nomad, unless another task has checked it since `last_checked_at`.
    async fn refresh(
        &self,
        token: &SecretId,
        entry: &CacheEntry,
        namespaces: BTreeSet<String>,
        last_checked_at: Option<Instant>,
    ) {
        let check = async {
            let _refreshing = entry.refresh_lock.lock().await;
            let last = entry.status();
            if last.as_ref().map(|last| last.checked_at) == last_checked_at {
                let _permit = self.check_permits.acquire().await;
                let checked_at = Instant::now();
                let access =
                    self.validator.validate(token, namespaces, last.and_then(|last| last.access).as_deref()).await?;
                *lock(&entry.status) = Some(TokenStatus { access: access.map(Arc::new), checked_at });
            }
            Ok::<_, plimsoll_nomad::Error>(())
        };
        match timeout(CHECK_TIMEOUT, catch_panic(check)).await {
            Ok(Some(Ok(()))) => {}
            Ok(None) => tracing::error!("cannot check a token, because of an internal error; please report this bug"),
            Ok(Some(Err(error))) => tracing::debug!("cannot check a token: {error}"),
            Err(_) => tracing::debug!("cannot check a token: Nomad gave no answer in time"),
        }
    }

    /// Returns the token's cache entry. Before adding a new one, removes the entries that are old and not in use.
    fn entry(&self, token: &SecretId) -> Arc<CacheEntry> {
        let mut entries = lock(&self.entries);
        if !entries.contains_key(token) {
            let is_worth_keeping = |TokenStatus { access, checked_at }| {
                checked_at.elapsed() < access.map_or(REFRESH_INTERVAL, |_| MAX_SIGN_IN_AGE)
            };
            entries.retain(|_, entry| Arc::strong_count(entry) > 1 || entry.status().is_some_and(is_worth_keeping));
        }
        entries.entry(token.clone()).or_default().clone()
    }
}

impl CacheEntry {
    fn status(&self) -> Option<TokenStatus> {
        lock(&self.status).clone()
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

    use plimsoll_cluster::fixtures::eleven_of_twelve;
    use plimsoll_shared::domain::SyncStatus;
    use plimsoll_shared::time::Timestamp;
    use tokio::time::sleep;

    use super::*;
    use crate::clock::Clock;

    /// Returns the answer that the test has set, after 10 ms.
    struct ScriptedValidator {
        answer: Mutex<plimsoll_nomad::Result<Option<TokenAccess>>>,
        calls: AtomicUsize,
        panics: AtomicBool,
    }

    #[async_trait]
    impl TokenValidator for Arc<ScriptedValidator> {
        async fn has_acls(&self) -> plimsoll_nomad::Result<bool> {
            Ok(true)
        }

        async fn validate(
            &self,
            _: &SecretId,
            _: BTreeSet<String>,
            _: Option<&TokenAccess>,
        ) -> plimsoll_nomad::Result<Option<TokenAccess>> {
            self.calls.fetch_add(1, Ordering::Relaxed);
            assert!(!self.panics.load(Ordering::Relaxed), "a bug");
            sleep(Duration::from_millis(10)).await;
            lock(&self.answer).clone()
        }
    }

    fn token(number: usize) -> SecretId {
        SecretId::parse(&format!("{number:08}-0000-4000-8000-000000000000")).unwrap()
    }

    fn cache_with_valid_token(expires: Option<Timestamp>) -> (Arc<TokenCache>, Arc<ScriptedValidator>) {
        let answer = Mutex::new(Ok(Some(TokenAccess { expires, ..TokenAccess::default() })));
        let nomad = Arc::new(ScriptedValidator { answer, calls: AtomicUsize::new(0), panics: AtomicBool::new(false) });
        let region = Region::new(Clock::Since(Instant::now()), None);
        region.set_cluster(eleven_of_twelve(), SyncStatus::Streaming);
        region.confirm_current();
        (TokenCache::new(nomad.clone(), region), nomad)
    }

    /// Validates the token every 5 s, as an open page does. Returns the seconds until that fails, or at most 600.
    async fn seconds_until_rejected(cache: &Arc<TokenCache>) -> u64 {
        let started_at = Instant::now();
        while started_at.elapsed().as_secs() < 600 && matches!(cache.validate(&token(0)).await, Ok(Some(_))) {
            sleep(Duration::from_secs(5)).await;
        }
        started_at.elapsed().as_secs()
    }

    #[tokio::test(start_paused = true)]
    async fn a_token_is_accepted_for_under_a_minute_after_its_last_successful_check() {
        let unreachable = SyncStatus::Unreachable { since: None, cause: String::new() };
        let cases = [
            (Ok(None), SyncStatus::Streaming, 20),
            (Ok(None), unreachable.clone(), 20),
            (Err(plimsoll_nomad::Error::NoPathToRegion), SyncStatus::Streaming, 45),
            // The data is frozen too, so the token gives access to nothing new.
            (Err(plimsoll_nomad::Error::NoPathToRegion), unreachable, 600),
        ];
        for (answer, sync_status, seconds) in cases {
            let (cache, nomad) = cache_with_valid_token(None);
            assert!(cache.validate(&token(0)).await.unwrap().is_some());
            *lock(&nomad.answer) = answer;
            cache.region.set_sync_status(sync_status);
            assert_eq!(seconds_until_rejected(&cache).await, seconds);
        }
        assert_eq!(seconds_until_rejected(&cache_with_valid_token(Some(Timestamp(7_000))).0).await, 10);
    }

    #[tokio::test(start_paused = true)]
    async fn an_old_check_gives_no_access_to_much_newer_data_during_an_outage() {
        let (cache, nomad) = cache_with_valid_token(None);
        cache.validate(&token(0)).await.unwrap();
        sleep(MAX_CHECK_AGE).await;
        cache.region.confirm_current();
        cache.region.set_sync_status(SyncStatus::Unreachable { since: None, cause: String::new() });
        *lock(&nomad.answer) = Err(plimsoll_nomad::Error::NoPathToRegion);
        assert!(matches!(cache.validate(&token(0)).await, Err(TokenCheckError::NoAnswer)));
    }

    #[tokio::test(start_paused = true)]
    async fn a_check_that_panics_rejects_the_token_and_is_retried() {
        let (cache, nomad) = cache_with_valid_token(None);
        nomad.panics.store(true, Ordering::Relaxed);
        assert!(matches!(cache.validate(&token(0)).await, Err(TokenCheckError::NoAnswer)));
        nomad.panics.store(false, Ordering::Relaxed);
        assert!(cache.validate(&token(0)).await.unwrap().is_some());
    }

    #[tokio::test(start_paused = true)]
    async fn tabs_share_one_check_and_too_many_new_tokens_are_rejected() {
        let (cache, nomad) = cache_with_valid_token(None);
        let count_busy = async |tokens: Vec<SecretId>| {
            let results = futures::future::join_all(tokens.iter().map(|token| cache.validate(token))).await;
            results.iter().filter(|result| matches!(result, Err(TokenCheckError::Busy))).count()
        };
        assert_eq!((count_busy(vec![token(0); 20]).await, nomad.calls.load(Ordering::Relaxed)), (0, 1));
        assert_eq!(count_busy((1..=100).chain([0]).map(token).collect()).await, 100 - MAX_WAITING_NEW_TOKENS);
    }
}
