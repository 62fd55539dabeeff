//! The flags of `plimsoll serve` that say where the history is kept, and for how long.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use bytesize::ByteSize;
use clap::Args;
use plimsoll_cluster::redaction::Redaction;
use plimsoll_engine::history::event::Event;
use plimsoll_present::{Audience, describe_history_event};
use plimsoll_runtime::history::{HistorySettings, Location};
use plimsoll_shared::api::Role;
use plimsoll_shared::text::printable;

use super::process::env_var;

const MIN_RETENTION: Duration = Duration::from_secs(10);
const MIN_SIZE: ByteSize = ByteSize::mb(1);

#[derive(Args)]
#[command(next_help_heading = "History")]
pub struct HistoryArgs {
    /// Where to keep the history [default: $XDG_STATE_HOME/plimsoll, or in a Nomad task, the allocation's data
    /// directory]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// How long to keep the history; 0 records nothing
    #[arg(long, value_name = "TIME", default_value = "30d", value_parser = parse_retention)]
    retention: Duration,
    /// How large the history of one region may grow before its oldest part is deleted
    #[arg(long, value_name = "SIZE", default_value = "1GiB", value_parser = parse_size)]
    max_history_size: ByteSize,
}

impl HistoryArgs {
    pub fn data_dir(&self) -> Option<PathBuf> {
        self.data_dir.clone().or_else(|| default_data_dir(env_var))
    }

    pub fn settings(&self, redaction: &Redaction) -> Option<HistorySettings> {
        let audience = Audience::unrestricted(Role::Viewer, redaction.clone());
        (!self.retention.is_zero()).then(|| HistorySettings {
            location: Location::Disk(self.data_dir()),
            retention: self.retention,
            max_size: self.max_history_size.as_u64(),
            redaction: redaction.clone(),
            on_event: Arc::new(move |region, event| log_event(region, event, &audience)),
        })
    }
}

fn default_data_dir(var: impl Fn(&str) -> Option<String>) -> Option<PathBuf> {
    // The XDG specification says to ignore a relative path.
    let dir = |name, below| var(name).map(PathBuf::from).filter(|path| path.is_absolute()).map(|path| path.join(below));
    dir("NOMAD_ALLOC_DIR", "data")
        .or_else(|| dir("XDG_STATE_HOME", "plimsoll"))
        .or_else(|| dir("HOME", ".local/state/plimsoll"))
}

fn log_event(region: &str, event: &Event, audience: &Audience) {
    let kind = event.detail.kind();
    if matches!(kind.topic(), "gap" | "run" | "maintenance") {
        let (namespace, job) = event.job.as_ref().map(|key| (&*key.namespace, &*key.job)).unzip();
        let message = printable(&describe_history_event(event, audience));
        tracing::info!(target: "events", kind = kind.into_str(), region, namespace, job, node = event.node, "{message}");
    }
}

fn parse_retention(text: &str) -> Result<Duration> {
    let retention = humantime::parse_duration(text.trim()).ok().context("it should look like 30d or 12h")?;
    ensure!(retention.is_zero() || retention >= MIN_RETENTION, "it must be 0, or at least 10s");
    Ok(retention)
}

fn parse_size(text: &str) -> Result<ByteSize> {
    let size: ByteSize = text.trim().parse().map_err(|_| anyhow!("it should look like 500MB or 2GiB"))?;
    ensure!(size >= MIN_SIZE, "it must be at least 1MB; to record nothing, pass --retention 0");
    Ok(size)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_directory_is_the_allocations_or_else_the_users() {
        let default_for = |vars: &[(&str, &str)]| {
            default_data_dir(|name| vars.iter().find(|(key, _)| *key == name).map(|(_, value)| (*value).to_owned()))
        };
        let all = [("NOMAD_ALLOC_DIR", "/alloc"), ("XDG_STATE_HOME", "/state"), ("HOME", "/home/a")];
        assert_eq!(default_for(&all), Some("/alloc/data".into()));
        assert_eq!(default_for(&all[1..]), Some("/state/plimsoll".into()));
        assert_eq!(default_for(&[("XDG_STATE_HOME", "state"), all[2]]), Some("/home/a/.local/state/plimsoll".into()));
        assert_eq!(default_for(&[]), None);
    }

    #[test]
    fn limits_are_read_as_people_type_them() {
        let days =
            ["30d", "30 days", "0", "30", "1s", "-1d"].map(|text| Some(parse_retention(text).ok()?.as_secs() / 86_400));
        assert_eq!(days, [Some(30), Some(30), Some(0), None, None, None]);
        let sizes = ["1GiB", "500 mb", "500", "lots"].map(|text| Some(parse_size(text).ok()?.as_u64()));
        assert_eq!(sizes, [Some(1 << 30), Some(500_000_000), None, None]);
    }
}
