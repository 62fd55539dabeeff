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

const CHANGES: usize = 300;
const CHANGE_INTERVAL: Duration = Duration::from_millis(100);

fn main() {
    let path = std::env::args().skip(1).find(|argument| argument != "--bench").unwrap();
    let cluster = serde_json::from_slice::<Snapshot>(&std::fs::read(path).unwrap()).unwrap().into_cluster();
    println!(
        "{}",
        Value::from_iter(["/placement", "/"].map(|address| (address, measure(&cluster, &PageUrl::parse(address)))))
    );
}

fn measure(cluster: &Cluster, link: &PageUrl) -> Value {
    let audience = Audience::unrestricted(Role::Viewer, Redaction::default());
    let page = |recall: &mut _, situation: &RegionState| {
        view_with_cache(recall, situation, &audience, link, &PlanOptions::default()).0
    };
    let afresh =
        (0..9).map(|_| timed(|| page(&mut ViewCache::default(), &region_state(cluster.clone())))).sorted().nth(4);

    let (mut cluster, mut situation, mut recall) =
        (cluster.clone(), region_state(cluster.clone()), ViewCache::default());
    let mut edition = ViewRevision::default().next(page(&mut recall, &situation));
    let ids =
        cluster.allocs().filter(|alloc| cluster.is_service_or_batch(alloc)).map(|alloc| alloc.id.clone()).take(CHANGES);
    let ids = ids.collect_vec();
    let change = |id| {
        cluster.edit_alloc(&id, |alloc| (alloc.desired_run, alloc.status) = (false, AllocStatus::Complete));
        situation.now = situation.now + CHANGE_INTERVAL;
        situation.advance(cluster.clone(), situation.now, true);
        let next = edition.next(page(&mut recall, &situation));
        let patch = serde_json::to_string(&next.diff_from(&edition).unwrap()).unwrap();
        edition = next;
        if recall.refresh_at().is_some_and(|due| due <= situation.now) {
            recall = ViewCache::rebuild(&situation, &audience, link, &PlanOptions::default());
        }
        patch
    };
    // Use the mean, so that occasional cache rebuilds are included.
    let mean = timed(|| ids.into_iter().map(change).collect_vec()) / CHANGES as u32;
    json!([afresh.unwrap(), mean].map(|time| 1e3 * time.as_secs_f64()))
}

fn timed<T>(work: impl FnOnce() -> T) -> Duration {
    let began = Instant::now();
    let _result = black_box(work());
    began.elapsed()
}
