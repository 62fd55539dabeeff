//! Converts a run to and from its journal: the JSON stored in Nomad Variables, which survives a crash of the driver.
//!
//! The *header* holds everything that recovery needs, and the first moves and gaps. A larger plan continues in
//! *chunks*, so that no Variable exceeds Nomad's size limit and each step rewrites only the part that changed.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use plimsoll_cluster::model::{FenceWrite, WriteIndex};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{GapRecord, MoveRecord, Run};

/// The maximum size of a header or chunk. A Variable holds 64 KiB, and the remainder is for its other items.
pub const JOURNAL_LIMIT: usize = 62 * 1024;
/// How many moves, and how many gaps, fit in the header and in each chunk.
const RECORDS_PER_HEADER: usize = 12;
const RECORDS_PER_CHUNK: usize = 32;
/// Strings and lists are truncated to each of these limits in turn until the JSON fits. 36 keeps a UUID intact.
const TRUNCATION_LIMITS: [usize; 3] = [400, 120, 36];

/// The formats that this release reads. Format 1 had no sheets.
const HEADER_FORMATS: RangeInclusive<u32> = 1..=Run::FORMAT;
const CHUNK_FORMATS: RangeInclusive<u32> = 2..=Run::FORMAT;

/// Why a journal's header cannot be read.
#[derive(Debug, thiserror::Error)]
#[error("{}", if *.newer { "it is from a newer release" } else { "it is damaged" })]
pub struct JournalError {
    newer: bool,
    /// The run is over and left no node fenced. Every format shows this with `"phase": "ended"` and `"down"`.
    pub ended_unfenced: bool,
}

/// The JSON texts of a journal. Each is at most [`JOURNAL_LIMIT`] bytes long.
pub struct SerializedJournal {
    pub header: String,
    /// The chunks by number. Chunks that could not be read are left out, so that they are not overwritten.
    pub chunks: BTreeMap<usize, String>,
}

/// Records that some of a journal's chunks could not be read.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct UnreadableChunks {
    /// Recovery ran without some chunks, so the moves in them may have progressed further than they show.
    pub at_recovery: bool,
    #[serde(skip)]
    partial: Option<PartialJournal>,
}

/// What is needed to write a run back to its journal when some of its chunks are missing.
#[derive(Clone, Debug)]
struct PartialJournal {
    /// The numbers of the chunks that were read.
    read: Vec<usize>,
    /// [`Run::current`] as stored. That index also counts the moves in the missing chunks.
    current: usize,
}

#[derive(Serialize, Deserialize)]
struct Chunk {
    format: u32,
    moves: Vec<MoveRecord>,
    gaps: Vec<GapRecord>,
}

impl Chunk {
    fn parse(text: &str, is_last: bool) -> Option<Self> {
        let sheet: Self = serde_json::from_str(text).ok()?;
        let sizes = if is_last { 1..=RECORDS_PER_CHUNK } else { RECORDS_PER_CHUNK..=RECORDS_PER_CHUNK };
        let is_valid =
            CHUNK_FORMATS.contains(&sheet.format) && sizes.contains(&sheet.moves.len().max(sheet.gaps.len()));
        is_valid.then_some(sheet)
    }
}

impl Run {
    pub fn to_journal(&self) -> SerializedJournal {
        let mut head = self.clone();
        let moves = head.moves.split_off(RECORDS_PER_HEADER.min(head.moves.len()));
        let gaps = head.gaps.split_off(RECORDS_PER_HEADER.min(head.gaps.len()));
        let mut moves = moves.into_iter();
        let mut gaps = gaps.into_iter();
        let chunks: Vec<_> = std::iter::from_fn(|| {
            let moves = moves.by_ref().take(RECORDS_PER_CHUNK).collect();
            let gaps = gaps.by_ref().take(RECORDS_PER_CHUNK).collect();
            Some(Chunk { format: Self::FORMAT, moves, gaps }).filter(|it| !(it.moves.is_empty() && it.gaps.is_empty()))
        })
        .map(|sheet| to_json_within_limit(&sheet))
        .collect();
        let chunks = match &self.unreadable.partial {
            Some(PartialJournal { read, current }) => {
                head.current = *current;
                head.unreadable.at_recovery = true;
                read.iter().copied().zip(chunks).collect()
            }
            None => {
                head.chunk_count = chunks.len();
                chunks.into_iter().enumerate().collect()
            }
        };
        while text(&head).len() > JOURNAL_LIMIT && head.drop_oldest_entries() {}
        SerializedJournal { header: to_json_within_limit(&head), chunks }
    }

