//! Tests how the mirror follows a scripted Nomad, and how it recovers from each kind of fault. Time is paused.

mod scripted;

use std::sync::{Arc, MutexGuard};
use std::time::Duration;

use plimsoll_cluster::fixtures::{node, service};
use plimsoll_cluster::model::{Cluster, Job, Node};
use plimsoll_nomad::{Error, Event, EventBatch};
use plimsoll_shared::domain::SyncStatus;
use plimsoll_shared::ids::{JobKey, NodeId};
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use self::scripted::{ScriptedNomad, State, node_record};
use super::watchdogs::MAX_QUEUED_BATCHES;
use super::{CONFIG_POLL_INTERVAL, Mirror};
use crate::clock::Clock;
use crate::region::Region;

/// A resync interval that no test reaches, so that a periodic list cannot hide a bug.
const NO_RESYNC: Duration = Duration::from_secs(24 * 3_600);

/// A running mirror of a Nomad that starts with the node `a`, and the job `web` with the allocation `web-0`.
struct Harness {
    nomad: Arc<ScriptedNomad>,
    region: Arc<Region>,
    _mirror: AbortOnDropHandle<()>,
}

impl Harness {
    async fn start() -> Self {
        Self::start_with(NO_RESYNC, |_| ()).await
    }

    /// Lets `prepare` change Nomad, starts the mirror, and gives it a second to list.
    async fn start_with(resync_interval: Duration, prepare: impl FnOnce(&mut State)) -> Self {
        let nomad = Arc::new(ScriptedNomad::default());
        nomad.state().put_node(node("a"));
        nomad.state().put_job(Job { version: 3, ..service("web", 1, 64) });
        nomad.state().place_alloc("web-0", &web(), "a");
        prepare(&mut nomad.state());
        let region = Region::new(Clock::Since(Instant::now()), None);
        let mirror =
            tokio::spawn(Mirror::new(nomad.clone(), region.clone(), resync_interval, Default::default()).run());
        wait_seconds(1).await;
        Self { nomad, region, _mirror: AbortOnDropHandle::new(mirror) }
    }

    fn nomad(&self) -> MutexGuard<'_, State> {
        self.nomad.state()
    }

    fn cluster(&self) -> Cluster {
        self.region.state().analysis.expect("the mirror has published no data").cluster().clone()
    }

    fn node_ids(&self) -> Vec<String> {
        self.cluster().nodes.keys().map(ToString::to_string).collect()
    }

    fn alloc_ids(&self) -> Vec<String> {
        self.cluster().allocs().map(|alloc| alloc.id.to_string()).collect()
    }

    fn job_version_of(&self, alloc: &str) -> Option<u64> {
        self.cluster().alloc(&alloc.into()).unwrap().job_version
    }

    fn status(&self) -> SyncStatus {
        self.region.state().sync_status
    }

    /// Waits for up to 20 s until the data is marked as stale, and returns the cause that pages show.
    async fn wait_until_stale(&self) -> String {
        for _ in 0..2_000 {
            if let SyncStatus::Unreachable { cause, .. } = self.status() {
                return cause;
            }
            sleep(Duration::from_millis(10)).await;
        }
        panic!("the data was not marked as stale");
    }

    /// Waits, and checks that the data is not marked as stale at any time.
    async fn expect_current_for(&self, seconds: u64) {
        for _ in 0..seconds * 100 {
            assert!(self.status().is_current(), "{:?}", self.status());
            sleep(Duration::from_millis(10)).await;
        }
    }
}

fn web() -> JobKey {
    JobKey::new("default", "web")
}

fn ineligible_node(name: &str) -> Node {
    Node { eligible: false, ..node(name) }
}

async fn wait_seconds(seconds: u64) {
    sleep(Duration::from_secs(seconds)).await;
}

#[tokio::test(start_paused = true)]
async fn events_update_the_state_without_another_list() {
    let mirror = Harness::start().await;
    assert_eq!(mirror.status(), SyncStatus::Streaming);
    assert_eq!(mirror.alloc_ids(), ["web-0"]);

    mirror.nomad().put_node(node("b"));
    mirror.nomad().place_alloc("web-1", &web(), "b");
    wait_seconds(1).await;
    assert_eq!(mirror.node_ids(), ["a", "b"]);
    assert_eq!(mirror.job_version_of("web-1"), Some(3));

    mirror.expect_current_for(60).await;
    assert_eq!(mirror.nomad().list_count, 1);
}

