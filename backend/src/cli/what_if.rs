//! `plimsoll what-if`

use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use plimsoll_shared::view::DrainReport;

use super::source::Source;
use super::{CANNOT_TELL, TROUBLE_FOUND, output};

const AFTER_HELP: &str = "\
Exit code:
  0  All their work fits elsewhere
  1  Some of it does not
  2  It cannot be told: Nomad is away, the token sees only part, or there is no such node

Example:
  plimsoll what-if --drain node-03 --strict && nomad node drain -enable -yes NODE_ID";

#[derive(Args)]
#[command(after_help = AFTER_HELP)]
pub struct WhatIf {
    /// The nodes that would be drained or lost, by name or ID
    #[arg(long, value_name = "NODE", num_args = 1.., required = true)]
    drain: Vec<String>,
    /// Exit with 1 also if the work fits only so tightly that Nomad might not find the way
    #[arg(long)]
    strict: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    source: Source,
}

impl WhatIf {
    pub async fn run(self) -> Result<ExitCode> {
        let situation = self.source.open()?.read().await?;
        output::warn_of_gaps_in_the_picture(&situation);
        let report = self.source.present(&situation, |presenter| Ok(presenter.drain(&self.drain)?))?;
        if self.json { output::json(&report) } else { output::lines(lines(&report)) }?;
        Ok(ExitCode::from(match report.fits {
            Some(true) if !(self.strict && report.tight) => 0,
            Some(_) => TROUBLE_FOUND,
            None => CANNOT_TELL,
        }))
    }
}

fn lines(DrainReport { answer, allocations, warnings, .. }: &DrainReport) -> Vec<String> {
    let rows = allocations.iter().map(|row| match (&row.to, &row.why) {
        (Some(to), _) => format!("  {} on {} fits on {to}.", row.label(), row.from),
        (None, why) => format!("  {} on {}: {}", row.label(), row.from, why.as_deref().unwrap_or_default()),
    });
    let gap = (!allocations.is_empty()).then(String::new);
    let warnings = warnings.iter().flat_map(|warning| [String::new(), format!("Warning: {warning}")]);
    [answer.to_string()].into_iter().chain(gap).chain(rows).chain(warnings).collect()
}
