//! Tests of the crate's public face: a small cluster in, the operator's sentence out.
#![cfg(test)]

mod activity;
mod analysis;
mod anonymize;
mod authors;
mod blocked;
mod chart;
mod coverage;
mod decision;
mod doctor;
mod drain;
mod editions;
mod evaluation;
mod exhaustive;
mod failing;
mod fences;
mod findings;
mod fit;
mod fuzz;
mod gaps;
mod goals;
mod health;
mod job;
mod ledger;
mod live;
mod never;
mod placement;
mod plan;
mod random;
mod releases;
mod remedies;
mod scheduler;
mod sight;
mod story;
mod timeline;
mod unblock;
mod usage;
mod volumes;

use plimsoll_shared::link::Link;
use plimsoll_shared::plan::Options;
use plimsoll_shared::present::{Audience, Presenter, view};
use plimsoll_shared::redaction::Redaction;
use plimsoll_shared::situation::Situation;
use plimsoll_shared::view::{Page, Role};
use proptest::test_runner::{Config, RngSeed};

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

fn viewer() -> Audience {
    Audience::everything(Role::Viewer, Redaction::new(Redaction::DEFAULT_PATTERN).unwrap())
}

fn present<T>(situation: &Situation, ask: impl FnOnce(&Presenter) -> T) -> T {
    ask(&Presenter::new(situation, &viewer(), &Options::default()).unwrap())
}

fn page_at(situation: &Situation, address: &str) -> Page {
    view(situation, &viewer(), &Link::parse(address), &Options::default()).0.page
}
