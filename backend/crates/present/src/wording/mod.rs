//! Sentences that several pages share.

pub(crate) mod advice;
pub(crate) mod decision;
pub(crate) mod nomad_keys;
pub(crate) mod reasons;
pub(crate) mod tally;
