//! Tests through the public API. Most build a small cluster, and check the sentences that an operator would read.
#![cfg(test)]

mod activity;
mod anonymize;
mod capacity;
mod consent;
mod coverage;
mod drain;
mod evaluation;
mod exhaustive;
mod fences;
mod findings;
mod fit;
mod fuzz;
mod gaps;
mod goals;
mod invariants;
mod job;
mod job_builders;
mod job_preferences;
mod jobs;
mod large_balance;
mod live_updates;
mod long_lists;
mod maintenance;
mod move_report;
mod namespace_isolation;
mod placement;
mod placement_scores;
mod plan;
mod reference_model;
mod remedies;
mod scenario;
mod scheduler;
mod similar_jobs;
mod start_first;
mod swaps;
mod unblock;
mod usage;

use plimsoll_cluster::redaction::Redaction;
use plimsoll_engine::plan::PlanOptions;
use plimsoll_engine::state::RegionState;
use plimsoll_present::{Audience, Presenter, view};
use plimsoll_shared::api::Role;
use plimsoll_shared::api::pages::Page;
use plimsoll_shared::url::PageUrl;

fn viewer() -> Audience {
    Audience::unrestricted(Role::Viewer, Redaction::new(Redaction::DEFAULT_PATTERN).unwrap())
}

fn with_presenter<T>(state: &RegionState, action: impl FnOnce(&Presenter) -> T) -> T {
    action(&Presenter::new(state, &viewer(), &PlanOptions::default()).unwrap())
}

fn page_at(state: &RegionState, url: &str) -> Page {
    view(state, &viewer(), &PageUrl::parse(url), &PlanOptions::default()).0.page
}
