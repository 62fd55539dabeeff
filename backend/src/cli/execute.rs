//! What `plimsoll apply` and `plimsoll move` share: the pre-flight checks, the confirmation, and the run.

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use plimsoll_nomad::Client;
use plimsoll_present::run_report;
use plimsoll_runtime::clock::Clock;
use plimsoll_runtime::executor::{Executor, StartError, StartOptions};
use plimsoll_runtime::region::Region;
use plimsoll_shared::domain::{Method, Outcome, Pace, Plan, Preflight, PreflightTopic, Status};
use plimsoll_shared::text;
use tokio::signal::unix::SignalKind;

use super::consent::GivenConsent;
use super::exit::{EXIT_PROBLEM, EXIT_STOPPED, print_error};
use super::plan_text::describe_moves;
use super::process::wait_for_signal;
use super::recover::describe_recovered;
use super::runs::describe_result;
use super::source::{StateArgs, operator_name};
use super::webhook_args::NotifyArgs;
use super::{output, progress};

const EXIT_NEEDS_RECOVERY: u8 = 4;

/// How a plan is to be applied.
pub struct Execution {
    /// Do not ask for confirmation or consent.
    pub yes: bool,
    pub dry_run: bool,
    pub pace: Pace,
    pub time_limit: Option<Duration>,
    pub consent: GivenConsent,
}

impl Execution {
    pub async fn run(self, plan: Plan, client: Client, state: &StateArgs, notify: &NotifyArgs) -> Result<ExitCode> {
        let region = Region::new(Clock::System, None);
        let executor = state.executor_with_client(client.clone().with_consul_from_env()?, region.clone());
        let result = notify.notify_during(&region, &client, state, self.apply(plan, &executor, &region)).await;
        result.or_else(|error| match error.downcast_ref() {
            Some(StartError::StillFenced(_) | StartError::OldFences(_) | StartError::HarmfulLift { .. }) => {
                Ok(print_error(&error, EXIT_NEEDS_RECOVERY))
            }
            _ => Err(error),
        })
    }

    async fn apply(self, plan: Plan, executor: &Arc<Executor>, region: &Region) -> Result<ExitCode> {
        let options = StartOptions {
            owner: operator_name(),
            pace: self.pace,
            unattended: !io::stdin().is_terminal(),
            time_limit: self.time_limit,
            ..StartOptions::default()
        };
        ensure!(
            !(self.pace.step && options.unattended),
            "--step needs a terminal, to ask before each move; leave it out"
        );

        let planned_moves = plan.moves.len();
        let missing_flags = self.consent.missing_flags(&plan);
        let mut preflight = self.preflight(executor, &plan, &options).await?;
        let declined = if preflight.ready && !self.dry_run {
            self.consent.moves_without_consent(&plan, !self.yes)?
        } else {
            Vec::new()
        };
        let plan = if declined.is_empty() { plan } else { executor.remove_moves(plan, &declined).await? };
        ensure!(
            !plan.moves.is_empty(),
            "no useful move is left without consent, so nothing was changed; pass {missing_flags}"
        );
        if !declined.is_empty() {
            preflight = executor.preflight(plan.clone(), &options).await?;
        }
        let verb = if plan.uses(Method::StartFirst) { "moves" } else { "stops" };
        let intro =
            format!("This {verb} {} in the region {}.", text::count(preflight.stops.len(), "allocation"), plan.region);
        output::lines([vec![intro], describe_moves(&plan), describe_preflight(&preflight)].concat())?;
        ensure!(preflight.ready, StartError::NotReady(preflight.into()));
        if self.dry_run {
            let consent = (!missing_flags.is_empty()).then(|| format!("With --yes, it needs {missing_flags}."));
            output::lines(["The run could start. Nothing was changed.".to_owned()].into_iter().chain(consent))?;
            return Ok(ExitCode::SUCCESS);
        }
        if !self.yes {
            let warning = if plan.uses(Method::StopFirst) {
                "A stop cannot be undone."
            } else {
                "A move can be undone only until its old allocation stops."
            };
            ensure!(
                output::confirm(&format!("{warning} Type yes to go ahead:"), "yes")?,
                "it was not confirmed, so nothing was changed"
            );
        }

        let interrupt = wait_for_signal([SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()])?;
        let has_all_moves = plan.moves.len() == planned_moves;
        let (id, task) = executor.start(plan, options).await?;
        let run = progress::follow(executor, region, &id, task, interrupt).await;
        let Ok(run) = run else {
            return Ok(print_error(&anyhow!("the run {id} crashed; run `plimsoll recover`"), EXIT_NEEDS_RECOVERY));
        };
        let report = run_report(&run);
        // The run has already happened, so a closed terminal must not change the exit code.
        _ = output::lines(describe_result(&report));
        Ok(match report.summary.outcome {
            _ if run.nodes_left_fenced().next().is_some() || !run.left_pinned.is_empty() => EXIT_NEEDS_RECOVERY.into(),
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
}

pub fn describe_preflight(Preflight { checks, touches, .. }: &Preflight) -> Vec<String> {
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
    heading.into_iter().chain(checks).chain(output::paragraphs([touches.clone()])).chain([String::new()]).collect()
}
