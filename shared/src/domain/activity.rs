//! The kinds of event in the activity log.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "schema", schemars(rename = "HappeningKind"))]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum ActivityEventKind {
    Placed,
    Stopped,
    Preempted,
    Failed,
    Lost,
    Drain,
    Joined,
    Removed,
}