    /// Drops the oldest log lines or, if there are none, the oldest saved events. Returns false if nothing is left.
    fn drop_oldest_entries(&mut self) -> bool {
        match (self.log.len(), self.saved_events.len()) {
            (lines @ 1.., _) => self.dropped_log_lines += self.log.drain(..lines.div_ceil(3)).count(),
            (_, events @ 1..) => drop(self.saved_events.drain(..events.div_ceil(3))),
            _ => return false,
        }
        true
    }

    /// Parses a journal's header. The moves and gaps in its chunks are missing until [`Run::add_chunks`] is called.
    pub fn from_journal(text: &str, stamp: WriteIndex) -> Result<Self, JournalError> {
        let head: Value = serde_json::from_str(text).unwrap_or_default();
        let format = head["format"].as_u64().unwrap_or(0);
        let has_fence = head["fence"].as_array().is_some_and(|fence| fence.iter().any(|post| post["down"] == false));
        let error = JournalError {
            newer: format > Self::FORMAT.into(),
            ended_unfenced: head["phase"] == "ended" && !has_fence,
        };
        let mut run = Self::deserialize(&head).ok().filter(|run| HEADER_FORMATS.contains(&run.format)).ok_or(error)?;
        // Format 1 lacks only what has a default.
        run.format = Self::FORMAT;
        run.record_journal_write(stamp);
        Ok(run)
    }

    /// Adds the moves and gaps of every readable chunk, and records which chunks are not readable.
    pub fn add_chunks(&mut self, texts: &BTreeMap<usize, &str>) {
        let mut read = Vec::new();
        for (&number, text) in texts.range(..self.chunk_count) {
            if let Some(sheet) = Chunk::parse(text, number + 1 == self.chunk_count) {
                self.moves.extend(sheet.moves);
                self.gaps.extend(sheet.gaps);
                read.push(number);
            }
        }
        if read.len() == self.chunk_count {
            return;
        }
        let current = self.current;
        if let Some(past_head) = current.checked_sub(RECORDS_PER_HEADER) {
            let sheet = read.iter().position(|number| *number == past_head / RECORDS_PER_CHUNK);
            self.current = sheet.map_or(usize::MAX, |sheet| {
                RECORDS_PER_HEADER + sheet * RECORDS_PER_CHUNK + past_head % RECORDS_PER_CHUNK
            });
        }
        self.unreadable.partial = Some(PartialJournal { read, current });
    }

    /// How many of the journal's chunks are missing, damaged or from a newer release.
    pub fn unreadable_chunk_count(&self) -> usize {
        self.unreadable.partial.as_ref().map_or(0, |partial| self.chunk_count.saturating_sub(partial.read.len()))
    }

    /// Attaches the index of a journal write to the intended fence writes in it. A Variable cannot contain its own
    /// index, so this happens after each write and each read.
    pub fn record_journal_write(&mut self, stamp: WriteIndex) {
        for post in self.fence.iter_mut().filter(|post| post.write == FenceWrite::Intended(None)) {
            post.write = FenceWrite::Intended(Some(stamp));
            self.revision += 1;
        }
    }
}

fn text(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

/// Serializes `value`, truncating strings and lists if it is too large. Names can be of any length, but recovery
/// needs only IDs.
fn to_json_within_limit(value: &impl Serialize) -> String {
    let mut written = text(value);
    for most in TRUNCATION_LIMITS {
        if written.len() > JOURNAL_LIMIT {
            let mut value = serde_json::to_value(value).unwrap_or_default();
            truncate(&mut value, most);
            written = text(&value);
        }
    }
    written
}

fn truncate(value: &mut Value, most: usize) {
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
            items.iter_mut().for_each(|item| truncate(item, most));
        }
        Value::Object(fields) => fields.values_mut().for_each(|field| truncate(field, most)),
        _ => {}
    }
}
