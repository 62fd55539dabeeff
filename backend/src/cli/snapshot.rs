//! `plimsoll snapshot`: prints the cluster state as JSON.

use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use plimsoll_cluster::snapshot::Snapshot;

use super::output;
use super::source::SourceArgs;

#[derive(Args)]
#[command(after_help = "Example:\n  plimsoll snapshot | gzip > cluster.json.gz\n  plimsoll --snapshot cluster.json.gz")]
pub struct SnapshotArgs {
    /// Replace every name and address, for a bug report. Coverage and placement results stay the same
    #[arg(long)]
    anonymize: bool,
    #[command(flatten)]
    source: SourceArgs,
}

impl SnapshotArgs {
    pub async fn run(self) -> Result<ExitCode> {
        let state = self.source.open()?.read().await?;
        let redaction = &self.source.redact;
        output::warn_if_data_is_incomplete(&state);
        let snapshot = state.analysis.map(|analysis| Snapshot::of(analysis.cluster(), redaction, state.now));
        output::json(&if self.anonymize { snapshot.map(Snapshot::anonymized) } else { snapshot })?;
        Ok(ExitCode::SUCCESS)
    }
}
