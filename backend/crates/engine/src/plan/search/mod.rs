//! The search for moves.

pub(crate) mod draft;
pub(crate) mod order;
pub(crate) mod relocate;
pub(crate) mod rounds;
pub(crate) mod simulate;
