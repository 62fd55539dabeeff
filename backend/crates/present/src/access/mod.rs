//! What each caller may see.

pub(crate) mod audience;
pub(crate) mod door;
pub(crate) mod veil;
