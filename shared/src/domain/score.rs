//! A score that Nomad's scheduler gives a node.

use serde::{Deserialize, Serialize};

/// A placement score, usually from -1 to 1. It is `null` if Nomad wrote `NaN` or an infinity.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Score(pub Option<f64>);

/// Nomad omits a score of zero.
impl Default for Score {
    fn default() -> Self {
        Self(Some(0.0))
    }
}

impl std::fmt::Display for Score {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.0 {
            Some(score) => write!(f, "{}{:.3}", if score < 0.0 { "−" } else { "" }, score.abs()),
            None => f.write_str("not a finite score"),
        }
    }
}
