//! What the API serves and the pages show: plain data, already judged and already in words.
//!
//! A row that has an `id` is patched by it (see [`crate::patch`]).

mod activity;
mod alloc;
mod coverage;
mod drain;
mod evaluation;
mod finding;
mod fit;
mod frame;
mod goal;
mod job;
mod jobs;
mod matrix;
mod node;
mod placement;
mod plan;
mod preflight;
mod reason;
mod run;
mod scheduler;
mod search;
mod sentence;
mod session;
mod timeline;
mod usage;

use std::fmt;

use serde::{Deserialize, Serialize};

pub use self::activity::*;
pub use self::alloc::*;
pub use self::coverage::*;
pub use self::drain::*;
pub use self::evaluation::*;
pub use self::finding::*;
pub use self::fit::*;
pub use self::frame::*;
pub use self::goal::*;
pub use self::job::*;
pub use self::jobs::*;
pub use self::matrix::*;
pub use self::node::*;
pub use self::placement::*;
pub use self::plan::*;
pub use self::preflight::*;
pub use self::reason::*;
pub use self::run::*;
pub use self::scheduler::*;
pub use self::search::*;
pub use self::sentence::*;
pub use self::session::*;
pub use self::timeline::*;
pub use self::usage::*;
use crate::link::Place;
use crate::names::{AllocId, JobKey};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct View {
    pub frame: Frame,
    pub page: Page,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Page {
    /// There is nothing to show here, and this is why.
    Blank(Answer),
    /// In place of any page, for a stranger.
    SignIn(Answer),
    /// In place of a page that the token may not read.
    Forbidden(Answer),
    Jobs(JobList),
    Allocations(AllocList),
    Overview(Box<Overview>),
    Placement(Box<Placement>),
    Coverage(CoveragePage),
    JobCoverage(JobCoverage),
    Job(Box<JobPage>),
    WhatIf(FitReport),
    Drain(Box<DrainPage>),
    Node(NodePage),
    Alloc(Box<AllocPage>),
    Rebalance(Box<Preview>),
    Runs(RunList),
    Run(Box<RunPage>),
    Scheduler(Box<SchedulerPage>),
}

impl Page {
    /// Those of its heatmap.
    pub(crate) fn cells_mut(&mut self) -> Option<&mut Cells> {
        Some(match self {
            Self::Overview(page) => &mut page.cells,
            Self::Placement(page) => &mut page.cells,
            Self::Job(page) => &mut page.cells,
            Self::Drain(page) => &mut page.cells,
            Self::Rebalance(page) => &mut page.cells,
            Self::Run(page) => &mut page.cells,
            _ => return None,
        })
    }
}

/// The plain sentence that a page leads with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "engine", derive(schemars::JsonSchema))]
pub struct Answer {
    pub tone: Tone,
    pub headline: String,
    pub detail: String,
}

impl Answer {
    pub fn new(tone: Tone, headline: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { tone, headline: headline.into(), detail: detail.into() }
    }
}

/// As running text, for a terminal or an error.
impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let stop = if self.headline.ends_with('?') { "" } else { "." };
        f.write_str(format!("{}{stop} {}", self.headline, self.detail).trim_end())
    }
}

impl std::error::Error for Answer {}

/// Ordered worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "engine", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Tone {
    Bad,
    Unknown,
    Warning,
    Busy,
    Good,
    Neutral,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Overview {
    pub diagnosis: FindingsReport,
    pub timeline: Timeline,
    /// Worst first.
    pub jobs: Vec<JobCoverage>,
    pub totals: Totals,
    pub cells: Cells,
}

/// A page that a row or a word leads to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "engine", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Destination {
    Node(String),
    Job(JobKey),
    Alloc(AllocId),
}

impl From<Destination> for Place {
    fn from(destination: Destination) -> Self {
        match destination {
            Destination::Node(name) => Self::Node(name),
            Destination::Job(key) => Self::Job(key),
            Destination::Alloc(id) => Self::Alloc(id),
        }
    }
}

/// The body of every refusal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "engine", derive(schemars::JsonSchema))]
pub struct Refusal {
    pub error: String,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
