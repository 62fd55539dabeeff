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
use strum::VariantArray;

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
    #[arg(value_parser = PossibleValuesParser::new(RunCommand::VARIANTS.iter().map(RunCommand::into_str)).try_map(parse_command))]
    command: Option<RunCommand>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    state: StateArgs,
}

fn parse_command(word: String) -> Result<RunCommand> {
    RunCommand::from_word(&word).context("there is no such command")
}

impl RunsArgs {
    pub async fn run(self) -> Result<ExitCode> {
        let id = self.id.as_ref().map(RunId::from);
        if let Some(id) = &id
            && let Some(command) = self.command
        {
            self.send_command(id, command).await?;
            return Ok(ExitCode::SUCCESS);
        }
        let nomad = self.state.cluster_api()?;
        let mut listed = nomad.store().list().await?;
        listed.retain(|key, _| id.as_ref().is_none_or(|id| key.run == *id));
        let changes = JournalCache::default().refresh(nomad.store(), &listed).await?;
        for (run, why) in &changes.unreadable {
            let problem = format!(
                "the journal of the run {run} cannot be read: {why}. Use the release that wrote it, \
                 or look at it with `nomad var get plimsoll/runs/{run}`"
            );
            ensure!(id.is_none(), problem);
            output::warning(&problem);
        }
        let mut runs = Vec::new();
        for run in &changes.runs {
            runs.push(with_current_health(&nomad, run).await);
        }
        match id {
            Some(id) => {
                self.show(runs.first().with_context(|| format!("there is no run {id}; `plimsoll runs` lists them"))?)
            }
            None => self.list(runs.iter().sorted_by_key(|run| run.started_at).rev().map(run_summary).collect()),
        }?;
        Ok(ExitCode::SUCCESS)
    }

    async fn send_command(&self, id: &RunId, command: RunCommand) -> Result<()> {
        let executor = self.state.executor(Region::new(Clock::System, None))?;
        match executor.send_command_or_recover(id, command, &operator_name(), LOCK_EXPIRY_TIMEOUT).await? {
            CommandResult::Confirmed => output::lines([format!("The run {id} has been told to {command}.")])?,
            CommandResult::Recovered(runs) => {
                output::lines(describe_recovered(&runs))?;
                // The run's process was gone. Recovery has ended the run, which only fulfils `stop`.
                ensure!(command == RunCommand::Stop, CommandError::Interrupted(id.clone(), command));
            }
            CommandResult::Unconfirmed => {
                bail!("the run {id} holds the lock, and has not confirmed yet; see `plimsoll runs {id}`")
            }
        }
        Ok(())
    }

    fn show(&self, run: &Run) -> std::io::Result<()> {
        let report = run_report(run);
        if self.json {
            return output::json(&report);
        }
        let log = report.log.iter().map(|line| format!("{}  {}", line.at.rfc3339(), line.text));
        let fenced = text::list(run.fence.iter().filter(|node| !node.lifted).map(|node| &node.name), 8);
        let age = text::format_duration(Clock::System.now().since(run.log.last().map_or(run.since, |line| line.at)));
        let hint = match fenced.is_empty() {
            true => format!("Its last update was {age} ago. {RECOVER_HINT}"),
            false => format!("Its last update was {age} ago, and it may have {fenced} fenced. {RECOVER_HINT}"),
        };
        output::lines(log.chain(describe_result(&report)).chain((!run.is_over()).then_some(hint)))
    }

    fn list(&self, runs: Vec<RunSummary>) -> std::io::Result<()> {
        if self.json {
            return output::json(&RunList { runs });
        }
        let lines = runs.iter().map(|RunSummary { id, answer, owner, tally, outcome, .. }| {
            let hint = if outcome.is_none() { format!(" {RECOVER_HINT}") } else { String::new() };
            format!("{id}  {}. {tally}, by {owner}.{hint}", answer.headline)
        });
        output::lines(lines.pad_using(1, |_| "No run is on record.".to_owned()))
    }
}

/// Updates a finished run with the current health of its replacements. If a job cannot be read, its moves stay as
/// the journal recorded them.
async fn with_current_health(nomad: &dyn ClusterApi, run: &Run) -> Run {
    let jobs = run.in_flight().filter(|_| run.is_over()).map(|(_, record)| &record.planned.key).unique();
    let allocs = join_all(jobs.map(|job| nomad.allocs(job))).await.into_iter().flatten().flatten().collect_vec();
    with_later_health(run, |job| allocs.iter().filter(|alloc| alloc.key == *job).collect()).into_owned()
}

/// Describes a run's result: each move next to its preview, then the metrics, then the headline.
pub fn describe_result(report: &RunReport) -> Vec<String> {
    let RunSummary { id, answer, owner, .. } = &report.summary;
    let moves = (1..).zip(&report.moves).flat_map(|(number, progress)| {
        [
            format!("{number}. {} from {}: {}", progress.label, progress.from, describe_move_result(progress)),
            format!("   Previewed: {}.", progress.previewed),
        ]
    });
    let metrics = report.figures().into_iter().map(|(name, before, previewed, after)| {
        format!("{name}: {before} to {} (previewed: {previewed})", after.as_deref().unwrap_or("unknown"))
    });
    let paragraphs =
        [moves.collect_vec(), metrics.collect(), vec![answer.to_string(), format!("Run {id}, by {owner}.")]];
    output::paragraphs(paragraphs)
}

fn describe_move_result(progress: &MoveProgress) -> String {
    let placed_on = progress.placed_on.as_ref().map(|node| match progress.placement {
        Some(placement) => format!("placed on {node} ({})", placement.description()),
        None => format!("placed on {node}"),
    });
    let state = match (progress.stage, &progress.remark) {
        (Stage::Waiting | Stage::Checking, _) if progress.abandoned => "not made".to_owned(),
        (Stage::Waiting, _) => "waiting".to_owned(),
        (Stage::Checking, _) => "started".to_owned(),
        (Stage::Moving | Stage::Starting, _) if let Some(activity) = progress.activity => {
            activity.description().to_owned()
        }
        (Stage::Moving | Stage::Starting, _) => "not seen healthy".to_owned(),
        (Stage::Skipped, Some(why)) => format!("skipped, because {why}"),
        (Stage::Skipped, None) => "skipped".to_owned(),
        (Stage::Superseded, why) => why.clone().unwrap_or_else(|| "superseded".to_owned()),
        (Stage::Failed, why) => why.clone().unwrap_or_else(|| "failed".to_owned()),
        (Stage::Healthy, _) => "healthy".to_owned(),
    };
    text::sentence(&placed_on.into_iter().chain([state]).join("; "))
}
