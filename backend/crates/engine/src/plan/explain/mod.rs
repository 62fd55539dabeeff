//! Typed explanations of a plan: why each move is made, and why a problem is not fixed.

pub mod immovable;
pub mod purpose;
pub mod unmet;
