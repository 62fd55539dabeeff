//! The background task that records each state that a region publishes. Whatever happens to the store, it goes on
//! finding events, and the region goes on without it.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::model::Cluster;
use plimsoll_engine::events::EventDetector;
use plimsoll_engine::history::event::Interruption;
use plimsoll_engine::history::moment::Moment;
use plimsoll_engine::history::reader::HistoryProblem;
use plimsoll_engine::plan::MoveLimits;
use plimsoll_engine::state::RegionState;
use plimsoll_shared::domain::SyncStatus;
use plimsoll_shared::time::{Period, Timestamp};
use tokio::time::timeout;

use super::database::Database;
use super::directory::{Directory, HistoryFile, Identity};
use super::error::{Result, StoreError};
use super::reader::Reader;
use super::writer::{HEARTBEAT_INTERVAL, Writer};
use super::{HistorySettings, Location};
use crate::region::Region;
use crate::tasks::blocking;

/// At most this much is lost if the process is killed.
const COMMIT_INTERVAL: Duration = Duration::from_secs(1);
/// Revisions may arrive as fast as they are recorded, and must still be saved.
const MAX_REVISIONS_PER_COMMIT: usize = 256;
/// The pause before the file is opened again doubles with each failure, because a try can cost a full state.
const MAX_RETRY_INTERVAL: Duration = Duration::from_mins(5);
/// A clock that has been set back by less than this is waited out.
const MAX_CLOCK_STEP: Duration = Duration::from_mins(5);
const SET_ASIDE_NOTICE_DURATION: Duration = Duration::from_hours(24);
const FORGET_INTERVAL: Duration = Duration::from_mins(10);

pub struct Recorder {
    region: Arc<Region>,
    settings: HistorySettings,
    limits: MoveLimits,
    directory: Option<Directory>,
    /// The cluster that is being recorded, and the IDs of its servers when it was last recognised.
    identity: Option<(Identity, BTreeSet<String>)>,
    detector: EventDetector,
    /// Whether the detector has seen every state since its last one.
    is_continuous: bool,
    /// The history that pages read, with its file unless it is in memory.
    reader: Option<(Arc<Reader>, Option<PathBuf>)>,
    /// `None` while another process records into the file, or after a failure.
    writer: Option<Writer>,
    problem: Option<HistoryProblem>,
    set_aside_at: Option<Timestamp>,
    /// When to open the file again, and the pause that led to that time.
    retry: Option<(Timestamp, Duration)>,
    forgot_at: Timestamp,
}

impl Recorder {
    pub fn new(region: Arc<Region>, settings: HistorySettings, limits: MoveLimits) -> Self {
        region.keep_revisions();
        let directory =
            if let Location::Disk(Some(path)) = &settings.location { Some(Directory::new(path)) } else { None };
        Self {
            detector: EventDetector::new(None, limits.clone()),
            forgot_at: region.now(),
            region,
            settings,
            limits,
            directory,
            identity: None,
            is_continuous: false,
            reader: None,
            writer: None,
            problem: None,
            set_aside_at: None,
            retry: None,
        }
    }

    pub async fn run(mut self) {
        let region = self.region.clone();
        let mut is_urgent = false;
        loop {
            blocking(|| self.record_published(is_urgent));
            is_urgent = timeout(COMMIT_INTERVAL, region.history_wanted()).await.is_ok();
        }
    }

    /// Records every state that the region has published since the last call, and the present.
    pub fn record_published(&mut self, is_urgent: bool) {
        let mut count = 0;
        let mut present = loop {
            let (state, is_present) = self.region.next_revision();
            self.record(state.clone());
            count += 1;
            if is_present {
                break state;
            } else if count % MAX_REVISIONS_PER_COMMIT == 0 {
                self.commit(false, state.now);
            }
        };
        let is_damaged = self.reader.as_ref().is_some_and(|(reader, _)| reader.is_damaged());
        let is_retry_due = self.retry.map_or(is_damaged, |(at, _)| present.now >= at);
        if let Some(analysis) = present.analysis.clone().filter(|_| is_retry_due && present.sync_status.is_current()) {
            let failure = self.problem.map(|_| Interruption::WriteFailed);
            if self.open(&mut present, analysis.cluster(), failure) {
                // These events have been handed on already, when they were first found.
                self.detect_and_write(present.clone(), &analysis, false);
            }
        }
        self.commit(is_urgent, present.now);
        if present.now.since(self.forgot_at) >= FORGET_INTERVAL.min(self.settings.retention) {
            self.forgot_at = present.now;
            self.region.edit_revisions(|state| state.evidence.forget_before(present.now - self.settings.retention));
        }
    }

