//! The pages and reports that read the history.

mod compare;
mod events;
mod gap;
mod subject;
pub(crate) mod timeline;
