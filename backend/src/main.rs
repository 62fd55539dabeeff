//! The entry point of the `plimsoll` program.

mod cli;
mod files;
mod http;

#[tokio::main]
async fn main() -> std::process::ExitCode {
    cli::run().await
}
