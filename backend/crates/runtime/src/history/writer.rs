//! Writes moments, events and the timeline to a history, and deletes what is past its limits.

use std::time::Duration;

use plimsoll_engine::events::timeline_values;
use plimsoll_engine::history::event::{Detail, Event, Interruption};
use plimsoll_engine::history::moment::Moment;
use plimsoll_shared::domain::TimelinePoint;
use plimsoll_shared::time::{Period, Timestamp};
use rusqlite::{Connection, OptionalExtension, params};

use super::HistorySettings;
use super::database::Database;
use super::directory::{Identity, WriteLock, save_identity};
use super::error::{Result, StoreError};
use super::frames::{Frame, FrameEncoder};

/// While nothing changes, the end of the recorded time is saved this often.
pub const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(5);
/// A longer silence means that the process was suspended, so that nothing is known of that time.
const MAX_SILENCE: Duration = Duration::from_secs(60);
const PRUNE_INTERVAL: Duration = Duration::from_secs(60);
/// The timeline has at most one point in each interval of this many milliseconds.
const POINT_RESOLUTION: i64 = 10_000;
/// A full state is stored when the changes are this many times as large. That bounds the work of a rebuild.
const CHANGES_PER_FULL_STATE: u64 = 2;
/// Fewer changes than this, in bytes, are quick to apply however small the cluster is.
const MIN_CHANGES_FOR_FULL_STATE: u64 = 1 << 20;
/// Space is freed one stream at a time, so a stream takes at most this part of the retention or of the size limit.
const STREAMS_PER_LIMIT: u32 = 8;
const MAX_STREAM_AGE: Duration = Duration::from_hours(24);

/// After an error, drop the writer: its stream has moved on without the database.
pub struct Writer {
    database: Database,
    settings: HistorySettings,
    _lock: Option<WriteLock>,
    encoder: Option<FrameEncoder>,
    /// The time that is being recorded, or else when and why the last one ended.
    recording: Recording,
    batch: Batch,
    /// The timeline's last point, and whether a later one may replace it.
    last_point: Option<(TimelinePoint, bool)>,
    committed_until: Timestamp,
    pruned_at: Option<Timestamp>,
}

#[derive(Clone, Copy)]
enum Recording {
    NotYet,
    Open(Period),
    /// The cluster is known until `known_until`, and nothing that was written is later than `last`.
    Ended {
        known_until: Timestamp,
        last: Timestamp,
        cause: Interruption,
    },
}

/// What the next commit writes.
#[derive(Default)]
struct Batch {
    frames: Vec<Frame>,
    events: Vec<Event>,
    ended_periods: Vec<(Period, Interruption)>,
    /// The latest moment that differs from the one before it.
    latest: Option<(Timestamp, Moment)>,
    /// Each point, with the time of the one that it replaces.
    points: Vec<(TimelinePoint, Option<Timestamp>)>,
    identity: Option<Identity>,
}

impl Writer {
    /// `last` is when and why the history's last period ended.
    pub fn new(
        database: Database,
        lock: Option<WriteLock>,
        settings: HistorySettings,
        last: Option<(Timestamp, Interruption)>,
    ) -> Self {
        Self {
            database,
            settings,
            _lock: lock,
            encoder: None,
            recording: last.map_or(Recording::NotYet, |(at, cause)| Recording::Ended {
                known_until: at,
                last: at,
                cause,
            }),
            batch: Batch::default(),
            last_point: None,
            committed_until: Timestamp::default(),
            pruned_at: None,
        }
    }

    /// The earliest time that the next moment may have. Time in a history never goes back, even if the clock does.
    pub fn earliest_time(&self) -> Timestamp {
        match self.recording {
            Recording::NotYet => Timestamp(i64::MIN),
            Recording::Open(period) => period.to,
            Recording::Ended { last, .. } => Timestamp(last.0 + 1),
        }
    }

    /// Ends the period if the process has been suspended. Returns whether it goes on.
    pub fn continues_at(&mut self, at: Timestamp) -> bool {
        if matches!(self.recording, Recording::Open(period) if at.since(period.to) > MAX_SILENCE) {
            self.interrupt(None, Interruption::NotRunning);
        }
        matches!(self.recording, Recording::Open(_))
    }

    /// Says that nothing has changed until this time.
    pub fn extend_to(&mut self, at: Timestamp) {
        if let Recording::Open(period) = &mut self.recording {
            period.to = period.to.max(at);
        }
    }

    /// Ends the period. `known_until` takes back the time since then, in which the data may have been stale.
    pub fn interrupt(&mut self, known_until: Option<Timestamp>, cause: Interruption) {
        if let Recording::Open(Period { from, to }) = self.recording {
            self.add_point();
            let last_change = self.last_point.map_or(from, |(point, _)| point.at.max(from));
            let period = Period { from, to: known_until.map_or(to, |at| at.clamp(last_change.min(to), to)) };
            self.batch.ended_periods.push((period, cause));
            self.recording = Recording::Ended { known_until: period.to, last: to, cause };
            self.last_point = None;
        }
    }

