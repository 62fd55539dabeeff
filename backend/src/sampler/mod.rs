//! Polls what views have looked up, for as long as they go on doing so. There is one sampler for a
//! region, so its load on Nomad has a bound that no number of viewers or nodes can raise.

#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use itertools::Itertools;
use plimsoll_shared::present::Probes;
use plimsoll_shared::readings::{Probe, Readings, Sample};
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use crate::nomad::Outcome;
use crate::region::Region;

/// How often a view that is open must say again what it wants.
pub const RENEWAL: Duration = Duration::from_secs(4);
const LEASE: Duration = Duration::from_secs(10);

const TICK: Duration = Duration::from_millis(100);
/// That makes at most 100 requests a second.
const PER_TICK: usize = 10;
const AT_ONCE: usize = 24;
/// Of those, how many may go to clients that have hung before.
const HUNG_AT_ONCE: usize = 4;

const PERIOD: Duration = Duration::from_secs(5);
/// For a client that has hung, and for scores, which do not change.
const LONG_PERIOD: Duration = Duration::from_secs(30);
/// A view with more probes than this is polled more slowly, and after the smaller ones.
const FEW: usize = 250;
/// Every revision of the readings has large views made again.
const SLOW_PUBLISHING: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Sampler {
    wishes: Mutex<HashMap<Probe, Wish>>,
    wished: Notify,
}

struct Wish {
    until: Instant,
    /// Until then a small view wants it.
    urgent_until: Option<Instant>,
    /// That of the latest large view to want it.
    slow_period: Duration,
    asked_at: Option<Instant>,
    in_flight: bool,
    hung: bool,
    lasting: bool,
}

impl Wish {
    fn is_urgent(&self, now: Instant) -> bool {
        self.urgent_until > Some(now)
    }

    fn period(&self, now: Instant) -> Duration {
        let usual = if self.is_urgent(now) { PERIOD } else { self.slow_period };
        if self.hung || self.lasting { usual.max(LONG_PERIOD) } else { usual }
    }

    fn is_due(&self, now: Instant) -> bool {
        !self.in_flight && self.asked_at.is_none_or(|at| now >= at + self.period(now))
    }

    /// More is wanted than can be polled, and its reading has waited too long to pass for current.
    fn is_stale(&self, now: Instant) -> bool {
        self.asked_at.is_some_and(|at| now >= at + 3 * self.period(now))
    }
}

impl Sampler {
    /// Has each polled until its lease runs out.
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
                lasting: false,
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
        loop {
            while let Some(Ok((probe, outcome))) = asking.try_join_next() {
                self.note(&mut readings, probe, outcome);
            }
            let wanted = self.forget_lapsed(&mut readings);
            for probe in self.take_due(AT_ONCE.saturating_sub(asking.len()).min(PER_TICK)) {
                let answer = ask(probe.clone());
                asking.spawn(async { (probe, answer.await) });
            }
            if wanted <= FEW || published_at.elapsed() >= SLOW_PUBLISHING {
                region.set_readings(readings.clone());
                published_at = Instant::now();
            }
            sleep(TICK).await;
            if wanted == 0 {
                self.wished.notified().await;
            }
        }
    }

    fn note(&self, readings: &mut Readings, probe: Probe, Outcome { sample, hung }: Outcome) {
        if let Some(wish) = self.wishes().get_mut(&probe) {
            (wish.in_flight, wish.hung, wish.lasting) = (false, hung, matches!(sample, Sample::Scores(_)));
            let sample = sample.after(readings.get(&probe));
            readings.insert(probe, sample);
        }
    }

    /// Gives how many are still wanted.
    fn forget_lapsed(&self, readings: &mut Readings) -> usize {
        let (now, mut wishes) = (Instant::now(), self.wishes());
        wishes.retain(|probe, wish| {
            let stays = wish.until > now || wish.in_flight;
            if (!stays || wish.is_stale(now)) && readings.contains_key(probe) {
                readings.remove(probe);
            }
            stays
        });
        wishes.len()
    }

    /// Those of small views first, and among them the one that has waited longest.
    fn take_due(&self, most: usize) -> Vec<Probe> {
        let (now, mut wishes) = (Instant::now(), self.wishes());
        let hanging = wishes.values().filter(|wish| wish.in_flight && wish.hung).count();
        let (hung, sound): (Vec<_>, Vec<_>) =
            wishes.iter_mut().filter(|(_, wish)| wish.is_due(now)).partition(|(_, wish)| wish.hung);
        let turn = |(probe, wish): &(&Probe, &mut Wish)| (!wish.is_urgent(now), wish.asked_at, (*probe).clone());
        let hung = hung.into_iter().k_smallest_by_key(HUNG_AT_ONCE.saturating_sub(hanging), turn);
        let taken = sound.into_iter().chain(hung).k_smallest_by_key(most, turn).map(|(probe, wish)| {
            (wish.in_flight, wish.asked_at) = (true, Some(now));
            probe.clone()
        });
        taken.collect()
    }

    fn wishes(&self) -> MutexGuard<'_, HashMap<Probe, Wish>> {
        self.wishes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
