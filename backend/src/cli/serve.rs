//! `plimsoll serve`: runs the dashboard and the API.

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use itertools::Itertools;
use plimsoll_engine::plan::PlanOptions;
use plimsoll_nomad::Connection;
use plimsoll_runtime::clock::Clock;
use plimsoll_runtime::notifier::NotifySettings;
use plimsoll_runtime::regions::{RegionSettings, Regions};
use plimsoll_runtime::token_cache::TokenCache;
use plimsoll_shared::api::Role;
use tokio::signal::unix::SignalKind;
use tokio::time::{sleep, timeout};

use super::history_args::HistoryArgs;
use super::listen_args::{ListenArgs, Viewers, parse_http_url, server_urls};
use super::log::LogFormat;
use super::output;
use super::plan::FenceArgs;
use super::process::{VERSION, env_var, wait_for_signal};
use super::source::SourceArgs;
use super::webhook_args::WebhookArgs;
use crate::http::{self, App, Auth, Keys, Streams};

const MIN_KEY_LENGTH: usize = 16;
/// How long start-up waits to learn whether ACLs are on, and how often Nomad is asked after that.
const ACL_CHECK_INTERVAL: Duration = Duration::from_secs(3);
const ACLS_REQUIRED: &str = "--viewers token needs a Nomad with ACLs on, because without them every token is accepted; \
                       turn them on, or pass --viewers anyone";

const AFTER_HELP: &str = "\
Keys:
  PLIMSOLL_OPERATOR_KEY  Signs in an operator, who acts with the server's NOMAD_TOKEN. The
                         single-use link that is printed to a terminal at start does the same.
                         With ACLs on, operators can sign in with their own tokens instead.
  PLIMSOLL_COOKIE_KEY    Replicas with the same key accept each other's sign-ins. They share
                         sign-outs in the Variable plimsoll/sign-outs, even with --read-only.
  PLIMSOLL_BADGE_KEY     With --viewers token, gives access to the badges and nothing else.
  PLIMSOLL_METRICS_KEY   With --viewers token, gives access to /metrics and nothing else.";

#[derive(Args)]
#[command(after_help = AFTER_HELP)]
pub struct ServeArgs {
    /// Remove every route that could change the cluster
    #[arg(long)]
    read_only: bool,
    /// How often to list the cluster again if it has changed, to notice objects that Nomad removes without an event
    #[arg(long, value_name = "TIME", default_value = "1m", value_parser = parse_resync)]
    resync: Duration,
    /// The URL of Nomad's UI, for links to it [default: NOMAD_ADDR]
    #[arg(long, value_name = "URL", value_parser = parse_nomad_ui)]
    nomad_ui: Option<String>,
    #[command(flatten)]
    fence_args: FenceArgs,
    #[command(flatten)]
    listen_args: ListenArgs,
    #[command(flatten)]
    history_args: HistoryArgs,
    #[command(flatten)]
    webhook_args: WebhookArgs,
    #[command(flatten)]
    source: SourceArgs,
}

fn parse_resync(text: &str) -> Result<Duration> {
    let interval = humantime::parse_duration(text)?;
    ensure!((1..=86_400).contains(&interval.as_secs()), "it must be between 1s and 24h");
    Ok(interval)
}

/// Parses the URL of Nomad's UI. Drops any credentials, and the `/ui` that every link adds itself.
fn parse_nomad_ui(text: &str) -> Result<String> {
    let url = parse_http_url(text).context("it should look like https://nomad.example.com:4646")?;
    let segments = url.path().split('/').filter(|segment| !segment.is_empty()).take_while(|segment| *segment != "ui");
    Ok(std::iter::once(url.origin().ascii_serialization().as_str()).chain(segments).join("/"))
}

impl ServeArgs {
    pub async fn run(self, format: LogFormat) -> Result<ExitCode> {
        let config = self.listen_args.server_config()?;
        let tls = self.listen_args.tls().await?;
        let keys = keys_from_env()?;
        let listener = self.listen_args.bind().await?;
        let limits = self.fence_args.limits();
        let clock = Clock::System;
        let urls = server_urls(listener.local_addr()?, &config);
        let regions = self.regions(clock, &urls.1)?;
        let requires_token = self.listen_args.viewers == Some(Viewers::Token);
        let token_cache = regions.home().token_cache.clone().filter(|_| requires_token);
        if requires_token {
            ensure!(token_cache.is_some(), ACLS_REQUIRED);
            // If Nomad does not answer in time, the server starts anyway, and the check continues below.
            let are_off = timeout(ACL_CHECK_INTERVAL, acls_are_off(token_cache.clone())).await;
            ensure!(are_off != Ok(true), ACLS_REQUIRED);
        }
        let anonymous_role = match &keys.operator {
            _ if requires_token => Role::Unauthenticated,
            // A demo has nothing real to harm, so anyone may try the writes.
            None if self.source.demo => Role::Guest,
            _ => Role::Viewer,
        };
        let is_read_only = regions.home().executor.is_none();
        let mut auth = Auth::new(anonymous_role, is_read_only, keys)?;
        // SIGHUP is not handled, so that `nohup` keeps working.
        let terminated = wait_for_signal([SignalKind::interrupt(), SignalKind::terminate()])?;
        if self.webhook_args.is_set() && config.public_url.is_none() {
            tracing::info!(
                "the links in notifications lead to {}/; set --public-url if browsers use another address",
                urls.1
            );
        }
        print_urls(urls, &mut auth, format)?;

        let streams = Streams::new(self.listen_args.max_streams.into());
        let plan_options = PlanOptions { limits, ..PlanOptions::default() };
        let app = App::new(regions, auth, config, streams, self.source.redact, plan_options, clock);
        let mut stopped_for_acls = false;
        let stop = async {
            tokio::select! {
                () = terminated => {}
                true = acls_are_off(token_cache) => stopped_for_acls = true,
            }
        };
        http::serve(app, listener, tls, stop).await?;
        ensure!(!stopped_for_acls, ACLS_REQUIRED);
        Ok(ExitCode::SUCCESS)
    }

