//! Tests of what pages, badges and metrics show when a background task panics.

use std::sync::atomic::{AtomicBool, Ordering};

use plimsoll_engine::state::BackgroundTask;
use plimsoll_runtime::tasks::MIN_HEALTHY_TIME;
use tokio::time::sleep;

use super::*;

async fn chrome(app: &Arc<App>) -> Value {
    get(app, "/api/v1/view?link=/coverage").await.body()[0]["whole"]["view"]["frame"].clone()
}

/// Starts a task that panics at every start until the returned flag is cleared, and then publishes the cluster.
fn supervise_broken(app: &App, task: BackgroundTask) -> Arc<AtomicBool> {
    let is_broken = Arc::new(AtomicBool::new(true));
    let flag = is_broken.clone();
    app.regions.home().region.supervise(task, move |region| {
        assert!(!is_broken.load(Ordering::Relaxed), "a bug");
        region.set_cluster(eleven_of_twelve(), SyncStatus::Streaming);
        std::future::pending()
    });
    flag
}

#[tokio::test(start_paused = true)]
async fn while_the_mirror_panics_nothing_is_live_and_then_it_recovers() {
    let app = app_serving(eleven_of_twelve());
    let is_broken = supervise_broken(&app, BackgroundTask::Mirror);
    assert_eq!(chrome(&app).await["feed"]["state"], "away");
    assert!(get_text(&app, "/badge/default/autoscaler.svg").await.contains("stale: 11/12"));
    assert!(get_text(&app, "/metrics").await.contains("plimsoll_mirror_current{region=\"global\"} 0"));
    assert_eq!(get(&app, "/api/v1/plan").await.status(), 409);

    is_broken.store(false, Ordering::Relaxed);
    sleep(2 * MIN_HEALTHY_TIME).await;
    let frame = chrome(&app).await;
    assert_eq!((&frame["feed"]["state"], &frame["notices"]), (&json!("streaming"), &json!([])));
}

#[tokio::test(start_paused = true)]
async fn every_page_shows_a_banner_while_recovery_panics() {
    let app = app_serving(eleven_of_twelve());
    supervise_broken(&app, BackgroundTask::Recovery);
    sleep(10 * MIN_HEALTHY_TIME).await;
    let title = "Plimsoll had an internal error while cleaning up after interrupted runs.";
    assert_eq!(chrome(&app).await["notices"][0]["title"], title);
}

#[tokio::test(start_paused = true)]
async fn a_publisher_that_panics_disconnects_its_subscribers_and_the_next_subscriber_gets_a_new_one() {
    let app = app(Role::Viewer);
    let audience = Audience::unrestricted(Role::Viewer, Redaction::default());
    let mut subscriber = app.hub.join((PageUrl::default(), audience.clone()), |_, _| async { panic!("a bug") });
    assert!(tokio::time::timeout(MIN_HEALTHY_TIME, subscriber.wait_for(Option::is_some)).await.unwrap().is_err());
    assert!(app.subscribe((PageUrl::default(), audience)).wait_for(Option::is_some).await.is_ok());
}
