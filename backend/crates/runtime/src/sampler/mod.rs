//! Polls resource usage and placement scores for as long as an open page needs them. Each region has one sampler with
//! fixed rate limits, so its load on Nomad does not grow with the number of viewers or nodes.

#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use itertools::Itertools;
use plimsoll_cluster::usage::readings::{Probe, Probes, Readings, Sample};
use plimsoll_nomad::ProbeResult;
use plimsoll_shared::time::Timestamp;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use crate::region::Region;
use crate::tasks::propagate_panic;

/// How often an open page must request its probes again to keep them polled.
pub const LEASE_RENEWAL_INTERVAL: Duration = Duration::from_secs(4);
const LEASE_TIMEOUT: Duration = Duration::from_secs(10);

const TICK_INTERVAL: Duration = Duration::from_millis(100);
/// With ten ticks per second, this allows at most 100 requests per second.
const MAX_REQUESTS_PER_TICK: usize = 10;
/// Nomad allows 100 connections from one IP address, and the mirror needs up to 25 of them.
const MAX_IN_FLIGHT: usize = 48;
/// The share of [`MAX_IN_FLIGHT`] that large views may use. The rest stays free for small views, such as a node's page,
/// even if many Nomad clients hang at once.
const MAX_LARGE_VIEW_IN_FLIGHT: usize = 32;
/// The share of [`MAX_IN_FLIGHT`] that may go to Nomad clients whose last request timed out.
const MAX_TIMED_OUT_IN_FLIGHT: usize = 4;

const POLL_INTERVAL: Duration = Duration::from_secs(5);
/// The interval for a Nomad client that has timed out, and for placement scores, which do not change.
const SLOW_POLL_INTERVAL: Duration = Duration::from_secs(30);
/// How soon an empty sample is retried. Nomad clients measure once a second, so a new task has data by then.
const RETRY_INTERVAL: Duration = Duration::from_secs(2);
/// A view with more probes than this is a large view. It is polled less often, and after the small views.
const MAX_SMALL_VIEW_PROBES: usize = 250;
/// Large views are recomputed each time that the readings are published, so that happens less often for them.
const LARGE_VIEW_PUBLISH_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Sampler {
    demands: Mutex<HashMap<Probe, Demand>>,
    demand_added: Notify,
}

/// The polling state of one probe that a view has requested.
struct Demand {
    leased_until: Instant,
    /// A small view needs the probe until this time.
    urgent_until: Option<Instant>,
    /// The polling interval of the last large view that requested the probe.
    large_view_interval: Duration,
    polled_at: Option<Instant>,
    in_flight: bool,
    timed_out: bool,
    /// Replaces the normal interval, depending on the last result.
    interval_override: Option<Duration>,
}

impl Demand {
    fn is_urgent(&self, now: Instant) -> bool {
        self.urgent_until > Some(now)
    }

    fn interval(&self, now: Instant) -> Duration {
        let normal = if self.is_urgent(now) { POLL_INTERVAL } else { self.large_view_interval };
        if self.timed_out { normal.max(SLOW_POLL_INTERVAL) } else { self.interval_override.unwrap_or(normal) }
    }

    fn is_due(&self, now: Instant) -> bool {
        self.leased_until > now && !self.in_flight && self.polled_at.is_none_or(|at| now >= at + self.interval(now))
    }

    /// Returns true if the probe's reading is too old to be shown as current.
    fn is_stale(&self, now: Instant) -> bool {
        self.polled_at.is_some_and(|at| now >= at + 3 * self.interval(now))
    }
}

/// How many more requests may be in flight, under each of the three limits.
struct FreeSlots {
    total: usize,
    large_view: usize,
    timed_out: usize,
}

impl FreeSlots {
    const ALL: Self =
        Self { total: MAX_IN_FLIGHT, large_view: MAX_LARGE_VIEW_IN_FLIGHT, timed_out: MAX_TIMED_OUT_IN_FLIGHT };

    fn allow(&self, demand: &Demand, now: Instant) -> bool {
        self.total > 0 && (demand.is_urgent(now) || self.large_view > 0) && (!demand.timed_out || self.timed_out > 0)
    }

    fn occupy(&mut self, demand: &Demand, now: Instant) {
        self.total = self.total.saturating_sub(1);
        if !demand.is_urgent(now) {
            self.large_view = self.large_view.saturating_sub(1);
        }
        if demand.timed_out {
            self.timed_out = self.timed_out.saturating_sub(1);
        }
    }
}

