//! `plimsoll runs`: lists runs, shows one, or sends it a command.

use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use futures::future::join_all;
use itertools::Itertools;
use plimsoll_engine::run::Run;
use plimsoll_present::{run_report, run_summary, with_later_health};
use plimsoll_runtime::clock::Clock;
use plimsoll_runtime::executor::{ClusterApi, CommandError, CommandResult, JournalCache};
use plimsoll_runtime::region::Region;
use plimsoll_shared::api::{MoveProgress, RunList, RunReport, RunSummary};
use plimsoll_shared::domain::{RunCommand, Stage};
use plimsoll_shared::ids::RunId;
use plimsoll_shared::text;

use super::output;
use super::recover::{LOCK_EXPIRY_TIMEOUT, describe_recovered};
use super::source::{StateArgs, operator_name};

/// Printed for every unfinished run. An ordinary token cannot see whether the lock is held, so it cannot tell a live
/// run from a crashed one.
const RECOVER_HINT: &str = "If its process has died, `plimsoll recover` cleans up.";

const AFTER_HELP: &str = "\
Examples:
  plimsoll runs
  plimsoll runs 20261225-094833-b067 --json
  plimsoll runs 20261225-094833-b067 pause";

#[derive(Args)]
#[command(after_help = AFTER_HELP)]
pub struct RunsArgs {
    /// Show this run: each move as previewed and as it happened, and the metrics before and after
    id: Option<String>,
    /// Send this command to the run, whichever process is running it, and wait until the run confirms it
    #[arg(value_parser = PossibleValuesParser::new(RunCommand::ALL.map(RunCommand::word)).try_map(order))]
    order: Option<RunCommand>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    state: StateArgs,
}

fn order(word: String) -> Result<RunCommand> {
    RunCommand::from_word(&word).context("there is no such order")
}

impl RunsArgs {
    pub async fn run(self) -> Result<ExitCode> {
        let id = self.id.as_ref().map(RunId::from);
        if let Some((id, order)) = id.as_ref().zip(self.order) {
            let rebalancer = self.state.executor(Region::new(Clock::System, None))?;
            let is_gone =
                match rebalancer.send_command_or_recover(id, order, &operator_name(), LOCK_EXPIRY_TIMEOUT).await? {
                    CommandResult::Confirmed => {
                        output::lines([format!("The run {id} has been told to {order}.")]).map(|()| false)
                    }
                    CommandResult::Recovered(runs) => output::lines(describe_recovered(&runs)).map(|()| true),
                    CommandResult::Unconfirmed => {
                        bail!("the run {id} holds the lock, and has not confirmed yet; see `plimsoll runs {id}`")
                    }
                }?;
            ensure!(!is_gone || order == RunCommand::Stop, CommandError::Interrupted(id.clone(), order));
            return Ok(ExitCode::SUCCESS);
        }
        let control = self.state.cluster_api()?;
        let mut listed = control.store().list().await?;
        listed.retain(|key, _| id.as_ref().is_none_or(|id| key.run == *id));
        let changes = JournalCache::default().refresh(control.store(), &listed).await?;
        for (run, why) in &changes.unreadable {
            let problem = format!(
                "the journal of the run {run} cannot be read: {why}. Use the release that wrote it, \
                 or look at it with `nomad var get plimsoll/runs/{run}`"
            );
            ensure!(id.is_none(), problem);
            output::stderr_line(&text::printable(&format!("warning: {problem}")));
        }
        let mut runs = Vec::new();
        for run in &changes.runs {
            runs.push(with_current_health(&control, run).await);
        }
        match id {
            Some(id) => {
                self.show(runs.first().with_context(|| format!("there is no run {id}; `plimsoll runs` lists them"))?)
            }
            None => self.list(runs.iter().sorted_by_key(|run| run.started_at).rev().map(run_summary).collect()),
        }?;
        Ok(ExitCode::SUCCESS)
    }

