//! The mirror's loop while the event stream works. It applies events, and runs resyncs and config polls concurrently.

use std::convert::Infallible;
use std::pin::pin;
use std::time::Duration;

use plimsoll_cluster::model::{Cluster, Visibility};
use plimsoll_nomad::{Client, EventBatch, EventStream, Result, WriteIndexes};
use plimsoll_shared::domain::SyncStatus;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout, timeout_at};

use super::listing::FetchedIndexes;
use super::store::FollowUps;
use super::watchdogs::{MAX_QUEUED_BATCHES, StreamReader, detect_missed_events};
use super::{CONFIG_POLL_INTERVAL, Disconnect, Listing, Mirror, RegionMetadata, mark_stale_after, poll_config};
use crate::tasks::{blocking, propagate_panic};

/// How long new events stay unpublished while their follow-ups, such as job versions, are fetched.
const FOLLOW_UP_TIMEOUT: Duration = Duration::from_millis(200);
/// If a list or a follow-up takes longer than this, the data is marked as stale.
const STALE_TIMEOUT: Duration = Duration::from_secs(5);

/// The result of a resync: fresh metadata and, unless nothing has changed, a full listing.
struct Resync {
    metadata: RegionMetadata,
    /// The index of Nomad's latest write when the resync started.
    write_index: u64,
    listing: Option<(Listing, Instant)>,
}

impl Mirror {
    pub(super) async fn follow_stream(&mut self, stream: EventStream) -> Result<Infallible, Disconnect> {
        let reader = StreamReader::spawn(stream);
        let unreported = Notify::new();
        let client = self.client.clone();
        let region = self.region.clone();
        let listed = mark_stale_after(&region, STALE_TIMEOUT, async {
            let newest = client.write_indexes().await?.newest;
            self.list().await.map(|()| newest)
        });
        let listed = listed.await?;
        tokio::select! {
            end = detect_missed_events(client, listed, reader.received.clone(), &unreported) => end,
            end = self.event_loop(reader, listed, &unreported) => end,
        }
    }

    /// Applies events until the stream fails. Resyncs and config polls run as separate tasks, so events never wait for
    /// them. `listed_index` is the index of Nomad's latest write when the last list started.
    async fn event_loop(
        &mut self,
        mut reader: StreamReader,
        mut listed: u64,
        unreported: &Notify,
    ) -> Result<Infallible, Disconnect> {
        let mut review_at = Instant::now() + self.resync_interval;
        let mut glance_at = Instant::now() + CONFIG_POLL_INTERVAL;
        let mut reviewing = JoinSet::new();
        let mut glancing = JoinSet::new();
        // Events that arrived during the current resync. Its listing may be older, so they are applied again after it.
        let mut meanwhile = Vec::new();
        loop {
            self.publish(SyncStatus::Streaming);
            let sees_all = self.store.cluster().region_info.visibility == Visibility::Complete;
            let mut doubts = FollowUps::default();
            let batches = tokio::select! {
                            first = reader.queue.recv() => {
                                let Some(first) = first else {
                                    // The reader has stopped: either it panicked, or its queue overflowed.
                                    propagate_panic(reader.task.await);
                                    return Err(Disconnect::Resubscribe);
                                };
                                let waiting = std::iter::from_fn(|| reader.queue.try_recv().ok()).take(MAX_QUEUED_BATCHES);
                                let batches = std::iter::once(first).chain(waiting).collect::<Result<Vec<_>>>()?;
                                self.region.confirm_current();
                                if !reviewing.is_empty() {
                                    meanwhile.extend_from_slice(&batches);
                                }
                                batches
                            }
                            _ = timeout_at(glance_at, self.region.config_poll_requested()), if glancing.is_empty() => {
                                glancing.spawn(poll_config(self.client.clone(), self.store.volume_cache_if_used()));
                                continue;
                            }
                            Some(seen) = glancing.join_next() => {
                                self.apply_config(propagate_panic(seen).ok_or(Disconnect::Resubscribe)??);
                                glance_at = Instant::now() + CONFIG_POLL_INTERVAL;
                                doubts = self.store.remaining_follow_ups();
                                Vec::new()
                            }
                            // With partial visibility, missed writes are expected: the stream may omit the hidden namespaces.
                            () = unreported.notified(), if reviewing.is_empty() && sees_all => {
                                review_at = review_at.min(self.next_list_at);
                                continue;
                            }
                            () = sleep_until(review_at), if reviewing.is_empty() => {
                                let settled = Some(listed).filter(|index| *index > 0 && self.store.is_complete());
                                let known = self.store.fetched().clone();
            let held = self.store.cluster().clone();
                                reviewing.spawn(fetch_resync(self.client.clone(), known, held, settled));
                                review_at = Instant::now() + self.resync_interval;
                                continue;
                            }
                            Some(reviewed) = reviewing.join_next() => {
                                let Resync { metadata, write_index, listing } = propagate_panic(reviewed).ok_or(Disconnect::Resubscribe)??;
                                self.region.set_region_names(&metadata.servers);
                                if self.store.set_metadata(metadata) {
                                    return Err(Disconnect::Resubscribe);
                                }
                                // The resync's metadata may have overwritten newer scheduler settings, so poll them right away.
                                listed = write_index;
            glance_at = Instant::now();
                                let again = std::mem::take(&mut meanwhile);
                                let Some((listing, began)) = listing else { continue };
                                self.apply_listing(listing, began);
                                review_at = review_at.max(self.next_list_at);
                                again
                            }
                        };
            if self.apply_events(batches, doubts).await? {
                review_at = review_at.min(self.next_list_at);
            }
        }
    }

    /// Applies events and fetches their follow-ups. Returns true if a full list is needed.
    async fn apply_events(&mut self, batches: Vec<EventBatch>, mut doubts: FollowUps) -> Result<bool> {
        blocking(|| batches.into_iter().for_each(|batch| self.store.apply_batch(batch, &mut doubts)));
        let unsettled = self.store.cluster().clone();
        let mut settling = pin!(self.store.fetch_follow_ups(&self.client, doubts));
        match timeout(FOLLOW_UP_TIMEOUT, &mut settling).await {
            Ok(result) => result,
            Err(_) => {
                self.region.set_cluster(unsettled, SyncStatus::Streaming);
                mark_stale_after(&self.region, STALE_TIMEOUT, settling).await
            }
        }
    }
}

/// Fetches the metadata and a full listing. The listing is skipped if Nomad's latest write is still `skip_at_index`.
async fn fetch_resync(client: Client, known: FetchedIndexes, held: Cluster, settled: Option<u64>) -> Result<Resync> {
    let began = Instant::now();
    let (metadata, WriteIndexes { newest: write_index, .. }) =
        tokio::try_join!(RegionMetadata::fetch(&client), client.write_indexes())?;
    let is_same = settled == Some(write_index) && metadata.visibility == Visibility::Complete;
    let listing = if is_same { None } else { Some((Listing::fetch(&client, &known, &held).await?, began)) };
    Ok(Resync { metadata, write_index, listing })
}
