//! `plimsoll apply`: runs the pre-flight checks, asks for confirmation, and applies a plan.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use clap::{Args, value_parser};
use plimsoll_nomad::{Client, Connection};
use plimsoll_present::run_report;
use plimsoll_runtime::clock::Clock;
use plimsoll_runtime::executor::{Executor, StartError, StartOptions};
use plimsoll_runtime::region::Region;
use plimsoll_shared::domain::{Outcome, Pace, Plan, Preflight, PreflightTopic, Status};
use plimsoll_shared::ids::AllocId;
use plimsoll_shared::text;
use tokio::signal::unix::SignalKind;

use super::exit::{EXIT_PROBLEM, print_error};
use super::plan::describe_moves;
use super::process::wait_for_signal;
use super::recover::describe_recovered;
use super::runs::describe_result;
use super::source::{StateArgs, operator_name};
use super::{output, progress};
use crate::files;

const EXIT_STOPPED: u8 = 3;
const EXIT_STILL_FENCED: u8 = 4;

const AFTER_HELP: &str = "\
Each move fences a few nodes (makes them ineligible), stops one allocation, makes the nodes
eligible again, and waits until the replacement is healthy. Ctrl-C ends the run once the nodes are
eligible. If something goes wrong, the run pauses and asks what to do. Without a terminal, it ends
instead.

Exit code:
  0  Each move was made, no longer needed or out of date, and nothing got worse; or the plan is
     empty
  1  The run halted, skipped a move that was not safe, moved nothing, or made something worse
  2  The run did not start: the plan is unreadable or stale, the pre-flight failed, or you said no
  3  The run was stopped: by Ctrl-C, by an operator, or by --time-limit
  4  A node is still fenced: run `plimsoll recover`

Example:
  plimsoll plan --json > plan.json && plimsoll apply plan.json";

#[derive(Args)]
#[command(after_help = AFTER_HELP)]
pub struct ApplyArgs {
    /// A file made by `plimsoll plan --json`, or - for standard input
    #[arg(value_name = "PLAN.json")]
    plan: PathBuf,
    /// Do not ask for confirmation
    #[arg(long)]
    yes: bool,
    /// Run the pre-flight checks, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Pause after each move, until you ask for the next
    #[arg(long, conflicts_with = "parallel")]
    step: bool,
    /// Wait for up to this many replacements at once, each from a different job
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u8).range(1..=Pace::MAX_PARALLEL as i64))]
    parallel: u8,
    /// Do not start another move after this long, such as 20m
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    time_limit: Option<Duration>,
    /// Give consent to move this allocation, if the plan says that it needs consent; may be repeated.
    /// With --yes, a move without consent is skipped
    #[arg(long, value_name = "NAME")]
    allow: Vec<String>,
    #[command(flatten)]
    state: StateArgs,
}

impl ApplyArgs {
    pub async fn run(self) -> Result<ExitCode> {
        self.apply().await.or_else(|error| match error.downcast_ref() {
            Some(StartError::StillFenced(_) | StartError::OldFences(_) | StartError::HarmfulLift { .. }) => {
                Ok(print_error(&error, EXIT_STILL_FENCED))
            }
            _ => Err(error),
        })
    }

