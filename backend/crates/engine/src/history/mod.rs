//! What Plimsoll remembers of earlier cluster states: the activity log, the open gaps and the timeline.

pub mod activity;
pub mod gaps;
pub mod timeline;
