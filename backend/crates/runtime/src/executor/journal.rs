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

/// How often a recovery asks for a sheet before it goes on without it.
const SHEET_ATTEMPTS: usize = 2;

pub struct Journal {
    control: Arc<dyn Control>,
    audit: Audit,
    writer: String,
    index: u64,
    /// The revision of the run that is stored, and its sheets.
    saved: Option<u64>,
    sheets: BTreeMap<usize, String>,
}

impl Journal {
    /// `index` is where the stored head stands, or zero if there is none.
    pub fn new(control: Arc<dyn Control>, index: u64, audit: Audit) -> Result<Self, getrandom::Error> {
        Ok(Self { control, audit, writer: random_hex::<8>()?, index, saved: None, sheets: BTreeMap::new() })
    }

    /// The head goes last, so that whoever reads it finds sheets that are no older.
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

    /// For an entry that no write waits on. False if it failed.
    pub async fn save_or_warn(&mut self, run: &mut Run) -> bool {
        self.save(run)
            .await
            .inspect_err(|error| tracing::warn!(run = %run.id, "the journal is behind: {error}"))
            .is_ok()
    }

    async fn put(&self, key: &Key, text: &str, over: Option<u64>) -> Result<Stamp> {
        let store = self.control.store();
        let write = |over| self.audit.write("journal", key, store.write(key, text, &self.writer, over));
        match write(over).await {
            Err(error) if error.is_refusal() && error != Error::Conflict => Err(error),
            // This write or an earlier one may have landed without an answer.
            Err(error) => match store.read(key).await {
                Ok(Some(entry)) if entry.writer == self.writer && entry.text == text => Ok(entry.stamp),
                Ok(Some(entry)) if entry.writer == self.writer => write(Some(entry.stamp.index)).await,
                _ => Err(error),
            },
            written => written,
        }
    }
}

/// The heads of all journals: every fence, and how each run stands.
#[derive(Default)]
pub struct Journals {
    /// Oldest first, each with the index at which it stands.
    pub runs: Vec<(Run, u64)>,
    /// Those that cannot be read, and whose runs may have left a fence.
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

/// For a recovery. A sheet that Nomad does not give counts as unread, so that it cannot keep a fence up.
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

/// Whole runs, for a reader who comes back. Only what has changed is read again.
#[derive(Default)]
pub struct Library {
    heads: BTreeMap<RunId, u64>,
    /// Those of runs that are not over.
    sheets: BTreeMap<Key, Entry>,
}

/// What has changed since a [`Library`] last caught up.
pub struct Changes {
    /// Oldest first.
    pub runs: Vec<Run>,
    /// The runs whose heads cannot be read.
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
            // A head may be newer than the list that led to it.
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

/// Without those that have gone meanwhile.
async fn read_all(store: &dyn Store, keys: Vec<Key>) -> Result<BTreeMap<Key, Entry>> {
    let mut found = BTreeMap::new();
    for chunk in keys.chunks(CONCURRENCY) {
        let entries = try_join_all(chunk.iter().map(|key| store.read(key))).await?;
        found.extend(chunk.iter().zip(entries).filter_map(|(key, entry)| Some((key.clone(), entry?))));
    }
    Ok(found)
}
