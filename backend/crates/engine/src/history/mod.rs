//! What is remembered of earlier cluster states.

pub mod activity;
pub mod gaps;
pub mod timeline;
