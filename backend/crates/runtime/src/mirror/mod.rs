//! Keeps a copy of one region's cluster state up to date. It subscribes to the event stream, lists everything, and then
//! applies the events that are newer than the list. Without an event stream, it polls.

mod listing;
mod lookouts;
mod register;
mod replica;
mod streaming;

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::FutureExt;
use futures::future::OptionFuture;
use plimsoll_nomad::{Client, Error, Placing, Result};
use plimsoll_shared::domain::Feed;
use tokio::time::{Instant, sleep, sleep_until, timeout};

pub use self::listing::{Listing, Survey};
use self::lookouts::{petitioner, sentinel};
use self::register::Register;
pub use self::replica::Replica;
use crate::region::Region;
use crate::tasks::blocking;

/// How often to fetch the scheduler settings and the volumes, which the event stream does not report.
const GLANCE: Duration = Duration::from_secs(5);
/// The minimum pause between two lists. On a large cluster the pause is longer, so that the mirror spends at most a
/// fifth of its time listing.
const POLL: Duration = Duration::from_millis(700);
/// When polling, the data is marked as stale if a detected write is not listed within this time.
const POLLING_PATIENCE: Duration = Duration::from_secs(30);
const WHY_BEHIND: &str = "Nomad is slow to answer; this page will update as soon as it does";
const WHY_POLLING: &str =
    "Nomad's event stream is disabled or blocked by a proxy, or NOMAD_TOKEN may not read all of it.";

pub struct Mirror {
    client: Client,
    region: Arc<Region>,
    /// How often to list everything, to catch objects that Nomad garbage-collects or purges without an event.
    resync: Duration,
    replica: Replica,
    /// The earliest time at which the next list may start.
    rested: Instant,
}

/// The polled data that the event stream does not report.
struct Glance {
    placing: Placing,
    /// The volume cache before and after the poll. `None` if no job uses volumes.
    registers: Option<(Register, Register)>,
}

/// Why the mirror has to connect again.
enum End {
    /// A new subscription is needed, but the data is still current.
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
            let rested = self.rested;
            let Err(End::Failed(error)) = self.connect().await else { continue };
            let feed = Feed::Away { since: self.region.situation().confirmed_at, cause: error.to_string() };
            if self.region.situation().feed != feed {
                tracing::warn!(region = self.region.situation().region, "{error}");
                self.region.set_feed(feed);
            }
            self.replica.forget_indexes();
            // Reset the backoff only if the connection outlasted the pause after its list. Otherwise a connection that
            // always fails right after listing would make Nomad list constantly.
            if self.rested != rested && self.rested <= Instant::now() {
                delays = backoff();
            }
            sleep(delays.next().unwrap_or(GLANCE)).await;
        }
    }

    async fn connect(&mut self) -> Result<Infallible, End> {
        // The agent knows the region names by itself. Publish them first, so that the other regions can be opened even
        // if this one is unreachable.
        let servers = self.client.servers().await?;
        self.region.introduce(&servers);
        // Read the namespaces before subscribing, so that the watchdog notices any that the stream does not cover.
        let (epoch, survey) = (self.client.epoch(), Survey::of(servers, &self.client).await?);
        let sentinel = sentinel(self.client.clone(), survey.namespaces.clone(), epoch);
        self.replica.adopt(survey);
        let keeping_up = async {
            match self.client.subscribe().await? {
                Some(stream) => self.follow(stream).await,
                None => tokio::select! {
                    end = petitioner(self.client.clone()) => end,
                    end = self.poll() => end,
                },
            }
        };
        tokio::select! {
            end = sentinel => end,
            end = keeping_up => end,
        }
    }

    /// Polls Nomad's write index and lists after each change. Ends after the resync interval, to refresh the metadata.
    async fn poll(&mut self) -> Result<Infallible, End> {
        let polling = Feed::Polling { why: WHY_POLLING.to_owned() };
        if self.region.situation().feed.is_current() {
            self.region.set_feed(polling.clone());
        }
        let (until, mut listed) = (Instant::now() + self.resync, None);
        loop {
            match self.client.writes().await?.newest {
                newest if Some(newest) < listed => return Err(Error::Rewound.into()),
                newest if Some(newest) == listed && newest > 0 && self.replica.has_it_all() => self.region.confirm(),
                newest => {
                    let (region, rested) = (self.region.clone(), listed.map_or(Instant::now(), |_| self.rested));
                    owning_up(&region, POLLING_PATIENCE, sleep_until(rested).then(|()| self.list())).await?;
                    listed = Some(newest);
                }
            }
            self.publish(polling.clone());
            sleep(POLL).await;
            self.note(glance(self.client.clone(), self.replica.register_in_use()).await?);
            if Instant::now() >= until {
                return Err(End::Renew);
            }
        }
    }

    async fn list(&mut self) -> Result<()> {
        let began = Instant::now();
        self.absorb(Listing::fetch(&self.client, self.replica.known(), self.replica.cluster()).await?, began);
        Ok(())
    }

    fn absorb(&mut self, listing: Listing, began: Instant) {
        blocking(|| self.replica.absorb(listing));
        self.region.confirm();
        self.rested = Instant::now() + POLL.max(4 * began.elapsed());
    }

    fn note(&mut self, Glance { placing: Placing { scheduler, pools }, registers }: Glance) {
        self.replica.edit_facts(|facts| (facts.scheduler, facts.pools) = (scheduler, pools));
        // Drop the polled volumes if the store's volumes were refreshed while the poll was running.
        let newest = registers.filter(|(before, _)| Arc::ptr_eq(&before.volumes, &self.replica.cluster().volumes));
        newest.into_iter().for_each(|(_, after)| self.replica.put_register(after));
    }

    fn publish(&self, feed: Feed) {
        if !self.region.situation().feed.is_current() {
            let cluster = self.replica.cluster();
            tracing::info!(region = cluster.facts.region, nodes = cluster.nodes.len(), "mirroring Nomad");
        }
        self.region.set_cluster(self.replica.cluster().clone(), feed);
    }
}

async fn glance(client: Client, register: Option<Register>) -> Result<Glance> {
    let volumes = OptionFuture::from(register.as_ref().map(|register| register.refreshed(&client)));
    let (placing, refreshed) = tokio::try_join!(client.placing(), volumes.map(Option::transpose))?;
    Ok(Glance { placing, registers: register.zip(refreshed) })
}

/// Awaits `work`. If that takes longer than `limit`, marks the region's data as stale and keeps waiting.
async fn owning_up<T>(region: &Region, patience: Duration, work: impl Future<Output = T>) -> T {
    let mut work = pin!(work);
    if let Ok(done) = timeout(patience, &mut work).await {
        return done;
    }
    if let since @ Some(_) = region.situation().confirmed_at {
        region.set_feed(Feed::Away { since, cause: WHY_BEHIND.to_owned() });
    }
    work.await
}

fn backoff() -> impl Iterator<Item = Duration> {
    let doubling = ExponentialBuilder::new().with_min_delay(Duration::from_millis(200)).with_max_delay(GLANCE);
    doubling.with_jitter().without_max_times().build()
}
