//! Keeps a copy of one region's cluster state up to date. It subscribes to the event stream, lists everything, and then
//! applies the events that are newer than the list. Without an event stream, it polls.

mod listing;
mod store;
mod streaming;
mod volume_cache;
mod watchdogs;

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::FutureExt;
use futures::future::OptionFuture;
use plimsoll_nomad::{Client, Error, Result, SchedulerSettings};
use plimsoll_shared::domain::SyncStatus;
use tokio::time::{Instant, sleep, sleep_until, timeout};

pub use self::listing::{Listing, RegionMetadata};
pub use self::store::Store;
use self::volume_cache::VolumeCache;
use self::watchdogs::{retry_stream, watch_namespaces};
use crate::region::Region;
use crate::tasks::blocking;

/// How often to fetch the scheduler settings and the volumes, which the event stream does not report.
const CONFIG_POLL_INTERVAL: Duration = Duration::from_secs(5);
/// The minimum pause between two lists. On a large cluster the pause is longer, so that the mirror spends at most a
/// fifth of its time listing.
const MIN_LIST_INTERVAL: Duration = Duration::from_millis(700);
/// When polling, the data is marked as stale if a detected write is not listed within this time.
const POLLING_STALE_TIMEOUT: Duration = Duration::from_secs(30);
const SLOW_MESSAGE: &str = "Nomad is slow to answer; this page will update as soon as it does";
const POLLING_MESSAGE: &str =
    "Nomad's event stream is disabled or blocked by a proxy, or NOMAD_TOKEN may not read all of it.";

pub struct Mirror {
    client: Client,
    region: Arc<Region>,
    /// How often to list everything, to catch objects that Nomad garbage-collects or purges without an event.
    resync_interval: Duration,
    store: Store,
    /// The earliest time at which the next list may start.
    next_list_at: Instant,
}

/// The polled data that the event stream does not report.
struct ConfigPoll {
    settings: SchedulerSettings,
    /// The volume cache before and after the poll. `None` if no job uses volumes.
    volume_caches: Option<(VolumeCache, VolumeCache)>,
}

/// Why the mirror has to connect again.
enum Disconnect {
    /// A new subscription is needed, but the data is still current.
    Resubscribe,
    Failed(Error),
}

impl From<Error> for Disconnect {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl Mirror {
    pub fn new(client: Client, region: Arc<Region>, resync_interval: Duration) -> Self {
        Self { client, region, resync_interval, store: Store::default(), next_list_at: Instant::now() }
    }

    pub async fn run(mut self) {
        let mut delays = backoff();
        loop {
            let rested = self.next_list_at;
            let Err(Disconnect::Failed(error)) = self.connect().await else { continue };
            let feed = SyncStatus::Unreachable { since: self.region.state().confirmed_at, cause: error.to_string() };
            if self.region.state().sync_status != feed {
                tracing::warn!(region = self.region.state().region, "{error}");
                self.region.set_sync_status(feed);
            }
            self.store.forget_indexes();
            // Reset the backoff only if the connection outlasted the pause after its list. Otherwise a connection that
            // always fails right after listing would make Nomad list constantly.
            if self.next_list_at != rested && self.next_list_at <= Instant::now() {
                delays = backoff();
            }
            sleep(delays.next().unwrap_or(CONFIG_POLL_INTERVAL)).await;
        }
    }

