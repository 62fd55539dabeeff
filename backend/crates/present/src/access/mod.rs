//! Access control for views: what a caller's token may read, and how everything else is removed.

pub(crate) mod audience;
pub(crate) mod namespace_filter;
mod run_filter;
pub(crate) mod signed_out;
