//! Records a region's timeline. Computing a point visits every node, so points are rate-limited instead of being
//! computed for every change.

use std::sync::Arc;
use std::time::Duration;

use plimsoll_cluster::model::Cluster;
use plimsoll_engine::state::RegionState;
use tokio::time::{sleep, timeout};

use crate::region::Region;
use crate::tasks::blocking;

const MIN_RECORD_INTERVAL: Duration = Duration::from_secs(2);
/// How often old points are dropped while the cluster does not change.
const PRUNE_INTERVAL: Duration = Duration::from_secs(600);

pub async fn record_timeline(region: Arc<Region>) {
    // If this task was restarted, continue the existing timeline, with a gap for the time that was missed.
    let RegionState { mut timeline, now, .. } = region.state();
    timeline.record_point(None, now);
    region.set_timeline(timeline.clone());
    let mut previous = None::<Cluster>;
    let mut changes = region.watch();
    loop {
        changes.mark_unchanged();
        let RegionState { analysis, sync_status, now, .. } = region.state();
        blocking(|| {
            timeline.record_point(analysis.as_ref().filter(|_| sync_status.is_current()), now);
            if let Some(cluster) = analysis.map(|analysis| analysis.cluster().clone()) {
                if let Some(old) = &previous {
                    timeline.record_node_events(old, &cluster, now);
                }
                previous = Some(cluster);
            }
        });
        region.set_timeline(timeline.clone());
        if previous.is_some() {
            sleep(MIN_RECORD_INTERVAL).await;
        }
        let _ = timeout(PRUNE_INTERVAL, changes.changed()).await;
    }
}
