//! What a name in a sentence or a search result links to.

use serde::{Deserialize, Serialize};

use crate::ids::{AllocId, JobKey};

/// The page that a row or a name links to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "schema", schemars(rename = "Destination"))]
pub enum LinkTarget {
    Node(String),
    Job(JobKey),
    Alloc(AllocId),
}
