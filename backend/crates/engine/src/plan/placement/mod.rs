//! Predicts which node Nomad will choose for a replacement.

pub(crate) mod candidates;
pub(crate) mod destinations;