    /// Records one state, at its `now`. It is saved by the next [`Self::commit`].
    fn record(&mut self, mut state: RegionState) {
        let Some(analysis) = state.analysis.clone().filter(|_| state.sync_status.is_current()) else {
            let since = if let SyncStatus::Unreachable { since, .. } = state.sync_status { since } else { None };
            self.writer.iter_mut().for_each(|writer| writer.interrupt(since, Interruption::NomadUnreachable));
            self.is_continuous = false;
            return;
        };
        self.recognise(&mut state, analysis.cluster());
        self.detect_and_write(state, &analysis, true);
    }

    /// Records a state of a simulated past, in which nothing happened between one state and the next.
    pub fn record_simulated(&mut self, mut state: RegionState) {
        self.writer.iter_mut().for_each(|writer| writer.extend_to(state.now));
        let Some(analysis) = state.analysis.clone() else { return };
        self.recognise(&mut state, analysis.cluster());
        self.detect_and_write(state, &analysis, false);
    }

    /// Joins a simulated past, which ended in `last`, to the region's present.
    pub fn continue_from_simulated(&mut self, last: &RegionState) {
        self.region.edit_revisions(|state| state.restore(&last.gap_history, &last.evidence));
        self.writer.iter_mut().for_each(|writer| writer.extend_to(self.region.now()));
        self.record_published(true);
    }

    /// Changes to another history if this is another cluster, as when a name now points elsewhere.
    fn recognise(&mut self, state: &mut RegionState, cluster: &Cluster) {
        let server_ids = &cluster.region_info.server_ids;
        if self.identity.as_ref().is_some_and(|(_, known)| known == server_ids) {
            return;
        }
        let identity = Identity::of(cluster);
        match self.identity.replace((identity.clone(), server_ids.clone())) {
            Some((known, _)) if known.matches(cluster) => {
                return self.writer.iter_mut().for_each(|writer| writer.set_identity(identity.clone()));
            }
            Some(_) => {
                tracing::warn!(
                    region = state.region,
                    "Nomad is another cluster than before, with a history of its own"
                );
                self.writer.iter_mut().for_each(|writer| writer.interrupt(None, Interruption::NomadUnreachable));
                self.commit(false, state.now);
                self.edit_revisions(state, RegionState::forget_other_cluster);
            }
            None => {}
        }
        self.reader = None;
        self.writer = None;
        self.detector = EventDetector::new(None, self.limits.clone());
        self.is_continuous = false;
        self.open(state, cluster, None);
    }

    fn detect_and_write(&mut self, mut state: RegionState, analysis: &Analysis, hands_on_events: bool) {
        if let Some(writer) = &mut self.writer {
            state.now = state.now.max(writer.earliest_time());
            self.is_continuous &= writer.continues_at(state.now);
        }
        let (moment, events) = self.detector.advance(&state, analysis, self.is_continuous);
        self.is_continuous = true;
        events.iter().filter(|_| hands_on_events).for_each(|event| (self.settings.on_event)(&state.region, event));
        if let Some(Err(error)) = self.writer.as_mut().map(|writer| writer.push(state.now, moment, events)) {
            self.writer = None;
            self.fail(&error, state.now);
        }
    }

    pub fn commit(&mut self, is_urgent: bool, now: Timestamp) {
        let committed = self.writer.as_mut().map(|writer| Ok((writer.commit(is_urgent)?, writer.committed_until())));
        let (is_changed, recorded_until) = match committed {
            Some(Ok(committed)) => {
                let is_where_it_belongs = self.file().is_some() || self.settings.location == Location::Memory;
                if is_where_it_belongs {
                    self.retry = None;
                    if self.problem.take().is_some() {
                        tracing::info!("the history is being saved again");
                    }
                }
                committed
            }
            Some(Err(error)) => {
                self.writer = None;
                self.fail(&error, now);
                (true, Timestamp::default())
            }
            // Another process may be recording.
            None => {
                let last = self.reader.as_ref().and_then(|(reader, _)| reader.database().last_recorded().ok()?);
                let until = last.map(|(at, _)| at).unwrap_or_default();
                (until != self.region.recorded_until(), until)
            }
        };
        let reader = self.reader.as_ref().map(|(reader, _)| reader.clone());
        if let Some(reader) = &reader {
            reader.drop_idle_moment();
            if is_changed {
                reader.mark_changed();
            }
        }
        let was_set_aside = self.set_aside_at.is_some_and(|at| now.since(at) < SET_ASIDE_NOTICE_DURATION);
        let problem = self.problem.or(was_set_aside.then_some(HistoryProblem::SetAside));
        self.region.set_history(reader.map(|reader| reader as _), problem, recorded_until);
    }

