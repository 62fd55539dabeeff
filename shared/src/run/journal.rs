//! A run as text, for the Nomad Variable that outlives its driver.

use serde::Deserialize;

use super::{Mark, Run, Stamp};

/// A Variable holds 64 KiB in all; the rest is for its other items.
pub const JOURNAL_LIMIT: usize = 62 * 1024;
/// Generous sizes, in bytes, of what a run adds to its journal and cannot drop.
const POST_SIZE: usize = 220;
const RESULT_SIZE: usize = 160;
const ENDING_SIZE: usize = 1_024;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the plan is too large for a run's journal; make it smaller with --max-moves or --max-fence")]
pub struct TooLarge;

#[derive(Debug, thiserror::Error)]
#[error("{}", if *.newer { "it is from a newer release" } else { "it is damaged" })]
pub struct JournalError {
    newer: bool,
    /// Its run is known to be over: every format has `"phase": "ended"` for that.
    pub harmless: bool,
}

impl Run {
    /// Within [`JOURNAL_LIMIT`]: the oldest lines of the log go first, then saved events.
    pub fn to_journal(&self) -> String {
        let mut run = self.clone();
        loop {
            let text = serde_json::to_string(&run).unwrap_or_default();
            let excess = text.len() > JOURNAL_LIMIT;
            match (run.log.len(), run.saved_events.len()) {
                (lines @ 1.., _) if excess => drop(run.log.drain(..lines.div_ceil(4))),
                (_, events @ 1..) if excess => drop(run.saved_events.drain(..events.div_ceil(4))),
                _ => return text,
            }
        }
    }

    pub fn from_journal(text: &str, stamp: Stamp) -> Result<Self, JournalError> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Header {
            format: u32,
            phase: String,
        }
        let Header { format, phase } = serde_json::from_str(text).unwrap_or_default();
        let newer = format > Self::FORMAT;
        let run = serde_json::from_str(text).ok().filter(|_| !newer);
        let mut run: Self = run.ok_or(JournalError { newer, harmless: phase == "ended" })?;
        run.journalled(stamp);
        Ok(run)
    }

    /// An entry cannot hold its own index, so its intents are stamped once it has one.
    pub fn journalled(&mut self, stamp: Stamp) {
        for post in self.fence.iter_mut().filter(|post| post.mark == Mark::Intended(None)) {
            post.mark = Mark::Intended(Some(stamp));
            self.revision += 1;
        }
    }

    pub(super) fn ensure_it_fits(&self, largest_fence: usize) -> Result<(), TooLarge> {
        let to_come = largest_fence * POST_SIZE + self.moves.len() * RESULT_SIZE + ENDING_SIZE;
        if self.to_journal().len() + to_come <= JOURNAL_LIMIT { Ok(()) } else { Err(TooLarge) }
    }
}
