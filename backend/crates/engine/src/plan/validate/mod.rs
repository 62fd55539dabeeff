//! Checks a plan against the current cluster state, before a run and before each move.

pub(crate) mod approval;
pub(crate) mod blocker;
pub(crate) mod recheck;
