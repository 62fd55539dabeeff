//! Checks a plan against the current cluster state, before a run and before each move.

pub mod approval;
pub mod blocker;
pub mod recheck;
