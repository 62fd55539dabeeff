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
        let usual = if self.is_urgent(now) { POLL_INTERVAL } else { self.large_view_interval };
        if self.timed_out { usual.max(SLOW_POLL_INTERVAL) } else { self.interval_override.unwrap_or(usual) }
    }

    fn is_due(&self, now: Instant) -> bool {
        self.leased_until > now && !self.in_flight && self.polled_at.is_none_or(|at| now >= at + self.interval(now))
    }

    /// Returns true if the probe's reading is too old to be shown as current.
    fn is_stale(&self, now: Instant) -> bool {
        self.polled_at.is_some_and(|at| now >= at + 3 * self.interval(now))
    }
}

impl Sampler {
    /// Requests that the probes be polled for the next [`LEASE_TIMEOUT`].
    pub fn request(&self, probes: &Probes) {
        let leased_until = Instant::now() + LEASE_TIMEOUT;
        let mut wishes = self.demands();
        let large_view_interval = POLL_INTERVAL.mul_f64((probes.len() as f64 / MAX_SMALL_VIEW_PROBES as f64).max(1.0));
        for probe in probes {
            let fresh = Demand {
                leased_until,
                urgent_until: None,
                large_view_interval,
                polled_at: None,
                in_flight: false,
                timed_out: false,
                interval_override: None,
            };
            let wish = wishes.entry(probe.clone()).or_insert(fresh);
            wish.leased_until = leased_until;
            match probes.len() {
                ..=MAX_SMALL_VIEW_PROBES => wish.urgent_until = Some(leased_until),
                _ => wish.large_view_interval = large_view_interval,
            }
            self.demand_added.notify_one();
        }
    }

    pub async fn run<F>(self: Arc<Self>, region: Arc<Region>, ask: impl Fn(Probe) -> F)
    where
        F: Future<Output = ProbeResult> + Send + 'static,
    {
        let mut asking = JoinSet::new();
        let mut readings = Readings::new();
        let mut published_at = Instant::now();
        // After a restart of this task, earlier requests never complete. Open pages will request their probes again.
        self.demands().retain(|_, wish| wish.polled_at.is_none());
        loop {
            while let Some((probe, outcome)) = asking.try_join_next().and_then(propagate_panic) {
                self.record_result(&mut readings, probe, outcome);
            }
            let (kept, wanted) = self.forget_stale(&mut readings);
            for probe in self.take_due() {
                let answer = ask(probe.clone());
                asking.spawn(async { (probe, answer.await) });
            }
            if wanted <= MAX_SMALL_VIEW_PROBES || published_at.elapsed() >= LARGE_VIEW_PUBLISH_INTERVAL {
                region.set_readings(readings.clone());
                published_at = Instant::now();
            }
            sleep(TICK_INTERVAL).await;
            if kept == 0 {
                self.demand_added.notified().await;
            }
        }
    }

    fn record_result(&self, readings: &mut Readings, probe: Probe, ProbeResult { sample, timed_out }: ProbeResult) {
        if let Some(wish) = self.demands().get_mut(&probe) {
            let sample = sample.with_previous(readings.get(&probe));
            wish.in_flight = false;
            wish.timed_out = timed_out;
            wish.interval_override = match sample {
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
        let mut wishes = self.demands();
        wishes.retain(|probe, wish| {
            if wish.is_stale(now) && readings.contains_key(probe) {
                readings.remove(probe);
            }
            wish.leased_until > now || wish.in_flight || readings.contains_key(probe)
        });
        (wishes.len(), wishes.values().filter(|wish| wish.leased_until > now).count())
    }

    /// Picks the probes to poll now and marks them as in flight. Small views go first, then the longest waiting.
    fn take_due(&self) -> Vec<Probe> {
        let now = Instant::now();
        let mut wishes = self.demands();
        let needs = |wish: &Demand| [true, !wish.is_urgent(now), wish.timed_out].map(usize::from);
        let mut slots = [MAX_IN_FLIGHT, MAX_LARGE_VIEW_IN_FLIGHT, MAX_TIMED_OUT_IN_FLIGHT];
        let mut occupy = |wish: &Demand| {
            let fits = slots.iter().zip(needs(wish)).all(|(free, needed)| *free >= needed);
            if fits || wish.in_flight {
                slots.iter_mut().zip(needs(wish)).for_each(|(free, needed)| *free = free.saturating_sub(needed));
            }
            fits
        };
        wishes.values().filter(|wish| wish.in_flight).for_each(|wish| _ = occupy(wish));
        let due = wishes.iter_mut().filter(|(_, wish)| wish.is_due(now));
        let turns = due.sorted_unstable_by_key(|(probe, wish)| (!wish.is_urgent(now), wish.polled_at, *probe));
        let taken = turns.filter(|(_, wish)| occupy(wish)).take(MAX_REQUESTS_PER_TICK).map(|(probe, wish)| {
            wish.in_flight = true;
            wish.polled_at = Some(now);
            probe.clone()
        });
        taken.collect()
    }

    fn demands(&self) -> MutexGuard<'_, HashMap<Probe, Demand>> {
        self.demands.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
