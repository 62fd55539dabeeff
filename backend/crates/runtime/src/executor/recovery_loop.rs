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
pub async fn recovery_loop(region: Arc<Region>, rebalancer: Option<Arc<Executor>>) {
    let mut unfenced_at = Instant::now();
    let mut try_at = Instant::now();
    loop {
        let situation = region.state();
        let fenced = situation.analysis.iter().flat_map(|analysis| analysis.cluster().fenced_nodes());
        let youngest = fenced.map(|node| fence_age(node, situation.now)).min();
        if youngest.is_none() {
            unfenced_at = Instant::now();
        }
        region.set_fence_overdue(unfenced_at.elapsed() >= FENCE_OVERDUE_AFTER);

        // An old fence waits for an operator. If the operator lifts it by hand, recovery runs to update the journal.
        let needs_lifting = match youngest {
            Some(age) => age < MAX_AUTO_LIFT_AGE,
            None => {
                situation.analysis.is_some()
                    && situation.runs.values().any(|run| run.nodes_left_fenced().next().is_some())
            }
        };
        let unfinished = needs_lifting || situation.runs.values().any(|run| !run.is_over());
        let idle = rebalancer.as_ref().filter(|rebalancer| rebalancer.active_run.borrow().is_none());
        let has_work = |rebalancer: &&Arc<Executor>| unfinished || rebalancer.journal_dirty.load(Ordering::Relaxed);
        if let Some(rebalancer) = idle.filter(has_work).filter(|_| Instant::now() >= try_at) {
            match rebalancer.tasks.track_future(rebalancer.recover(Duration::ZERO)).await {
                Ok(runs) => runs.iter().for_each(|run| tracing::warn!(run = %run.id, "cleaned up after a run")),
                Err(StartError::Busy(_)) => {}
                Err(error) => {
                    tracing::warn!("cannot clean up after a run: {error}");
                    try_at = Instant::now() + FENCE_OVERDUE_AFTER;
                }
            }
        }
        sleep(CHECK_INTERVAL).await;
    }
}
