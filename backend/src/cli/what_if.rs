//! `plimsoll what-if`: prints what would happen if some nodes were drained or lost.

use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use itertools::Itertools;
use plimsoll_shared::api::{DisplacedAlloc, DrainReport};
use plimsoll_shared::domain::Consent;
use plimsoll_shared::text;

use super::exit::{EXIT_PROBLEM, EXIT_UNKNOWN};
use super::output;
use super::source::SourceArgs;

const AFTER_HELP: &str = "\
Exit code:
  0  Every allocation fits on another node. With --strict: for certain, and no service goes down
  1  An allocation would be lost, or the drain would hang
  2  Unknown: Nomad is unreachable, the token sees only part of the cluster, or there is no such
     node

Example:
  plimsoll what-if --drain node-03 --strict --accept downtime && nomad node drain -enable -yes NODE_ID";

#[derive(Args)]
#[command(after_help = AFTER_HELP)]
pub struct WhatIfArgs {
    /// The nodes that would be drained or lost, by name or ID
    #[arg(long, value_name = "NODE", num_args = 1.., required = true)]
    drain: Vec<String>,
    /// Also exit with 1 if a service goes down, another job is preempted, or the fit depends on Nomad's choices
    #[arg(long)]
    strict: bool,
    /// Risks that do not fail --strict, separated by commas. It takes the same as `plan`, but only downtime can fail it
    #[arg(long, value_name = "KIND", value_delimiter = ',', value_parser = Consent::parse_plan_wide)]
    accept: Vec<Consent>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    source: SourceArgs,
}

impl WhatIfArgs {
    pub async fn run(self) -> Result<ExitCode> {
        let state = self.source.open()?.read().await?;
        output::warn_if_data_is_incomplete(&state);
        let report = self.source.with_presenter(&state, |presenter| Ok(presenter.drain_report(&self.drain)?))?;
        let downtime_fails = self.strict && !report.downtime.is_empty() && !self.accept.contains(&Consent::Downtime);
        if self.json { output::json(&report) } else { output::lines(lines(&report)) }?;
        if downtime_fails && report.fits == Some(true) {
            output::stderr_line("To let --strict pass with that downtime, add --accept downtime.");
        }
        Ok(ExitCode::from(match (report.fits, report.tight) {
            (None, false) => EXIT_UNKNOWN,
            (Some(false), _) => EXIT_PROBLEM,
            (_, tight) if downtime_fails || (self.strict && tight) => EXIT_PROBLEM,
            _ => 0,
        }))
    }
}

fn lines(DrainReport { answer, allocations, downtime, warnings, .. }: &DrainReport) -> Vec<String> {
    let mut down = Vec::new();
    for (stays_down, heading) in [(true, "Down, with no replacement"), (false, "Down until a replacement runs")] {
        let groups = downtime.iter().filter(|group| group.stays_down == stays_down);
        let labels = groups.map(|group| &group.label).collect_vec();
        if !labels.is_empty() {
            down.push(format!("{heading}: {}.", text::list(labels, usize::MAX)));
        }
    }
    let mut paragraphs = vec![allocations.iter().map(alloc_line).collect(), down];
    paragraphs.extend(warnings.iter().map(|warning| vec![format!("Warning: {warning}")]));
    [vec![answer.to_string()], output::paragraphs(paragraphs)].concat()
}

fn alloc_line(alloc: &DisplacedAlloc) -> String {
    let lead = match &alloc.to {
        Some(to) => format!("  {} on {} fits on {to}.", alloc.label(), alloc.from),
        None => format!("  {} on {}:", alloc.label(), alloc.from),
    };
    [lead].into_iter().chain(alloc.remarks()).join(" ")
}
