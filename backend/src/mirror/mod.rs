//! Keeps one region's picture current: subscribe, list, then apply the newer events.

mod journals;
mod listing;
mod register;
mod replica;

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use plimsoll_shared::view::Feed;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};
use tokio_util::task::AbortOnDropHandle;

pub use self::journals::watch_journals;
use self::listing::Known;
pub use self::listing::{Listing, Survey};
use self::replica::Doubts;
pub use self::replica::Replica;
use crate::nomad::{Batch, Client, Error, EventStream, Namespaces, Placing, Result};
use crate::region::Region;

/// How long events are held back while the job versions that they lack are fetched.
const SETTLING: Duration = Duration::from_millis(200);
/// How often to ask for the scheduler's settings and the volumes, which the stream does not report.
const GLANCE: Duration = Duration::from_secs(5);
/// The least pause between two lists. On a large cluster it grows, so that listing takes at most a
/// fifth of the time.
const POLL: Duration = Duration::from_millis(700);
/// Raft entries that may wait while a list is fetched.
const QUEUE: usize = 16_384;
const WHY_POLLING: &str = "Nomad's event stream is switched off, or NOMAD_TOKEN may not read all of it.";

pub struct Mirror {
    client: Client,
    region: Arc<Region>,
    /// How often to list everything, for what is collected or purged without an event.
    resync: Duration,
    replica: Replica,
    /// No list is started before this.
    rested: Instant,
}

/// Why a connection ended.
enum End {
    /// It is time to subscribe anew; the picture is still good.
    Renew,
    Failed(Error),
}

impl From<Error> for End {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl Mirror {
    pub fn new(client: Client, region: Arc<Region>, resync: Duration) -> Self {
        Self { client, region, resync, replica: Replica::default(), rested: Instant::now() }
    }

    pub async fn run(mut self) {
        let mut delays = backoff();
        loop {
            let began = Instant::now();
            let Err(End::Failed(error)) = self.connect().await else { continue };
            let feed = Feed::Away { since: self.region.situation().confirmed_at, cause: error.to_string() };
            if self.region.situation().feed != feed {
                tracing::warn!(region = self.region.situation().region, "{error}");
                self.region.set_feed(feed);
            }
            self.replica.forget_indexes();
            if began.elapsed() > 2 * GLANCE {
                delays = backoff();
            }
            sleep(delays.next().unwrap_or(GLANCE)).await;
        }
    }

    async fn connect(&mut self) -> Result<Infallible, End> {
        // The agent tells of the regions by itself, so the others can be reached even if this one cannot.
        let servers = self.client.servers().await?;
        self.region.introduce(&servers);
        // The survey comes first: a namespace made after it is noticed, and the stream then renewed.
        let (epoch, survey) = (self.client.epoch(), Survey::of(servers, &self.client).await?);
        let sentinel = sentinel(self.client.clone(), survey.namespaces.clone(), epoch);
        self.replica.adopt(survey);
        let keeping_up = async {
            match self.client.subscribe().await? {
                Some(stream) => self.follow(stream).await,
                None => self.poll().await,
            }
        };
        tokio::select! {
            end = sentinel => end,
            end = keeping_up => end,
        }
    }

    async fn follow(&mut self, stream: EventStream) -> Result<Infallible, End> {
        let (mut queue, _reader) = drain(stream);
        self.list().await?;
        let (mut relist_at, mut glance_at) = (Instant::now() + self.resync, Instant::now() + GLANCE);
        // A list that is being fetched, and the events that have been applied since it began.
        let (mut relisting, mut meanwhile) = (JoinSet::new(), Vec::new());
        loop {
            self.publish(Feed::Streaming);
            let batches = tokio::select! {
                first = queue.recv() => {
                    // Without a first, the reader has been overrun.
                    let first = first.ok_or(End::Renew)?;
                    let waiting = std::iter::from_fn(|| queue.try_recv().ok()).take(QUEUE);
                    let batches = std::iter::once(first).chain(waiting).collect::<Result<Vec<_>>>()?;
                    self.region.confirm();
                    if !relisting.is_empty() {
                        meanwhile.extend_from_slice(&batches);
                    }
                    batches
                }
                _ = timeout_at(glance_at, self.region.glance_wanted()) => {
                    self.glance().await?;
                    glance_at = Instant::now() + GLANCE;
                    continue;
                }
                () = sleep_until(relist_at), if relisting.is_empty() => {
                    relisting.spawn(read_all(self.client.clone(), self.replica.known().clone()));
                    continue;
                }
                Some(fetched) = relisting.join_next() => {
                    let (survey, listing, began) = fetched.or(Err(End::Renew))??;
                    self.region.introduce(&survey.servers);
                    if self.replica.adopt(survey) {
                        return Err(End::Renew);
                    }
                    self.absorb(listing, began);
                    // Its survey is as old as the list, and may have put back settings that have changed since.
                    (relist_at, glance_at) = (Instant::now() + self.resync, Instant::now());
                    std::mem::take(&mut meanwhile)
                }
            };
            if self.apply(batches).await? {
                relist_at = relist_at.min(self.rested);
            }
        }
    }

