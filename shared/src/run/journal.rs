//! A run as text, for the Nomad Variables that outlive its driver.
//!
//! The head holds all that a recovery needs, and the first moves and gaps. A larger plan goes on in
//! sheets, so that no Variable outgrows Nomad's limit and a step rewrites only what it has changed.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{GapRecord, Mark, MoveRecord, Run, Stamp};

/// A Variable holds 64 KiB in all; the rest is for its other items.
pub const JOURNAL_LIMIT: usize = 62 * 1024;
/// How many moves, and how many gaps, are in the head and in a sheet.
const IN_HEAD: usize = 12;
const IN_SHEET: usize = 32;
/// The lengths to which texts and lists are cut, in turn, until they fit. The last leaves an ID whole.
const CUTS: [usize; 3] = [400, 120, 36];

#[derive(Debug, thiserror::Error)]
#[error("{}", if *.newer { "it is from a newer release" } else { "it is damaged" })]
pub struct JournalError {
    newer: bool,
    /// Its run is known to be over: every format has `"phase": "ended"` for that.
    pub harmless: bool,
}

/// Each within [`JOURNAL_LIMIT`].
pub struct Written {
    pub head: String,
    pub sheets: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct Sheet {
    format: u32,
    moves: Vec<MoveRecord>,
    gaps: Vec<GapRecord>,
}

impl Run {
    pub fn to_journal(&self) -> Written {
        let mut head = self.clone();
        let moves = head.moves.split_off(IN_HEAD.min(head.moves.len()));
        let gaps = head.gaps.split_off(IN_HEAD.min(head.gaps.len()));
        let (mut moves, mut gaps) = (moves.into_iter(), gaps.into_iter());
        let sheets: Vec<_> = std::iter::from_fn(|| {
            let (moves, gaps) = (moves.by_ref().take(IN_SHEET).collect(), gaps.by_ref().take(IN_SHEET).collect());
            Some(Sheet { format: Self::FORMAT, moves, gaps }).filter(|it| !(it.moves.is_empty() && it.gaps.is_empty()))
        })
        .map(|sheet| fitted(&sheet))
        .collect();
        head.sheets = sheets.len();
        while text(&head).len() > JOURNAL_LIMIT && head.forget_something() {}
        Written { head: fitted(&head), sheets }
    }

    /// The oldest lines of the log go first, then saved events.
    fn forget_something(&mut self) -> bool {
        match (self.log.len(), self.saved_events.len()) {
            (lines @ 1.., _) => self.forgotten += self.log.drain(..lines.div_ceil(3)).count(),
            (_, events @ 1..) => drop(self.saved_events.drain(..events.div_ceil(3))),
            _ => return false,
        }
        true
    }

    /// Reads a head. The run lacks the moves and gaps of its sheets until they are added.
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
        // Format 1 lacks only what has a default.
        run.format = Self::FORMAT;
        run.journalled(stamp);
        Ok(run)
    }

    /// Takes the sheets in order, as far as they can be read.
    pub fn add_sheets<'a>(&mut self, texts: impl IntoIterator<Item = &'a str>) {
        for sheet in texts.into_iter().map_while(|text| serde_json::from_str::<Sheet>(text).ok()) {
            self.moves.extend(sheet.moves);
            self.gaps.extend(sheet.gaps);
        }
    }

    /// An entry cannot hold its own index, so its intents are stamped once it has one.
    pub fn journalled(&mut self, stamp: Stamp) {
        for post in self.fence.iter_mut().filter(|post| post.mark == Mark::Intended(None)) {
            post.mark = Mark::Intended(Some(stamp));
            self.revision += 1;
        }
    }
}

fn text(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

/// Names can be of any length. A recovery goes by IDs alone, so all else may be cut.
fn fitted(value: &impl Serialize) -> String {
    let mut written = text(value);
    for most in CUTS {
        if written.len() > JOURNAL_LIMIT {
            let mut value = serde_json::to_value(value).unwrap_or_default();
            cut(&mut value, most);
            written = text(&value);
        }
    }
    written
}

fn cut(value: &mut Value, most: usize) {
    match value {
        Value::String(whole) if whole.len() > most || text(whole).len() > most + 2 => {
            let mut room = most - "…".len();
            let fits = |letter: &char| room.checked_sub(text(letter).len() - 2).map(|left| room = left).is_some();
            *whole = whole.chars().take_while(fits).chain(['…']).collect();
        }
        Value::Array(items) => {
            if items.iter().all(Value::is_string) {
                items.truncate(most / 8);
            }
            items.iter_mut().for_each(|item| cut(item, most));
        }
        Value::Object(fields) => fields.values_mut().for_each(|field| cut(field, most)),
        _ => {}
    }
}
