//! The tasks that run alongside the mirror's loop: the stream reader, and the watchdogs that detect what the stream
//! does not report.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use plimsoll_nomad::{Error, Event, EventBatch, Namespaces, Result, WriteIndexes};
use tokio::sync::{Notify, mpsc, watch};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::Disconnect;
use super::source::{ClusterSource, Subscription};

/// How many event batches may queue up while a list is fetched.
pub const MAX_QUEUED_BATCHES: usize = 16_384;
/// How often the received events are compared with Nomad's write index.
const INDEX_CHECK_INTERVAL: Duration = Duration::from_secs(5);
/// The delay between attempts to subscribe doubles from the first of these values to the second.
const MIN_SUBSCRIBE_DELAY: Duration = Duration::from_secs(1);
const MAX_SUBSCRIBE_DELAY: Duration = Duration::from_secs(15);
/// How long to wait for the event that belongs to a write.
const EVENT_TIMEOUT: Duration = Duration::from_secs(2);
/// The pause between blocking queries. Behind a proxy that drops the index header, they return immediately.
const MIN_QUERY_INTERVAL: Duration = Duration::from_millis(200);

/// Reads the event stream in its own task, because Nomad disconnects a subscriber that falls 100 entries behind.
pub struct StreamReader {
    /// The batches that have been read. The channel closes if it overflows.
    pub queue: mpsc::Receiver<Result<EventBatch>>,
    /// The indexes of the latest writes for which an event has arrived.
    pub received: watch::Receiver<WriteIndexes>,
    pub task: AbortOnDropHandle<()>,
}

impl StreamReader {
    pub fn spawn(mut stream: Subscription) -> Self {
        let (sender, queue) = mpsc::channel(MAX_QUEUED_BATCHES);
        let (received_sender, received) = watch::channel(WriteIndexes::default());
        let task = tokio::spawn(async move {
            while let Some(batch) = stream.next().await {
                if let Ok(batch) = &batch {
                    received_sender.send_modify(|received| record_indexes(received, batch));
                }
                let is_broken = batch.is_err();
                if sender.try_send(batch).is_err() || is_broken {
                    return;
                }
            }
        });
        Self { queue, received, task: AbortOnDropHandle::new(task) }
    }
}

fn record_indexes(received: &mut WriteIndexes, EventBatch { index, events, bumps_alloc_index }: &EventBatch) {
    received.newest = received.newest.max(*index);
    if *bumps_alloc_index {
        received.allocs = *index;
    }
    for event in events {
        match event {
            Event::Node(_) => received.nodes = *index,
            Event::Alloc(_) => received.allocs = *index,
            _ => {}
        }
    }
}

/// Requests a new subscription when the namespaces change, because an open stream does not include new namespaces.
/// Also does so after a failover or a reload of the credentials. This watchdog always has a request in flight, so it
/// detects a hanging Nomad within seconds.
pub async fn watch_namespaces(
    source: Arc<dyn ClusterSource>,
    known: Namespaces,
    epoch: usize,
) -> Result<Infallible, Disconnect> {
    let mut after = None;
    loop {
        let (namespaces, index) = source.namespaces(after).await?;
        if namespaces != known || source.epoch() != epoch {
            return Err(Disconnect::Resubscribe);
        }
        after = Some(index);
        sleep(MIN_QUERY_INTERVAL).await;
    }
}

/// Compares the received events with Nomad's write index, for the writes after `checked_index`. A write without an
/// event has two possible causes. If Nomad sends no event for that kind of write, this notifies `missed_write` so that
/// the mirror lists again. If the stream is dead or too slow, this fails.
pub async fn detect_missed_events(
    source: Arc<dyn ClusterSource>,
    mut checked_index: u64,
    mut received: watch::Receiver<WriteIndexes>,
    missed_write: &Notify,
) -> Result<Infallible, Disconnect> {
    // The index that a lagging stream had not reached in the previous round. It must reach it by the end of this one.
    let mut overdue_index = 0;
    loop {
        sleep(INDEX_CHECK_INTERVAL).await;
        let received_before = received.borrow().newest;
        let known_index = checked_index.max(received_before);
        let written = write_indexes_at_least(&*source, known_index).await?;
        let has_caught_up = written.newest == checked_index
            || timeout(EVENT_TIMEOUT, received.wait_for(|indexes| indexes.newest >= written.newest)).await.is_ok();
        let received_now = *received.borrow();

        if has_caught_up {
            // A node or an allocation may have been removed without an event, before a later write that had one.
            if written.nodes > checked_index.max(received_now.nodes)
                || written.allocs > checked_index.max(received_now.allocs)
            {
                missed_write.notify_one();
            }
        } else if received_now.newest > received_before {
            // The stream is delivering events, but is behind. It gets one more round.
            if received_now.newest < overdue_index {
                return Err(source.stream_error("lags behind").into());
            }
            overdue_index = written.newest;
            continue;
        } else if source.has_no_events_since(known_index).await? {
            // A second stream has no event for the write either, so the first one is not at fault.
            missed_write.notify_one();
        } else if received.borrow().newest > received_before {
            // An event arrived while the second stream was being checked.
            continue;
        } else {
            return Err(source.stream_error("went silent").into());
        }
        checked_index = written.newest;
    }
}

/// Reads the write indexes, and fails if Nomad has gone back to before `known`. It tries twice, because a follower can
/// send an event just before the leader has applied the write.
async fn write_indexes_at_least(source: &dyn ClusterSource, known: u64) -> Result<WriteIndexes> {
    let is_behind = |indexes: &WriteIndexes| (1..known).contains(&indexes.newest);
    let mut indexes = source.write_indexes().await?;
    if is_behind(&indexes) {
        sleep(EVENT_TIMEOUT).await;
        indexes = source.write_indexes().await?;
    }
    if is_behind(&indexes) { Err(Error::IndexWentBack) } else { Ok(indexes) }
}

/// Ends polling as soon as Nomad accepts a subscription. A server that has just started may refuse one at first.
pub async fn retry_stream(source: Arc<dyn ClusterSource>) -> Result<Infallible, Disconnect> {
    let mut delay = MIN_SUBSCRIBE_DELAY;
    loop {
        sleep(delay).await;
        if source.subscribe().await?.is_some() {
            return Err(Disconnect::Resubscribe);
        }
        delay = (2 * delay).min(MAX_SUBSCRIBE_DELAY);
    }
}
