//! The `plimsoll` program: a Nomad client, a mirror of each region, the HTTP API and the commands.

mod cli;
mod files;
mod http;

#[tokio::main]
async fn main() -> std::process::ExitCode {
    cli::run().await
}
