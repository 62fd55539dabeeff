//! Tests that a cookie stops working after its sign-out. The replicas share an in-memory Variable.

use std::sync::Mutex;

use async_trait::async_trait;
use plimsoll_cluster::acl::TokenOwner;
use plimsoll_nomad::{Error, Result, SecretId};
use plimsoll_runtime::sign_outs::SignOutStore;
use plimsoll_runtime::token_cache::MAX_SIGN_IN_AGE;
use tokio::sync::watch;
use tokio::time::sleep;

use super::*;

const READ: usize = 0;
const WRITE: usize = 1;

#[derive(Default)]
struct MemoryStore {
    variable: watch::Sender<Option<(String, u64)>>,
    /// The error that reads fail with, and the error that writes fail with.
    errors: Mutex<[Option<Error>; 2]>,
}

impl MemoryStore {
    fn fail(&self, reads: Option<Error>, writes: Option<Error>) {
        *self.errors.lock().unwrap() = [reads, writes];
    }

    /// Waits briefly, and fails if `errors` has an error for this kind of call, [`READ`] or [`WRITE`].
    async fn simulate_call(&self, kind: usize) -> Result<()> {
        sleep(Duration::from_millis(10)).await;
        self.errors.lock().unwrap()[kind].clone().map_or(Ok(()), Err)
    }

    fn entries(&self) -> usize {
        self.variable.borrow().as_ref().map_or(0, |(text, _)| text.matches("until").count())
    }
}

#[async_trait]
impl SignOutStore for MemoryStore {
    async fn read(&self, _: Option<&SecretId>) -> Result<Option<(String, u64)>> {
        self.simulate_call(READ).await.map(|()| self.variable.borrow().clone())
    }

    async fn write(&self, text: &str, index: u64, _: Option<&SecretId>) -> Result<u64> {
        self.simulate_call(WRITE).await?;
        if self.variable.borrow().as_ref().map_or(0, |stored| stored.1) != index {
            return Err(Error::Conflict);
        }
        self.variable.send_replace(Some((text.to_owned(), index + 1)));
        Ok(index + 1)
    }

    async fn wait_for_change(&self, index: u64) -> Result<()> {
        self.simulate_call(READ).await?;
        drop(self.variable.subscribe().wait_for(|stored| stored.as_ref().map_or(0, |stored| stored.1) != index).await);
        Ok(())
    }
}

struct Replicas {
    store: Arc<MemoryStore>,
    clock: Clock,
}

impl Replicas {
    fn new() -> Self {
        Self { store: Arc::default(), clock: Clock::Since(tokio::time::Instant::now()) }
    }

    async fn start(&self) -> Arc<App> {
        sleep(Duration::from_secs(1)).await;
        let snapshot = Snapshot::of(&Cluster::default(), &Redaction::default(), Timestamp(0));
        let regions = Regions::from_snapshot(snapshot, &settings(self.clock, true)).with_sign_outs(self.store.clone());
        let auth = Auth::new(Role::Unauthenticated, true, keys()).unwrap();
        App::new(
            regions,
            auth,
            server_config(),
            Streams::new(1),
            Redaction::default(),
            PlanOptions::default(),
            self.clock,
        )
    }
}

async fn sign_in(app: &Arc<App>, headers: &[(&str, &str)]) -> String {
    let response = send(app, "POST /api/v1/session", headers, &json!({"key": KEY})).await;
    response.headers()[header::SET_COOKIE].to_str().unwrap().split(';').next().unwrap().to_owned()
}

async fn sign_out(app: &Arc<App>, cookie: &str) -> Response<Value> {
    send(app, "DELETE /api/v1/session", &[("cookie", cookie)], &Value::Null).await
}

/// The status of a request with this cookie, after the replicas have had time to read the store.
async fn status(app: &Arc<App>, cookie: &str) -> u16 {
    sleep(Duration::from_millis(100)).await;
    send(app, "GET /api/v1/coverage", &[("cookie", cookie)], &Value::Null).await.status().as_u16()
}

fn denied() -> Option<Error> {
    Some(Error::Denied("the right", TokenOwner::Process))
}

