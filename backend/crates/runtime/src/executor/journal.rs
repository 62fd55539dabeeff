//! Writes a run's journal with check-and-set, and reads journals back.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::{join_all, try_join_all};
use itertools::Itertools;
use plimsoll_cluster::model::WriteIndex;
use plimsoll_engine::run::{JournalError, Run, SerializedJournal};
use plimsoll_nomad::{Error, MAX_CONCURRENT_REQUESTS, Result};
use plimsoll_shared::ids::RunId;

use super::{Audit, ClusterApi, StoredVariable, VariableIndex, VariableKey, VariableKind, VariableStore};
use crate::random::random_hex;

/// How many times recovery tries to read a chunk before it continues without it.
const MAX_CHUNK_READ_ATTEMPTS: usize = 2;

pub struct JournalWriter {
    api: Arc<dyn ClusterApi>,
    audit: Audit,
    /// A random ID that is stored with each write. See [`StoredVariable::writer`].
    writer: String,
    /// The Raft index of the last write to the header, for check-and-set.
    index: u64,
    /// The revision of the run that was saved last.
    saved_revision: Option<u64>,
    saved_chunks: BTreeMap<usize, String>,
}

impl JournalWriter {
    /// `index` is the Raft index of the stored header, or zero for a new run.
    pub fn new(api: Arc<dyn ClusterApi>, index: u64, audit: Audit) -> Result<Self, getrandom::Error> {
        Ok(Self { api, audit, writer: random_hex::<8>()?, index, saved_revision: None, saved_chunks: BTreeMap::new() })
    }