    fn show(&self, run: &Run) -> std::io::Result<()> {
        let report = run_report(run);
        if self.json {
            return output::json(&report);
        }
        let log = report.log.iter().map(|line| format!("{}  {}", line.at.rfc3339(), line.text));
        let fenced = text::list(run.fence.iter().filter(|post| !post.lifted).map(|post| &post.name), 8);
        let silence =
            text::format_duration(Clock::System.now().since(run.log.last().map_or(run.since, |line| line.at)));
        let doubt = match fenced.is_empty() {
            true => format!("Its last update was {silence} ago. {RECOVER_HINT}"),
            false => format!("Its last update was {silence} ago, and it may have {fenced} fenced. {RECOVER_HINT}"),
        };
        output::lines(log.chain(describe_result(&report)).chain((!run.is_over()).then_some(doubt)))
    }

    fn list(&self, runs: Vec<RunSummary>) -> std::io::Result<()> {
        if self.json {
            return output::json(&RunList { runs });
        }
        let lines = runs.iter().map(|RunSummary { id, answer, owner, tally, outcome, .. }| {
            let doubt = if outcome.is_none() { format!(" {RECOVER_HINT}") } else { String::new() };
            format!("{id}  {}. {tally}, by {owner}.{doubt}", answer.headline)
        });
        output::lines(lines.pad_using(1, |_| "No run is on record.".to_owned()))
    }
}

/// Updates a finished run with the current health of its replacements. If a job cannot be read, its moves stay as
/// the journal recorded them.
async fn with_current_health(control: &dyn ClusterApi, run: &Run) -> Run {
    let jobs = run.in_flight().filter(|_| run.is_over()).map(|(_, record)| &record.planned.key).unique();
    let allocs = join_all(jobs.map(|job| control.allocs(job))).await.into_iter().flatten().flatten().collect_vec();
    with_later_health(run, |job| allocs.iter().filter(|alloc| alloc.key == *job).collect()).into_owned()
}

/// Describes a run's result: each move next to its preview, then the metrics, then the headline.
pub fn describe_result(report: &RunReport) -> Vec<String> {
    let RunSummary { id, answer, owner, .. } = &report.summary;
    let moves = (1..).zip(&report.moves).flat_map(|(number, step)| {
        [
            format!("{number}. {} from {}: {}", step.label, step.from, describe_move_result(step)),
            format!("   Previewed: {}.", step.previewed),
        ]
    });
    let figures = report.figures().into_iter().map(|(name, was, meant, is)| {
        format!("{name}: {was} to {} (previewed: {meant})", is.as_deref().unwrap_or("unknown"))
    });
    let paragraphs =
        [moves.collect_vec(), figures.collect(), vec![answer.to_string(), format!("Run {id}, by {owner}.")]];
    output::paragraphs(paragraphs)
}

fn describe_move_result(step: &MoveProgress) -> String {
    let landed = step.placed_on.as_ref().map(|node| match step.placement {
        Some(landing) => format!("placed on {node} ({})", landing.description()),
        None => format!("placed on {node}"),
    });
    let state = match (step.stage, &step.remark) {
        (Stage::Waiting | Stage::Checking, _) if step.abandoned => "not made".to_owned(),
        (Stage::Waiting, _) => "waiting".to_owned(),
        (Stage::Checking, _) => "started".to_owned(),
        (Stage::Moving | Stage::Starting, _) => "not seen healthy".to_owned(),
        (Stage::Skipped, Some(why)) => format!("skipped, because {why}"),
        (Stage::Skipped, None) => "skipped".to_owned(),
        (Stage::Superseded, why) => why.clone().unwrap_or_else(|| "superseded".to_owned()),
        (Stage::Failed, why) => why.clone().unwrap_or_else(|| "failed".to_owned()),
        (Stage::Healthy, _) => "healthy".to_owned(),
    };
    text::sentence(&landed.into_iter().chain([state]).join("; "))
}