#[tokio::test(start_paused = true)]
async fn a_closed_stream_is_reopened_and_a_list_recovers_the_lost_events() {
    let mirror = Harness::start().await;
    mirror.nomad().hang_stream();
    mirror.nomad().put_node(node("lost"));
    mirror.nomad().close_stream();
    assert!(mirror.wait_until_stale().await.contains("the event stream ended"));
    assert_eq!(mirror.node_ids(), ["a"]);

    wait_seconds(1).await;
    assert_eq!(mirror.status(), SyncStatus::Streaming);
    assert_eq!(mirror.node_ids(), ["a", "lost"]);

    mirror.nomad().put_node(node("new"));
    wait_seconds(1).await;
    assert_eq!(mirror.node_ids(), ["a", "lost", "new"]);
    assert_eq!(mirror.nomad().list_count, 2);
}

#[tokio::test(start_paused = true)]
async fn a_replayed_event_does_not_overwrite_the_newer_list() {
    let mirror = Harness::start().await;
    let index = mirror.nomad().index();
    let old_node = Event::Node(Ok(Box::new(node_record(ineligible_node("a"), index))));
    mirror.nomad().send(EventBatch { index, events: vec![old_node], bumps_alloc_index: false });
    wait_seconds(1).await;
    assert!(mirror.cluster().nodes[&NodeId::from("a")].eligible);
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_hangs_is_detected_and_replaced() {
    let mirror = Harness::start().await;
    mirror.nomad().hang_stream();
    mirror.nomad().put_node(node("b"));
    assert!(mirror.wait_until_stale().await.contains("the event stream went silent"));

    wait_seconds(1).await;
    assert_eq!(mirror.status(), SyncStatus::Streaming);
    assert_eq!(mirror.node_ids(), ["a", "b"]);
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_falls_further_and_further_behind_is_replaced() {
    let mirror = Harness::start().await;
    let first_index = mirror.nomad().index();
    mirror.nomad().hang_stream();
    for _ in 0..100 {
        mirror.nomad().put_node(node("b"));
    }
    // The stream works through those writes at one per second.
    let nomad = mirror.nomad.clone();
    let _slow_stream = AbortOnDropHandle::new(tokio::spawn(async move {
        for index in first_index.. {
            nomad.state().send(EventBatch { index, ..EventBatch::default() });
            wait_seconds(1).await;
        }
    }));
    assert!(mirror.wait_until_stale().await.contains("the event stream lags behind"));

    wait_seconds(1).await;
    assert_eq!(mirror.node_ids(), ["a", "b"]);
}

#[tokio::test(start_paused = true)]
async fn an_overflow_of_the_event_queue_causes_a_new_subscription_and_list() {
    let mirror = Harness::start_with(NO_RESYNC, |nomad| nomad.faults.list_delay = Duration::from_secs(2)).await;
    for _ in 0..MAX_QUEUED_BATCHES {
        mirror.nomad().apply_empty_plan();
    }
    mirror.nomad().put_node(node("b"));
    wait_seconds(4).await;
    assert_eq!(mirror.nomad().subscription_count, 2);
    assert_eq!(mirror.node_ids(), ["a", "b"]);
}

#[tokio::test(start_paused = true)]
async fn an_index_that_goes_back_causes_a_list_that_fetches_every_object_again() {
    for denies_stream in [false, true] {
        let mirror = Harness::start_with(NO_RESYNC, |nomad| nomad.faults.denies_stream = denies_stream).await;
        let snapshot = mirror.nomad().tables.clone();
        mirror.nomad().put_node(node("b"));
        mirror.nomad().put_node(node("c"));
        wait_seconds(2).await;
        assert_eq!(mirror.node_ids(), ["a", "b", "c"]);

        // After the restore, node b has the same index as before, but different contents.
        if !denies_stream {
            mirror.nomad().hang_stream();
        }
        mirror.nomad().tables = snapshot;
        mirror.nomad().put_node(ineligible_node("b"));
        assert_eq!(mirror.wait_until_stale().await, Error::IndexWentBack.to_string());

        wait_seconds(1).await;
        assert!(mirror.status().is_current());
        assert_eq!(mirror.node_ids(), ["a", "b"]);
        assert!(!mirror.cluster().nodes[&NodeId::from("b")].eligible);
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_without_an_event_causes_a_list_on_the_same_stream() {
    let mirror = Harness::start_with(NO_RESYNC, |nomad| nomad.put_node(node("b"))).await;
    mirror.nomad().collect_node("b");
    mirror.expect_current_for(10).await;
    assert_eq!(mirror.node_ids(), ["a"]);
    assert_eq!(mirror.nomad().subscription_count, 1);
    assert_eq!(mirror.nomad().node_read_count, 2, "the second list must not fetch the unchanged node");
}

#[tokio::test(start_paused = true)]
async fn a_write_without_an_event_is_detected_even_if_later_events_arrive() {
    let mirror = Harness::start().await;
    mirror.nomad().collect_alloc("web-0");
    mirror.nomad().put_node(node("b"));
    mirror.expect_current_for(10).await;
    assert!(mirror.alloc_ids().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_plan_without_allocations_does_not_count_as_a_missed_event() {
    let mirror = Harness::start().await;
    mirror.nomad().apply_empty_plan();
    mirror.expect_current_for(30).await;
    assert_eq!(mirror.nomad().list_count, 1);
}

#[tokio::test(start_paused = true)]
async fn a_purged_job_is_removed_with_its_allocations_although_its_event_shows_it_running() {
    let mirror = Harness::start().await;
    mirror.nomad().purge_job(&web());
    mirror.expect_current_for(1).await;
    assert!(mirror.cluster().jobs.is_empty());
    assert!(mirror.alloc_ids().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_denied_stream_causes_polling_until_a_stream_is_accepted() {
    let mirror = Harness::start_with(NO_RESYNC, |nomad| nomad.faults.denies_stream = true).await;
    assert!(matches!(mirror.status(), SyncStatus::Polling { .. }));
    mirror.expect_current_for(30).await;
    assert_eq!(mirror.nomad().list_count, 1, "an unchanged Nomad must not be listed again");

    mirror.nomad().put_node(node("b"));
    wait_seconds(2).await;
    assert_eq!(mirror.node_ids(), ["a", "b"]);

    mirror.nomad().faults.denies_stream = false;
    mirror.expect_current_for(16).await;
    assert_eq!(mirror.status(), SyncStatus::Streaming);
}

#[tokio::test(start_paused = true)]
async fn a_new_namespace_causes_a_new_subscription_that_covers_it() {
    let mirror = Harness::start().await;
    let job = service("shop/cart", 1, 64);
    mirror.nomad().put_job(job.clone());
    mirror.expect_current_for(2).await;
    assert!(mirror.cluster().jobs.contains_key(&job.key));

    mirror.nomad().place_alloc("cart-0", &job.key, "a");
    wait_seconds(1).await;
    assert_eq!(mirror.alloc_ids(), ["cart-0", "web-0"]);
    assert_eq!(mirror.nomad().list_count, 2);
}

#[tokio::test(start_paused = true)]
async fn a_failover_or_new_credentials_cause_a_new_subscription() {
    let mirror = Harness::start().await;
    mirror.nomad().epoch += 1;
    mirror.expect_current_for(2).await;
    assert_eq!(mirror.nomad().subscription_count, 2);
}

#[tokio::test(start_paused = true)]
async fn a_failing_list_keeps_the_last_state_marks_it_as_stale_and_is_retried_with_backoff() {
    let mirror = Harness::start().await;
    let confirmed_at = mirror.region.state().confirmed_at;
    let error = Error::Status { status: 500, text: "No cluster leader".to_owned() };
    mirror.nomad().faults.list_error = Some(error.clone());
    mirror.nomad().close_stream();
    mirror.nomad().put_node(node("b"));
    wait_seconds(60).await;
    assert!(confirmed_at.is_some());
    assert_eq!(mirror.status(), SyncStatus::Unreachable { since: confirmed_at, cause: error.to_string() });
    assert_eq!(mirror.node_ids(), ["a"]);
    let list_count = mirror.nomad().list_count;
    assert!((5..=20).contains(&list_count), "{list_count} lists");

    mirror.nomad().faults.list_error = None;
    wait_seconds(11).await;
    assert_eq!(mirror.status(), SyncStatus::Streaming);
    assert_eq!(mirror.node_ids(), ["a", "b"]);
}

#[tokio::test(start_paused = true)]
async fn no_data_is_published_before_the_first_successful_list() {
    let mirror = Harness::start_with(NO_RESYNC, |nomad| nomad.faults.list_error = Some(Error::NoPathToRegion)).await;
    assert_eq!(mirror.status(), SyncStatus::Unreachable { since: None, cause: Error::NoPathToRegion.to_string() });
    assert!(mirror.region.state().analysis.is_none());
}

#[tokio::test(start_paused = true)]
async fn a_slow_list_marks_the_data_as_stale_until_it_arrives() {
    let mirror = Harness::start().await;
    mirror.nomad().faults.list_delay = Duration::from_secs(20);
    mirror.nomad().epoch += 1;
    assert!(mirror.wait_until_stale().await.contains("slow to answer"));

    wait_seconds(16).await;
    assert_eq!(mirror.status(), SyncStatus::Streaming);
}

#[tokio::test(start_paused = true)]
async fn an_unreadable_object_is_reported_and_the_others_are_kept() {
    let mirror = Harness::start_with(Duration::from_secs(30), |_| ()).await;
    mirror.nomad().faults.unreadable_alloc = Some("web-1".into());
    mirror.nomad().place_alloc("web-1", &web(), "a");
    mirror.expect_current_for(2).await;
    assert_eq!(mirror.nomad().list_count, 2, "an unreadable event must cause a list");
    assert_eq!(mirror.cluster().region_info.unreadable.keys().collect::<Vec<_>>(), ["allocation web-1"]);
    assert_eq!(mirror.alloc_ids(), ["web-0"]);

    // The next resync lists again although Nomad has had no write, because the state is incomplete.
    mirror.nomad().faults.unreadable_alloc = None;
    wait_seconds(30).await;
    assert!(mirror.cluster().is_complete());
    assert_eq!(mirror.alloc_ids(), ["web-0", "web-1"]);
}

#[tokio::test(start_paused = true)]
async fn the_job_version_is_requested_again_if_the_event_arrived_before_its_write_was_committed() {
    let mirror = Harness::start().await;
    mirror.nomad().faults.uncommitted_reads = 1;
    mirror.nomad().place_alloc("web-1", &web(), "a");
    wait_seconds(1).await;
    assert_eq!(mirror.job_version_of("web-1"), None);

    sleep(CONFIG_POLL_INTERVAL).await;
    assert_eq!(mirror.job_version_of("web-1"), Some(3));
    assert_eq!(mirror.nomad().list_count, 1);
}

#[tokio::test(start_paused = true)]
async fn events_are_applied_during_a_resync_and_survive_its_older_listing() {
    let mirror = Harness::start_with(Duration::from_secs(10), |_| ()).await;
    mirror.nomad().faults.list_delay = Duration::from_secs(4);
    mirror.nomad().put_node(node("b"));
    wait_seconds(10).await;
    assert_eq!(mirror.nomad().list_count, 2, "the resync must be in progress");

    mirror.nomad().place_alloc("web-1", &web(), "b");
    wait_seconds(1).await;
    assert_eq!(mirror.alloc_ids(), ["web-0", "web-1"]);
    wait_seconds(3).await;
    assert_eq!(mirror.alloc_ids(), ["web-0", "web-1"]);
}

#[tokio::test(start_paused = true)]
async fn a_resync_does_not_list_an_unchanged_nomad() {
    let mirror = Harness::start_with(Duration::from_secs(10), |_| ()).await;
    mirror.expect_current_for(60).await;
    assert_eq!(mirror.nomad().list_count, 1);
}

#[tokio::test(start_paused = true)]
async fn scheduler_settings_are_polled_because_they_have_no_events() {
    let mirror = Harness::start().await;
    mirror.nomad().scheduler.paused = true;
    sleep(CONFIG_POLL_INTERVAL).await;
    assert!(mirror.cluster().is_scheduler_paused());
}