    fn regions(&self, clock: Clock, public_url: &str) -> Result<Regions> {
        let settings = RegionSettings {
            clock,
            limits: self.fence_args.limits(),
            read_only: self.read_only,
            resync_interval: self.resync,
            state_namespace: self.source.state.namespace.clone(),
            nomad_ui: self.nomad_ui.clone(),
            history: self.history_args.settings(&self.source.redact),
            notify: NotifySettings {
                webhooks: self.webhook_args.webhooks(Some(public_url), &self.source.redact)?,
                data_dir: self.history_args.data_dir(),
            },
        };
        let snapshot = self.source.load_snapshot()?;
        if snapshot.is_some() && self.webhook_args.is_set() {
            tracing::warn!(
                "only a live cluster sends notifications; to try a webhook, run `plimsoll doctor --send-test`"
            );
        }
        Ok(match snapshot {
            Some(snapshot) if self.source.demo => Regions::from_demo(&snapshot.into_cluster(), &settings),
            Some(snapshot) => Regions::from_snapshot(snapshot, &settings),
            None => {
                let connection = Connection::from_env()?;
                let nomad_ui = self.nomad_ui.clone().or_else(|| parse_nomad_ui(connection.address()).ok());
                let client = self.source.shared_paths.client(connection).with_consul_from_env()?;
                Regions::from_nomad(client, RegionSettings { nomad_ui, ..settings })
            }
        })
    }
}

/// Whether Nomad has ACLs off. Without a token cache, returns false at once.
///
/// This waits for Nomad to answer, since it may start after Plimsoll. No token is accepted until then.
async fn acls_are_off(token_cache: Option<Arc<TokenCache>>) -> bool {
    let Some(token_cache) = token_cache else { return false };
    loop {
        match token_cache.has_acls().await {
            Some(has_acls) => return !has_acls,
            None => sleep(ACL_CHECK_INTERVAL).await,
        }
    }
}

fn keys_from_env() -> Result<Keys> {
    let is_short = |name| env_var(name).is_some_and(|key| key.len() < MIN_KEY_LENGTH);
    // These keys must be long, because wrong ones are not rate-limited: outdated badges must not lock people out.
    for name in ["PLIMSOLL_BADGE_KEY", "PLIMSOLL_METRICS_KEY"] {
        ensure!(!is_short(name), "{name} is short enough to guess; use {MIN_KEY_LENGTH} characters or more");
        let Some(key) = env_var(name) else { continue };
        for other in ["PLIMSOLL_OPERATOR_KEY", "PLIMSOLL_COOKIE_KEY", "NOMAD_TOKEN"] {
            ensure!(env_var(other).as_ref() != Some(&key), "{name} is the same as {other}; give it a value of its own");
        }
    }
    for name in ["PLIMSOLL_OPERATOR_KEY", "PLIMSOLL_COOKIE_KEY"].into_iter().filter(|name| is_short(name)) {
        tracing::warn!("{name} is short enough to guess; use {MIN_KEY_LENGTH} characters or more");
    }
    Ok(Keys {
        operator: env_var("PLIMSOLL_OPERATOR_KEY"),
        cookie: env_var("PLIMSOLL_COOKIE_KEY"),
        badge: env_var("PLIMSOLL_BADGE_KEY"),
        metrics: env_var("PLIMSOLL_METRICS_KEY"),
    })
}

/// Prints the server's URLs. The sign-in link is printed only to a terminal, never to a log.
fn print_urls((direct, public): (String, String), auth: &mut Auth, format: LogFormat) -> Result<()> {
    if format == LogFormat::Json {
        tracing::info!(url = format!("{direct}/"), public_url = format!("{public}/"), version = VERSION, "listening");
        return Ok(());
    }
    output::stderr_line(&format!("Plimsoll is at {direct}/"));
    if public != direct {
        output::stderr_line(&format!("Browsers reach it at {public}/"));
    }
    if io::stderr().is_terminal()
        && let Some(code) = auth.issue_code()?
    {
        output::stderr_line(&format!(
            "To sign in as an operator, open this link. It works once.\n  {public}/#code={code}"
        ));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::parse_nomad_ui;

    #[test]
    fn a_pasted_nomad_ui_url_is_normalized() {
        assert_eq!(
            parse_nomad_ui("https://me:hunter2@nomad.example:4646/ui/jobs?a=b").unwrap(),
            "https://nomad.example:4646"
        );
        assert_eq!(parse_nomad_ui("http://ops.example/nomad/").unwrap(), "http://ops.example/nomad");
        assert!(
            ["javascript:alert(1)", "unix:///run/nomad.sock", "nomad"].iter().all(|text| parse_nomad_ui(text).is_err())
        );
    }
}
