//! Why each move is in a plan, and why a goal is not met.

pub(crate) mod proposal;
pub(crate) mod unmet;