impl Sampler {
    /// Requests that the probes be polled for the next [`LEASE_TIMEOUT`].
    pub fn request(&self, probes: &Probes) {
        let leased_until = Instant::now() + LEASE_TIMEOUT;
        let mut demands = self.demands();
        let large_view_interval = POLL_INTERVAL.mul_f64((probes.len() as f64 / MAX_SMALL_VIEW_PROBES as f64).max(1.0));
        for probe in probes {
            let new_demand = Demand {
                leased_until,
                urgent_until: None,
                large_view_interval,
                polled_at: None,
                in_flight: false,
                timed_out: false,
                interval_override: None,
            };
            let demand = demands.entry(probe.clone()).or_insert(new_demand);
            demand.leased_until = leased_until;
            match probes.len() {
                ..=MAX_SMALL_VIEW_PROBES => demand.urgent_until = Some(leased_until),
                _ => demand.large_view_interval = large_view_interval,
            }
            self.demand_added.notify_one();
        }
    }

    /// Polls the requested probes with `read_probe` forever, and publishes the readings to the region.
    pub async fn run<F>(self: Arc<Self>, region: Arc<Region>, read_probe: impl Fn(Probe) -> F)
    where
        F: Future<Output = ProbeResult> + Send + 'static,
    {
        let mut requests = JoinSet::new();
        let mut readings = Readings::new();
        let mut published_at = Instant::now();
        // After a restart of this task, earlier requests never complete. Open pages will request their probes again.
        self.demands().retain(|_, demand| demand.polled_at.is_none());
        loop {
            while let Some((probe, result)) = requests.try_join_next().and_then(propagate_panic) {
                self.record_result(&mut readings, probe, result, region.now());
            }
            let (demand_count, leased_count) = self.forget_stale(&mut readings);
            for probe in self.take_due() {
                let response = read_probe(probe.clone());
                requests.spawn(async { (probe, response.await) });
            }
            if leased_count <= MAX_SMALL_VIEW_PROBES || published_at.elapsed() >= LARGE_VIEW_PUBLISH_INTERVAL {
                region.set_readings(readings.clone());
                published_at = Instant::now();
            }
            sleep(TICK_INTERVAL).await;
            if demand_count == 0 {
                self.demand_added.notified().await;
            }
        }
    }

    fn record_result(&self, readings: &mut Readings, probe: Probe, result: ProbeResult, now: Timestamp) {
        let ProbeResult { sample, timed_out } = result;
        if let Some(demand) = self.demands().get_mut(&probe) {
            let previous = readings.get(&probe);
            let sample = sample.with_previous(previous);
            let sample = if let Probe::Host(_) = probe { sample.with_history(previous, now) } else { sample };
            demand.in_flight = false;
            demand.timed_out = timed_out;
            demand.interval_override = match sample {
                Sample::Scores(_) => Some(SLOW_POLL_INTERVAL),
                _ => sample.is_provisional().then_some(RETRY_INTERVAL),
            };
            readings.insert(probe, sample);
        }
    }

    /// Drops stale readings and expired demands. A fresh reading is kept after its lease ends, so that occasional API
    /// requests can reuse it. Returns the number of remaining demands, and how many of them are still leased.
    fn forget_stale(&self, readings: &mut Readings) -> (usize, usize) {
        let now = Instant::now();
        let mut demands = self.demands();
        demands.retain(|probe, demand| {
            if demand.is_stale(now) && readings.contains_key(probe) {
                readings.remove(probe);
            }
            demand.leased_until > now || demand.in_flight || readings.contains_key(probe)
        });
        (demands.len(), demands.values().filter(|demand| demand.leased_until > now).count())
    }

    /// Picks the probes to poll now and marks them as in flight. Small views go first, then the longest waiting.
    fn take_due(&self) -> Vec<Probe> {
        let now = Instant::now();
        let mut demands = self.demands();
        let mut slots = FreeSlots::ALL;
        for demand in demands.values().filter(|demand| demand.in_flight) {
            slots.occupy(demand, now);
        }
        let due = demands.iter_mut().filter(|(_, demand)| demand.is_due(now));
        let due = due.sorted_unstable_by_key(|(probe, demand)| (!demand.is_urgent(now), demand.polled_at, *probe));
        let mut probes = Vec::new();
        for (probe, demand) in due {
            if probes.len() == MAX_REQUESTS_PER_TICK {
                break;
            }
            if slots.allow(demand, now) {
                slots.occupy(demand, now);
                demand.in_flight = true;
                demand.polled_at = Some(now);
                probes.push(probe.clone());
            }
        }
        probes
    }

    fn demands(&self) -> MutexGuard<'_, HashMap<Probe, Demand>> {
        self.demands.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
