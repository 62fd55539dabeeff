//! `plimsoll doctor`: checks the connection to Nomad, the token's permissions, single sign-on and the webhooks.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Args;
use futures::future::try_join_all;
use plimsoll_cluster::redaction::Redaction;
use plimsoll_nomad::doctor::{CheckOutcome, DoctorCheck, DoctorReport};
use plimsoll_nomad::{Client, Connection};
use plimsoll_present::notifications::Composer;
use plimsoll_runtime::clock::Clock;
use plimsoll_runtime::notifier::{Endpoint, HttpEndpoint};
use plimsoll_runtime::random::random_hex;
use plimsoll_shared::api::OIDC_CALLBACK_PATH;
use plimsoll_shared::domain::Method;

use super::exit::{EXIT_PROBLEM, EXIT_UNKNOWN};
use super::listen_args::DEFAULT_LISTEN;
use super::output;
use super::plan::method_parser;
use super::source::{StateArgs, operator_name};
use super::webhook_args::NotifyArgs;

const AFTER_HELP: &str = "\
This command changes nothing. It works out what the token may write by reading the token's policies.
With --public-url, it also checks that an OIDC auth method, if Nomad has any, can return to that address.

Exit code:
  0  The token has everything in deploy/view.policy.hcl. With --operate or --method: everything that
     such a run needs
  1  Something is missing, or a webhook has failed
  2  Unknown: Nomad does not answer, or the policies cannot be read

Examples:
  plimsoll doctor --public-url https://ops.example.com/plimsoll --send-test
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
    /// Send a test message to each webhook
    #[arg(long, help_heading = "Notifications")]
    send_test: bool,
    #[command(flatten)]
    state: StateArgs,
    #[command(flatten)]
    notify: NotifyArgs,
}

impl DoctorArgs {
    pub async fn run(self) -> Result<ExitCode> {
        let base_url = self.notify.base_url();
        let webhooks = self.notify.webhook_args.targets(base_url.as_deref(), &Redaction::default())?;
        ensure!(
            !self.send_test || !webhooks.is_empty(),
            "--send-test needs a webhook; set PLIMSOLL_WEBHOOK or --webhook"
        );
        let client = Client::new(Connection::from_env()?);
        let diagnosis = client.diagnose(&self.state.namespace, Clock::System.now()).await;
        let methods: Vec<_> = self.operate.then_some(Method::StopFirst).into_iter().chain(self.method).collect();
        let mut report = diagnosis.report(&methods);
        if matches!(&diagnosis.access, Some(Ok(access)) if access.has_acls) {
            let site = base_url.clone().unwrap_or_else(|| format!("http://{DEFAULT_LISTEN}"));
            report.extend(
                client.check_oidc(&(site + OIDC_CALLBACK_PATH), base_url.is_some(), &random_hex::<16>()?).await,
            );
        }
        let checks =
            (1..).zip(&webhooks).map(|(number, (endpoint, composer))| self.check_webhook(number, endpoint, composer));
        report.extend(try_join_all(checks).await?);
        if !webhooks.is_empty() {
            report.warn_unless_ok("notify");
            report.extend(check_namespaces(&client, &webhooks).await);
        }
        if self.json { output::json(&report) } else { output::lines(self.lines(&report)) }?;
        Ok(report.ready.map_or(EXIT_UNKNOWN, |ready| if ready { 0 } else { EXIT_PROBLEM }).into())
    }

    async fn check_webhook(&self, number: usize, endpoint: &HttpEndpoint, composer: &Composer) -> Result<DoctorCheck> {
        let (outcome, text) = if self.send_test {
            let message = serde_json::to_string(&composer.test(&operator_name(), Clock::System.now()))?;
            match endpoint.post(&message).await {
                Ok(()) => (CheckOutcome::Ok, format!("Webhook {number} has accepted a test message.")),
                Err(error) => (CheckOutcome::Failed, format!("Webhook {number} has failed: {error}.")),
            }
        } else {
            (CheckOutcome::Off, format!("Webhook {number} was not tried. Add --send-test to send it a message."))
        };
        Ok(DoctorCheck { topic: "webhook", outcome, text })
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

/// A webhook with a mistyped namespace would never get a message about it.
async fn check_namespaces(client: &Client, webhooks: &[(HttpEndpoint, Composer)]) -> Vec<DoctorCheck> {
    // Another check reports that Nomad does not answer.
    let Ok((listed, _)) = client.namespaces(None).await else { return Vec::new() };
    let named = (1..).zip(webhooks).flat_map(|(number, (_, composer))| {
        composer.filter.named_namespaces().map(move |namespace| (number, namespace))
    });
    let warning = |(number, namespace)| DoctorCheck {
        topic: "webhook",
        outcome: CheckOutcome::Warning,
        text: format!(
            "Webhook {number} is for the namespace {namespace}, which the token does not see. Check its spelling."
        ),
    };
    named.filter(|(_, namespace)| !listed.contains_key(*namespace)).map(warning).collect()
}
