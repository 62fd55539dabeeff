//! One connection to a history's SQLite database: its schema, and the queries that read it.

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_engine::history::event::{Event, Interruption};
use plimsoll_engine::history::moment::Moment;
use plimsoll_engine::history::reader::{EventFilter, EventId};
use plimsoll_shared::domain::{TimelinePoint, TimelineValues};
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::time::{Period, Timestamp};
use rusqlite::types::Value;
use rusqlite::{Connection, OpenFlags, OptionalExtension, Row, params_from_iter};

use super::error::{Result, StoreError};
use super::frames::{self, Frame};

/// Each entry takes the schema to the next format. Add to this list, and never edit an entry that was released.
pub const MIGRATIONS: &[&str] = &[include_str!("schema-1.sql")];

/// How long to wait for another process that has the database locked.
const BUSY_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, Debug)]
pub struct Database(Arc<Mutex<Connection>>);

impl Database {
    /// Opens a file that exists.
    pub fn open(path: &Path) -> Result<Self> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(path, flags)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        // The operating system caches the file too, so a small cache will do. The size is in KiB.
        connection.execute_batch("PRAGMA cache_size = -256; PRAGMA temp_store = MEMORY")?;
        Ok(Self(Arc::new(connection.into())))
    }

    pub fn in_memory() -> Result<Self> {
        let database = Self(Arc::new(Connection::open_in_memory()?.into()));
        database.migrate(MIGRATIONS)?;
        Ok(database)
    }

    pub fn lock(&self) -> MutexGuard<'_, Connection> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Zero for a file that has no schema yet.
    pub fn format(&self) -> Result<usize> {
        Ok(self.lock().pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))? as usize)
    }

    /// Brings the schema up to date, in one transaction, and prepares the connection for writing.
    pub fn migrate(&self, migrations: &[&str]) -> Result<()> {
        let format = self.format()?;
        let missing = migrations.get(format..).ok_or(StoreError::NewerFormat(format))?;
        let mut connection = self.lock();
        if format == 0 {
            connection.pragma_update(None, "auto_vacuum", "INCREMENTAL")?;
        }
        // With a write-ahead log, a commit survives the process without waiting for the disk, and readers never wait.
        connection.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
             PRAGMA wal_autocheckpoint = 128; PRAGMA journal_size_limit = 524288; PRAGMA secure_delete = FAST",
        )?;
        if !missing.is_empty() {
            let transaction = connection.transaction()?;
            missing.iter().try_for_each(|migration| transaction.execute_batch(migration))?;
            transaction.pragma_update(None, "user_version", migrations.len() as u32)?;
            transaction.commit()?;
        }
        Ok(())
    }

    /// Reads every page, and fails if the file's structure is damaged.
    pub fn check(&self) -> Result<()> {
        let verdict: String = self.lock().query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
        if verdict == "ok" { Ok(()) } else { Err(StoreError::Damaged(verdict.replace('\n', " "))) }
    }

    pub fn identity(&self) -> Result<Vec<String>> {
        if self.format()? == 0 {
            return Ok(Vec::new());
        }
        self.rows("SELECT id FROM identity", [], |row| row.get(0))
    }

    pub fn periods(&self) -> Result<Vec<Period>> {
        let period = |row: &Row| Ok(Period { from: Timestamp(row.get(0)?), to: Timestamp(row.get(1)?) });
        self.rows("SELECT start, end FROM periods ORDER BY start", [], period)
    }

    /// The last time that was recorded, and why recording stopped then, if it has.
    pub fn last_recorded(&self) -> Result<Option<(Timestamp, Interruption)>> {
        let sql = "SELECT end, ended_by FROM periods ORDER BY start DESC LIMIT 1";
        let last =
            self.lock().query_row(sql, [], |row| Ok((row.get(0)?, row.get::<_, Option<String>>(1)?))).optional()?;
        let Some((end, ended_by)) = last else { return Ok(None) };
        let cause = ended_by.map_or(Ok(Interruption::NotRunning), |json| serde_json::from_str(&json))?;
        Ok(Some((Timestamp(end), cause)))
    }

    pub fn points(&self, Period { from, to }: Period) -> Result<Vec<TimelinePoint>> {
        let sql = "SELECT at, imbalance, covered, expected FROM points
                   WHERE at BETWEEN coalesce((SELECT max(at) FROM points WHERE at <= ?1), ?1) AND ?2 ORDER BY at";
        self.rows(sql, [from.0, to.0], |row| {
            let values = |imbalance| -> rusqlite::Result<_> {
                let [covered, expected] = [row.get::<_, u32>(2)?, row.get(3)?].map(|count| count as usize);
                Ok(TimelineValues { imbalance, covered, expected })
            };
            Ok(TimelinePoint {
                at: Timestamp(row.get(0)?),
                level: row.get::<_, Option<_>>(1)?.map(values).transpose()?,
            })
        })
    }

    pub fn events(&self, filter: &EventFilter, is_wanted: &dyn Fn(&Event) -> bool) -> Result<Vec<(EventId, Event)>> {
        let (condition, values) = condition(filter);
        let sql = format!(
            "SELECT id, at, is_exact, namespace, job, node, detail FROM events WHERE {condition} ORDER BY id DESC"
        );
        let connection = self.lock();
        let mut statement = connection.prepare_cached(&sql)?;
        let rows = statement.query_and_then(params_from_iter(values), |row| -> Result<_> {
            let job = Option::zip(row.get::<_, Option<String>>(3)?, row.get::<_, Option<String>>(4)?);
            let event = Event {
                at: Timestamp(row.get(1)?),
                is_exact: row.get(2)?,
                job: job.map(|(namespace, job)| JobKey::new(&namespace, &job)),
                node: row.get(5)?,
                detail: serde_json::from_str(&row.get::<_, String>(6)?)?,
            };
            Ok((row.get(0)?, event))
        })?;
        rows.filter_ok(|(_, event)| is_wanted(event)).take(filter.limit).collect()
    }

    /// Rebuilds the state at a time. `None` if no full state is that old.
    pub fn moment(&self, at: Timestamp, live: &Analysis) -> Result<Option<Moment>> {
        let sql = "SELECT at, is_full, crc32, data FROM frames
                   WHERE id >= (SELECT id FROM frames WHERE is_full AND at <= ?1 ORDER BY at DESC, id DESC LIMIT 1)
                   ORDER BY id";
        let frame = |row: &Row| {
            Ok(Frame { at: Timestamp(row.get(0)?), is_full: row.get(1)?, crc32: row.get(2)?, data: row.get(3)? })
        };
        let frames: Vec<_> = {
            let connection = self.lock();
            let mut statement = connection.prepare_cached(sql)?;
            let frames = statement.query_map([at.0], frame)?;
            frames.take_while(|frame| !frame.as_ref().is_ok_and(|frame| frame.at > at)).try_collect()?
        };
        (!frames.is_empty()).then(|| frames::rebuild(&frames, at, live)).transpose()
    }

    fn rows<T>(
        &self,
        sql: &str,
        parameters: impl rusqlite::Params,
        convert: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        Ok(self.lock().prepare_cached(sql)?.query_map(parameters, convert)?.try_collect()?)
    }
}

