//! Polls resource usage and placement scores for as long as an open page needs them. Each region has one sampler with
//! fixed rate limits, so its load on Nomad does not grow with the number of viewers or nodes.

#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use itertools::Itertools;
use plimsoll_cluster::usage::readings::{Probe, Probes, Readings, Sample};
use plimsoll_nomad::Outcome;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use crate::region::Region;
use crate::tasks::propagate_panic;

/// How often an open page must request its probes again to keep them polled.
pub const RENEWAL: Duration = Duration::from_secs(4);
const LEASE: Duration = Duration::from_secs(10);

const TICK: Duration = Duration::from_millis(100);
/// With ten ticks per second, this allows at most 100 requests per second.
const PER_TICK: usize = 10;
/// Nomad allows 100 connections from one IP address, and the mirror needs up to 25 of them.
const AT_ONCE: usize = 48;
/// The share of [`MAX_IN_FLIGHT`] that large views may use. The rest stays free for small views, such as a node's page,
/// even if many Nomad clients hang at once.
const LARGE_AT_ONCE: usize = 32;
/// The share of [`MAX_IN_FLIGHT`] that may go to Nomad clients whose last request timed out.
const HUNG_AT_ONCE: usize = 4;

const PERIOD: Duration = Duration::from_secs(5);
/// The interval for a Nomad client that has timed out, and for placement scores, which do not change.
const LONG_PERIOD: Duration = Duration::from_secs(30);
/// How soon an empty sample is retried. Nomad clients measure once a second, so a new task has data by then.
const SECOND_LOOK: Duration = Duration::from_secs(2);
/// A view with more probes than this is a large view. It is polled less often, and after the small views.
const FEW: usize = 250;
/// Large views are recomputed each time that the readings are published, so that happens less often for them.
const SLOW_PUBLISHING: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Sampler {
    wishes: Mutex<HashMap<Probe, Wish>>,
    wished: Notify,
}

struct Wish {
    until: Instant,
    /// A small view needs the probe until this time.
    urgent_until: Option<Instant>,
    /// The polling interval of the last large view that requested the probe.
    slow_period: Duration,
    asked_at: Option<Instant>,
    in_flight: bool,
    hung: bool,
    /// Replaces the normal interval, depending on the last result.
    own_period: Option<Duration>,
}

impl Wish {
    fn is_urgent(&self, now: Instant) -> bool {
        self.urgent_until > Some(now)
    }

    fn period(&self, now: Instant) -> Duration {
        let usual = if self.is_urgent(now) { PERIOD } else { self.slow_period };
        if self.hung { usual.max(LONG_PERIOD) } else { self.own_period.unwrap_or(usual) }
    }

    fn is_due(&self, now: Instant) -> bool {
        self.until > now && !self.in_flight && self.asked_at.is_none_or(|at| now >= at + self.period(now))
    }

    /// Returns true if the probe's reading is too old to be shown as current.
    fn is_stale(&self, now: Instant) -> bool {
        self.asked_at.is_some_and(|at| now >= at + 3 * self.period(now))
    }
}

impl Sampler {
    /// Requests that the probes be polled for the next [`LEASE_TIMEOUT`].
    pub fn want(&self, probes: &Probes) {
        let (until, mut wishes) = (Instant::now() + LEASE, self.wishes());
        let slow_period = PERIOD.mul_f64((probes.len() as f64 / FEW as f64).max(1.0));
        for probe in probes {
            let fresh = Wish {
                until,
                urgent_until: None,
                slow_period,
                asked_at: None,
                in_flight: false,
                hung: false,
                own_period: None,
            };
            let wish = wishes.entry(probe.clone()).or_insert(fresh);
            wish.until = until;
            match probes.len() {
                ..=FEW => wish.urgent_until = Some(until),
                _ => wish.slow_period = slow_period,
            }
            self.wished.notify_one();
        }
    }

    pub async fn run<F>(self: Arc<Self>, region: Arc<Region>, ask: impl Fn(Probe) -> F)
    where
        F: Future<Output = Outcome> + Send + 'static,
    {
        let (mut asking, mut readings, mut published_at) = (JoinSet::new(), Readings::new(), Instant::now());
        // After a restart of this task, earlier requests never complete. Open pages will request their probes again.
        self.wishes().retain(|_, wish| wish.asked_at.is_none());
        loop {
            while let Some((probe, outcome)) = asking.try_join_next().and_then(propagate_panic) {
                self.note(&mut readings, probe, outcome);
            }
            let (kept, wanted) = self.forget_stale(&mut readings);
            for probe in self.take_due() {
                let answer = ask(probe.clone());
                asking.spawn(async { (probe, answer.await) });
            }
            if wanted <= FEW || published_at.elapsed() >= SLOW_PUBLISHING {
                region.set_readings(readings.clone());
                published_at = Instant::now();
            }
            sleep(TICK).await;
            if kept == 0 {
                self.wished.notified().await;
            }
        }
    }

    fn note(&self, readings: &mut Readings, probe: Probe, Outcome { sample, hung }: Outcome) {
        if let Some(wish) = self.wishes().get_mut(&probe) {
            let sample = sample.after(readings.get(&probe));
            (wish.in_flight, wish.hung) = (false, hung);
            wish.own_period = match sample {
                Sample::Scores(_) => Some(LONG_PERIOD),
                _ => sample.is_provisional().then_some(SECOND_LOOK),
            };
            readings.insert(probe, sample);
        }
    }

    /// Drops stale readings and expired demands. A fresh reading is kept after its lease ends, so that occasional API
    /// requests can reuse it. Returns the number of remaining demands, and how many of them are still leased.
    fn forget_stale(&self, readings: &mut Readings) -> (usize, usize) {
        let (now, mut wishes) = (Instant::now(), self.wishes());
        wishes.retain(|probe, wish| {
            if wish.is_stale(now) && readings.contains_key(probe) {
                readings.remove(probe);
            }
            wish.until > now || wish.in_flight || readings.contains_key(probe)
        });
        (wishes.len(), wishes.values().filter(|wish| wish.until > now).count())
    }

    /// Picks the probes to poll now and marks them as in flight. Small views go first, then the longest waiting.
    fn take_due(&self) -> Vec<Probe> {
        let (now, mut wishes) = (Instant::now(), self.wishes());
        let needs = |wish: &Wish| [true, !wish.is_urgent(now), wish.hung].map(usize::from);
        let mut slots = [AT_ONCE, LARGE_AT_ONCE, HUNG_AT_ONCE];
        let mut occupy = |wish: &Wish| {
            let fits = slots.iter().zip(needs(wish)).all(|(free, needed)| *free >= needed);
            if fits || wish.in_flight {
                slots.iter_mut().zip(needs(wish)).for_each(|(free, needed)| *free = free.saturating_sub(needed));
            }
            fits
        };
        wishes.values().filter(|wish| wish.in_flight).for_each(|wish| _ = occupy(wish));
        let due = wishes.iter_mut().filter(|(_, wish)| wish.is_due(now));
        let turns = due.sorted_unstable_by_key(|(probe, wish)| (!wish.is_urgent(now), wish.asked_at, *probe));
        let taken = turns.filter(|(_, wish)| occupy(wish)).take(PER_TICK).map(|(probe, wish)| {
            (wish.in_flight, wish.asked_at) = (true, Some(now));
            probe.clone()
        });
        taken.collect()
    }

    fn wishes(&self) -> MutexGuard<'_, HashMap<Probe, Wish>> {
        self.wishes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
