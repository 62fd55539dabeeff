//! Answers pages from a history's database.

use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use plimsoll_cluster::analysis::Analysis;
use plimsoll_engine::history::event::Event;
use plimsoll_engine::history::moment::Moment;
use plimsoll_engine::history::reader::{EventFilter, EventId, HistoryReader, Unreadable};
use plimsoll_shared::domain::TimelinePoint;
use plimsoll_shared::time::{Period, Timestamp};

use super::database::Database;
use super::error::Result;
use crate::clock::Clock;

/// A rebuilt moment can be as large as the live state, so only the last is kept, and not for long.
const MAX_IDLE_MOMENT_AGE: Duration = Duration::from_secs(20);

/// No two readers have the same revision, so that a page notices when the history is replaced by another.
static LAST_REVISION: AtomicU64 = AtomicU64::new(0);

pub struct Reader {
    database: Database,
    retention: Duration,
    clock: Clock,
    revision: AtomicU64,
    is_damaged: AtomicBool,
    last_moment: Mutex<Option<CachedMoment>>,
}

struct CachedMoment {
    at: Timestamp,
    used_at: Timestamp,
    moment: Arc<Moment>,
}

impl Reader {
    pub fn new(database: Database, retention: Duration, clock: Clock) -> Arc<Self> {
        let revision = next_revision().into();
        Arc::new(Self { database, retention, clock, revision, is_damaged: false.into(), last_moment: None.into() })
    }

    pub fn database(&self) -> &Database {
        &self.database
    }

    pub fn mark_changed(&self) {
        self.revision.store(next_revision(), Ordering::Relaxed);
    }

    pub fn mark_damaged(&self) {
        self.is_damaged.store(true, Ordering::Relaxed);
    }

    /// Whether a read or a write has found the file damaged.
    pub fn is_damaged(&self) -> bool {
        self.is_damaged.load(Ordering::Relaxed)
    }

    pub fn drop_idle_moment(&self) {
        self.cached().take_if(|cached| self.clock.now().since(cached.used_at) > MAX_IDLE_MOMENT_AGE);
    }

    fn cached(&self) -> MutexGuard<'_, Option<CachedMoment>> {
        self.last_moment.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Older data stays in the file until its entire stream can be deleted, but is never shown.
    fn retained(&self, period: Period) -> Period {
        Period { from: period.from.max(self.clock.now() - self.retention), ..period }
    }

    fn report<T>(&self, result: Result<T>) -> std::result::Result<T, Unreadable> {
        result.map_err(|error| {
            tracing::error!("the history cannot be read: {error}");
            if error.is_damage() {
                self.mark_damaged();
            }
            Unreadable
        })
    }
}

fn next_revision() -> u64 {
    LAST_REVISION.fetch_add(1, Ordering::Relaxed)
}

impl HistoryReader for Reader {
    fn revision(&self) -> u64 {
        self.revision.load(Ordering::Relaxed)
    }

    fn periods(&self) -> std::result::Result<Vec<Period>, Unreadable> {
        let retained = self.retained(Period::ALL_TIME);
        Ok(self.report(self.database.periods())?.into_iter().filter_map(|period| period.overlap(retained)).collect())
    }

    fn events(
        &self,
        filter: &EventFilter,
        is_wanted: &dyn Fn(&Event) -> bool,
    ) -> std::result::Result<Vec<(EventId, Event)>, Unreadable> {
        let filter = EventFilter { period: self.retained(filter.period), ..filter.clone() };
        self.report(self.database.events(&filter, is_wanted))
    }

    fn points(&self, period: Period) -> std::result::Result<Vec<TimelinePoint>, Unreadable> {
        self.report(self.database.points(self.retained(period)))
    }

    fn moment(&self, at: Timestamp, live: &Analysis) -> std::result::Result<Arc<Moment>, Unreadable> {
        let cached = self.cached().take().filter(|cached| cached.at == at);
        let moment = match cached {
            Some(cached) => cached.moment,
            None => Arc::new(self.report(self.database.moment(at, live))?.ok_or(Unreadable)?),
        };
        *self.cached() = Some(CachedMoment { at, used_at: self.clock.now(), moment: moment.clone() });
        Ok(moment)
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader").finish_non_exhaustive()
    }
}