#[tokio::test(start_paused = true)]
async fn a_sign_out_applies_on_every_replica_and_after_a_restart_until_the_cookie_expires() {
    let replicas = Replicas::new();
    let one = replicas.start().await;
    let other = replicas.start().await;
    let first = sign_in(&one, &[]).await;
    let second = sign_in(&one, &[]).await;
    let kept = sign_in(&one, &[]).await;
    let responses = tokio::join!(sign_out(&one, &first), sign_out(&other, &second));
    assert_eq!([responses.0.status(), responses.1.status()], [204, 204]);
    for app in [&one, &other, &replicas.start().await] {
        assert_eq!([status(app, &first).await, status(app, &second).await, status(app, &kept).await], [401, 401, 200]);
    }
    for cookie in [&first, "plimsoll_session=forged", ""] {
        assert_eq!(sign_out(&one, cookie).await.status(), 204);
    }
    assert_eq!(replicas.store.entries(), 2);
    sleep(MAX_SIGN_IN_AGE + Duration::from_secs(120)).await;
    assert_eq!((replicas.store.entries(), status(&one, &first).await), (0, 401));
}

#[tokio::test(start_paused = true)]
async fn a_cookie_that_a_new_sign_in_replaces_is_revoked_too() {
    let replicas = Replicas::new();
    let one = replicas.start().await;
    let other = replicas.start().await;
    let old = sign_in(&one, &[]).await;
    let new = sign_in(&one, &[("cookie", &old)]).await;
    assert_eq!([status(&other, &old).await, status(&other, &new).await], [401, 200]);
}

#[tokio::test(start_paused = true)]
async fn a_sign_out_that_cannot_be_saved_is_reported_applies_locally_and_is_saved_later() {
    for error in [denied(), Some(Error::NoPathToRegion)] {
        let replicas = Replicas::new();
        let one = replicas.start().await;
        let other = replicas.start().await;
        let cookie = sign_in(&one, &[]).await;
        replicas.store.fail(None, error.clone());
        for _ in 0..2 {
            let response = sign_out(&one, &cookie).await;
            assert!(response.body()["error"].as_str().unwrap().contains(&error.as_ref().unwrap().to_string()));
            assert!(
                response.status() == 502
                    && response.headers()[header::SET_COOKIE].to_str().unwrap().contains("Max-Age=0")
            );
        }
        assert_eq!([status(&one, &cookie).await, status(&other, &cookie).await], [401, 200]);
        replicas.store.fail(None, None);
        sleep(Duration::from_secs(31)).await;
        assert_eq!(status(&other, &cookie).await, 401);
    }
}

#[tokio::test(start_paused = true)]
async fn a_replica_that_cannot_read_the_sign_outs_accepts_only_cookies_newer_than_itself() {
    for (error, expected_status) in [(denied(), 401), (Some(Error::NoPathToRegion), 503)] {
        let replicas = Replicas::new();
        let old = sign_in(&replicas.start().await, &[]).await;
        replicas.store.fail(error, None);
        let restarted = replicas.start().await;
        let new = sign_in(&restarted, &[]).await;
        assert_eq!([status(&restarted, &old).await, status(&restarted, &new).await], [expected_status, 200]);
        replicas.store.fail(None, None);
        sleep(Duration::from_secs(31)).await;
        assert_eq!(status(&restarted, &old).await, 200);
    }
}

#[tokio::test(start_paused = true)]
async fn a_variable_of_a_newer_format_is_not_overwritten() {
    let replicas = Replicas::new();
    let newer = Some((r#"{"format":2}"#.to_owned(), 7));
    replicas.store.variable.send_replace(newer.clone());
    let app = replicas.start().await;
    assert_eq!(sign_out(&app, &sign_in(&app, &[]).await).await.status(), 502);
    assert_eq!(*replicas.store.variable.borrow(), newer);
}

#[tokio::test(start_paused = true)]
async fn without_a_cookie_key_a_sign_out_needs_no_variable() {
    let store = Arc::new(MemoryStore::default());
    store.fail(denied(), denied());
    let regions = |settings: &_| demo(settings).with_sign_outs(store);
    let app = app_with(Role::Unauthenticated, Keys { cookie: None, ..keys() }, server_config(), regions);
    let cookie = sign_in(&app, &[]).await;
    assert_eq!((sign_out(&app, &cookie).await.status().as_u16(), status(&app, &cookie).await), (204, 401));
}
