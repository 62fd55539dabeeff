//! Writes a run's journal with check-and-set, and reads journals back.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::{join_all, try_join_all};
use itertools::Itertools;
use plimsoll_cluster::model::Stamp;
use plimsoll_engine::run::{JournalError, Run, Written};
use plimsoll_nomad::{CONCURRENCY, Error, Result};
use plimsoll_shared::ids::RunId;

use super::{Audit, Catalogue, Control, Entry, Key, Part, Store};
use crate::random::random_hex;

/// How many times recovery tries to read a chunk before it continues without it.
const SHEET_ATTEMPTS: usize = 2;

pub struct Journal {
    control: Arc<dyn Control>,
    audit: Audit,
    writer: String,
    index: u64,
    /// The revision of the run that was saved last.
    saved: Option<u64>,
    sheets: BTreeMap<usize, String>,
}

impl Journal {
    /// `index` is the Raft index of the stored header, or zero for a new run.
    pub fn new(control: Arc<dyn Control>, index: u64, audit: Audit) -> Result<Self, getrandom::Error> {
        Ok(Self { control, audit, writer: random_hex::<8>()?, index, saved: None, sheets: BTreeMap::new() })
    }

    /// Saves the run if it has changed. The header is written last, so that a reader never finds older chunks.
    pub async fn save(&mut self, run: &mut Run) -> Result<()> {
        if self.saved == Some(run.revision) {
            return Ok(());
        }
        let Written { head, sheets } = run.to_journal();
        for (number, text) in sheets {
            if self.sheets.get(&number) != Some(&text) {
                self.sheets.remove(&number);
                self.put(&Part::Sheet(number).of(&run.id), &text, None).await?;
                self.sheets.insert(number, text);
            }
        }
        let stamp = self.put(&Part::Head.of(&run.id), &head, Some(self.index)).await?;
        run.journalled(stamp);
        (self.index, self.saved) = (stamp.index, Some(run.revision));
        Ok(())
    }

    /// Saves the run, and logs a failure instead of returning it. Returns whether it succeeded. Do not use this before
    /// a write to the cluster that has to be journalled.
    pub async fn save_or_warn(&mut self, run: &mut Run) -> bool {
        self.save(run)
            .await
            .inspect_err(|error| tracing::warn!(run = %run.id, "cannot save the journal: {error}"))
            .is_ok()
    }

    async fn put(&self, key: &Key, text: &str, over: Option<u64>) -> Result<Stamp> {
        let store = self.control.store();
        let write = |over| self.audit.write("journal", key, store.write(key, text, &self.writer, over));
        match write(over).await {
            Err(error) if error.is_refusal() && error != Error::Conflict => Err(error),
            // This write or an earlier one may have succeeded without a reply.
            Err(error) => match store.read(key).await {
                Ok(Some(entry)) if entry.writer == self.writer && entry.text == text => Ok(entry.stamp),
                Ok(Some(entry)) if entry.writer == self.writer => write(Some(entry.stamp.index)).await,
                _ => Err(error),
            },
            written => written,
        }
    }
}

/// The headers of all stored journals. They contain every fence and the state of every run.
#[derive(Default)]
pub struct Journals {
    /// The runs, oldest first, each with the Raft index of its header.
    pub runs: Vec<(Run, u64)>,
    /// The runs whose headers cannot be read, and that may have left nodes fenced.
    pub doubtful: Vec<(RunId, JournalError)>,
}

impl Journals {
    pub async fn read(store: &dyn Store) -> Result<Self> {
        let heads = store.list().await?.into_keys().filter(|key| key.part == Part::Head).collect_vec();
        let mut journals = Self::default();
        for (key, entry) in read_all(store, heads).await? {
            match Run::from_journal(&entry.text, entry.stamp) {
                Ok(run) => journals.runs.push((run, entry.stamp.index)),
                Err(error) if error.harmless => {}
                Err(error) => journals.doubtful.push((key.run, error)),
            }
        }
        Ok(journals)
    }

    pub fn runs(&self) -> impl Iterator<Item = &Run> {
        self.runs.iter().map(|(run, _)| run)
    }
}

