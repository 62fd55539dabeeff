//! Records a region's history in SQLite, and reads it back.
//!
//! The [`recorder`] takes each state that the region publishes, and hands it to the [`writer`]. The [`directory`]
//! finds the cluster's own [`database`], and the [`reader`] answers pages from it. [`frames`] is the compression.

mod database;
mod directory;
mod error;
mod frames;
mod reader;
mod recorder;
#[cfg(test)]
mod tests;
mod writer;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use plimsoll_cluster::redaction::Redaction;
use plimsoll_engine::history::event::Event;

pub use self::recorder::Recorder;

#[derive(Clone)]
pub struct HistorySettings {
    pub location: Location,
    pub retention: Duration,
    /// The most bytes that one region's history may take.
    pub max_size: u64,
    pub redaction: Redaction,
    /// Gets each event with its region's name as soon as it is found, even if it cannot be saved.
    pub on_event: EventHandler,
}

pub type EventHandler = Arc<dyn Fn(&str, &Event) + Send + Sync>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    /// The data directory. `None` if there is no default for it, and none was given.
    Disk(Option<PathBuf>),
    Memory,
}

impl HistorySettings {
    pub const DEFAULT_RETENTION: Duration = Duration::from_hours(30 * 24);
    /// A history in memory is kept this small, whatever the limit on the disk.
    const MAX_SIZE_IN_MEMORY: u64 = 32 << 20;

    pub fn in_memory() -> Self {
        Self {
            location: Location::Memory,
            retention: Self::DEFAULT_RETENTION,
            max_size: Self::MAX_SIZE_IN_MEMORY,
            redaction: Redaction::default(),
            on_event: Arc::new(|_, _| {}),
        }
    }
}
