//! Sets up logging to standard error.

use std::io::{IsTerminal, stderr};

use anyhow::{Result, ensure};
use clap::ValueEnum;
use tracing_subscriber::EnvFilter;
use tracing_subscriber::filter::LevelFilter;

use super::process::env_var;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

/// Starts logging. `default_filter` applies unless `PLIMSOLL_LOG` is set.
pub fn start(format: LogFormat, default_filter: &str) -> Result<()> {
    let directives =
        env_var("PLIMSOLL_LOG").map_or(Ok(default_filter.to_owned()), |value| filter_directives(&value))?;
    let log = tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::new(directives))
        .with_writer(stderr)
        .log_internal_errors(false);
    match format {
        LogFormat::Text => log.with_ansi(stderr().is_terminal()).init(),
        LogFormat::Json => log.json().flatten_event(true).with_span_list(false).init(),
    }
    Ok(())
}

/// Validates `PLIMSOLL_LOG`, and keeps the audit log on unless the value mentions it.
///
/// Without the validation, a mistyped level would be read as a target name and would silence everything else.
fn filter_directives(value: &str) -> Result<String> {
    let parts = || value.split(',').map(str::trim);
    ensure!(
        parts().filter_map(|part| part.rsplit('=').next()).all(|level| level.parse::<LevelFilter>().is_ok()),
        "PLIMSOLL_LOG should be error, warn, info, debug or trace, or a list such as info,tower_http=debug"
    );
    Ok(if parts().any(|part| part.starts_with("audit=")) { value.to_owned() } else { format!("{value},audit=info") })
}

#[cfg(test)]
mod tests {
    use super::filter_directives;

    #[test]
    fn a_level_keeps_the_audit_lines_and_a_mistyped_one_is_refused() {
        let parsed = ["WARN", "info,audit=off", "warning", "plimsoll=loud"].map(|value| filter_directives(value).ok());
        assert_eq!(parsed, [Some("WARN,audit=info".into()), Some("info,audit=off".into()), None, None]);
    }
}
