//! `plimsoll snapshot`: prints the cluster state as JSON.

use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use plimsoll_cluster::snapshot::Snapshot;

use super::output;
use super::source::Source;

#[derive(Args)]
#[command(after_help = "Example:\n  plimsoll snapshot | gzip > cluster.json.gz\n  plimsoll --snapshot cluster.json.gz")]
pub struct Recording {
    /// Replace every name and address, for a bug report. Coverage and placement results stay the same
    #[arg(long)]
    anonymize: bool,
    #[command(flatten)]
    source: Source,
}

impl Recording {
    pub async fn run(self) -> Result<ExitCode> {
        let situation = self.source.open()?.read().await?;
        let redaction = &self.source.redact;
        output::warn_of_gaps_in_the_picture(&situation);
        let snapshot = situation.analysis.map(|analysis| Snapshot::of(analysis.cluster(), redaction, situation.now));
        output::json(&if self.anonymize { snapshot.map(Snapshot::anonymized) } else { snapshot })?;
        Ok(ExitCode::SUCCESS)
    }
}
