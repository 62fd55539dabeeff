//! The exit codes that all commands share.

use std::process::ExitCode;

use plimsoll_shared::text::printable;

use super::output;

/// The command worked, and found a problem in the cluster.
pub const EXIT_PROBLEM: u8 = 1;
/// The command failed, or could not find out the answer.
pub const EXIT_UNKNOWN: u8 = 2;
/// An operator has stopped what the command was doing.
pub const EXIT_STOPPED: u8 = 3;

/// Prints an error with its causes, and returns `code` as the exit code.
pub fn print_error(error: &anyhow::Error, code: u8) -> ExitCode {
    output::stderr_line(&format!("plimsoll: {}", printable(&format!("{error:#}"))));
    code.into()
}
