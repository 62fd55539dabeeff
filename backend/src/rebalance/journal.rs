//! Writes a run's journal with check-and-set.

use std::sync::Arc;

use futures::future::try_join_all;
use plimsoll_shared::run::Run;

use super::Control;
use crate::nomad::{Error, Result};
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

/// Oldest first, each with the index at which it stands.
pub async fn read_runs(control: &dyn Control) -> Result<Vec<(Run, u64)>> {
    let ids = control.journals().await?.into_keys().collect::<Vec<_>>();
    let mut runs = Vec::new();
    for chunk in ids.chunks(crate::nomad::CONCURRENCY) {
        let entries = try_join_all(chunk.iter().map(|id| control.read_journal(id))).await?;
        runs.extend(
            chunk.iter().zip(entries).filter_map(|(id, entry)| Some((entry.as_ref()?.run(id)?, entry?.stamp.index))),
        );
    }
    Ok(runs)
}
