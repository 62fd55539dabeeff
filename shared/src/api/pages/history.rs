//! The data of the history's pages, and of the history on a job's or a node's page.

use serde::{Deserialize, Serialize};

use crate::api::{ChangeReport, Event, GapLink, Headline, PageLink, Sentence};
use crate::domain::Status;
use crate::time::{Period, Timestamp};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HistoryPage {
    pub answer: Headline,
    /// The events, newest first.
    pub rows: Vec<EventRow>,
    /// If there are older events, the value of `before` that lists them.
    pub before: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EventRow {
    pub id: String,
    pub event: Event,
    /// The list of the similar events that this row stands for.
    pub similar: Option<PageLink>,
}

/// The history of one job or one node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SubjectHistory {
    /// The latest events, newest first.
    pub rows: Vec<EventRow>,
    pub all_events: PageLink,
    /// When the strip of gaps starts. It ends at the time of the page.
    pub from: Timestamp,
    pub unknown: Vec<Period>,
    /// The gaps, oldest first.
    pub gaps: Vec<GapSpan>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GapSpan {
    pub gap: GapLink,
    /// `None` while the gap is open.
    pub closed_at: Option<Timestamp>,
}

/// The story of one gap.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GapPage {
    pub answer: Headline,
    pub span: GapSpan,
    /// What happened, oldest first.
    pub steps: Vec<GapStep>,
    /// What is not known, such as who stopped a job.
    pub notes: Vec<String>,
    pub links: Vec<PageLink>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GapStep {
    pub at: Timestamp,
    /// False if it happened some time before `at`.
    pub exact: bool,
    pub tone: Status,
    pub sentence: Sentence,
    pub link: Option<PageLink>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ComparePage {
    pub answer: Headline,
    /// The moments that the form shows.
    pub period: Period,
    /// The largest changes. `None` if a moment cannot be shown.
    pub report: Option<ChangeReport>,
    /// How many nodes and jobs have changed, including those that the report leaves out.
    pub changed_nodes: usize,
    pub changed_jobs: usize,
}
