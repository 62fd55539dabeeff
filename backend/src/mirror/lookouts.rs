//! What runs beside the event stream: its reader, and those who look for what it does not tell.

use std::convert::Infallible;
use std::time::Duration;

use tokio::sync::{Notify, mpsc, watch};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::{End, GLANCE};
use crate::nomad::{Batch, Client, Error, EventStream, Namespaces, Result};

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
    /// The index of the latest event.
    pub heard: watch::Receiver<u64>,
    _task: AbortOnDropHandle<()>,
}

impl Reader {
    pub fn of(mut stream: EventStream) -> Self {
        let ((sender, queue), (hearing, heard)) = (mpsc::channel(QUEUE), watch::channel(0));
        let task = tokio::spawn(async move {
            loop {
                let batch = stream.next().await;
                batch.iter().for_each(|batch| hearing.send_modify(|latest| *latest = batch.index.max(*latest)));
                let broken = batch.is_err();
                if sender.try_send(batch).is_err() || broken {
                    return;
                }
            }
        });
        Self { queue, heard, _task: AbortOnDropHandle::new(task) }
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
/// either one that Nomad does not report, of which it tells; or it shows that the stream is dead.
pub async fn auditor(
    client: Client,
    mut accounted: u64,
    mut heard: watch::Receiver<u64>,
    unreported: &Notify,
) -> Result<Infallible, End> {
    loop {
        sleep(GLANCE).await;
        let (newest, before) = (client.newest_write().await?, *heard.borrow());
        if newest < accounted {
            return Err(Error::Rewound.into());
        }
        let has_come =
            async |heard: &mut watch::Receiver<u64>| timeout(LAG, heard.wait_for(|it| *it >= newest)).await.is_ok();
        if newest > accounted && !has_come(&mut heard).await {
            let is_stuck = *heard.borrow() == before;
            if !is_stuck {
                continue;
            }
            if !client.is_quiet_since(accounted.max(before)).await? && *heard.borrow() == before {
                return Err(client.fallen_silent().into());
            }
            unreported.notify_one();
        }
        accounted = newest;
    }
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