    /// Opens the cluster's history, or one in memory if there is no other. Returns whether there is a new writer.
    /// `failure` is why the last period has ended, if this process knows better than the file.
    fn open(&mut self, state: &mut RegionState, cluster: &Cluster, failure: Option<Interruption>) -> bool {
        if self.settings.location != Location::Memory {
            match self.open_file(state, cluster, failure) {
                Ok(has_writer) => return has_writer,
                Err(error) => self.fail(&error, state.now),
            }
        }
        if self.reader.is_some() && (self.writer.is_some() || self.file().is_some()) {
            return false;
        }
        let Ok(database) = Database::in_memory() else { return false };
        let max_size = self.settings.max_size.min(HistorySettings::MAX_SIZE_IN_MEMORY);
        self.writer =
            Some(Writer::new(database.clone(), None, HistorySettings { max_size, ..self.settings.clone() }, None));
        self.reader = Some((Reader::new(database, self.settings.retention, self.region.clock()), None));
        true
    }

    fn open_file(&mut self, state: &mut RegionState, cluster: &Cluster, failure: Option<Interruption>) -> Result<bool> {
        let is_first = self.reader.is_none();
        let damaged = self.reader.take_if(|(reader, _)| reader.is_damaged()).and_then(|(_, path)| path);
        if damaged.is_some() {
            self.writer = None;
        }
        let (file, last) = self.find_file(cluster, damaged, is_first, state.now)?;
        let HistoryFile { path, for_reading, for_writing } = file;
        if let Some((moment, ..)) = &last {
            self.edit_revisions(state, |state| state.restore(&moment.gap_history, &moment.evidence));
        }
        let is_same_file = self.file() == Some(&path);
        let takes_over = is_same_file && for_writing.is_some() && failure.is_none();
        if !is_same_file || takes_over {
            let role = if for_writing.is_some() { "recording" } else { "reading another process's record of" };
            tracing::info!(region = state.region, file = %path.display(), "{role} the history");
            self.reader = Some((Reader::new(for_reading, self.settings.retention, self.region.clock()), Some(path)));
        }
        let Some((database, lock)) = for_writing else {
            self.writer = None;
            self.problem = None;
            self.retry = Some((state.now + HEARTBEAT_INTERVAL, Duration::ZERO));
            return Ok(false);
        };
        let ending =
            database.last_recorded()?.map(|(at, cause)| (at, failure.filter(|_| is_same_file).unwrap_or(cause)));
        self.writer = Some(Writer::new(database, Some(lock), self.settings.clone(), ending));
        self.detector = EventDetector::new(last, self.limits.clone());
        Ok(true)
    }

    /// Returns the cluster's file with its last moment. A process that only reads needs that moment only once.
    fn find_file(
        &mut self,
        cluster: &Cluster,
        mut damaged: Option<PathBuf>,
        is_first: bool,
        now: Timestamp,
    ) -> Result<(HistoryFile, Option<(Moment, Timestamp)>)> {
        let directory = self.directory.as_mut().ok_or(StoreError::NoDirectory)?;
        loop {
            let set_aside = directory.set_aside;
            let file = directory.open(cluster, damaged.as_deref(), now);
            if directory.set_aside > set_aside {
                self.set_aside_at = Some(now);
            }
            let file = file?;
            let Some((end, _)) = file.for_reading.last_recorded()? else { return Ok((file, None)) };
            if end.since(now) > MAX_CLOCK_STEP {
                return Err(StoreError::ClockBehind(end.rfc3339()));
            } else if !is_first && file.for_writing.is_none() {
                return Ok((file, None));
            }
            match file.for_reading.moment(Period::ALL_TIME.to, &self.region.state().analysis.unwrap_or_default()) {
                Ok(moment) => return Ok((file, moment.map(|moment| (moment, end)))),
                Err(error) if error.is_damage() && damaged.as_ref() != Some(&file.path) => damaged = Some(file.path),
                Err(error) => {
                    tracing::error!(
                        "the history's last state cannot be read, so what changed since is unknown: {error}"
                    );
                    return Ok((file, None));
                }
            }
        }
    }

    fn fail(&mut self, error: &StoreError, now: Timestamp) {
        if self.problem.replace(error.problem()) != self.problem {
            let directory = self.directory.as_ref().map(|directory| directory.path().display().to_string());
            tracing::error!(directory, "the history is not being saved: {error}");
        }
        if let Some((reader, _)) = self.reader.as_ref().filter(|_| error.is_damage()) {
            reader.mark_damaged();
        }
        let pause =
            self.retry.map_or(Duration::ZERO, |(_, last)| 2 * last).clamp(HEARTBEAT_INTERVAL, MAX_RETRY_INTERVAL);
        self.retry = Some((now + pause, pause));
    }

    fn file(&self) -> Option<&PathBuf> {
        self.reader.as_ref()?.1.as_ref()
    }

    /// Changes the state that is being recorded, and every later one.
    fn edit_revisions(&self, state: &mut RegionState, change: impl Fn(&mut RegionState)) {
        change(state);
        self.region.edit_revisions(change);
    }
}
