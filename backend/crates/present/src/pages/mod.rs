//! Builds the data of each page and report. Most modules add methods to [`Presenter`](crate::Presenter).

pub(crate) mod activity;
pub(crate) mod alloc;
pub(crate) mod cells;
pub(crate) mod check;
pub(crate) mod chrome;
pub(crate) mod coverage;
pub(crate) mod coverage_matrix;
mod coverage_rows;
pub(crate) mod drain;
pub(crate) mod evaluation;
pub(crate) mod findings;
pub(crate) mod fit;
pub(crate) mod history;
pub(crate) mod job;
pub(crate) mod job_file;
pub(crate) mod jobs;
mod launches;
pub(crate) mod long_lists;
pub(crate) mod maintenance;
pub(crate) mod node;
pub(crate) mod node_coverage;
mod node_selection;
mod node_status_difference;
mod overview;
pub(crate) mod placement;
mod placement_scores;
pub(crate) mod plan;
pub(crate) mod run;
pub(crate) mod scheduler;
pub(crate) mod search;
pub(crate) mod usage;
pub(crate) mod what_if_fit;
pub(crate) mod without_nodes;

/// A longer menu would not be usable.
const MAX_MENU_ITEMS: usize = 300;
