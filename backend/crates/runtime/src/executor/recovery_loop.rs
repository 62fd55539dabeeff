//! The background loop that detects crashed runs and recovers them.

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

/// Watches a region for crashed runs. Without an executor, as on a read-only server, it only reports overdue fences.
pub async fn recovery_loop(region: Arc<Region>, executor: Option<Arc<Executor>>) {
    let mut last_unfenced = Instant::now();
    let mut next_attempt = Instant::now();
    loop {
        let state = region.state();
        let fenced = state.analysis.iter().flat_map(|analysis| analysis.cluster().fenced_nodes());
        let youngest = fenced.map(|node| fence_age(node, state.now)).min();
        if youngest.is_none() {
            last_unfenced = Instant::now();
        }
        region.set_fence_overdue(last_unfenced.elapsed() >= FENCE_OVERDUE_AFTER);

        // An old fence waits for an operator. If the operator lifts it by hand, recovery runs to update the journal.
        let needs_lifting = match youngest {
            Some(age) => age < MAX_AUTO_LIFT_AGE,
            None => state.analysis.is_some() && state.runs.values().any(|run| run.nodes_left_fenced().next().is_some()),
        };
        let unfinished = needs_lifting || state.runs.values().any(|run| !run.is_over());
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
        sleep(CHECK_INTERVAL).await;
    }
}
