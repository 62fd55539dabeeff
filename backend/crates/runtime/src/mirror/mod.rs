//! Keeps a copy of one region's cluster state up to date. It subscribes to the event stream, lists everything, and then
//! applies the events that are newer than the list. Without an event stream, it polls.

mod last_listing;
mod listing;
mod reschedules;
mod source;
mod store;
mod streaming;
#[cfg(test)]
mod tests;
mod volume_cache;
mod watchdogs;

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::FutureExt;
use futures::future::OptionFuture;
use plimsoll_nomad::{Error, Result, SchedulerSettings};
use plimsoll_shared::domain::SyncStatus;
use tokio::time::{Instant, sleep, sleep_until, timeout};

pub use self::last_listing::LastListing;
pub use self::listing::{Listing, RegionMetadata};
pub use self::source::ClusterSource;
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
const MIN_RECONNECT_DELAY: Duration = Duration::from_millis(200);
const MAX_RECONNECT_DELAY: Duration = Duration::from_secs(5);
/// When polling, the data is marked as stale if a detected write is not listed within this time.
const POLLING_STALE_TIMEOUT: Duration = Duration::from_secs(30);
const SLOW_MESSAGE: &str = "Nomad is slow to answer; this page will update as soon as it does";
const POLLING_MESSAGE: &str =
    "Nomad's event stream is disabled or blocked by a proxy, or NOMAD_TOKEN may not read all of it.";

/// The background task that reads one region from its source, and publishes the state to its [`Region`].
pub struct Mirror {
    source: Arc<dyn ClusterSource>,
    region: Arc<Region>,
    /// How often to list everything, to catch objects that Nomad garbage-collects or purges without an event.
    resync_interval: Duration,
    store: Store,
    last_listing: LastListing,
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
    pub fn new(
        source: Arc<dyn ClusterSource>,
        region: Arc<Region>,
        resync_interval: Duration,
        last_listing: LastListing,
    ) -> Self {
        Self { source, region, resync_interval, store: Store::default(), last_listing, next_list_at: Instant::now() }
    }

    /// Runs forever. After a failure, the last data stays published but is marked as stale until a list succeeds.
    pub async fn run(mut self) {
        let mut delays = reconnect_delays();
        loop {
            let previous_list_at = self.next_list_at;
            let Err(Disconnect::Failed(error)) = self.connect().await else { continue };
            let status = SyncStatus::Unreachable { since: self.region.state().confirmed_at, cause: error.to_string() };
            if self.region.state().sync_status != status {
                tracing::warn!(region = self.region.state().region, "{error}");
                self.region.set_sync_status(status);
            }
            self.store.forget_indexes();
            self.last_listing.forget_indexes();
            // Reset the backoff only if the connection outlasted the pause after its list. Otherwise a connection that
            // always fails right after listing would make Nomad list constantly.
            let has_listed = self.next_list_at != previous_list_at;
            if has_listed && self.next_list_at <= Instant::now() {
                delays = reconnect_delays();
            }
            sleep(delays.next().unwrap_or(MAX_RECONNECT_DELAY)).await;
        }
    }

    /// Follows the region, by event stream or by polling, until it has to connect again.
    async fn connect(&mut self) -> Result<Infallible, Disconnect> {
        // The agent knows the region names by itself. Publish them first, so that the other regions can be opened even
        // if this one is unreachable.
        let servers = self.source.server_info().await?;
        self.region.set_region_names(&servers);
        // Read the namespaces before subscribing, so that the watchdog notices any that the stream does not cover.
        let epoch = self.source.epoch();
        let metadata = RegionMetadata::fetch_with_servers(servers, &*self.source).await?;
        let watchdog = watch_namespaces(self.source.clone(), metadata.namespaces.clone(), epoch);
        self.store.set_metadata(metadata);
        let follow = async {
            match self.source.subscribe().await? {
                Some(stream) => self.follow_stream(stream).await,
                None => tokio::select! {
                    disconnect = retry_stream(self.source.clone()) => disconnect,
                    disconnect = self.poll() => disconnect,
                },
            }
        };
        tokio::select! {
            disconnect = watchdog => disconnect,
            disconnect = follow => disconnect,
        }
    }

