//! Decides what a webhook is told, and when.
//!
//! A notification is the difference between the region's state and the record of what was [`Notified`]. So nothing
//! queues, and a process that has the record repeats nothing. A [`Problem`] has a beginning and an end, and those that
//! come together are sent as one [`Batch`]. A [`Milestone`] of a run or a maintenance is sent by itself, at once.

mod milestone;
mod notified;
mod problem;
mod tracker;

use plimsoll_shared::ids::RunId;
use plimsoll_shared::time::Timestamp;

pub use self::milestone::Milestone;
pub use self::notified::Notified;
pub use self::problem::Problem;
pub use self::tracker::Tracker;
use crate::history::event::Event;

/// The content of one message.
#[derive(Clone, Debug)]
pub enum Batch {
    Milestone(RunId, Milestone),
    /// Causes come first. Like the next list, it is never empty.
    Began(Vec<Change>),
    Ended(Vec<Change>),
}

/// The beginning or the end of a problem.
#[derive(Clone, Debug)]
pub struct Change {
    pub problem: Problem,
    pub at: Timestamp,
    /// When the problem began.
    pub since: Timestamp,
    /// How often it has come back soon after its end.
    pub repeats: u32,
    /// For a gap, the event that says why it opened, or what closed it.
    pub gap_event: Option<Event>,
}

impl Batch {
    /// Whether it says that Nomad is unreachable, or no longer is. Such a batch has nothing else.
    pub fn is_about_nomad(&self) -> bool {
        let (Self::Began(changes) | Self::Ended(changes)) = self else { return false };
        changes.iter().any(|change| change.problem == Problem::NomadUnreachable)
    }
}
