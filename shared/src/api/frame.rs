//! What surrounds every page: where the picture comes from, and how far it can be trusted.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Must sign in before seeing anything.
    Stranger,
    /// The server has no write routes.
    ReadOnly,
    Viewer,
    Operator,
    /// May write without signing in, as in a demo that has no operator key.
    Guest,
}

impl Role {
    pub fn may_write(self) -> bool {
        matches!(self, Self::Operator | Self::Guest)
    }
}
