//! Converts a run to and from its journal: the JSON stored in Nomad Variables, which survives a crash of the driver.
//!
//! The *header* holds everything that recovery needs, and the first moves and gaps. A larger plan continues in
//! *chunks*, so that no Variable exceeds Nomad's size limit and each step rewrites only the part that changed.

use std::collections::BTreeMap;

use plimsoll_cluster::model::{FenceWrite, WriteIndex};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{GapRecord, MoveRecord, Run, RunReview};

/// The maximum size of a header or chunk. A Variable holds 64 KiB, and the remainder is for its other items.
pub const JOURNAL_LIMIT: usize = 62 * 1024;
/// How many moves, and how many gaps, fit in the header and in each chunk.
const RECORDS_PER_HEADER: usize = 12;
const RECORDS_PER_CHUNK: usize = 32;
/// Strings and lists are truncated to each of these limits in turn until the JSON fits. 36 keeps a UUID intact.
const TRUNCATION_LIMITS: [usize; 3] = [400, 120, 36];

/// Why a journal's header cannot be read.
#[derive(Debug, thiserror::Error)]
#[error("{problem}")]
pub struct JournalError {
    problem: HeaderProblem,
    /// The run is over and left no node fenced. Every format shows this in the same way: `phase` is `"ended"`, and no
    /// node in `fence` has `"down": false`. `down` is the stored name for "lifted". A pin is found without its journal.
    pub ended_unfenced: bool,
}

#[derive(Debug, thiserror::Error)]
enum HeaderProblem {
    #[error("it is from a newer release (format {0}; this release reads up to {known})", known = Run::FORMAT)]
    NewerFormat(u64),
    #[error("it is damaged")]
    Damaged,
}

impl JournalError {
    fn new(problem: HeaderProblem, header: &Value) -> Self {
        let mut fence = header["fence"].as_array().into_iter().flatten();
        let has_fenced_node = fence.any(|node| node["down"] == false);
        Self { problem, ended_unfenced: header["phase"] == "ended" && !has_fenced_node }
    }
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
    /// Returns `None` if the chunk is damaged or has an unknown format. Only the last chunk may be partly filled.
    fn parse(text: &str, is_last: bool) -> Option<Self> {
        let chunk: Self = serde_json::from_str(text).ok()?;
        let sizes = if is_last { 1..=RECORDS_PER_CHUNK } else { RECORDS_PER_CHUNK..=RECORDS_PER_CHUNK };
        let record_count = chunk.moves.len().max(chunk.gaps.len());
        ((Run::OLDEST_FORMAT..=Run::FORMAT).contains(&chunk.format) && sizes.contains(&record_count)).then_some(chunk)
    }
}

