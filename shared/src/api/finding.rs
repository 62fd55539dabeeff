//! What is wrong with a cluster: the evidence, what it costs, and what to do.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Answer, NodeCoverage, Sentence, Span};
use crate::domain::Tone;
use crate::ids::JobKey;

/// `plimsoll findings --json`, and `GET /api/v1/findings`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct FindingsReport {
    pub region: String,
    /// False if the picture is stale, partial or holds something unreadable.
    pub complete: bool,
    pub answer: Answer,
    /// The worst first.
    pub findings: Vec<Finding>,
    /// A sentence on each thing that could not be looked for.
    pub unchecked: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Finding {
    /// No two of one report have the same.
    pub id: String,
    pub kind: FindingKind,
    pub severity: Severity,
    pub title: String,
    /// The heart of it, with its cause where that is known.
    pub message: String,
    /// The same, with its links and times.
    pub spans: Vec<Span>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<FindingCause>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pool: Option<String>,
    /// Those that it concerns, the worst first. Each list is cut at 100.
    pub jobs: Vec<JobKey>,
    pub nodes: Vec<String>,
    pub evidence: Vec<Sentence>,
    pub consequence: String,
    pub remedy: Cure,
    pub prevention: Vec<Prevention>,
    /// The first of its gaps, of the first of its jobs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gap: Option<NodeCoverage>,
}

/// Ordered as findings of one severity are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    SchedulerConfig,
    Failing,
    CoverageGap,
    Blocked,
    Preemption,
    Stacking,
    Imbalance,
    Headroom,
    Drift,
    IdleNode,
    SuspectUsage,
}

impl FindingKind {
    pub fn word(self) -> &'static str {
        match self {
            Self::SchedulerConfig => "scheduler_config",
            Self::Failing => "failing",
            Self::CoverageGap => "coverage_gap",
            Self::Blocked => "blocked",
            Self::Preemption => "preemption",
            Self::Stacking => "stacking",
            Self::Imbalance => "imbalance",
            Self::Headroom => "headroom",
            Self::Drift => "drift",
            Self::IdleNode => "idle_node",
            Self::SuspectUsage => "suspect_usage",
        }
    }
}

/// Ordered worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// Something that should run does not.
    Critical,
    Warning,
    /// It may well be meant.
    Info,
}

impl Severity {
    pub const ALL: [Self; 3] = [Self::Critical, Self::Warning, Self::Info];

    pub fn word(self) -> &'static str {
        match self {
            Self::Critical => "critical",
            Self::Warning => "warning",
            Self::Info => "info",
        }
    }

    pub fn tone(self) -> Tone {
        match self {
            Self::Critical => Tone::Bad,
            Self::Warning => Tone::Warning,
            Self::Info => Tone::Neutral,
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
    /// There is room in all, and on no one node.
    Fragmentation,
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Cure {
    pub text: String,
    pub links: Vec<Shortcut>,
    /// For a shell, already quoted.
    pub commands: Vec<String>,
}

/// A page of Plimsoll's, ready for the case at hand.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Shortcut {
    pub label: String,
    /// A path with its query.
    pub href: String,
}

/// What keeps it from happening again.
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
            id: [kind.word(), subject].into_iter().filter(|part| !part.is_empty()).join("/"),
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
            remedy: Cure::default(),
            prevention: Vec::new(),
            gap: None,
        }
    }
}
