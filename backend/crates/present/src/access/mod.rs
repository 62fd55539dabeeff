//! What each caller may see.

pub(crate) mod audience;
pub(crate) mod namespace_filter;
pub(crate) mod signed_out;
