//! Wording that several pages share: why a job is not on a node, what to do about it, coverage, and what a run did.

pub(crate) mod advice;
pub(crate) mod coverage_summary;
pub(crate) mod maintenance;
pub(crate) mod nomad_keys;
pub(crate) mod reasons;
pub(crate) mod run;
