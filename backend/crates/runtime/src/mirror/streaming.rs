//! The mirror's loop while the event stream works. It applies events, and runs resyncs and config polls concurrently.

use std::convert::Infallible;
use std::pin::pin;
use std::time::Duration;

use plimsoll_cluster::model::{Cluster, Sight};
use plimsoll_nomad::{Batch, Client, EventStream, Result, Writes};
use plimsoll_shared::domain::Feed;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout, timeout_at};

use super::listing::Known;
use super::lookouts::{QUEUE, Reader, auditor};
use super::replica::Doubts;
use super::{End, GLANCE, Listing, Mirror, Survey, glance, owning_up};
use crate::tasks::{blocking, propagate_panic};

/// How long new events stay unpublished while their follow-ups, such as job versions, are fetched.
const SETTLING: Duration = Duration::from_millis(200);
/// If a list or a follow-up takes longer than this, the data is marked as stale.
const PATIENCE: Duration = Duration::from_secs(5);

/// The result of a resync: fresh metadata and, unless nothing has changed, a full listing.
struct Review {
    survey: Survey,
    /// The index of Nomad's latest write when the resync started.
    newest: u64,
    listing: Option<(Listing, Instant)>,
}

impl Mirror {
    pub(super) async fn follow(&mut self, stream: EventStream) -> Result<Infallible, End> {
        let (reader, unreported) = (Reader::of(stream), Notify::new());
        let (client, region) = (self.client.clone(), self.region.clone());
        let listed = owning_up(&region, PATIENCE, async {
            let newest = client.writes().await?.newest;
            self.list().await.map(|()| newest)
        });
        let listed = listed.await?;
        tokio::select! {
            end = auditor(client, listed, reader.heard.clone(), &unreported) => end,
            end = self.keep_up(reader, listed, &unreported) => end,
        }
    }

    /// Applies events until the stream fails. Resyncs and config polls run as separate tasks, so events never wait for
    /// them. `listed_index` is the index of Nomad's latest write when the last list started.
    async fn keep_up(&mut self, mut reader: Reader, mut listed: u64, unreported: &Notify) -> Result<Infallible, End> {
        let (mut review_at, mut glance_at) = (Instant::now() + self.resync, Instant::now() + GLANCE);
        let (mut reviewing, mut glancing) = (JoinSet::new(), JoinSet::new());
        // Events that arrived during the current resync. Its listing may be older, so they are applied again after it.
        let mut meanwhile = Vec::new();
        loop {
            self.publish(Feed::Streaming);
            let sees_all = self.replica.cluster().facts.sight == Sight::Whole;
            let mut doubts = Doubts::default();
            let batches = tokio::select! {
                first = reader.queue.recv() => {
                    let Some(first) = first else {
                        // The reader has stopped: either it panicked, or its queue overflowed.
                        propagate_panic(reader.task.await);
                        return Err(End::Renew);
                    };
                    let waiting = std::iter::from_fn(|| reader.queue.try_recv().ok()).take(QUEUE);
                    let batches = std::iter::once(first).chain(waiting).collect::<Result<Vec<_>>>()?;
                    self.region.confirm();
                    if !reviewing.is_empty() {
                        meanwhile.extend_from_slice(&batches);
                    }
                    batches
                }
                _ = timeout_at(glance_at, self.region.glance_wanted()), if glancing.is_empty() => {
                    glancing.spawn(glance(self.client.clone(), self.replica.register_in_use()));
                    continue;
                }
                Some(seen) = glancing.join_next() => {
                    self.note(propagate_panic(seen).ok_or(End::Renew)??);
                    glance_at = Instant::now() + GLANCE;
                    doubts = self.replica.remaining_doubts();
                    Vec::new()
                }
                // With partial visibility, missed writes are expected: the stream may omit the hidden namespaces.
                () = unreported.notified(), if reviewing.is_empty() && sees_all => {
                    review_at = review_at.min(self.rested);
                    continue;
                }
                () = sleep_until(review_at), if reviewing.is_empty() => {
                    let settled = Some(listed).filter(|index| *index > 0 && self.replica.has_it_all());
                    let (known, held) = (self.replica.known().clone(), self.replica.cluster().clone());
                    reviewing.spawn(review(self.client.clone(), known, held, settled));
                    review_at = Instant::now() + self.resync;
                    continue;
                }
                Some(reviewed) = reviewing.join_next() => {
                    let Review { survey, newest, listing } = propagate_panic(reviewed).ok_or(End::Renew)??;
                    self.region.introduce(&survey.servers);
                    if self.replica.adopt(survey) {
                        return Err(End::Renew);
                    }
                    // The resync's metadata may have overwritten newer scheduler settings, so poll them right away.
                    (listed, glance_at) = (newest, Instant::now());
                    let again = std::mem::take(&mut meanwhile);
                    let Some((listing, began)) = listing else { continue };
                    self.absorb(listing, began);
                    review_at = review_at.max(self.rested);
                    again
                }
            };
            if self.apply(batches, doubts).await? {
                review_at = review_at.min(self.rested);
            }
        }
    }

    /// Applies events and fetches their follow-ups. Returns true if a full list is needed.
    async fn apply(&mut self, batches: Vec<Batch>, mut doubts: Doubts) -> Result<bool> {
        blocking(|| batches.into_iter().for_each(|batch| self.replica.apply(batch, &mut doubts)));
        let unsettled = self.replica.cluster().clone();
        let mut settling = pin!(self.replica.settle(&self.client, doubts));
        match timeout(SETTLING, &mut settling).await {
            Ok(result) => result,
            Err(_) => {
                self.region.set_cluster(unsettled, Feed::Streaming);
                owning_up(&self.region, PATIENCE, settling).await
            }
        }
    }
}

/// Fetches the metadata and a full listing. The listing is skipped if Nomad's latest write is still `skip_at_index`.
async fn review(client: Client, known: Known, held: Cluster, settled: Option<u64>) -> Result<Review> {
    let (began, (survey, Writes { newest, .. })) =
        (Instant::now(), tokio::try_join!(Survey::take(&client), client.writes())?);
    let is_same = settled == Some(newest) && survey.sight == Sight::Whole;
    let listing = if is_same { None } else { Some((Listing::fetch(&client, &known, &held).await?, began)) };
    Ok(Review { survey, newest, listing })
}
