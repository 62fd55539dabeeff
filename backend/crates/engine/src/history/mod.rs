//! What Plimsoll remembers of earlier cluster states. It changes how things are explained, never a count or a plan.
//!
//! [`activity`], [`gaps`] and [`evidence`] are part of a region's state. A [`moment::Moment`] is what the history
//! stores of that state, and an [`event::Event`] is a change between two moments. Pages get both from a
//! [`reader::HistoryReader`].

pub mod activity;
pub mod event;
pub mod evidence;
pub mod gaps;
pub mod moment;
pub mod moment_builder;
pub mod reader;
pub mod records;