    /// Saves the run if it has changed. The header is written last, so that a reader never finds older chunks.
    pub async fn save(&mut self, run: &mut Run) -> Result<()> {
        if self.saved_revision == Some(run.revision) {
            return Ok(());
        }
        let SerializedJournal { header, chunks } = run.to_journal();
        for (number, text) in chunks {
            if self.saved_chunks.get(&number) != Some(&text) {
                self.saved_chunks.remove(&number);
                self.put(&VariableKind::Chunk(number).key_for(&run.id), &text, None).await?;
                self.saved_chunks.insert(number, text);
            }
        }
        let written = self.put(&VariableKind::Header.key_for(&run.id), &header, Some(self.index)).await?;
        run.record_journal_write(written);
        self.index = written.index;
        self.saved_revision = Some(run.revision);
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

    async fn put(&self, key: &VariableKey, text: &str, check_index: Option<u64>) -> Result<WriteIndex> {
        let store = self.api.store();
        let write = |check_index| self.audit.write("journal", key, store.write(key, text, &self.writer, check_index));
        match write(check_index).await {
            Err(error) if error.is_certainly_not_applied() && error != Error::Conflict => Err(error),
            // This write or an earlier one may have succeeded without a reply.
            Err(error) => match store.read(key).await {
                Ok(Some(variable)) if variable.writer == self.writer && variable.text == text => Ok(variable.written),
                Ok(Some(variable)) if variable.writer == self.writer => write(Some(variable.written.index)).await,
                _ => Err(error),
            },
            written => written,
        }
    }
}

/// The headers of all stored journals. They contain every fence and the state of every run.
#[derive(Default)]
pub struct JournalHeaders {
    /// The runs, oldest first, each with the Raft index of its header.
    pub runs: Vec<(Run, u64)>,
    /// The runs whose headers cannot be read, and that may have left nodes fenced.
    pub unreadable: Vec<(RunId, JournalError)>,
}

impl JournalHeaders {
    pub async fn read(store: &dyn VariableStore) -> Result<Self> {
        let headers = store.list().await?.into_keys().filter(|key| key.kind == VariableKind::Header).collect_vec();
        let mut journals = Self::default();
        for (key, variable) in read_all(store, headers).await? {
            match Run::from_journal(&variable.text, variable.written) {
                Ok(run) => journals.runs.push((run, variable.written.index)),
                Err(error) if error.ended_unfenced => {}
                Err(error) => journals.unreadable.push((key.run, error)),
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
pub async fn load_chunks(store: &dyn VariableStore, run: &mut Run) -> Result<()> {
    let keys =
        store.list().await?.into_keys().filter(|key| key.run == run.id && matches!(key.kind, VariableKind::Chunk(_)));
    let mut wanted = keys.collect_vec();
    let mut chunks = BTreeMap::new();
    for _ in 0..MAX_CHUNK_READ_ATTEMPTS {
        for batch in wanted.chunks(MAX_CONCURRENT_REQUESTS) {
            let variables = join_all(batch.iter().map(|key| store.read(key))).await;
            chunks
                .extend(batch.iter().zip(variables).filter_map(|(key, variable)| Some((key.clone(), variable.ok()??))));
        }
        wanted.retain(|key| !chunks.contains_key(key));
    }
    attach_chunks(run, &chunks);
    Ok(())
}

fn attach_chunks(run: &mut Run, variables: &BTreeMap<VariableKey, StoredVariable>) {
    let chunks = variables.iter().filter_map(|(key, variable)| match key.kind {
        VariableKind::Chunk(number) if key.run == run.id => Some((number, variable.text.as_str())),
        _ => None,
    });
    let chunks = chunks.collect();
    run.add_chunks(&chunks);
}

/// Reads complete runs repeatedly, fetching only the Variables that have changed since the last time.
#[derive(Default)]
pub struct JournalCache {
    headers: BTreeMap<RunId, u64>,
    /// The chunks of the runs that are not over.
    chunks: BTreeMap<VariableKey, StoredVariable>,
}

/// What has changed since a [`JournalCache`] was last refreshed.
pub struct JournalChanges {
    /// The new and changed runs, oldest first.
    pub runs: Vec<Run>,
    /// The runs whose headers cannot be read.
    pub unreadable: Vec<(RunId, JournalError)>,
    pub deleted: Vec<RunId>,
}

impl JournalCache {
    pub async fn refresh(&mut self, store: &dyn VariableStore, listed: &VariableIndex) -> Result<JournalChanges> {
        let headers = listed.iter().filter(|(key, _)| key.kind == VariableKind::Header);
        let changed = headers.clone().filter(|(key, index)| self.headers.get(&key.run) != Some(index));
        let mut runs = Vec::new();
        let mut unreadable = Vec::new();
        for (key, variable) in read_all(store, changed.map(|(key, _)| key.clone()).collect()).await? {
            match Run::from_journal(&variable.text, variable.written) {
                Ok(run) => runs.push(run),
                Err(error) => unreadable.push((key.run, error)),
            }
        }
        if runs.iter().any(|run| run.chunk_count > 0) {
            // List again: a header may have been written after the caller's list was made.
            let is_wanted = |key: &VariableKey| {
                matches!(key.kind, VariableKind::Chunk(_)) && runs.iter().any(|run| run.id == key.run)
            };
            let is_cached =
                |key: &VariableKey, index| self.chunks.get(key).is_some_and(|cached| cached.written.index == index);
            let stale =
                store.list().await?.into_iter().filter(|(key, index)| is_wanted(key) && !is_cached(key, *index));
            let fresh = read_all(store, stale.map(|(key, _)| key).collect()).await?;
            self.chunks.extend(fresh);
            runs.iter_mut().for_each(|run| attach_chunks(run, &self.chunks));
            self.chunks.retain(|key, _| runs.iter().any(|run| run.id == key.run && !run.is_over()));
        }
        let previous =
            std::mem::replace(&mut self.headers, headers.map(|(key, index)| (key.run.clone(), *index)).collect());
        Ok(JournalChanges {
            runs,
            unreadable,
            deleted: previous.into_keys().filter(|id| !self.headers.contains_key(id)).collect(),
        })
    }
}

/// Reads the given Variables, leaving out any that have been deleted.
pub(super) async fn read_all(
    store: &dyn VariableStore,
    keys: Vec<VariableKey>,
) -> Result<BTreeMap<VariableKey, StoredVariable>> {
    let mut found = BTreeMap::new();
    for batch in keys.chunks(MAX_CONCURRENT_REQUESTS) {
        let variables = try_join_all(batch.iter().map(|key| store.read(key))).await?;
        found.extend(batch.iter().zip(variables).filter_map(|(key, variable)| Some((key.clone(), variable?))));
    }
    Ok(found)
}
