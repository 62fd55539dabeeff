//! The one-sentence answer that heads a page or a report.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::domain::Status;

/// The short answer at the top of a page or report.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(rename = "Answer"))]
pub struct Headline {
    pub tone: Status,
    pub headline: String,
    pub detail: String,
}

impl Headline {
    pub fn new(tone: Status, headline: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { tone, headline: headline.into(), detail: detail.into() }
    }
}

/// Formats the headline and the detail as running text, for a terminal or an error.
impl fmt::Display for Headline {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let full_stop = if self.headline.ends_with('?') { "" } else { "." };
        f.write_str(format!("{}{full_stop} {}", self.headline, self.detail).trim_end())
    }
}

impl std::error::Error for Headline {}