impl Run {
    pub fn to_journal(&self) -> SerializedJournal {
        let mut header = Self { format: Self::FORMAT, ..self.clone() };
        let moves = header.moves.split_off(RECORDS_PER_HEADER.min(header.moves.len()));
        let gaps = header.gaps.split_off(RECORDS_PER_HEADER.min(header.gaps.len()));
        let mut moves = moves.into_iter().peekable();
        let mut gaps = gaps.into_iter().peekable();
        let mut chunks = Vec::new();
        while moves.peek().is_some() || gaps.peek().is_some() {
            chunks.push(to_json_within_limit(&Chunk {
                format: Self::FORMAT,
                moves: moves.by_ref().take(RECORDS_PER_CHUNK).collect(),
                gaps: gaps.by_ref().take(RECORDS_PER_CHUNK).collect(),
            }));
        }
        let chunks = match &self.unreadable.partial {
            Some(PartialJournal { read, current }) => {
                header.current = *current;
                header.unreadable.at_recovery = true;
                read.iter().copied().zip(chunks).collect()
            }
            None => {
                header.chunk_count = chunks.len();
                chunks.into_iter().enumerate().collect()
            }
        };
        while to_json(&header).len() > JOURNAL_LIMIT && header.drop_oldest_entries() {}
        let mut text = to_json_within_limit(&header);
        while text.len() > JOURNAL_LIMIT && header.drop_details() {
            text = to_json_within_limit(&header);
        }
        SerializedJournal { header: text, chunks }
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

    /// Drops some of the result's remarks or, if there are none, the names of the fence's nodes. Returns false if
    /// nothing is left.
    fn drop_details(&mut self) -> bool {
        if self.review.as_mut().is_some_and(RunReview::drop_last_remarks) {
            return true;
        }
        let has_names = self.fence.iter().any(|fenced| fenced.name != fenced.node.short());
        self.fence.iter_mut().for_each(|fenced| fenced.node.short().clone_into(&mut fenced.name));
        has_names
    }

    /// Parses a journal's header. The moves and gaps in its chunks are missing until [`Run::add_chunks`] is called.
    pub fn from_journal(text: &str, written: WriteIndex) -> Result<Self, JournalError> {
        let header: Value = serde_json::from_str(text).unwrap_or_default();
        let run = match header["format"].as_u64() {
            Some(format) if format > u64::from(Self::FORMAT) => Err(HeaderProblem::NewerFormat(format)),
            Some(format) if format >= u64::from(Self::OLDEST_FORMAT) => {
                Self::deserialize(&header).map_err(|_| HeaderProblem::Damaged)
            }
            _ => Err(HeaderProblem::Damaged),
        };
        let mut run = run.map_err(|problem| JournalError::new(problem, &header))?;
        run.record_journal_write(written);
        Ok(run)
    }

    /// Adds the moves and gaps of every readable chunk, and records which chunks are not readable.
    pub fn add_chunks(&mut self, texts: &BTreeMap<usize, &str>) {
        let mut read = Vec::new();
        for (&number, text) in texts.range(..self.chunk_count) {
            if let Some(chunk) = Chunk::parse(text, number + 1 == self.chunk_count) {
                self.moves.extend(chunk.moves);
                self.gaps.extend(chunk.gaps);
                read.push(number);
            }
        }
        if read.len() == self.chunk_count {
            return;
        }
        // The moves of the missing chunks are not in `moves`, so translate the index of the current move.
        let current = self.current;
        if let Some(offset) = current.checked_sub(RECORDS_PER_HEADER) {
            self.current = match read.iter().position(|number| *number == offset / RECORDS_PER_CHUNK) {
                Some(position) => RECORDS_PER_HEADER + position * RECORDS_PER_CHUNK + offset % RECORDS_PER_CHUNK,
                // The current move is itself missing.
                None => usize::MAX,
            };
        }
        self.unreadable.partial = Some(PartialJournal { read, current });
    }

    /// How many of the journal's chunks are missing, damaged or from a newer release.
    pub fn unreadable_chunk_count(&self) -> usize {
        self.unreadable.partial.as_ref().map_or(0, |partial| self.chunk_count.saturating_sub(partial.read.len()))
    }

    /// Attaches the index of a journal write to the intended fence writes in it. A Variable cannot contain its own
    /// index, so this happens after each write and each read.
    pub fn record_journal_write(&mut self, written: WriteIndex) {
        for fenced in self.fence.iter_mut().filter(|fenced| fenced.write == FenceWrite::Intended(None)) {
            fenced.write = FenceWrite::Intended(Some(written));
            self.revision += 1;
        }
    }
}

fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

/// Serializes `value`, truncating strings and lists if it is too large. Names can be of any length, but recovery
/// needs only IDs.
fn to_json_within_limit(value: &impl Serialize) -> String {
    let mut json = to_json(value);
    for limit in TRUNCATION_LIMITS {
        if json.len() > JOURNAL_LIMIT {
            let mut value = serde_json::to_value(value).unwrap_or_default();
            truncate(&mut value, limit);
            json = to_json(&value);
        }
    }
    json
}

/// Shortens each string in `value` to `limit` bytes of JSON, and each list of strings to `limit / 8` items.
fn truncate(value: &mut Value, limit: usize) {
    match value {
        Value::String(string) if escaped_len(string) > limit => *string = truncated(string, limit),
        Value::Array(items) => {
            if items.iter().all(Value::is_string) {
                items.truncate(limit / 8);
            }
            items.iter_mut().for_each(|item| truncate(item, limit));
        }
        Value::Object(fields) => fields.values_mut().for_each(|field| truncate(field, limit)),
        _ => {}
    }
}

/// The start of `string` followed by an ellipsis, in at most `limit` bytes of JSON.
fn truncated(string: &str, limit: usize) -> String {
    let mut length = "…".len();
    let fits = |character: &char| {
        length += escaped_len(character);
        length <= limit
    };
    string.chars().take_while(fits).chain(['…']).collect()
}

/// The length of a string or character in JSON, without the quotes.
fn escaped_len(text: &impl Serialize) -> usize {
    to_json(text).len().saturating_sub(2)
}
