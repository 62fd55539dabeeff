//! Builds the data of each page and report. Most modules add methods to [`Presenter`](crate::Presenter).

pub(crate) mod activity;
pub(crate) mod alloc;
pub(crate) mod cells;
pub(crate) mod check;
pub(crate) mod chrome;
pub(crate) mod coverage;
pub(crate) mod coverage_matrix;
pub(crate) mod drain;
pub(crate) mod evaluation;
pub(crate) mod findings;
pub(crate) mod fit;
pub(crate) mod job;
pub(crate) mod node;
pub(crate) mod node_coverage;
pub(crate) mod placement;
mod placement_scores;
pub(crate) mod plan;
pub(crate) mod run;
pub(crate) mod scheduler;
pub(crate) mod search;
pub(crate) mod timeline;
pub(crate) mod usage;
pub(crate) mod what_if_fit;
pub(crate) mod without_nodes;
