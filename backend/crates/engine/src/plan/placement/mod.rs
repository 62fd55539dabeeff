//! Predicts which node Nomad will choose for a replacement.

pub(crate) mod field;
pub(crate) mod steering;
