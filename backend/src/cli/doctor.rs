//! `plimsoll doctor`: checks the connection to Nomad and the token's permissions.

use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use plimsoll_nomad::doctor::{CheckOutcome, DoctorCheck, DoctorReport};
use plimsoll_nomad::{Client, Connection};
use plimsoll_runtime::clock::Clock;
use plimsoll_shared::domain::Method;

use super::exit::{EXIT_PROBLEM, EXIT_UNKNOWN};
use super::output;
use super::plan::method_parser;
use super::source::StateArgs;

const AFTER_HELP: &str = "\
This command changes nothing. It works out what the token may write by reading the token's policies.

Exit code:
  0  The token has everything in deploy/view.policy.hcl. With --operate or --method: everything that
     such a run needs
  1  Something is missing
  2  Unknown: Nomad does not answer, or the policies cannot be read

Example:
  plimsoll doctor --operate --json | jq -r .policy | nomad acl policy apply plimsoll-more -";

#[derive(Args)]
#[command(after_help = AFTER_HELP)]
pub struct DoctorArgs {
    /// Also check the permissions that are needed to apply a stop-first plan
    #[arg(long)]
    operate: bool,
    /// Also check the permissions that are needed to move allocations with this method
    #[arg(long, value_parser = method_parser())]
    method: Option<Method>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    state: StateArgs,
}

impl DoctorArgs {
    pub async fn run(self) -> Result<ExitCode> {
        let diagnosis = Client::new(Connection::from_env()?).diagnose(&self.state.namespace, Clock::System.now()).await;
        let methods: Vec<_> = self.operate.then_some(Method::StopFirst).into_iter().chain(self.method).collect();
        let report = diagnosis.report(&methods);
        if self.json { output::json(&report) } else { output::lines(self.lines(&report)) }?;
        Ok(report.ready.map_or(EXIT_UNKNOWN, |ready| if ready { 0 } else { EXIT_PROBLEM }).into())
    }

    fn lines(&self, DoctorReport { ready, checks, policy }: &DoctorReport) -> Vec<String> {
        let line = |DoctorCheck { topic, outcome, text }: &DoctorCheck| {
            let label = match outcome {
                CheckOutcome::Ok => "ok",
                CheckOutcome::Off => "off",
                CheckOutcome::Warning => "WARNING",
                CheckOutcome::Unknown => "UNKNOWN",
                CheckOutcome::Failed => "FAILED",
            };
            format!("{label:<8} {topic:<11} {text}")
        };
        let verdict = match (ready, policy) {
            (_, Some(_)) => "Attach a policy with these lines to the token, in addition to its current policies:\n",
            (Some(true), _) if self.operate || self.method.is_some() => {
                "Plimsoll can show this cluster, and apply plans."
            }
            (Some(true), _) => "Plimsoll can show this cluster. Add --operate to also check what a run needs.",
            _ => "Fix what has failed, and run this again.",
        };
        let closing = format!("\n{verdict}\n{}", policy.as_deref().unwrap_or_default());
        checks.iter().map(line).chain(closing.lines().map(str::to_owned)).collect()
    }
}
