//! How pages read a region's history. The store behind it is in the `runtime` crate.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::sync::Arc;

use plimsoll_cluster::analysis::Analysis;
use plimsoll_shared::domain::{EventKind, TimelinePoint};
use plimsoll_shared::time::{Period, Timestamp};

use super::event::Event;
use super::moment::Moment;

pub trait HistoryReader: Debug + Send + Sync {
    /// A number that changes whenever an event or a point may have been added.
    fn revision(&self) -> u64;

    /// The times that were recorded, oldest first.
    fn periods(&self) -> Result<Vec<Period>, Unreadable>;

    /// The latest events that the filter and `is_wanted` accept, newest first, each with its ID.
    fn events(
        &self,
        filter: &EventFilter,
        is_wanted: &dyn Fn(&Event) -> bool,
    ) -> Result<Vec<(EventId, Event)>, Unreadable>;

    /// The timeline's points in a period, oldest first, after the point that applies at its start.
    fn points(&self, period: Period) -> Result<Vec<TimelinePoint>, Unreadable>;

    /// Rebuilds the state at a time within one of [`Self::periods`]. It shares what it can with `live`.
    fn moment(&self, at: Timestamp, live: &Analysis) -> Result<Arc<Moment>, Unreadable>;
}

/// The cause is in the log. It may name a path, which viewers need not know.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the history could not be read; Plimsoll's log has the cause")]
pub struct Unreadable;

/// Later events have higher IDs.
pub type EventId = i64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EventFilter {
    pub period: Period,
    pub kinds: BTreeSet<EventKind>,
    pub namespace: Option<String>,
    /// Any of these job IDs. Empty for any job, or none.
    pub jobs: Vec<String>,
    pub node: Option<String>,
    pub before: Option<EventId>,
    pub limit: usize,
}

/// Why the history is not being saved, or has lost its past.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HistoryProblem {
    DiskFull,
    NotWritable,
    /// One full state is larger than the limit on the history's size.
    LimitTooLow,
    NewerFormat,
    /// The history's last entry is in the future.
    ClockBehind,
    /// A damaged file was set aside, and a new history was begun.
    SetAside,
}