/// Adds a run's chunks for recovery. A chunk that fails to load counts as unreadable instead of causing an error, so
/// that it cannot prevent the fence from being lifted.
pub async fn add_sheets(store: &dyn Store, run: &mut Run) -> Result<()> {
    let keys = store.list().await?.into_keys().filter(|key| key.run == run.id && matches!(key.part, Part::Sheet(_)));
    let (mut wanted, mut sheets) = (keys.collect_vec(), BTreeMap::new());
    for _ in 0..SHEET_ATTEMPTS {
        for chunk in wanted.chunks(CONCURRENCY) {
            let entries = join_all(chunk.iter().map(|key| store.read(key))).await;
            sheets.extend(chunk.iter().zip(entries).filter_map(|(key, entry)| Some((key.clone(), entry.ok()??))));
        }
        wanted.retain(|key| !sheets.contains_key(key));
    }
    join(run, &sheets);
    Ok(())
}

fn join(run: &mut Run, entries: &BTreeMap<Key, Entry>) {
    let sheets = entries.iter().filter_map(|(key, entry)| match key.part {
        Part::Sheet(number) if key.run == run.id => Some((number, entry.text.as_str())),
        _ => None,
    });
    let sheets = sheets.collect();
    run.add_sheets(&sheets);
}

/// Reads complete runs repeatedly, fetching only the Variables that have changed since the last time.
#[derive(Default)]
pub struct Library {
    heads: BTreeMap<RunId, u64>,
    /// The chunks of the runs that are not over.
    sheets: BTreeMap<Key, Entry>,
}

/// What has changed since a [`JournalCache`] was last refreshed.
pub struct Changes {
    /// The new and changed runs, oldest first.
    pub runs: Vec<Run>,
    /// The runs whose headers cannot be read.
    pub unreadable: Vec<(RunId, JournalError)>,
    pub gone: Vec<RunId>,
}

impl Library {
    pub async fn catch_up(&mut self, store: &dyn Store, listed: &Catalogue) -> Result<Changes> {
        let heads = listed.iter().filter(|(key, _)| key.part == Part::Head);
        let changed = heads.clone().filter(|(key, index)| self.heads.get(&key.run) != Some(index));
        let (mut runs, mut unreadable) = (Vec::new(), Vec::new());
        for (key, entry) in read_all(store, changed.map(|(key, _)| key.clone()).collect()).await? {
            match Run::from_journal(&entry.text, entry.stamp) {
                Ok(run) => runs.push(run),
                Err(error) => unreadable.push((key.run, error)),
            }
        }
        if runs.iter().any(|run| run.sheets > 0) {
            // List again: a header may have been written after the caller's list was made.
            let is_wanted = |key: &Key| matches!(key.part, Part::Sheet(_)) && runs.iter().any(|run| run.id == key.run);
            let is_held = |key: &Key, index| self.sheets.get(key).is_some_and(|held| held.stamp.index == index);
            let stale = store.list().await?.into_iter().filter(|(key, index)| is_wanted(key) && !is_held(key, *index));
            let fresh = read_all(store, stale.map(|(key, _)| key).collect()).await?;
            self.sheets.extend(fresh);
            runs.iter_mut().for_each(|run| join(run, &self.sheets));
            self.sheets.retain(|key, _| runs.iter().any(|run| run.id == key.run && !run.is_over()));
        }
        let before = std::mem::replace(&mut self.heads, heads.map(|(key, index)| (key.run.clone(), *index)).collect());
        Ok(Changes { runs, unreadable, gone: before.into_keys().filter(|id| !self.heads.contains_key(id)).collect() })
    }
}

/// Reads the given Variables, leaving out any that have been deleted.
async fn read_all(store: &dyn Store, keys: Vec<Key>) -> Result<BTreeMap<Key, Entry>> {
    let mut found = BTreeMap::new();
    for chunk in keys.chunks(CONCURRENCY) {
        let entries = try_join_all(chunk.iter().map(|key| store.read(key))).await?;
        found.extend(chunk.iter().zip(entries).filter_map(|(key, entry)| Some((key.clone(), entry?))));
    }
    Ok(found)
}
