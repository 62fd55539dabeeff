//! The tasks that run alongside the mirror's loop: the stream reader, and the watchdogs that detect what the stream
//! does not report.

use std::convert::Infallible;
use std::time::Duration;

use plimsoll_nomad::{Client, Error, Event, EventBatch, EventStream, Namespaces, Result, WriteIndexes};
use tokio::sync::{Notify, mpsc, watch};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::{CONFIG_POLL_INTERVAL, Disconnect};

/// How many event batches may queue up while a list is fetched.
pub const MAX_QUEUED_BATCHES: usize = 16_384;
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
    pub fn spawn(mut stream: EventStream) -> Self {
        let (sender, queue) = mpsc::channel(MAX_QUEUED_BATCHES);
        let (hearing, received) = watch::channel(WriteIndexes::default());
        let task = tokio::spawn(async move {
            loop {
                let batch = stream.next().await;
                batch.iter().for_each(|batch| hearing.send_modify(|received| record_indexes(received, batch)));
                let broken = batch.is_err();
                if sender.try_send(batch).is_err() || broken {
                    return;
                }
            }
        });
        Self { queue, received, task: AbortOnDropHandle::new(task) }
    }
}

fn record_indexes(heard: &mut WriteIndexes, EventBatch { index, events, bumps_alloc_index }: &EventBatch) {
    heard.newest = heard.newest.max(*index);
    if *bumps_alloc_index {
        heard.allocs = *index;
    }
    for event in events {
        match event {
            Event::Node(_) => heard.nodes = *index,
            Event::Alloc(_) => heard.allocs = *index,
            _ => {}
        }
    }
}

/// Requests a new subscription when the namespaces change, because an open stream does not include new namespaces.
/// Also does so after a failover or a reload of the credentials. This watchdog always has a request in flight, so it
/// detects a hanging Nomad within seconds.
pub async fn watch_namespaces(client: Client, known: Namespaces, epoch: usize) -> Result<Infallible, Disconnect> {
    let mut after = None;
    loop {
        let (namespaces, index) = client.namespaces(after).await?;
        if namespaces != known || client.epoch() != epoch {
            return Err(Disconnect::Resubscribe);
        }
        after = Some(index);
        sleep(MIN_QUERY_INTERVAL).await;
    }
}

/// Compares the received events with Nomad's write index, for the writes after `checked_index`. A write without an event
/// has two possible causes. If Nomad sends no event for that kind of write, this notifies `missed_write` so that the
/// mirror lists again. If the stream is dead or too slow, this fails.
pub async fn detect_missed_events(
    client: Client,
    mut accounted: u64,
    mut heard: watch::Receiver<WriteIndexes>,
    unreported: &Notify,
) -> Result<Infallible, Disconnect> {
    // The index that a lagging stream had not reached in the previous round. It must reach it by the end of this one.
    let mut owed = 0;
    loop {
        sleep(CONFIG_POLL_INTERVAL).await;
        let before = heard.borrow().newest;
        let WriteIndexes { newest, nodes, allocs } = write_indexes_at_least(&client, accounted.max(before)).await?;
        let is_heard =
            newest == accounted || timeout(EVENT_TIMEOUT, heard.wait_for(|it| it.newest >= newest)).await.is_ok();
        let latest = *heard.borrow();
        match (is_heard, latest.newest > before) {
            (true, _) if nodes > accounted.max(latest.nodes) || allocs > accounted.max(latest.allocs) => {
                unreported.notify_one();
            }
            (true, _) => {}
            (false, true) if latest.newest < owed => return Err(client.stream_error("lags behind").into()),
            (false, true) => {
                owed = newest;
                continue;
            }
            (false, false) if client.has_no_events_since(accounted.max(before)).await? => unreported.notify_one(),
            (false, false) if heard.borrow().newest > before => continue,
            (false, false) => return Err(client.stream_error("went silent").into()),
        }
        accounted = newest;
    }
}

/// Reads the write indexes, and fails if Nomad has gone back to before `known`. It tries twice, because a follower can
/// send an event just before the leader has applied the write.
async fn write_indexes_at_least(client: &Client, known: u64) -> Result<WriteIndexes> {
    let is_behind = |writes: &WriteIndexes| (1..known).contains(&writes.newest);
    let mut writes = client.write_indexes().await?;
    if is_behind(&writes) {
        sleep(EVENT_TIMEOUT).await;
        writes = client.write_indexes().await?;
    }
    if is_behind(&writes) { Err(Error::IndexWentBack) } else { Ok(writes) }
}

/// Ends polling as soon as Nomad accepts a subscription. A server that has just started may refuse one at first.
pub async fn retry_stream(client: Client) -> Result<Infallible, Disconnect> {
    let mut pause = Duration::from_secs(1);
    loop {
        sleep(pause).await;
        if client.subscribe().await?.is_some() {
            return Err(Disconnect::Resubscribe);
        }
        pause = (2 * pause).min(3 * CONFIG_POLL_INTERVAL);
    }
}
