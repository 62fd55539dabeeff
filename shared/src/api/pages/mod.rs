//! The data that each page shows. Only the front end reads it, so it can change in any release.
//!
//! Live updates patch a list row by its `id`, if it has one (see [`crate::live::patch`]).

mod alloc_list;
mod alloc_move;
mod chrome;
mod coverage;
mod drain;
mod history;
mod job;
mod jobs;
mod long_list;
mod maintenance;
mod matrix;
mod overview;
mod plan;

use serde::{Deserialize, Serialize};

pub use self::alloc_list::{AllocList, PlacedAlloc};
pub use self::alloc_move::MovePage;
pub use self::chrome::{Chrome, Notice};
pub use self::coverage::{CoveragePage, CoverageRow, GapKind, GapLine};
pub use self::drain::DrainPage;
pub use self::history::{ComparePage, EventRow, GapPage, GapSpan, GapStep, HistoryPage, SubjectHistory};
pub use self::job::JobPage;
pub use self::jobs::{JobRow, JobTotals, JobsPage, Movable, MoveVerdict, NamespaceRow};
pub use self::long_list::LongList;
pub use self::maintenance::{MaintenancePage, MaintenancePlanPage};
pub use self::matrix::{CoverageMatrix, MatrixCellState, MatrixColumn, MatrixRow};
pub use self::overview::OverviewPage;
pub use self::plan::{PlanPreview, ScopeChoices};
use crate::api::{
    AllocPage, FitReport, Headline, JobCoverage, NodeCells, NodePage, PlacementPage, RunList, RunPage, SchedulerPage,
    Timeline,
};

/// Everything that the browser needs to draw one page.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct View {
    #[serde(rename = "frame")]
    pub chrome: Chrome,
    pub page: Page,
    /// The timeline below the page. It is no part of the page, so that it stays while the user drags it.
    pub timeline: Option<Timeline>,
    /// The history of the page's job or node, which may no longer exist.
    pub history: Option<SubjectHistory>,
    /// The node in the placement page's side panel.
    pub selected_node: Option<NodePage>,
    /// How many rows are left out of each of the page's long lists.
    pub omitted_rows: Vec<(LongList, usize)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, strum::EnumDiscriminants)]
#[serde(rename_all = "snake_case")]
#[strum_discriminants(name(PageKind), derive(Deserialize), serde(rename_all = "snake_case"))]
pub enum Page {
    /// An empty page, with the reason why there is nothing to show.
    Blank(Headline),
    /// Replaces every page for a caller who must sign in first.
    SignIn(Headline),
    /// Replaces a page that the token may not read.
    Forbidden(Headline),
    Jobs(Box<JobsPage>),
    Allocations(AllocList),
    Overview(Box<OverviewPage>),
    Placement(Box<PlacementPage>),
    Coverage(CoveragePage),
    JobCoverage(JobCoverage),
    Job(Box<JobPage>),
    WhatIf(FitReport),
    Drain(Box<DrainPage>),
    /// The form for a job file. Its answer comes from the API.
    JobFile(Headline),
    Node(NodePage),
    Alloc(Box<AllocPage>),
    Move(Box<MovePage>),
    Rebalance(Box<PlanPreview>),
    Runs(RunList),
    Run(Box<RunPage>),
    MaintenancePlan(Box<MaintenancePlanPage>),
    Maintenance(Box<MaintenancePage>),
    Scheduler(Box<SchedulerPage>),
    History(HistoryPage),
    Gap(Box<GapPage>),
    Compare(Box<ComparePage>),
}

impl Page {
    /// The cells of the page's heatmap, if it has one.
    pub(crate) fn cells_mut(&mut self) -> Option<&mut NodeCells> {
        Some(match self {
            Self::Overview(page) => &mut page.cells,
            Self::Placement(page) => &mut page.cells,
            Self::Job(page) => &mut page.cells,
            Self::Move(page) => &mut page.cells,
            Self::Drain(page) => &mut page.cells,
            Self::Rebalance(page) => &mut page.cells,
            Self::Run(page) => &mut page.cells,
            Self::MaintenancePlan(page) => &mut page.cells,
            Self::Maintenance(page) => &mut page.cells,
            _ => return None,
        })
    }
}