    /// True if a relist is called for.
    async fn apply(&mut self, batches: Vec<Batch>) -> Result<bool> {
        let mut doubts = Doubts::default();
        batches.into_iter().for_each(|batch| self.replica.apply(batch, &mut doubts));
        let unsettled = self.replica.cluster().clone();
        let mut settling = pin!(self.replica.settle(&self.client, doubts));
        match timeout(SETTLING, &mut settling).await {
            Ok(result) => result,
            Err(_) => {
                self.region.set_cluster(unsettled, Feed::Streaming);
                settling.await
            }
        }
    }

    /// Lists again and again, and after a while tries the stream once more.
    async fn poll(&mut self) -> Result<Infallible, End> {
        let until = Instant::now() + self.resync;
        loop {
            self.list().await?;
            self.publish(Feed::Polling { why: WHY_POLLING.to_owned() });
            sleep_until(self.rested).await;
            self.glance().await?;
            if Instant::now() >= until {
                return Err(End::Renew);
            }
        }
    }

    async fn list(&mut self) -> Result<()> {
        let began = Instant::now();
        self.absorb(Listing::fetch(&self.client, self.replica.known()).await?, began);
        Ok(())
    }

    fn absorb(&mut self, listing: Listing, began: Instant) {
        self.replica.absorb(listing);
        self.region.confirm();
        self.rested = Instant::now() + POLL.max(4 * began.elapsed());
    }

    async fn glance(&mut self) -> Result<()> {
        let Placing { scheduler, pools } = self.client.placing().await?;
        self.replica.edit_facts(|facts| (facts.scheduler, facts.pools) = (scheduler, pools));
        self.replica.review_volumes(&self.client).await
    }

    fn publish(&self, feed: Feed) {
        if !self.region.situation().feed.is_current() {
            let cluster = self.replica.cluster();
            tracing::info!(region = cluster.facts.region, nodes = cluster.nodes.len(), "mirroring Nomad");
        }
        self.region.set_cluster(self.replica.cluster().clone(), feed);
    }
}

/// With the time at which it began.
async fn read_all(client: Client, known: Known) -> Result<(Survey, Listing, Instant)> {
    let began = Instant::now();
    Ok((Survey::take(&client).await?, Listing::fetch(&client, &known).await?, began))
}

/// Ends the connection when the namespaces change, since a stream never hears of new ones; and when the
/// agent or the credentials do. It keeps asking whatever else is going on, so it is also what shows
/// within seconds that Nomad has hung.
async fn sentinel(client: Client, known: Namespaces, epoch: usize) -> Result<Infallible, End> {
    let mut after = None;
    loop {
        let (namespaces, index) = client.namespaces(after).await?;
        if namespaces != known || client.epoch() != epoch {
            return Err(End::Renew);
        }
        after = Some(index);
        // A proxy that drops the index would otherwise make this a hot loop.
        sleep(SETTLING).await;
    }
}

/// Reads the socket without pause, since Nomad drops a reader that falls 100 entries behind.
/// The queue closes if it overflows.
fn drain(mut stream: EventStream) -> (mpsc::Receiver<Result<Batch>>, AbortOnDropHandle<()>) {
    let (sender, queue) = mpsc::channel(QUEUE);
    let reader = tokio::spawn(async move {
        loop {
            let batch = stream.next().await;
            let broken = batch.is_err();
            if sender.try_send(batch).is_err() || broken {
                return;
            }
        }
    });
    (queue, AbortOnDropHandle::new(reader))
}

fn backoff() -> impl Iterator<Item = Duration> {
    let doubling = ExponentialBuilder::new().with_min_delay(Duration::from_millis(200)).with_max_delay(GLANCE);
    doubling.with_jitter().without_max_times().build()
}
