//! Tests of the charts, the URLs and the live updates.
#![cfg(test)]

mod chart;
mod chart_text;
mod filter;
mod urls_and_patches;

use proptest::test_runner::{Config, RngSeed};

/// Makes proptest try the same cases in every run.
fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