    pub fn push(&mut self, at: Timestamp, moment: &Moment, events: Vec<Event>) -> Result<()> {
        let is_first_of_period = !matches!(self.recording, Recording::Open(_));
        if let Recording::Ended { known_until: since, cause, .. } = self.recording {
            let detail = Detail::HistoryInterrupted { since, cause };
            self.batch.events.push(Event { at, is_exact: true, job: None, node: None, detail });
        }
        let from = if let Recording::Open(period) = self.recording { period.from } else { at };
        self.recording = Recording::Open(Period { from, to: at });
        self.batch.events.extend(events);

        let encoder = match self.encoder.take() {
            Some(encoder) if !self.needs_full_state(&encoder, at) => encoder,
            previous => {
                self.batch.frames.extend(previous.map(|mut encoder| encoder.take_frame()).transpose()?.flatten());
                self.batch.identity = Some(Identity::of(moment.analysis.cluster()));
                FrameEncoder::new(at)?
            }
        };
        let encoder = self.encoder.insert(encoder);
        let sizes = encoder.sizes();
        encoder.push(at, moment, &self.settings.redaction)?;
        if is_first_of_period || encoder.sizes() != sizes {
            if self.batch.latest.as_ref().is_some_and(|(last, _)| !is_same_interval(*last, at)) {
                self.add_point();
            }
            self.batch.latest = Some((at, moment.clone()));
        }
        if is_first_of_period {
            self.add_point();
        }
        Ok(())
    }

    pub fn set_identity(&mut self, identity: Identity) {
        self.batch.identity = Some(identity);
    }

    fn needs_full_state(&self, encoder: &FrameEncoder, now: Timestamp) -> bool {
        let HistorySettings { retention, max_size, .. } = self.settings;
        let (full_size, changes_size) = encoder.sizes();
        let is_large = encoder.compressed_size >= max_size / u64::from(STREAMS_PER_LIMIT);
        changes_size >= MIN_CHANGES_FOR_FULL_STATE.max(CHANGES_PER_FULL_STATE * full_size)
            || (is_large && changes_size >= full_size / 2)
            || now.since(encoder.started_at) >= MAX_STREAM_AGE.min(retention / STREAMS_PER_LIMIT)
    }

    /// Measures the latest moment. That visits every node, so it is not done for each one.
    fn add_point(&mut self) {
        let Some((at, moment)) = self.batch.latest.take() else { return };
        let point = TimelinePoint { at, level: timeline_values(&moment.analysis) };
        if self.last_point.is_none_or(|(last, _)| last.level != point.level) {
            let replaced = self.last_point.filter(|(last, may_replace)| *may_replace && is_same_interval(last.at, at));
            self.batch.points.push((point, replaced.map(|(last, _)| last.at)));
            // The first point of a period stays, so that a change just after it is visible.
            self.last_point = Some((point, self.last_point.is_some()));
        }
    }

    /// Saves what was pushed. With nothing new, it writes only if `is_urgent` or a heartbeat is due. Returns whether it
    /// has added anything that pages list or chart.
    pub fn commit(&mut self, is_urgent: bool) -> Result<bool> {
        self.add_point();
        self.batch.frames.extend(self.encoder.as_mut().map(FrameEncoder::take_frame).transpose()?.flatten());
        let Batch { frames, events, ended_periods, points, identity, .. } = std::mem::take(&mut self.batch);
        let open = if let Recording::Open(period) = self.recording { Some(period) } else { None };
        let is_news = !events.is_empty() || !ended_periods.is_empty() || !points.is_empty();
        let is_due = open.is_some_and(|open| is_urgent || open.to.since(self.committed_until) >= HEARTBEAT_INTERVAL);
        if !is_news && !is_due && frames.is_empty() && identity.is_none() {
            return Ok(false);
        }

        let database = self.database.clone();
        let mut connection = database.lock();
        let transaction = connection.transaction()?;
        identity.iter().try_for_each(|identity| save_identity(&transaction, identity))?;
        frames.iter().try_for_each(|frame| insert_frame(&transaction, frame))?;
        events.iter().try_for_each(|event| insert_event(&transaction, event))?;
        points.iter().try_for_each(|(point, replaced)| insert_point(&transaction, point, *replaced))?;
        let periods = ended_periods.into_iter().map(|(period, cause)| (period, Some(cause)));
        for (period, ended_by) in periods.chain(open.map(|period| (period, None))) {
            let ended_by = ended_by.map(|cause| serde_json::to_string(&cause)).transpose()?;
            let mut insert = transaction.prepare_cached("INSERT OR REPLACE INTO periods VALUES (?, ?, ?)")?;
            insert.execute(params![period.from.0, period.to.0, ended_by])?;
        }
        transaction.commit()?;

        let Some(Period { to: now, .. }) = open else { return Ok(is_news) };
        self.committed_until = now;
        let is_prune_due = self.pruned_at.is_none_or(|at| now.since(at) >= PRUNE_INTERVAL);
        if is_prune_due || frames.iter().any(|frame| frame.is_full) || used_bytes(&connection)? > self.settings.max_size
        {
            self.prune(&mut connection, now)?;
        }
        Ok(is_news)
    }

