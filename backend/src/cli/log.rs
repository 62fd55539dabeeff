//! The log, which goes to standard error.

use std::io::{IsTerminal, stderr};

use clap::ValueEnum;
use tracing_subscriber::EnvFilter;

use super::variable;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// `usual` holds unless `PLIMSOLL_LOG` is set.
pub fn start(format: Format, usual: &str) {
    let log = tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::new(variable("PLIMSOLL_LOG").as_deref().unwrap_or(usual)))
        .with_writer(stderr)
        .log_internal_errors(false);
    match format {
        Format::Text => log.with_ansi(stderr().is_terminal()).init(),
        Format::Json => log.json().flatten_event(true).with_span_list(false).init(),
    }
}
