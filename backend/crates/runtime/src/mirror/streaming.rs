//! The mirror's loop while the event stream works. It applies events, and runs resyncs and config polls concurrently.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use plimsoll_cluster::model::{Cluster, Visibility};
use plimsoll_nomad::{EventBatch, Result, WriteIndexes};
use plimsoll_shared::domain::SyncStatus;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout, timeout_at};

use super::listing::FetchedIndexes;
use super::source::{ClusterSource, Subscription};
use super::store::FollowUps;
use super::watchdogs::{MAX_QUEUED_BATCHES, StreamReader, detect_missed_events};
use super::{CONFIG_POLL_INTERVAL, Disconnect, Listing, Mirror, RegionMetadata, mark_stale_after, poll_config};
use crate::tasks::{blocking, propagate_panic};

/// How long new events stay unpublished while their follow-ups, such as job versions, are fetched.
const FOLLOW_UP_TIMEOUT: Duration = Duration::from_millis(200);
/// One write can cause dozens of evaluations. Their events are applied together, since each revision has a fixed cost.
const MIN_EVENT_INTERVAL: Duration = Duration::from_millis(30);
/// If a list or a follow-up takes longer than this, the data is marked as stale.
const STALE_TIMEOUT: Duration = Duration::from_secs(5);

/// The result of a resync: fresh metadata and, unless nothing has changed, a full listing.
struct Resync {
    metadata: RegionMetadata,
    /// The index of Nomad's latest write when the resync started.
    write_index: u64,
    /// The listing, and the time when the resync started.
    listing: Option<(Listing, Instant)>,
}

impl Mirror {
    /// Lists the region while events queue up, and then applies events until the stream has to be replaced.
    pub(super) async fn follow_stream(&mut self, stream: Subscription) -> Result<Infallible, Disconnect> {
        let reader = StreamReader::spawn(stream);
        let missed_write = Notify::new();
        let source = self.source.clone();
        let region = self.region.clone();
        let listed_index = mark_stale_after(&region, STALE_TIMEOUT, async {
            let newest = source.write_indexes().await?.newest;
            self.list().await.map(|()| newest)
        });
        let listed_index = listed_index.await?;
        tokio::select! {
            disconnect = detect_missed_events(source, listed_index, reader.received.clone(), &missed_write) => disconnect,
            disconnect = self.event_loop(reader, listed_index, &missed_write) => disconnect,
        }
    }

