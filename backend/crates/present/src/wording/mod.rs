//! Sentences that several pages share.

pub(crate) mod advice;
pub(crate) mod coverage_summary;
pub(crate) mod nomad_keys;
pub(crate) mod reasons;
