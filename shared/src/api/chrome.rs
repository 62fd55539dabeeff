//! The data for the header and banners around every page: where the data comes from, and how reliable it is.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// The caller must sign in before seeing anything.
    #[serde(rename = "stranger")]
    Unauthenticated,
    /// The caller may only read, and signing in does not change that.
    ReadOnly,
    Viewer,
    Operator,
    /// The caller may write without signing in, as in a demo that has no operator key.
    Guest,
}

impl Role {
    pub fn may_write(self) -> bool {
        matches!(self, Self::Operator | Self::Guest)
    }
}
