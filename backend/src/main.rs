//! The `plimsoll` program: a Nomad client, a mirror of each region, the HTTP API and the commands.

mod bearers;
mod chronicle;
mod cli;
mod clock;
mod files;
mod http;
mod mirror;
mod nomad;
mod rebalance;
mod region;
mod regions;
mod sampler;
mod secret;
mod sign_outs;
mod tasks;

#[tokio::main]
async fn main() -> std::process::ExitCode {
    cli::run().await
}

/// The same cases in every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}
