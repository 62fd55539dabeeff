//! The background loop that recovers crashed runs, and takes over maintenances that no process is driving.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use plimsoll_cluster::model::{MAX_AUTO_LIFT_AGE, fence_age};
use tokio::time::{Instant, sleep};

use super::{Executor, StartError};
use crate::region::Region;

const CHECK_INTERVAL: Duration = Duration::from_secs(2);
/// A normal move never keeps its fence for this long.
const FENCE_OVERDUE_AFTER: Duration = Duration::from_secs(10);

/// A restore usually fails because the token may not submit the job, which does not change soon.
const RESTORE_RETRY_INTERVAL: Duration = Duration::from_secs(30);

/// Watches a region for crashed runs. Without an executor, as on a read-only server, it only reports overdue fences and
/// leftover pins.
pub async fn recovery_loop(region: Arc<Region>, executor: Option<Arc<Executor>>) {
    let mut last_unfenced = Instant::now();
    let mut next_attempt = Instant::now();
    let mut next_restore = Instant::now();
    let mut next_takeover = Instant::now();
    let mut unattended_before = BTreeSet::new();
    loop {
        let state = region.state();
        let fenced = state.analysis.iter().flat_map(|analysis| analysis.cluster().fenced_nodes());
        let youngest = fenced.map(|node| fence_age(node, state.now)).min();
        if youngest.is_none() {
            last_unfenced = Instant::now();
        }
        region.set_fence_overdue(last_unfenced.elapsed() >= FENCE_OVERDUE_AFTER);

        // The mirror can show a pin a moment before its run's journal, or a moment after the run has ended.
        let unattended = state.unattended_pins();
        let leftover: BTreeSet<_> = unattended.intersection(&unattended_before).cloned().collect();
        let has_leftover_pins = !leftover.is_empty();
        region.set_leftover_pins(leftover);
        unattended_before = unattended;

        // An old fence waits for an operator. If the operator lifts it by hand, recovery runs to update the journal.
        let needs_lifting = match youngest {
            Some(age) => age < MAX_AUTO_LIFT_AGE,
            None => state.analysis.is_some() && state.runs.values().any(|run| run.nodes_left_fenced().next().is_some()),
        };
        let is_restored_by_hand = state.analysis.is_some()
            && unattended_before.is_empty()
            && state.runs.values().any(|run| !run.left_pinned.is_empty());
        let unfinished = needs_lifting || is_restored_by_hand || state.runs.values().any(|run| !run.is_over());
        let idle = executor.as_ref().filter(|executor| executor.active_run.borrow().is_none());
        let has_work = |executor: &&Arc<Executor>| unfinished || executor.journal_dirty.load(Ordering::Relaxed);
        if let Some(executor) = idle.filter(has_work).filter(|_| Instant::now() >= next_attempt) {
            match executor.tasks.track_future(executor.recover(Duration::ZERO)).await {
                Ok(runs) => runs.iter().for_each(|run| tracing::warn!(run = %run.id, "cleaned up after a run")),
                Err(StartError::Busy(_)) => {}
                Err(error) => {
                    tracing::warn!("cannot clean up after a run: {error}");
                    next_attempt = Instant::now() + FENCE_OVERDUE_AFTER;
                }
            }
        }
        if let Some(executor) = idle.filter(|_| has_leftover_pins && Instant::now() >= next_restore) {
            match executor.tasks.track_future(executor.restore_pins(Duration::ZERO)).await {
                Ok(jobs) => jobs.iter().for_each(|job| tracing::warn!(%job, "restored a job that was left pinned")),
                Err(StartError::Busy(_)) => {}
                Err(error) => {
                    tracing::warn!("cannot restore a pinned job: {error}");
                    next_restore = Instant::now() + RESTORE_RETRY_INTERVAL;
                }
            }
        }
        if let Some(executor) = executor.as_ref().filter(|_| Instant::now() >= next_takeover)
            && let Err(error) = executor.take_over_maintenances(&state).await
        {
            tracing::warn!("cannot take over a maintenance: {error}");
            next_takeover = Instant::now() + RESTORE_RETRY_INTERVAL;
        }
        sleep(CHECK_INTERVAL).await;
    }
}
