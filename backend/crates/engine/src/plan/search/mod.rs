//! The draft of a plan, and the searches for moves that several goals share.

pub mod draft;
pub mod failure;
pub mod order;
pub mod relocate;
pub mod simulate;
