//! Caches Nomad's answer about each token that is signed in to one region. Each token is checked again periodically,
//! and all browser tabs with the same token share one check.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use plimsoll_nomad::{self, Bearer, Client, Secret};
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};

use crate::region::Region;
use crate::tasks::catch_panic;

/// A check that is older than this is repeated in the background.
const FRESH: Duration = Duration::from_secs(15);
/// A token check is valid for data up to this much newer than the check. While Nomad is unreachable there is no newer
/// data, so the check stays valid.
const STALE: Duration = Duration::from_secs(45);
/// How long a sign-in lasts, and therefore how long a valid token stays in the cache.
pub const SIGN_IN: Duration = Duration::from_secs(12 * 3_600);
const PATIENCE: Duration = Duration::from_secs(10);
/// How many tokens are checked with Nomad at the same time.
const AT_ONCE: usize = 4;
/// How many tokens may wait for their first check.
const NEWCOMERS: usize = 32;

#[async_trait]
pub trait Authority: Send + Sync + 'static {
    async fn has_acls(&self) -> plimsoll_nomad::Result<bool>;
    async fn rule(
        &self,
        token: &Secret,
        about: BTreeSet<String>,
        last: Option<&Bearer>,
    ) -> plimsoll_nomad::Result<Option<Bearer>>;
}

pub struct NomadAuthority {
    pub client: Client,
    pub state_namespace: String,
}

#[async_trait]
impl Authority for NomadAuthority {
    async fn has_acls(&self) -> plimsoll_nomad::Result<bool> {
        self.client.has_acls().await
    }

