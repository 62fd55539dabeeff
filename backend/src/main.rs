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

#[tokio::main]
async fn main() -> std::process::ExitCode {
    cli::run().await
}
