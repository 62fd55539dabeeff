//! Stored format: compresses moments into frames, and rebuilds a moment from them.
//!
//! A full state and the changes after it are one Zstandard stream, so a change costs only what is new in it. The stream
//! is cut into frames, each of which is stored as soon as it is made. In it, a line `@TIME` dates the records after it.

use std::io::{self, BufRead, BufReader, Read, Write};

use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::redaction::Redaction;
use plimsoll_engine::history::moment::Moment;
use plimsoll_engine::history::moment_builder::MomentBuilder;
use plimsoll_shared::time::Timestamp;
use zstd::stream::{read, write};

use super::error::{Result, StoreError};

const COMPRESSION_LEVEL: i32 = 5;
/// 2 MiB. An allocation changes several times within seconds, and each change should find the last in this window.
const WINDOW_LOG: u32 = 21;

pub struct Frame {
    /// The time of the frame's first moment.
    pub at: Timestamp,
    /// Whether the frame begins a stream.
    pub is_full: bool,
    pub crc32: u32,
    pub data: Vec<u8>,
}

/// Compresses a full state and the changes after it.
pub struct FrameEncoder {
    stream: io::BufWriter<DatedStream>,
    last: Option<Moment>,
    pub started_at: Timestamp,
    /// The uncompressed bytes of the full state.
    full_size: u64,
    pub compressed_size: u64,
}

/// Writes a moment's time before its first record, so that a moment without a change takes no space.
struct DatedStream {
    encoder: write::Encoder<'static, Vec<u8>>,
    unwritten_time: Option<Timestamp>,
    /// The time of the first moment that is in no frame yet.
    frame_at: Option<Timestamp>,
    size: u64,
}

impl Write for DatedStream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Some(at) = self.unwritten_time.take() {
            writeln!(self.encoder, "@{}", at.0)?;
            self.frame_at.get_or_insert(at);
        }
        self.size += bytes.len() as u64;
        self.encoder.write_all(bytes).map(|()| bytes.len())
    }

    /// Only the end of a frame flushes the encoder, because each flush costs compression.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl FrameEncoder {
    pub fn new(started_at: Timestamp) -> io::Result<Self> {
        let mut encoder = write::Encoder::new(Vec::new(), COMPRESSION_LEVEL)?;
        encoder.window_log(WINDOW_LOG)?;
        let stream = io::BufWriter::new(DatedStream { encoder, unwritten_time: None, frame_at: None, size: 0 });
        Ok(Self { stream, last: None, started_at, full_size: 0, compressed_size: 0 })
    }

    pub fn push(&mut self, at: Timestamp, moment: &Moment, redaction: &Redaction) -> io::Result<()> {
        self.stream.get_mut().unwritten_time = Some(at);
        moment.write_records(self.last.as_ref(), redaction, &mut self.stream)?;
        self.stream.flush()?;
        if self.last.replace(moment.clone()).is_none() {
            self.full_size = self.stream.get_ref().size;
        }
        Ok(())
    }

    /// The uncompressed bytes of the full state, and of the changes since.
    pub fn sizes(&self) -> (u64, u64) {
        (self.full_size, self.stream.get_ref().size - self.full_size)
    }

    /// Ends the frame. `None` if nothing has changed since the last one.
    pub fn take_frame(&mut self) -> io::Result<Option<Frame>> {
        let DatedStream { encoder, frame_at, .. } = self.stream.get_mut();
        let Some(at) = frame_at.take() else { return Ok(None) };
        encoder.flush()?;
        let data = std::mem::take(encoder.get_mut());
        let is_full = self.compressed_size == 0;
        self.compressed_size += data.len() as u64;
        Ok(Some(Frame { at, is_full, crc32: crc32fast::hash(&data), data }))
    }
}

/// Rebuilds the moment at a time, from a full frame and those after it.
pub fn rebuild(frames: &[Frame], at: Timestamp, live: &Analysis) -> Result<Moment> {
    if let Some(frame) = frames.iter().find(|frame| crc32fast::hash(&frame.data) != frame.crc32) {
        return Err(StoreError::Damaged(format!("the checksum of {} is wrong", frame.at.rfc3339())));
    }
    let data = frames.iter().map(|frame| &frame.data[..]).collect::<Vec<_>>().concat();
    let mut lines = BufReader::with_capacity(1 << 17, UnfinishedStream(read::Decoder::with_buffer(&data[..])?));
    let mut records = MomentBuilder::new(live);
    let mut line = String::new();
    while lines.read_line(&mut line)? > 0 {
        match line.trim_end_matches('\n') {
            time if time.starts_with('@') && time[1..].parse().is_ok_and(|time| Timestamp(time) > at) => break,
            record => records.apply(record)?,
        }
        line.clear();
    }
    Ok(records.into_moment()?)
}

/// A stream is never finished, because the process can die at any time. The end of its data is no error.
struct UnfinishedStream<R>(R);

impl<R: Read> Read for UnfinishedStream<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0
            .read(buffer)
            .or_else(|error| if error.kind() == io::ErrorKind::UnexpectedEof { Ok(0) } else { Err(error) })
    }
}
