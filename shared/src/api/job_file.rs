//! The what-if for a job file: whether the job would fit, or would cover every node.

use serde::{Deserialize, Serialize};

use super::FitReport;

/// It may hold secrets, so it has no `Debug`.
#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct JobFileRequest {
    /// The file's text, in HCL or JSON.
    pub source: String,
    /// The values of HCL variables, each as `NAME=VALUE`.
    #[serde(default)]
    pub variables: Vec<String>,
}

/// The output of `plimsoll what-if --job-file FILE --json` and `POST /api/v1/what-if/job`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct JobFileReport {
    /// Whether every allocation would be placed. Null if that is unknown.
    pub fits: Option<bool>,
    /// For a system job, `unplaced` counts the nodes that would be missing the group.
    #[serde(flatten)]
    pub fit: FitReport,
    pub warnings: Vec<String>,
}