    async fn rule(
        &self,
        token: &Secret,
        about: BTreeSet<String>,
        last: Option<&Bearer>,
    ) -> plimsoll_nomad::Result<Option<Bearer>> {
        self.client.on_behalf_of(token).bearer(about, &self.state_namespace, last).await
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Unchecked {
    #[error("too many tokens are being checked; try again in a few seconds")]
    Busy,
    /// The cause is only logged, because it contains Nomad's address and the caller is not authenticated.
    #[error("the token cannot be checked because Nomad does not answer; try again when this region is reachable")]
    NoAnswer,
}

#[derive(Clone)]
struct Ruling {
    /// What the token may do, or `None` if Nomad rejected it.
    bearer: Option<Arc<Bearer>>,
    asked_at: Instant,
}

#[derive(Default)]
struct Case {
    ruling: Mutex<Option<Ruling>>,
    /// Held during a request to Nomad, so that only one check per token runs at a time.
    hearing: tokio::sync::Mutex<()>,
}

pub struct Bearers {
    nomad: Box<dyn Authority>,
    region: Arc<Region>,
    cases: Mutex<HashMap<Secret, Arc<Case>>>,
    acls: tokio::sync::Mutex<Option<(Option<bool>, Instant)>>,
    turns: Semaphore,
    newcomers: Semaphore,
}

impl Bearers {
    pub fn new(nomad: impl Authority, region: Arc<Region>) -> Arc<Self> {
        let (turns, newcomers) = (Semaphore::new(AT_ONCE), Semaphore::new(NEWCOMERS));
        let (nomad, (cases, acls)) = (Box::new(nomad), Default::default());
        Arc::new(Self { nomad, region, cases, acls, turns, newcomers })
    }

    /// Returns whether ACLs are enabled, or `None` if Nomad has not answered.
    pub async fn has_acls(&self) -> Option<bool> {
        let mut known = self.acls.lock().await;
        if known.is_none_or(|(_, at)| at.elapsed() >= FRESH) {
            *known = Some((self.nomad.has_acls().await.ok(), Instant::now()));
        }
        known.and_then(|(answer, _)| answer)
    }

    /// Returns what the token may do, or `None` if it is invalid, revoked or expired in this region.
    pub async fn judge(self: &Arc<Self>, token: &Secret) -> Result<Option<Arc<Bearer>>, Unchecked> {
        let (case, situation) = (self.case(token), self.region.situation());
        let known = case.ruling().map(|ruling| ruling.asked_at);
        let frozen_for = match situation.confirmed_at {
            _ if situation.feed.is_current() => Duration::ZERO,
            at => at.map_or(SIGN_IN, |at| situation.now.since(at)),
        };
        let stands = |ruling: &Ruling| ruling.asked_at.elapsed() < STALE + frozen_for;
        let namespaces = situation.namespaces();
        let is_whole = |ruling: &Ruling| ruling.bearer.iter().all(|bearer| bearer.was_asked_about(&namespaces));
        match case.ruling().filter(|ruling| stands(ruling) && is_whole(ruling)) {
            Some(ruling) if ruling.asked_at.elapsed() < FRESH => {}
            Some(_) if case.hearing.try_lock().is_err() => {}
            Some(_) => {
                let (this, token, case) = (self.clone(), token.clone(), case.clone());
                tokio::spawn(async move { this.hear(&token, &case, namespaces, known).await });
            }
            None => {
                let place = known.is_none().then(|| self.newcomers.try_acquire());
                let _place = place.transpose().map_err(|_| Unchecked::Busy)?;
                self.hear(token, &case, namespaces, known).await;
            }
        }
        let ruling = case.ruling().filter(stands).ok_or(Unchecked::NoAnswer)?;
        Ok(ruling.bearer.filter(|bearer| bearer.expires.is_none_or(|at| situation.now < at)))
    }

    /// Checks the token with Nomad, unless another task has checked it since `last_checked_at`.
    async fn hear(&self, token: &Secret, case: &Case, namespaces: BTreeSet<String>, known: Option<Instant>) {
        let hearing = async {
            let (_hearing, last) = (case.hearing.lock().await, case.ruling());
            if last.as_ref().map(|last| last.asked_at) == known {
                let (_turn, asked_at) = (self.turns.acquire().await, Instant::now());
                let bearer = self.nomad.rule(token, namespaces, last.and_then(|last| last.bearer).as_deref()).await?;
                *lock(&case.ruling) = Some(Ruling { bearer: bearer.map(Arc::new), asked_at });
            }
            Ok::<_, plimsoll_nomad::Error>(())
        };
        match timeout(PATIENCE, catch_panic(hearing)).await {
            Ok(Some(Ok(()))) => {}
            Ok(None) => tracing::error!("cannot check a token, because of an internal error; please report this bug"),
            Ok(Some(Err(error))) => tracing::debug!("cannot check a token: {error}"),
            Err(_) => tracing::debug!("cannot check a token: Nomad gave no answer in time"),
        }
    }

    fn case(&self, token: &Secret) -> Arc<Case> {
        let mut cases = lock(&self.cases);
        if !cases.contains_key(token) {
            let is_of_use = |Ruling { bearer, asked_at }| asked_at.elapsed() < bearer.map_or(FRESH, |_| SIGN_IN);
            cases.retain(|_, case| Arc::strong_count(case) > 1 || case.ruling().is_some_and(is_of_use));
        }
        cases.entry(token.clone()).or_default().clone()
    }
}

impl Case {
    fn ruling(&self) -> Option<Ruling> {
        lock(&self.ruling).clone()
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

    use plimsoll_cluster::fixtures::eleven_of_twelve;
    use plimsoll_shared::domain::Feed;
    use plimsoll_shared::time::Timestamp;
    use tokio::time::sleep;

    use super::*;
    use crate::clock::Clock;

    /// Returns the answer that the test has set, after 10 ms.
    struct Scripted {
        answer: Mutex<plimsoll_nomad::Result<Option<Bearer>>>,
        calls: AtomicUsize,
        panics: AtomicBool,
    }

    #[async_trait]
    impl Authority for Arc<Scripted> {
        async fn has_acls(&self) -> plimsoll_nomad::Result<bool> {
            Ok(true)
        }

        async fn rule(
            &self,
            _: &Secret,
            _: BTreeSet<String>,
            _: Option<&Bearer>,
        ) -> plimsoll_nomad::Result<Option<Bearer>> {
            self.calls.fetch_add(1, Ordering::Relaxed);
            assert!(!self.panics.load(Ordering::Relaxed), "a bug");
            sleep(Duration::from_millis(10)).await;
            lock(&self.answer).clone()
        }
    }

    fn token(number: usize) -> Secret {
        Secret::parse(&format!("{number:08}-0000-4000-8000-000000000000")).unwrap()
    }

    fn court(expires: Option<Timestamp>) -> (Arc<Bearers>, Arc<Scripted>) {
        let answer = Mutex::new(Ok(Some(Bearer { expires, ..Bearer::default() })));
        let nomad = Arc::new(Scripted { answer, calls: AtomicUsize::new(0), panics: AtomicBool::new(false) });
        let region = Region::new(Clock::Since(Instant::now()), None);
        region.set_cluster(eleven_of_twelve(), Feed::Streaming);
        region.confirm();
        (Bearers::new(nomad.clone(), region), nomad)
    }

    /// Validates the token every 5 s, as an open page does. Returns the seconds until that fails, or at most 600.
    async fn admitted_for(bearers: &Arc<Bearers>) -> u64 {
        let began = Instant::now();
        while began.elapsed().as_secs() < 600 && matches!(bearers.judge(&token(0)).await, Ok(Some(_))) {
            sleep(Duration::from_secs(5)).await;
        }
        began.elapsed().as_secs()
    }

    #[tokio::test(start_paused = true)]
    async fn a_token_is_let_in_for_less_than_a_minute_after_nomad_last_vouched_for_it() {
        let away = Feed::Away { since: None, cause: String::new() };
        let cases = [
            (Ok(None), Feed::Streaming, 20),
            (Ok(None), away.clone(), 20),
            (Err(plimsoll_nomad::Error::Region), Feed::Streaming, 45),
            // The data is frozen too, so the token gives access to nothing new.
            (Err(plimsoll_nomad::Error::Region), away, 600),
        ];
        for (answer, feed, seconds) in cases {
            let (bearers, nomad) = court(None);
            assert!(bearers.judge(&token(0)).await.unwrap().is_some());
            *lock(&nomad.answer) = answer;
            bearers.region.set_feed(feed);
            assert_eq!(admitted_for(&bearers).await, seconds);
        }
        assert_eq!(admitted_for(&court(Some(Timestamp(7_000))).0).await, 10);
    }

    #[tokio::test(start_paused = true)]
    async fn an_old_ruling_does_not_open_a_picture_that_froze_much_later() {
        let (bearers, nomad) = court(None);
        bearers.judge(&token(0)).await.unwrap();
        sleep(STALE).await;
        bearers.region.confirm();
        bearers.region.set_feed(Feed::Away { since: None, cause: String::new() });
        *lock(&nomad.answer) = Err(plimsoll_nomad::Error::Region);
        assert!(matches!(bearers.judge(&token(0)).await, Err(Unchecked::NoAnswer)));
    }

    #[tokio::test(start_paused = true)]
    async fn a_check_that_panics_lets_nobody_in_and_is_made_again() {
        let (bearers, nomad) = court(None);
        nomad.panics.store(true, Ordering::Relaxed);
        assert!(matches!(bearers.judge(&token(0)).await, Err(Unchecked::NoAnswer)));
        nomad.panics.store(false, Ordering::Relaxed);
        assert!(bearers.judge(&token(0)).await.unwrap().is_some());
    }

    #[tokio::test(start_paused = true)]
    async fn one_check_serves_many_tabs_and_a_flood_of_new_tokens_is_turned_away() {
        let (bearers, nomad) = court(None);
        let busy = async |tokens: Vec<Secret>| {
            let verdicts = futures::future::join_all(tokens.iter().map(|token| bearers.judge(token))).await;
            verdicts.iter().filter(|verdict| matches!(verdict, Err(Unchecked::Busy))).count()
        };
        assert_eq!((busy(vec![token(0); 20]).await, nomad.calls.load(Ordering::Relaxed)), (0, 1));
        assert_eq!(busy((1..=100).chain([0]).map(token).collect()).await, 100 - NEWCOMERS);
    }
}
