//! The tasks that run alongside the mirror's loop: the stream reader, and the watchdogs that detect what the stream
//! does not report.

use std::convert::Infallible;
use std::time::Duration;

use plimsoll_nomad::{Batch, Client, Error, Event, EventStream, Namespaces, Result, Writes};
use tokio::sync::{Notify, mpsc, watch};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::{End, GLANCE};

/// How many event batches may queue up while a list is fetched.
pub const QUEUE: usize = 16_384;
/// How long to wait for the event that belongs to a write.
const LAG: Duration = Duration::from_secs(2);
/// The pause between blocking queries. Behind a proxy that drops the index header, they return immediately.
const BREATH: Duration = Duration::from_millis(200);

/// Reads the event stream in its own task, because Nomad disconnects a subscriber that falls 100 entries behind.
pub struct Reader {
    /// The batches that have been read. The channel closes if it overflows.
    pub queue: mpsc::Receiver<Result<Batch>>,
    /// The indexes of the latest writes for which an event has arrived.
    pub heard: watch::Receiver<Writes>,
    pub task: AbortOnDropHandle<()>,
}

impl Reader {
    pub fn of(mut stream: EventStream) -> Self {
        let ((sender, queue), (hearing, heard)) = (mpsc::channel(QUEUE), watch::channel(Writes::default()));
        let task = tokio::spawn(async move {
            loop {
                let batch = stream.next().await;
                batch.iter().for_each(|batch| hearing.send_modify(|heard| note(heard, batch)));
                let broken = batch.is_err();
                if sender.try_send(batch).is_err() || broken {
                    return;
                }
            }
        });
        Self { queue, heard, task: AbortOnDropHandle::new(task) }
    }
}

fn note(heard: &mut Writes, Batch { index, events, moves_allocs }: &Batch) {
    heard.newest = heard.newest.max(*index);
    if *moves_allocs {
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
pub async fn sentinel(client: Client, known: Namespaces, epoch: usize) -> Result<Infallible, End> {
    let mut after = None;
    loop {
        let (namespaces, index) = client.namespaces(after).await?;
        if namespaces != known || client.epoch() != epoch {
            return Err(End::Renew);
        }
        after = Some(index);
        sleep(BREATH).await;
    }
}

/// Compares the received events with Nomad's write index, for the writes after `checked_index`. A write without an event
/// has two possible causes. If Nomad sends no event for that kind of write, this notifies `missed_write` so that the
/// mirror lists again. If the stream is dead or too slow, this fails.
pub async fn auditor(
    client: Client,
    mut accounted: u64,
    mut heard: watch::Receiver<Writes>,
    unreported: &Notify,
) -> Result<Infallible, End> {
    // The index that a lagging stream had not reached in the previous round. It must reach it by the end of this one.
    let mut owed = 0;
    loop {
        sleep(GLANCE).await;
        let before = heard.borrow().newest;
        let Writes { newest, nodes, allocs } = writes_since(&client, accounted.max(before)).await?;
        let is_heard = newest == accounted || timeout(LAG, heard.wait_for(|it| it.newest >= newest)).await.is_ok();
        let latest = *heard.borrow();
        match (is_heard, latest.newest > before) {
            (true, _) if nodes > accounted.max(latest.nodes) || allocs > accounted.max(latest.allocs) => {
                unreported.notify_one();
            }
            (true, _) => {}
            (false, true) if latest.newest < owed => return Err(client.stream_failure("lags behind").into()),
            (false, true) => {
                owed = newest;
                continue;
            }
            (false, false) if client.is_quiet_since(accounted.max(before)).await? => unreported.notify_one(),
            (false, false) if heard.borrow().newest > before => continue,
            (false, false) => return Err(client.stream_failure("went silent").into()),
        }
        accounted = newest;
    }
}

/// Reads the write indexes, and fails if Nomad has gone back to before `known`. It tries twice, because a follower can
/// send an event just before the leader has applied the write.
async fn writes_since(client: &Client, known: u64) -> Result<Writes> {
    let is_behind = |writes: &Writes| (1..known).contains(&writes.newest);
    let mut writes = client.writes().await?;
    if is_behind(&writes) {
        sleep(LAG).await;
        writes = client.writes().await?;
    }
    if is_behind(&writes) { Err(Error::Rewound) } else { Ok(writes) }
}

/// Ends polling as soon as Nomad accepts a subscription. A server that has just started may refuse one at first.
pub async fn petitioner(client: Client) -> Result<Infallible, End> {
    let mut pause = Duration::from_secs(1);
    loop {
        sleep(pause).await;
        if client.subscribe().await?.is_some() {
            return Err(End::Renew);
        }
        pause = (2 * pause).min(3 * GLANCE);
    }
}
