//! Tests of the crate's public face: a small cluster in, the operator's sentence out.
#![cfg(test)]

mod analysis;
mod chart;
mod coverage;
mod fit;
mod live;
mod plan;
mod random;

use proptest::test_runner::{Config, RngSeed};

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
