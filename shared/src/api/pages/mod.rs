//! The data that each page shows. Only the front end reads it, so it can change in any release.
//!
//! A row that has an `id` is patched by it (see [`crate::live::patch`]).

mod coverage;
mod drain;
mod frame;
mod job;
mod jobs;
mod matrix;
mod overview;
mod plan;

use serde::{Deserialize, Serialize};

pub use self::coverage::CoveragePage;
pub use self::drain::DrainPage;
pub use self::frame::{Frame, Notice};
pub use self::job::JobPage;
pub use self::jobs::{AllocList, JobList, JobRow, PlacedAlloc};
pub use self::matrix::{Column, Matrix, Row, Spot};
pub use self::overview::Overview;
pub use self::plan::{Menus, Preview};
use crate::api::{
    AllocPage, Answer, Cells, FitReport, JobCoverage, NodePage, Placement, RunList, RunPage, SchedulerPage,
};

/// Everything that the browser needs to draw one page.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct View {
    #[serde(rename = "frame")]
    pub frame: Frame,
    pub page: Page,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Page {
    /// An empty page, with the reason why there is nothing to show.
    Blank(Answer),
    /// Replaces every page for a caller who must sign in first.
    SignIn(Answer),
    /// Replaces a page that the token may not read.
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
    /// The cells of the page's heatmap, if it has one.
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