    pub fn committed_until(&self) -> Timestamp {
        self.committed_until
    }

    /// Deletes the oldest streams, with their events and points, until the history is within its limits.
    fn prune(&mut self, connection: &mut Connection, now: Timestamp) -> Result<()> {
        self.pruned_at = Some(now);
        let cutoff = now - self.settings.retention;
        let mut has_deleted = false;
        while let Some((id, at)) = second_full_frame(connection)? {
            if at > cutoff && used_bytes(connection)? <= self.settings.max_size {
                break;
            }
            let transaction = connection.transaction()?;
            transaction.execute("DELETE FROM frames WHERE id < ?", [id])?;
            transaction.execute("DELETE FROM events WHERE at < ?", [at.0])?;
            transaction.execute("DELETE FROM points WHERE at < (SELECT max(at) FROM points WHERE at <= ?)", [at.0])?;
            transaction.execute("DELETE FROM periods WHERE end < ?", [at.0])?;
            transaction.execute("UPDATE periods SET start = ?1 WHERE start < ?1", [at.0])?;
            transaction.commit()?;
            if let Recording::Open(period) = &mut self.recording {
                period.from = period.from.max(at);
            }
            has_deleted = true;
        }
        if has_deleted {
            // Each step of this statement frees one page.
            connection.prepare("PRAGMA incremental_vacuum")?.query_map([], |_| Ok(()))?.try_for_each(|step| step)?;
        }
        if used_bytes(connection)? > self.settings.max_size {
            // Only the current stream is left. A new one lets the next prune delete it, unless it has just begun.
            self.encoder.take().filter(|encoder| encoder.sizes().1 > 0).ok_or(StoreError::LimitTooLow)?;
        }
        Ok(())
    }
}

fn is_same_interval(one: Timestamp, other: Timestamp) -> bool {
    one.0 / POINT_RESOLUTION == other.0 / POINT_RESOLUTION
}

fn insert_frame(connection: &Connection, Frame { at, is_full, crc32, data }: &Frame) -> Result<()> {
    let mut insert = connection.prepare_cached("INSERT INTO frames VALUES (NULL, ?, ?, ?, ?)")?;
    Ok(insert.execute(params![at.0, is_full, crc32, data]).map(drop)?)
}

fn insert_event(connection: &Connection, Event { at, is_exact, job, node, detail }: &Event) -> Result<()> {
    let mut insert = connection.prepare_cached("INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)")?;
    let (namespace, job) = job.as_ref().map(|key| (&*key.namespace, &*key.job)).unzip();
    let json = serde_json::to_string(detail)?;
    Ok(insert.execute(params![at.0, is_exact, detail.kind().into_str(), namespace, job, node, json]).map(drop)?)
}

fn insert_point(connection: &Connection, point: &TimelinePoint, replaced: Option<Timestamp>) -> Result<()> {
    if let Some(at) = replaced {
        connection.prepare_cached("DELETE FROM points WHERE at = ?")?.execute([at.0])?;
    }
    let values = point.level.map(|level| [level.imbalance, level.covered as u32, level.expected as u32]);
    let [imbalance, covered, expected] = [0, 1, 2].map(|index| values.map(|values| values[index]));
    let mut insert = connection.prepare_cached("INSERT OR REPLACE INTO points VALUES (?, ?, ?, ?)")?;
    Ok(insert.execute(params![point.at.0, imbalance, covered, expected]).map(drop)?)
}

/// The ID and the time of the full state that ends the oldest stream.
fn second_full_frame(connection: &Connection) -> Result<Option<(i64, Timestamp)>> {
    let sql = "SELECT id, at FROM frames WHERE is_full ORDER BY at, id LIMIT 1 OFFSET 1";
    Ok(connection.query_row(sql, [], |row| Ok((row.get(0)?, Timestamp(row.get(1)?)))).optional()?)
}

fn used_bytes(connection: &Connection) -> Result<u64> {
    let value = |name| connection.pragma_query_value(None, name, |row| row.get::<_, u32>(0)).map(u64::from);
    Ok((value("page_count")? - value("freelist_count")?) * value("page_size")?)
}
