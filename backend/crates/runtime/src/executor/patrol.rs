//! The background loop that detects crashed runs and recovers them.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use plimsoll_cluster::model::{OLD_FENCE, fence_age};
use tokio::time::{Instant, sleep};

use super::{Rebalancer, StartError};
use crate::region::Region;

const PATROL: Duration = Duration::from_secs(2);
/// A normal move never keeps its fence for this long.
const OVERDUE: Duration = Duration::from_secs(10);

/// Watches a region for crashed runs. Without an executor, as on a read-only server, it only reports overdue fences.
pub async fn patrol(region: Arc<Region>, rebalancer: Option<Arc<Rebalancer>>) {
    let (mut unfenced_at, mut try_at) = (Instant::now(), Instant::now());
    loop {
        let situation = region.situation();
        let fenced = situation.analysis.iter().flat_map(|analysis| analysis.cluster().fenced_nodes());
        let youngest = fenced.map(|node| fence_age(node, situation.now)).min();
        if youngest.is_none() {
            unfenced_at = Instant::now();
        }
        region.set_fence_overdue(unfenced_at.elapsed() >= OVERDUE);

        // An old fence waits for an operator. If the operator lifts it by hand, recovery runs to update the journal.
        let needs_lifting = match youngest {
            Some(age) => age < OLD_FENCE,
            None => situation.analysis.is_some() && situation.runs.values().any(|run| run.stranded().next().is_some()),
        };
        let unfinished = needs_lifting || situation.runs.values().any(|run| !run.is_over());
        let idle = rebalancer.as_ref().filter(|rebalancer| rebalancer.active.borrow().is_none());
        let has_work = |rebalancer: &&Arc<Rebalancer>| unfinished || rebalancer.is_in_arrears.load(Ordering::Relaxed);
        if let Some(rebalancer) = idle.filter(has_work).filter(|_| Instant::now() >= try_at) {
            match rebalancer.tasks.track_future(rebalancer.recover(Duration::ZERO)).await {
                Ok(runs) => runs.iter().for_each(|run| tracing::warn!(run = %run.id, "cleaned up after a run")),
                Err(StartError::Busy(_)) => {}
                Err(error) => {
                    tracing::warn!("cannot clean up after a run: {error}");
                    try_at = Instant::now() + OVERDUE;
                }
            }
        }
        sleep(PATROL).await;
    }
}
