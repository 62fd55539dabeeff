//! `plimsoll findings`: prints what is wrong with the placement.

use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use plimsoll_engine::plan::PlanOptions;
use plimsoll_present::Presenter;
use plimsoll_shared::api::{Finding, FindingsReport, Severity};
use strum::VariantNames;

use super::exit::{EXIT_PROBLEM, EXIT_UNKNOWN};
use super::output;
use super::source::{NO_DATA, SourceArgs};

const AFTER_HELP: &str = "\
Exit code:
  0  The findings were printed. With --fail-on: none of them is that severe
  1  With --fail-on: a finding is at least that severe
  2  Unknown: Nomad is unreachable, or the token sees only part of the cluster. With --fail-on,
     also if no finding is that severe but some check could not be made

Example:
  plimsoll findings --fail-on warning";

#[derive(Args)]
#[command(after_help = AFTER_HELP)]
pub struct FindingsArgs {
    /// Exit with 1 if any finding is at least this severe
    #[arg(long, value_name = "SEVERITY", value_parser = severity_parser())]
    fail_on: Option<Severity>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    source: SourceArgs,
}

fn severity_parser() -> impl TypedValueParser<Value = Severity> {
    PossibleValuesParser::new(Severity::VARIANTS.iter().copied()).try_map(|name| name.parse::<Severity>())
}

impl FindingsArgs {
    pub async fn run(self) -> Result<ExitCode> {
        let reader = self.source.open()?;
        let audience = self.source.audience();
        let options = PlanOptions::default();
        let (mut state, fences) = reader.read_with_possible_fences().await?;
        if let Some(fences) = &fences {
            fences.warn();
        }
        let may_miss_a_gap = fences.is_some_and(|fences| fences.may_hide_a_gap(&state));
        let presenter = Presenter::new(&state, &audience, &options).context(NO_DATA)?;
        presenter.sample_usage();
        state.readings = reader.read_usage(presenter.probes()).await;

        output::warn_if_data_is_incomplete(&state);
        let report = Presenter::new(&state, &audience, &options).context(NO_DATA)?.findings();
        for note in &report.unchecked {
            output::warning(note);
        }
        if self.json { output::json(&report) } else { output::lines(lines(&report)) }?;
        let fails = |finding: &Finding| self.fail_on.is_some_and(|limit| finding.severity <= limit);
        Ok(ExitCode::from(match (report.complete, report.findings.iter().any(fails)) {
            (false, _) => EXIT_UNKNOWN,
            (true, true) => EXIT_PROBLEM,
            (true, false) if self.fail_on.is_some() && (may_miss_a_gap || !report.unchecked.is_empty()) => EXIT_UNKNOWN,
            (true, false) => 0,
        }))
    }
}

fn lines(FindingsReport { answer, findings, .. }: &FindingsReport) -> Vec<String> {
    [answer.to_string()].into_iter().chain(findings.iter().flat_map(finding_lines)).collect()
}

fn finding_lines(
    Finding { kind, severity, title, message, evidence, consequence, remedy, prevention, .. }: &Finding,
) -> Vec<String> {
    let mut lines = vec![message.clone()];
    lines.extend(evidence.iter().map(|sentence| sentence.text.clone()));
    lines.extend([format!("Consequence: {consequence}"), format!("Remedy: {}", remedy.text)]);
    lines.extend(remedy.commands.iter().map(|command| format!("  $ {command}")));
    lines.extend(remedy.links.iter().map(|link| format!("  {}: {}", link.label, link.href)));
    for advice in prevention {
        lines.push(format!("Prevention: {}", advice.text));
        lines.extend(advice.hcl.iter().flat_map(|hcl| hcl.lines()).map(|line| format!("  {line}")));
        lines.extend(advice.command.iter().map(|command| format!("  $ {command}")));
    }
    let heading = [String::new(), format!("{} [{}] {title}", severity.into_str().to_uppercase(), kind.into_str())];
    heading.into_iter().chain(lines.into_iter().map(|line| format!("  {line}"))).collect()
}