    async fn connect(&mut self) -> Result<Infallible, Disconnect> {
        // The agent knows the region names by itself. Publish them first, so that the other regions can be opened even
        // if this one is unreachable.
        let servers = self.client.server_info().await?;
        self.region.set_region_names(&servers);
        // Read the namespaces before subscribing, so that the watchdog notices any that the stream does not cover.
        let epoch = self.client.epoch();
        let survey = RegionMetadata::fetch_with_servers(servers, &self.client).await?;
        let sentinel = watch_namespaces(self.client.clone(), survey.namespaces.clone(), epoch);
        self.store.set_metadata(survey);
        let keeping_up = async {
            match self.client.subscribe().await? {
                Some(stream) => self.follow_stream(stream).await,
                None => tokio::select! {
                    end = retry_stream(self.client.clone()) => end,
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
    async fn poll(&mut self) -> Result<Infallible, Disconnect> {
        let polling = SyncStatus::Polling { why: POLLING_MESSAGE.to_owned() };
        if self.region.state().sync_status.is_current() {
            self.region.set_sync_status(polling.clone());
        }
        let until = Instant::now() + self.resync_interval;
        let mut listed = None;
        loop {
            match self.client.write_indexes().await?.newest {
                newest if Some(newest) < listed => return Err(Error::IndexWentBack.into()),
                newest if Some(newest) == listed && newest > 0 && self.store.is_complete() => {
                    self.region.confirm_current()
                }
                newest => {
                    let region = self.region.clone();
                    let rested = listed.map_or(Instant::now(), |_| self.next_list_at);
                    mark_stale_after(&region, POLLING_STALE_TIMEOUT, sleep_until(rested).then(|()| self.list()))
                        .await?;
                    listed = Some(newest);
                }
            }
            self.publish(polling.clone());
            sleep(MIN_LIST_INTERVAL).await;
            self.apply_config(poll_config(self.client.clone(), self.store.volume_cache_if_used()).await?);
            if Instant::now() >= until {
                return Err(Disconnect::Resubscribe);
            }
        }
    }

    async fn list(&mut self) -> Result<()> {
        let began = Instant::now();
        self.apply_listing(Listing::fetch(&self.client, self.store.fetched(), self.store.cluster()).await?, began);
        Ok(())
    }

    fn apply_listing(&mut self, listing: Listing, began: Instant) {
        blocking(|| self.store.apply_listing(listing));
        self.region.confirm_current();
        self.next_list_at = Instant::now() + MIN_LIST_INTERVAL.max(4 * began.elapsed());
    }

    fn apply_config(
        &mut self,
        ConfigPoll { settings: SchedulerSettings { scheduler, pools }, volume_caches }: ConfigPoll,
    ) {
        self.store.edit_region_info(|facts| (facts.scheduler, facts.pools) = (scheduler, pools));
        // Drop the polled volumes if the store's volumes were refreshed while the poll was running.
        let newest = volume_caches.filter(|(before, _)| Arc::ptr_eq(&before.volumes, &self.store.cluster().volumes));
        newest.into_iter().for_each(|(_, after)| self.store.set_volume_cache(after));
    }

    fn publish(&self, feed: SyncStatus) {
        if !self.region.state().sync_status.is_current() {
            let cluster = self.store.cluster();
            tracing::info!(region = cluster.region_info.region, nodes = cluster.nodes.len(), "mirroring Nomad");
        }
        self.region.set_cluster(self.store.cluster().clone(), feed);
    }
}

async fn poll_config(client: Client, register: Option<VolumeCache>) -> Result<ConfigPoll> {
    let volumes = OptionFuture::from(register.as_ref().map(|register| register.refreshed(&client)));
    let (settings, refreshed) = tokio::try_join!(client.scheduler_settings(), volumes.map(Option::transpose))?;
    Ok(ConfigPoll { settings, volume_caches: register.zip(refreshed) })
}

/// Awaits `work`. If that takes longer than `limit`, marks the region's data as stale and keeps waiting.
async fn mark_stale_after<T>(region: &Region, patience: Duration, work: impl Future<Output = T>) -> T {
    let mut work = pin!(work);
    if let Ok(done) = timeout(patience, &mut work).await {
        return done;
    }
    if let since @ Some(_) = region.state().confirmed_at {
        region.set_sync_status(SyncStatus::Unreachable { since, cause: SLOW_MESSAGE.to_owned() });
    }
    work.await
}

fn backoff() -> impl Iterator<Item = Duration> {
    let doubling =
        ExponentialBuilder::new().with_min_delay(Duration::from_millis(200)).with_max_delay(CONFIG_POLL_INTERVAL);
    doubling.with_jitter().without_max_times().build()
}
