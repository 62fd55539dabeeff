//! Keeps a region's timeline. A point takes a look at every node, so it is made at a pace of its own,
//! and not for each change.

use std::sync::Arc;
use std::time::Duration;

use plimsoll_shared::model::Cluster;
use plimsoll_shared::situation::Situation;
use plimsoll_shared::timeline::Record;
use tokio::time::{sleep, timeout};

use crate::region::Region;

const PACE: Duration = Duration::from_secs(2);
/// How often a cluster in which nothing happens has its old points dropped.
const TIDYING: Duration = Duration::from_secs(600);

pub async fn chronicle(region: Arc<Region>) {
    let (mut record, mut seen, mut changes) = (Record::default(), None::<Cluster>, region.watch());
    loop {
        changes.mark_unchanged();
        let Situation { analysis, feed, now, .. } = region.situation();
        record.plot(analysis.as_ref().filter(|_| feed.is_current()), now);
        if let Some(cluster) = analysis.map(|analysis| analysis.cluster().clone()) {
            seen.iter().for_each(|old| record.mark(old, &cluster, now));
            seen = Some(cluster);
        }
        region.set_timeline(record.clone());
        if seen.is_some() {
            sleep(PACE).await;
        }
        let _ = timeout(TIDYING, changes.changed()).await;
    }
}
