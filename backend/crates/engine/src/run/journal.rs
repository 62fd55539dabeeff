//! A run as text, for the Nomad Variables that outlive its driver.
//!
//! The head holds all that a recovery needs, and the first moves and gaps. A larger plan goes on in
//! sheets, so that no Variable outgrows Nomad's limit and a step rewrites only what it has changed.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use plimsoll_cluster::model::{Mark, Stamp};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{GapRecord, MoveRecord, Run};

/// A Variable holds 64 KiB in all; the rest is for its other items.
pub const JOURNAL_LIMIT: usize = 62 * 1024;
/// How many moves, and how many gaps, are in the head and in a sheet.
const IN_HEAD: usize = 12;
const IN_SHEET: usize = 32;
/// The lengths to which texts and lists are cut, in turn, until they fit. The last leaves an ID whole.
const CUTS: [usize; 3] = [400, 120, 36];

/// The formats that this release reads. Format 1 had no sheets.
const HEAD_FORMATS: RangeInclusive<u32> = 1..=Run::FORMAT;
const SHEET_FORMATS: RangeInclusive<u32> = 2..=Run::FORMAT;

#[derive(Debug, thiserror::Error)]
#[error("{}", if *.newer { "it is from a newer release" } else { "it is damaged" })]
pub struct JournalError {
    newer: bool,
    /// Its run is over, with no node left fenced. Every format has `"phase": "ended"` and `"down"` for that.
    pub harmless: bool,
}

/// Each within [`JOURNAL_LIMIT`].
pub struct Written {
    pub head: String,
    /// By number. Those that could not be read are left out, so that they stay as they are stored.
    pub sheets: BTreeMap<usize, String>,
}

/// What is known of the sheets that could not be read.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Unread {
    /// The run was cleaned up without some of its sheets, so their moves may have got further than they say.
    pub at_recovery: bool,
    #[serde(skip)]
    partial: Option<Partial>,
}

/// How a run that lacks some sheets maps back to its journal.
#[derive(Clone, Debug)]
struct Partial {
    /// The numbers of the sheets that it has.
    read: Vec<usize>,
    /// [`Run::current`] as stored, which counts the moves of every sheet.
    current: usize,
}

#[derive(Serialize, Deserialize)]
struct Sheet {
    format: u32,
    moves: Vec<MoveRecord>,
    gaps: Vec<GapRecord>,
}

impl Sheet {
    fn read(text: &str, is_last: bool) -> Option<Self> {
        let sheet: Self = serde_json::from_str(text).ok()?;
        let sizes = if is_last { 1..=IN_SHEET } else { IN_SHEET..=IN_SHEET };
        let is_valid =
            SHEET_FORMATS.contains(&sheet.format) && sizes.contains(&sheet.moves.len().max(sheet.gaps.len()));
        is_valid.then_some(sheet)
    }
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
        let sheets = match &self.unread.partial {
            Some(Partial { read, current }) => {
                (head.current, head.unread.at_recovery) = (*current, true);
                read.iter().copied().zip(sheets).collect()
            }
            None => {
                head.sheets = sheets.len();
                sheets.into_iter().enumerate().collect()
            }
        };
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
        let head: Value = serde_json::from_str(text).unwrap_or_default();
        let format = head["format"].as_u64().unwrap_or(0);
        let has_fence = head["fence"].as_array().is_some_and(|fence| fence.iter().any(|post| post["down"] == false));
        let error =
            JournalError { newer: format > Self::FORMAT.into(), harmless: head["phase"] == "ended" && !has_fence };
        let mut run = Self::deserialize(&head).ok().filter(|run| HEAD_FORMATS.contains(&run.format)).ok_or(error)?;
        // Format 1 lacks only what has a default.
        run.format = Self::FORMAT;
        run.journalled(stamp);
        Ok(run)
    }

    /// Takes every sheet that can be read, by its number, and keeps track of those that cannot.
    pub fn add_sheets(&mut self, texts: &BTreeMap<usize, &str>) {
        let mut read = Vec::new();
        for (&number, text) in texts.range(..self.sheets) {
            if let Some(sheet) = Sheet::read(text, number + 1 == self.sheets) {
                self.moves.extend(sheet.moves);
                self.gaps.extend(sheet.gaps);
                read.push(number);
            }
        }
        if read.len() == self.sheets {
            return;
        }
        let current = self.current;
        if let Some(past_head) = current.checked_sub(IN_HEAD) {
            let sheet = read.iter().position(|number| *number == past_head / IN_SHEET);
            self.current = sheet.map_or(usize::MAX, |sheet| IN_HEAD + sheet * IN_SHEET + past_head % IN_SHEET);
        }
        self.unread.partial = Some(Partial { read, current });
    }

    /// How many of its sheets are missing, damaged or from a newer release.
    pub fn unread_sheets(&self) -> usize {
        self.unread.partial.as_ref().map_or(0, |partial| self.sheets.saturating_sub(partial.read.len()))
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
