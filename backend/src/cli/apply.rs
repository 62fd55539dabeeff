//! `plimsoll apply`: reads a plan and applies it.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::{Args, value_parser};
use plimsoll_nomad::Connection;
use plimsoll_shared::domain::{Consent, Method, Pace, Plan};

use super::consent::GivenConsent;
use super::execute::Execution;
use super::output;
use super::plan::{method_parser, plan_wide_risks_help};
use super::source::{SharedPathArgs, StateArgs};
use super::webhook_args::NotifyArgs;
use crate::files;

const AFTER_HELP: &str = "\
A stop-first move fences a few nodes (makes them ineligible), stops one allocation, makes the nodes
eligible again, and waits until the replacement is healthy. A start-first move pins the job (registers
a temporary version), waits until the replacement is healthy, lets the old allocation stop, and
restores the job.

Ctrl-C ends the run once the nodes are eligible and the jobs are restored. If something goes wrong,
the run pauses and asks what to do. Without a terminal, it ends instead.

Exit code:
  0  Each move was made, no longer needed or out of date, and nothing got worse; or the plan is
     empty
  1  The run halted, skipped a move that was not safe, moved nothing, or made something worse
  2  The run did not start: the plan is unreadable or stale, the pre-flight failed, or you said no
  3  The run was stopped: by Ctrl-C, by an operator, or by --time-limit
  4  A node is still fenced, or a job is still pinned: run `plimsoll recover`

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
    /// Move the allocations of up to this many jobs at once
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u8).range(1..=Pace::MAX_PARALLEL as i64))]
    parallel: u8,
    /// Do not start another move after this long, such as 20m
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    time_limit: Option<Duration>,
    #[arg(long, value_name = "KIND", value_delimiter = ',', value_parser = Consent::parse_plan_wide, help = plan_wide_risks_help())]
    accept: Vec<Consent>,
    /// Accept every risk of moving this allocation, or this job's allocations; may be repeated.
    /// With --yes, a move without consent is skipped
    #[arg(long, value_name = "NAME")]
    allow: Vec<String>,
    /// Refuse the plan unless it was made with this method
    #[arg(long, value_parser = method_parser())]
    method: Option<Method>,
    #[command(flatten)]
    shared_paths: SharedPathArgs,
    #[command(flatten)]
    state: StateArgs,
    #[command(flatten)]
    notify: NotifyArgs,
}

impl ApplyArgs {
    pub async fn run(self) -> Result<ExitCode> {
        let plan: Plan = files::read(&self.plan)?;
        if plan.moves.is_empty() {
            output::lines(["The plan has no moves, so there is nothing to do."])?;
            return Ok(ExitCode::SUCCESS);
        }
        let planned_with = if plan.uses(Method::StartFirst) { Method::StartFirst } else { plan.objective.method };
        if let Some(method) = self.method {
            ensure!(
                method == planned_with,
                "the plan was made with --method {planned_with}; plan again with --method {method}"
            );
        }
        for name in self.allow.iter().filter(|name| !plan.moves.iter().any(|planned| planned.matches_name(name))) {
            output::warning(&format!("--allow {name} names no move of this plan"));
        }
        let execution = Execution {
            yes: self.yes,
            dry_run: self.dry_run,
            pace: Pace { parallel: self.parallel.into(), step: self.step },
            time_limit: self.time_limit,
            consent: GivenConsent { accept: self.accept, allow: self.allow },
        };
        execution.run(plan, self.shared_paths.client(Connection::from_env()?), &self.state, &self.notify).await
    }
}
