//! Records a region's timeline. Computing a point visits every node, so points are rate-limited instead of being
//! computed for every change.

use std::sync::Arc;
use std::time::Duration;

use plimsoll_cluster::model::Cluster;
use plimsoll_engine::state::Situation;
use tokio::time::{sleep, timeout};

use crate::region::Region;
use crate::tasks::blocking;

const PACE: Duration = Duration::from_secs(2);
/// How often old points are dropped while the cluster does not change.
const TIDYING: Duration = Duration::from_secs(600);

pub async fn chronicle(region: Arc<Region>) {
    // If this task was restarted, continue the existing timeline, with a gap for the time that was missed.
    let Situation { timeline: mut record, now, .. } = region.situation();
    record.plot(None, now);
    region.set_timeline(record.clone());
    let (mut seen, mut changes) = (None::<Cluster>, region.watch());
    loop {
        changes.mark_unchanged();
        let Situation { analysis, feed, now, .. } = region.situation();
        blocking(|| {
            record.plot(analysis.as_ref().filter(|_| feed.is_current()), now);
            if let Some(cluster) = analysis.map(|analysis| analysis.cluster().clone()) {
                seen.iter().for_each(|old| record.mark(old, &cluster, now));
                seen = Some(cluster);
            }
        });
        region.set_timeline(record.clone());
        if seen.is_some() {
            sleep(PACE).await;
        }
        let _ = timeout(TIDYING, changes.changed()).await;
    }
}
