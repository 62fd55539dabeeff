//! The data of each page and report.

pub(crate) mod activity;
pub(crate) mod alloc;
pub(crate) mod cells;
pub(crate) mod check;
pub(crate) mod coverage;
pub(crate) mod drain;
pub(crate) mod evaluation;
pub(crate) mod findings;
pub(crate) mod fit;
pub(crate) mod frame;
pub(crate) mod gaps;
pub(crate) mod job;
pub(crate) mod matrix;
pub(crate) mod node;
pub(crate) mod placement;
pub(crate) mod plan;
pub(crate) mod run;
pub(crate) mod scheduler;
pub(crate) mod search;
pub(crate) mod timeline;
pub(crate) mod usage;
pub(crate) mod wish;
pub(crate) mod without_nodes;