    async fn apply(self) -> Result<ExitCode> {
        let plan: Plan = files::read(&self.plan)?;
        if plan.moves.is_empty() {
            output::lines(["The plan has no moves, so there is nothing to do."])?;
            return Ok(ExitCode::SUCCESS);
        }
        let region = Region::new(Clock::System, None);
        let client = Client::new(Connection::from_env()?).with_consul_from_env()?;
        let executor = self.state.executor_with_client(client, region.clone());
        let options = StartOptions {
            owner: operator_name(),
            pace: Pace { parallel: self.parallel.into(), step: self.step },
            unattended: !io::stdin().is_terminal(),
            time_limit: self.time_limit,
            replaces: None,
        };
        ensure!(!(self.step && options.unattended), "--step needs a terminal, to ask before each move; leave it out");
        if let Some(name) = self.allow.iter().find(|name| !plan.moves.iter().any(|planned| planned.matches_name(name)))
        {
            bail!(
                "--allow {name} names no move of this plan; give an allocation's ID, or a name such as shop/web.main[0]"
            );
        }

        let planned_moves = plan.moves.len();
        let mut preflight = self.preflight(&executor, &plan, &options).await?;
        let declined = if preflight.ready && !self.dry_run { self.moves_without_consent(&plan)? } else { Vec::new() };
        let plan = if declined.is_empty() { plan } else { executor.remove_moves(plan, &declined).await? };
        ensure!(!plan.moves.is_empty(), "no useful move is left without consent, so nothing was changed; pass --allow");
        if !declined.is_empty() {
            preflight = executor.preflight(plan.clone(), &options).await?;
        }
        let intro =
            format!("This stops {} in the region {}.", text::count(preflight.stops.len(), "allocation"), plan.region);
        output::lines([vec![intro], describe_moves(&plan), describe_preflight(&preflight)].concat())?;
        ensure!(preflight.ready, StartError::NotReady(preflight));
        if self.dry_run {
            output::lines(["The run could start. Nothing was changed."])?;
            return Ok(ExitCode::SUCCESS);
        }
        if !self.yes {
            let confirmed = confirm("A stop cannot be undone. Type yes to go ahead:", "yes")?;
            ensure!(confirmed, "it was not confirmed, so nothing was changed");
        }

        let interrupt = wait_for_signal([SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()])?;
        let has_all_moves = plan.moves.len() == planned_moves;
        let (id, task) = executor.start(plan, options).await?;
        let run = progress::follow(&executor, &region, &id, task, interrupt).await;
        let Ok(run) = run else {
            return Ok(print_error(&anyhow!("the run {id} crashed; run `plimsoll recover`"), EXIT_STILL_FENCED));
        };
        let report = run_report(&run);
        // The run has already happened, so a closed terminal must not change the exit code.
        _ = output::lines(describe_result(&report));
        Ok(match report.summary.outcome {
            _ if run.nodes_left_fenced().next().is_some() => EXIT_STILL_FENCED.into(),
            Some(Outcome::Stopped) => EXIT_STOPPED.into(),
            _ if matches!(report.summary.answer.tone, Status::Good | Status::Neutral) && has_all_moves => {
                ExitCode::SUCCESS
            }
            _ => EXIT_PROBLEM.into(),
        })
    }

    /// Runs the pre-flight checks. If another run is in the way, tries to recover it and checks again: that run may
    /// have crashed, or may have ended with a node still fenced.
    async fn preflight(&self, executor: &Executor, plan: &Plan, options: &StartOptions) -> Result<Preflight> {
        let first_attempt = executor.preflight(plan.clone(), options).await;
        let is_locked = match &first_attempt {
            Ok(preflight) => preflight.failures().any(|check| check.topic == PreflightTopic::Lock),
            Err(error) => matches!(error, StartError::Busy(_) | StartError::StillFenced(_)),
        };
        if !is_locked || self.dry_run {
            return Ok(first_attempt?);
        }
        output::lines(describe_recovered(&executor.recover(Duration::ZERO).await?))?;
        Ok(executor.preflight(plan.clone(), options).await?)
    }

    /// Asks for consent to each move that needs it, one by one, and returns the moves that did not get it.
    fn moves_without_consent(&self, plan: &Plan) -> Result<Vec<AllocId>> {
        let mut declined = Vec::new();
        for planned in plan.moves.iter().filter(|planned| !planned.consent.is_empty()) {
            let label = planned.label();
            let job = &*planned.key.job;
            if self.allow.iter().any(|name| planned.matches_name(name)) {
                continue;
            }
            let warning = planned.consent_warning(&label);
            if self.yes || !confirm(&format!("{warning} To move it, type {job}; to skip it, press Enter:"), job)? {
                output::lines([format!("Skipping a move without consent: {warning}")])?;
                declined.push(planned.alloc.clone());
            }
        }
        Ok(declined)
    }
}

fn confirm(question: &str, expected_answer: &str) -> Result<bool> {
    ensure!(io::stdin().is_terminal(), "there is no terminal to confirm at, so nothing was changed; pass --yes");
    Ok(output::prompt(question)?.eq_ignore_ascii_case(expected_answer))
}

fn describe_preflight(Preflight { checks, touches, .. }: &Preflight) -> Vec<String> {
    let checks = checks.iter().map(|check| {
        let verdict = match check.tone {
            Status::Good => "ok",
            Status::Bad => "FAILED",
            Status::Warning => "warning",
            Status::Unknown => "unknown",
            Status::Busy | Status::Neutral => "note",
        };
        format!("   {verdict:<8}{}", check.text)
    });
    let heading = [String::new(), "Pre-flight:".to_owned()];
    heading.into_iter().chain(checks).chain([String::new()]).chain(touches.clone()).chain([String::new()]).collect()
}
