//! Writes a run's journal with check-and-set.

use std::sync::Arc;

use futures::future::try_join_all;
use plimsoll_shared::names::RunId;
use plimsoll_shared::run::{JournalError, Run};

use super::Control;
use crate::nomad::{CONCURRENCY, Error, Result};
use crate::secret::random_hex;

pub struct Journal {
    control: Arc<dyn Control>,
    writer: String,
    index: u64,
    /// The revision of the run that is stored.
    saved: Option<u64>,
}

impl Journal {
    /// `index` is where the stored journal stands, or zero if there is none.
    pub fn new(control: Arc<dyn Control>, index: u64) -> Result<Self, getrandom::Error> {
        Ok(Self { control, writer: random_hex::<8>()?, index, saved: None })
    }

    pub async fn save(&mut self, run: &mut Run) -> Result<()> {
        if self.saved == Some(run.revision) {
            return Ok(());
        }
        let text = run.to_journal();
        let stamp = match self.control.write_journal(&run.id, &text, &self.writer, self.index).await {
            Ok(stamp) => stamp,
            Err(error) if error.is_refusal() && error != Error::Conflict => return Err(error),
            // This write or an earlier one may have landed without an answer.
            Err(error) => match self.control.read_journal(&run.id).await {
                Ok(Some(entry)) if entry.writer == self.writer && entry.text == text => entry.stamp,
                Ok(Some(entry)) if entry.writer == self.writer => {
                    self.control.write_journal(&run.id, &text, &self.writer, entry.stamp.index).await?
                }
                _ => return Err(error),
            },
        };
        run.journalled(stamp);
        (self.index, self.saved) = (stamp.index, Some(run.revision));
        Ok(())
    }

    /// For an entry that no write waits on.
    pub async fn save_or_warn(&mut self, run: &mut Run) {
        if let Err(error) = self.save(run).await {
            tracing::warn!(run = %run.id, "the journal is behind: {error}");
        }
    }
}

/// All that is in the journals.
#[derive(Default)]
pub struct Journals {
    /// Oldest first, each with the index at which it stands.
    pub runs: Vec<(Run, u64)>,
    /// Those that cannot be read, and whose runs may have left a fence.
    pub doubtful: Vec<(RunId, JournalError)>,
}

impl Journals {
    pub async fn read(control: &dyn Control) -> Result<Self> {
        let ids = control.journals().await?.into_keys().collect::<Vec<_>>();
        let mut journals = Self::default();
        for chunk in ids.chunks(CONCURRENCY) {
            let entries = try_join_all(chunk.iter().map(|id| control.read_journal(id))).await?;
            for (id, entry) in chunk.iter().zip(entries).filter_map(|(id, entry)| Some((id, entry?))) {
                match Run::from_journal(&entry.text, entry.stamp) {
                    Ok(run) => journals.runs.push((run, entry.stamp.index)),
                    Err(error) if error.harmless => {}
                    Err(error) => journals.doubtful.push((id.clone(), error)),
                }
            }
        }
        Ok(journals)
    }

    pub fn runs(&self) -> impl Iterator<Item = &Run> {
        self.runs.iter().map(|(run, _)| run)
    }
}