/// The `WHERE` clause of a filter, with its parameters.
fn condition(filter: &EventFilter) -> (String, Vec<Value>) {
    let EventFilter { period, kinds, namespace, jobs, node, before, .. } = filter;
    // Time never goes back from one event to the next. So a period is a range of IDs, and any index gives their order.
    let first = "id >= (SELECT id FROM events WHERE at >= ? ORDER BY at, id LIMIT 1)";
    let last = "id <= min(?, (SELECT id FROM events WHERE at <= ? ORDER BY at DESC, id DESC LIMIT 1))";
    let mut clauses = vec![first.to_owned(), last.to_owned()];
    let last_id = before.map_or(EventId::MAX, |before| before.saturating_sub(1));
    let mut values = [period.from.0, last_id, period.to.0].map(Value::from).to_vec();
    let kinds = kinds.iter().map(|kind| kind.into_str().to_owned()).collect_vec();
    let lists = [("kind", &kinds[..]), ("namespace", namespace.as_slice()), ("job", jobs), ("node", node.as_slice())];
    for (column, allowed) in lists.into_iter().filter(|(column, allowed)| *column == "kind" || !allowed.is_empty()) {
        clauses.push(format!("{column} IN ({})", allowed.iter().map(|_| '?').join(", ")));
        values.extend(allowed.iter().cloned().map(Value::from));
    }
    (clauses.join(" AND "), values)
}