    /// Polls Nomad's write index and lists after each change. Ends after the resync interval, to refresh the metadata.
    async fn poll(&mut self) -> Result<Infallible, Disconnect> {
        let polling = SyncStatus::Polling { why: POLLING_MESSAGE.to_owned() };
        if self.region.state().sync_status.is_current() {
            self.region.set_sync_status(polling.clone());
        }
        let resync_at = Instant::now() + self.resync_interval;
        // The index of Nomad's latest write when the last list started.
        let mut listed_index = None;
        loop {
            let write_index = self.source.write_indexes().await?.newest;
            if listed_index.is_some_and(|listed| write_index < listed) {
                return Err(Error::IndexWentBack.into());
            }
            // An index of zero is unknown, so it does not prove that nothing has changed.
            if listed_index == Some(write_index) && write_index > 0 && self.store.is_complete() {
                self.region.confirm_current();
            } else {
                let region = self.region.clone();
                let list_at = if listed_index.is_some() { self.next_list_at } else { Instant::now() };
                mark_stale_after(&region, POLLING_STALE_TIMEOUT, sleep_until(list_at).then(|()| self.list())).await?;
                listed_index = Some(write_index);
            }
            self.publish(polling.clone());
            sleep(MIN_LIST_INTERVAL).await;
            self.apply_config(poll_config(self.source.clone(), self.store.volume_cache_if_used()).await?);
            if Instant::now() >= resync_at {
                return Err(Disconnect::Resubscribe);
            }
        }
    }

    async fn list(&mut self) -> Result<()> {
        let started_at = Instant::now();
        self.apply_listing(
            Listing::fetch(&*self.source, self.store.fetched(), self.store.cluster()).await?,
            started_at,
        );
        Ok(())
    }

    fn apply_listing(&mut self, listing: Listing, started_at: Instant) {
        blocking(|| {
            self.store.apply_listing(listing);
            self.last_listing.set(&self.store);
        });
        self.region.confirm_current();
        self.next_list_at = Instant::now() + MIN_LIST_INTERVAL.max(4 * started_at.elapsed());
    }

    fn apply_config(&mut self, poll: ConfigPoll) {
        self.store.edit_region_info(|info| {
            info.scheduler = poll.settings.scheduler;
            info.pools = poll.settings.pools;
        });
        // Drop the polled volumes if the store's volumes were refreshed while the poll was running.
        if let Some((before, after)) = poll.volume_caches
            && Arc::ptr_eq(&before.volumes, &self.store.cluster().volumes)
        {
            self.store.set_volume_cache(after);
        }
    }

    fn publish(&self, status: SyncStatus) {
        if !self.region.state().sync_status.is_current() {
            let cluster = self.store.cluster();
            tracing::info!(region = cluster.region_info.region, nodes = cluster.nodes.len(), "mirroring Nomad");
        }
        self.region.set_cluster(self.store.cluster().clone(), status);
    }
}

async fn poll_config(source: Arc<dyn ClusterSource>, cache: Option<VolumeCache>) -> Result<ConfigPoll> {
    let volumes = OptionFuture::from(cache.as_ref().map(|cache| cache.refreshed(&*source)));
    let (settings, refreshed) = tokio::try_join!(source.scheduler_settings(), volumes.map(Option::transpose))?;
    Ok(ConfigPoll { settings, volume_caches: cache.zip(refreshed) })
}

/// Awaits `work`. If that takes longer than `limit`, marks the region's data as stale and keeps waiting.
async fn mark_stale_after<T>(region: &Region, limit: Duration, work: impl Future<Output = T>) -> T {
    let mut work = pin!(work);
    if let Ok(done) = timeout(limit, &mut work).await {
        return done;
    }
    if let since @ Some(_) = region.state().confirmed_at {
        region.set_sync_status(SyncStatus::Unreachable { since, cause: SLOW_MESSAGE.to_owned() });
    }
    work.await
}

fn reconnect_delays() -> impl Iterator<Item = Duration> {
    let backoff = ExponentialBuilder::new().with_min_delay(MIN_RECONNECT_DELAY).with_max_delay(MAX_RECONNECT_DELAY);
    backoff.with_jitter().without_max_times().build()
}
