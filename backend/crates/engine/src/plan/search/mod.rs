//! The search for moves.

pub(crate) mod draft;
pub(crate) mod errand;
pub(crate) mod order;
pub(crate) mod paper;
pub(crate) mod rounds;
