//! The entry point of the `plimsoll` program.

mod cli;
mod files;
mod heap;
mod http;

use std::mem::ManuallyDrop;
use std::process::ExitCode;

fn main() -> std::io::Result<ExitCode> {
    // A runtime that shuts down makes the tasks that are in blocking code panic at their next timer. Exiting ends them.
    let runtime = ManuallyDrop::new(tokio::runtime::Runtime::new()?);
    Ok(runtime.block_on(cli::run()))
}
