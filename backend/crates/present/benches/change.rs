//! Measures the time from one cluster change to the patch for an open page, and the time to compute the analysis and
//! the page from scratch. `scripts/bench` runs this on a snapshot. It prints JSON.
#![allow(clippy::unwrap_used, reason = "a benchmark that cannot run should stop")]

use std::hint::black_box;
use std::time::{Duration, Instant};

use itertools::Itertools;
use plimsoll_cluster::model::{AllocStatus, Cluster};
use plimsoll_cluster::redaction::Redaction;
use plimsoll_cluster::snapshot::Snapshot;
use plimsoll_engine::plan::PlanOptions;
use plimsoll_engine::state::RegionState;
use plimsoll_present::fixtures::region_state;
use plimsoll_present::{Audience, ViewCache, view_with_cache};
use plimsoll_shared::api::Role;
use plimsoll_shared::live::ViewRevision;
use plimsoll_shared::url::PageUrl;
use serde_json::{Value, json};
use tikv_jemallocator::Jemalloc;

/// The server's allocator, since these times are compared with the server's.
#[global_allocator]
static ALLOCATOR: Jemalloc = Jemalloc;

const CHANGES: usize = 300;
const CHANGE_INTERVAL: Duration = Duration::from_millis(100);

fn main() {
    let path = std::env::args().skip(1).find(|argument| argument != "--bench").unwrap();
    let cluster = serde_json::from_slice::<Snapshot>(&std::fs::read(path).unwrap()).unwrap().into_cluster();
    println!("{}", Value::from_iter(["/placement", "/"].map(|page| (page, measure(&cluster, &PageUrl::parse(page))))));
}

fn measure(cluster: &Cluster, url: &PageUrl) -> Value {
    let audience = Audience::unrestricted(Role::Viewer, Redaction::default());
    let page =
        |cache: &mut _, state: &RegionState| view_with_cache(cache, state, &audience, url, &PlanOptions::default()).0;
    // The median of nine tries.
    let from_scratch =
        (0..9).map(|_| timed(|| page(&mut ViewCache::default(), &region_state(cluster.clone())))).sorted().nth(4);

    let mut cluster = cluster.clone();
    let mut state = region_state(cluster.clone());
    let mut cache = ViewCache::default();
    let mut revision = ViewRevision::default().next(page(&mut cache, &state));
    let ids = cluster
        .allocs()
        .filter(|alloc| alloc.holds_resources() && cluster.is_service_or_batch(alloc))
        .map(|alloc| alloc.id.clone())
        .take(CHANGES);
    let ids = ids.collect_vec();
    let change = |id| {
        cluster.edit_alloc(&id, |alloc| {
            alloc.desired_run = false;
            alloc.status = AllocStatus::Complete;
        });
        state.now = state.now + CHANGE_INTERVAL;
        state.advance(cluster.clone(), state.now, true);
        let next = revision.next(page(&mut cache, &state));
        let patch = serde_json::to_string(&next.diff_from(&revision).unwrap()).unwrap();
        revision = next;
        if cache.refresh_at().is_some_and(|due| due <= state.now) {
            cache = ViewCache::rebuild(&state, &audience, url, &PlanOptions::default());
        }
        patch
    };
    // Use the mean, so that occasional cache rebuilds are included.
    let mean = timed(|| ids.into_iter().map(change).collect_vec()) / CHANGES as u32;
    json!([from_scratch.unwrap(), mean].map(|time| 1e3 * time.as_secs_f64()))
}

fn timed<T>(task: impl FnOnce() -> T) -> Duration {
    let start = Instant::now();
    let _result = black_box(task());
    start.elapsed()
}
