//! Findings: what is wrong with a cluster, with the evidence, the consequence and the fix.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Headline, NodeCoverage, Sentence, TextSpan};
use crate::domain::Status;
use crate::ids::JobKey;

/// The output of `plimsoll findings --json` and `GET /api/v1/findings`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct FindingsReport {
    pub region: String,
    /// False if the data is stale or partial, or if some object could not be read.
    pub complete: bool,
    pub answer: Headline,
    /// The findings, worst first.
    pub findings: Vec<Finding>,
    /// A sentence for each check that could not be made.
    pub unchecked: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Finding {
    /// An ID that is unique within the report.
    pub id: String,
    pub kind: FindingKind,
    pub severity: Severity,
    pub title: String,
    /// The problem, with its cause if that is known.
    pub message: String,
    /// The message, split into plain parts, links and times.
    pub spans: Vec<TextSpan>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<FindingCause>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pool: Option<String>,
    /// The affected jobs, worst first. At most 100 are listed.
    pub jobs: Vec<JobKey>,
    /// The affected nodes, worst first. At most 100 are listed.
    pub nodes: Vec<String>,
    pub evidence: Vec<Sentence>,
    pub consequence: String,
    pub remedy: FindingRemedy,
    pub prevention: Vec<Prevention>,
    /// For a coverage gap: the first missing node of the first job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gap: Option<NodeCoverage>,
}

/// The kind of a finding. Findings of the same severity are sorted in this order.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum FindingKind {
    SchedulerConfig,
    Failing,
    LeftoverPin,
    CoverageGap,
    Blocked,
    HotNode,
    Preemption,
    Stacking,
    Imbalance,
    Headroom,
    Drift,
    Maintenance,
    IdleNode,
    SuspectUsage,
}

/// How serious a finding is. The variants are ordered worst first.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::IntoStaticStr,
    strum::EnumString,
    strum::VariantNames,
)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum Severity {
    /// Something that should be running is not.
    Critical,
    Warning,
    /// The situation may well be intended.
    Info,
}

impl Severity {
    pub fn status(self) -> Status {
        match self {
            Self::Critical => Status::Bad,
            Self::Warning => Status::Warning,
            Self::Info => Status::Neutral,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum FindingCause {
    Drain,
    Reboot,
    NewNode,
    Ineligible,
    /// Allocations were stopped or restarted by hand.
    Restart,
    Rebalance,
    JobStopped,
    Constraints,
    /// There is enough free capacity in total, but not on any single node.
    Fragmentation,
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(rename = "Cure"))]
pub struct FindingRemedy {
    pub text: String,
    pub links: Vec<PageLink>,
    /// Commands, already quoted for a shell.
    pub commands: Vec<String>,
}

/// A link to a Plimsoll page, with its parameters filled in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(rename = "Shortcut"))]
pub struct PageLink {
    pub label: String,
    /// A path with its query.
    pub href: String,
}

/// Advice on how to keep a finding from coming back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Prevention {
    pub text: String,
    /// Lines for a job file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hcl: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
}

impl Finding {
    /// `subject` distinguishes the finding from others of its kind, and stays the same for as long as it lasts.
    pub fn new(kind: FindingKind, subject: &str, severity: Severity, title: String, message: Sentence) -> Self {
        Self {
            id: [kind.into_str(), subject].into_iter().filter(|part| !part.is_empty()).join("/"),
            kind,
            severity,
            title,
            message: message.text,
            spans: message.spans,
            cause: None,
            pool: None,
            jobs: Vec::new(),
            nodes: Vec::new(),
            evidence: Vec::new(),
            consequence: String::new(),
            remedy: FindingRemedy::default(),
            prevention: Vec::new(),
            gap: None,
        }
    }
}