    /// Applies events until the stream fails. Resyncs and config polls run as separate tasks, so events never wait for
    /// them. `listed_index` is the index of Nomad's latest write when the last list started.
    async fn event_loop(
        &mut self,
        mut reader: StreamReader,
        mut listed_index: u64,
        missed_write: &Notify,
    ) -> Result<Infallible, Disconnect> {
        let mut resync_at = Instant::now() + self.resync_interval;
        let mut config_poll_at = Instant::now() + CONFIG_POLL_INTERVAL;
        let mut next_events_at = Instant::now();
        // Each of these holds at most one task.
        let mut resync = JoinSet::new();
        let mut config_poll = JoinSet::new();
        // The resync's listing may be older than these events, so they are applied again after it.
        let mut batches_during_resync = Vec::new();
        loop {
            self.publish(SyncStatus::Streaming);
            let is_all_visible = self.store.cluster().region_info.visibility == Visibility::Complete;
            let mut follow_ups = FollowUps::default();
            let batches = tokio::select! {
                first = sleep_until(next_events_at).then(|()| reader.queue.recv()) => {
                    next_events_at = Instant::now() + MIN_EVENT_INTERVAL;
                    let Some(first) = first else {
                        // The reader has stopped: either it panicked, or its queue overflowed.
                        propagate_panic(reader.task.await);
                        return Err(Disconnect::Resubscribe);
                    };
                    let queued = std::iter::from_fn(|| reader.queue.try_recv().ok()).take(MAX_QUEUED_BATCHES);
                    let batches = std::iter::once(first).chain(queued).collect::<Result<Vec<_>>>()?;
                    self.region.confirm_current();
                    if !resync.is_empty() {
                        batches_during_resync.extend_from_slice(&batches);
                    }
                    batches
                }
                _ = timeout_at(config_poll_at, self.region.config_poll_requested()), if config_poll.is_empty() => {
                    config_poll.spawn(poll_config(self.source.clone(), self.store.volume_cache_if_used()));
                    continue;
                }
                Some(joined) = config_poll.join_next() => {
                    self.apply_config(propagate_panic(joined).ok_or(Disconnect::Resubscribe)??);
                    config_poll_at = Instant::now() + CONFIG_POLL_INTERVAL;
                    follow_ups = self.store.remaining_follow_ups();
                    Vec::new()
                }
                // With partial visibility, missed writes are expected: the stream may omit the hidden namespaces.
                () = missed_write.notified(), if resync.is_empty() && is_all_visible => {
                    resync_at = resync_at.min(self.next_list_at);
                    continue;
                }
                () = sleep_until(resync_at), if resync.is_empty() => {
                    let skip_at_index = Some(listed_index).filter(|index| *index > 0 && self.store.is_complete());
                    let fetched = self.store.fetched().clone();
                    let stored = self.store.cluster().clone();
                    resync.spawn(fetch_resync(self.source.clone(), fetched, stored, skip_at_index));
                    resync_at = Instant::now() + self.resync_interval;
                    continue;
                }
                Some(joined) = resync.join_next() => {
                    let Resync { metadata, write_index, listing } =
                        propagate_panic(joined).ok_or(Disconnect::Resubscribe)??;
                    self.region.set_region_names(&metadata.servers);
                    let is_new_release = self.store.set_metadata(metadata);
                    if is_new_release {
                        return Err(Disconnect::Resubscribe);
                    }
                    listed_index = write_index;
                    // The resync's metadata may have overwritten newer scheduler settings, so poll them right away.
                    config_poll_at = Instant::now();
                    let batches = std::mem::take(&mut batches_during_resync);
                    let Some((listing, started_at)) = listing else { continue };
                    self.apply_listing(listing, started_at);
                    resync_at = resync_at.max(self.next_list_at);
                    batches
                }
            };
            let needs_list = self.apply_events(batches, follow_ups).await?;
            if needs_list {
                resync_at = resync_at.min(self.next_list_at);
            }
        }
    }

    /// Applies events and fetches their follow-ups. Returns true if a full list is needed.
    async fn apply_events(&mut self, batches: Vec<EventBatch>, mut follow_ups: FollowUps) -> Result<bool> {
        blocking(|| batches.into_iter().for_each(|batch| self.store.apply_batch(batch, &mut follow_ups)));
        let before_follow_ups = self.store.cluster().clone();
        let mut fetching = pin!(self.store.fetch_follow_ups(&*self.source, follow_ups));
        match timeout(FOLLOW_UP_TIMEOUT, &mut fetching).await {
            Ok(result) => result,
            Err(_) => {
                self.region.set_cluster(before_follow_ups, SyncStatus::Streaming);
                mark_stale_after(&self.region, STALE_TIMEOUT, fetching).await
            }
        }
    }
}

/// Fetches the metadata and a full listing. The listing is skipped if Nomad's latest write is still `skip_at_index`.
async fn fetch_resync(
    source: Arc<dyn ClusterSource>,
    fetched: FetchedIndexes,
    stored: Cluster,
    skip_at_index: Option<u64>,
) -> Result<Resync> {
    let started_at = Instant::now();
    let (metadata, WriteIndexes { newest: write_index, .. }) =
        tokio::try_join!(RegionMetadata::fetch(&*source), source.write_indexes())?;
    let is_unchanged = skip_at_index == Some(write_index) && metadata.visibility == Visibility::Complete;
    let listing =
        if is_unchanged { None } else { Some((Listing::fetch(&*source, &fetched, &stored).await?, started_at)) };
    Ok(Resync { metadata, write_index, listing })
}
