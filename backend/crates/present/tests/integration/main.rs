//! Tests through the public API. Most build a small cluster, and check the sentences that an operator would read.
#![cfg(test)]

mod activity;
mod anonymize;
mod authors;
mod blocked;
mod coverage;
mod decision;
mod drain;
mod editions;
mod evaluation;
mod exhaustive;
mod failing;
mod fences;
mod findings;
mod fuzz;
mod gaps;
mod goals;
mod job;
mod ledger;
mod never;
mod placement;
mod plan;
mod remedies;
mod scheduler;
mod sight;
mod story;
mod timeline;
mod unblock;
mod usage;

use plimsoll_cluster::redaction::Redaction;
use plimsoll_engine::plan::Options;
use plimsoll_engine::state::Situation;
use plimsoll_present::{Audience, Presenter, view};
use plimsoll_shared::api::Role;
use plimsoll_shared::api::pages::Page;
use plimsoll_shared::url::Link;

fn viewer() -> Audience {
    Audience::everything(Role::Viewer, Redaction::new(Redaction::DEFAULT_PATTERN).unwrap())
}

fn present<T>(situation: &Situation, ask: impl FnOnce(&Presenter) -> T) -> T {
    ask(&Presenter::new(situation, &viewer(), &Options::default()).unwrap())
}

fn page_at(situation: &Situation, address: &str) -> Page {
    view(situation, &viewer(), &Link::parse(address), &Options::default()).0.page
}
