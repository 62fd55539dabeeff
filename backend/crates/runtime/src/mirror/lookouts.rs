//! What runs beside the event stream: its reader, and those who look for what it does not tell.

use std::convert::Infallible;
use std::time::Duration;

use plimsoll_nomad::{Batch, Client, Error, Event, EventStream, Namespaces, Result, Writes};
use tokio::sync::{Notify, mpsc, watch};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::{End, GLANCE};

/// Raft entries that may wait while a list is fetched.
pub const QUEUE: usize = 16_384;
/// How long after a write its event may come.
const LAG: Duration = Duration::from_secs(2);
/// A proxy that drops the index would otherwise make a blocking query a hot loop.
const BREATH: Duration = Duration::from_millis(200);

/// Reads the socket without pause, since Nomad drops a reader that falls 100 entries behind.
pub struct Reader {
    /// It closes if it overflows.
    pub queue: mpsc::Receiver<Result<Batch>>,
    /// Those that have had an event.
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

/// Ends the connection when the namespaces change, since a stream never hears of new ones; and when the
/// agent or the credentials do. It keeps asking whatever else is going on, so it is also what shows
/// within seconds that Nomad has hung.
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

/// Holds the stream to Nomad's own count of writes, from `accounted` on. A write without an event was
/// either one that Nomad does not report, of which it tells; or it shows that the stream is dead or slow.
pub async fn auditor(
    client: Client,
    mut accounted: u64,
    mut heard: watch::Receiver<Writes>,
    unreported: &Notify,
) -> Result<Infallible, End> {
    // The latest write of the last round, if the stream was still on its way there.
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
            (false, false) => return Err(client.stream_failure("fell silent").into()),
        }
        accounted = newest;
    }
}

/// Fails if Nomad has forgotten that write. A follower may tell of one a moment before the leader has applied it.
async fn writes_since(client: &Client, known: u64) -> Result<Writes> {
    let is_behind = |writes: &Writes| (1..known).contains(&writes.newest);
    let mut writes = client.writes().await?;
    if is_behind(&writes) {
        sleep(LAG).await;
        writes = client.writes().await?;
    }
    if is_behind(&writes) { Err(Error::Rewound) } else { Ok(writes) }
}

/// Ends the polling once a stream is to be had. A server that has just started may have refused it.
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
