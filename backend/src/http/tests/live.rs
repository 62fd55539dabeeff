//! Tests of how sockets and pollers share a page's view.

use tokio::time::sleep;

use super::*;
use crate::http::live::{MAX_POLLS_PER_SECOND, POLLED_PAGE_TIMEOUT};
use crate::http::workers::WorkerPool;

fn add_region(app: &App, name: &str) {
    let servers = ServerInfo { region: "global".into(), regions: [name.into()].into(), ..ServerInfo::default() };
    app.regions.home().region.set_region_names(&servers);
}

/// Returns the status, the ETag, and the kind of each message.
async fn poll(app: &Arc<App>, etag: &str) -> (u16, String, Vec<String>) {
    let response = send(app, "GET /api/v1/view?link=/placement", &[("if-none-match", etag)], &Value::Null).await;
    let kinds =
        response.body().as_array().into_iter().flatten().flat_map(|message| message.as_object().unwrap().keys());
    let etag = response.headers().get("etag").map_or("", |etag| etag.to_str().unwrap());
    (response.status().as_u16(), etag.to_owned(), kinds.cloned().collect())
}

#[tokio::test]
async fn viewers_share_revisions_and_one_that_falls_behind_gets_the_full_view() {
    let app = app(Role::Viewer);
    let [mut one, two] = ["/placement", "/placement?metric=cpu"].map(|link| subscribe(&app, link, Role::Viewer));
    let mut revision = async |wanted| {
        one.wait_for(|latest| latest.iter().any(|view| view.revision() == wanted)).await.unwrap().clone().unwrap()
    };
    let first = revision(1).await;
    assert!(Arc::ptr_eq(&first, two.borrow().as_ref().unwrap()));

    add_region(&app, "a");
    revision(2).await;
    add_region(&app, "b");
    let third = revision(3).await;
    let message = async |client_revision, compression| {
        third.message(Some(client_revision), compression).await.unwrap().into_data()
    };
    assert!(message(2, MessageCompression::Text).await.starts_with(br#"{"patch":{"revision":3,"#));
    assert!(message(1, MessageCompression::Text).await.starts_with(br#"{"whole":{"build":""#));
    for client_revision in [1, 2] {
        let compressed = message(client_revision, MessageCompression::Deflate).await;
        let decompressed = std::io::read_to_string(flate2::read::DeflateDecoder::new(&compressed[..])).unwrap();
        assert_eq!(decompressed, message(client_revision, MessageCompression::Text).await);
    }
}

#[tokio::test(start_paused = true)]
async fn a_poller_gets_only_what_has_changed() {
    let app = app_serving(eleven_of_twelve());
    let (status, first, kinds) = poll(&app, "").await;
    assert_eq!((status, kinds), (200, vec!["whole".to_owned()]));
    assert_eq!(poll(&app, &first).await, (304, first.clone(), Vec::new()));

    for name in ["a", "b"] {
        add_region(&app, name);
        sleep(POLLED_PAGE_TIMEOUT / 4).await;
    }
    let (_, third, kinds) = poll(&app, &first).await;
    assert_eq!(kinds, ["patch", "patch"]);
    assert_eq!(poll(&app, &third).await.0, 304);

    // A new publisher, like another replica, numbers its revisions from one again.
    sleep(2 * POLLED_PAGE_TIMEOUT).await;
    assert_eq!(poll(&app, &first).await.2, ["whole"]);
}

#[tokio::test(start_paused = true)]
async fn a_view_that_was_slow_to_make_is_kept_for_the_next_poll() {
    let app = app_serving(eleven_of_twelve());
    let workers = app.workers.semaphore(WorkerPool::Views);
    let busy = workers.acquire_many(workers.available_permits() as u32).await;
    let ((_, etag, _), ()) = tokio::join!(poll(&app, ""), async {
        sleep(2 * POLLED_PAGE_TIMEOUT).await;
        drop(busy);
    });
    sleep(POLLED_PAGE_TIMEOUT / 2).await;
    assert_eq!(poll(&app, &etag).await.0, 304);
}

#[tokio::test(start_paused = true)]
async fn polls_past_the_limit_are_refused_until_the_next_second() {
    let app = app_serving(eleven_of_twelve());
    let (_, etag, _) = poll(&app, "").await;
    let accepted = |role| (0..2 * MAX_POLLS_PER_SECOND).filter(|_| app.polls.count(role).is_ok()).count();
    assert_eq!(accepted(Role::Unauthenticated), MAX_POLLS_PER_SECOND / 10);
    assert_eq!(accepted(Role::Viewer), MAX_POLLS_PER_SECOND - 1);
    assert_eq!([poll(&app, &etag).await.0, get(&app, "/healthz").await.status().as_u16()], [429, 200]);
    sleep(Duration::from_secs(1)).await;
    assert_eq!(poll(&app, &etag).await.0, 304);
}
