//! `plimsoll serve`: runs the dashboard and the API.

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use itertools::Itertools;
use plimsoll_engine::plan::PlanOptions;
use plimsoll_nomad::{Client, Connection};
use plimsoll_runtime::clock::Clock;
use plimsoll_runtime::regions::{RegionSettings, Regions};
use plimsoll_runtime::token_cache::TokenCache;
use plimsoll_shared::api::Role;
use tokio::signal::unix::SignalKind;
use tokio::time::{sleep, timeout};

use super::listen_args::{ListenArgs, Viewers, parse_http_url, server_urls};
use super::log::LogFormat;
use super::plan::FenceArgs;
use super::source::SourceArgs;
use super::{env_var, output, wait_for_signal};
use crate::http::{self, App, Auth, Keys, Streams};

const MIN_KEY_LENGTH: usize = 16;
/// How long start-up waits to learn whether ACLs are on, and how often Nomad is asked after that.
const ACL_CHECK_INTERVAL: Duration = Duration::from_secs(3);
const ACLS_REQUIRED: &str = "--viewers token needs a Nomad with ACLs on, because without them every token is accepted; \
                       turn them on, or pass --viewers anyone";

const AFTER_HELP: &str = "\
Keys:
  PLIMSOLL_OPERATOR_KEY  Signs in an operator, who acts with the server's NOMAD_TOKEN. The single-use
                         link that is printed to a terminal at start does the same. With ACLs on,
                         operators can sign in with their own tokens instead.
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
    #[arg(long, value_name = "TIME", default_value = "1m", value_parser = resync)]
    resync: Duration,
    /// The URL of Nomad's UI, for links to it [default: NOMAD_ADDR]
    #[arg(long, value_name = "URL", value_parser = nomad_ui)]
    nomad_ui: Option<String>,
    #[command(flatten)]
    fencing: FenceArgs,
    #[command(flatten)]
    exposure: ListenArgs,
    #[command(flatten)]
    source: SourceArgs,
}

fn resync(text: &str) -> Result<Duration> {
    let interval = humantime::parse_duration(text)?;
    ensure!((1..=86_400).contains(&interval.as_secs()), "it must be between 1s and 24h");
    Ok(interval)
}

/// Parses the URL of Nomad's UI. Drops any credentials, and the `/ui` that every link adds itself.
fn nomad_ui(text: &str) -> Result<String> {
    let url = parse_http_url(text).context("it should look like https://nomad.example.com:4646")?;
    let folders = url.path().split('/').filter(|folder| !folder.is_empty()).take_while(|folder| *folder != "ui");
    Ok(std::iter::once(url.origin().ascii_serialization().as_str()).chain(folders).join("/"))
}

impl ServeArgs {
    pub async fn run(self, format: LogFormat) -> Result<ExitCode> {
        let site = self.exposure.server_config()?;
        let tls = self.exposure.tls().await?;
        let keys = keys_from_env()?;
        let listener = self.exposure.bind().await?;
        let limits = self.fencing.limits();
        let clock = Clock::System;
        let regions = self.regions(clock)?;
        let is_closed = self.exposure.viewers == Some(Viewers::Token);
        let bearers = regions.home().token_cache.clone().filter(|_| is_closed);
        if is_closed
            && (bearers.is_none() || timeout(ACL_CHECK_INTERVAL, acls_are_off(bearers.clone())).await == Ok(true))
        {
            bail!(ACLS_REQUIRED);
        }
        let anyone = match &keys.operator {
            _ if is_closed => Role::Unauthenticated,
            // A demo has nothing real to harm, so anyone may try the writes.
            None if self.source.demo => Role::Guest,
            _ => Role::Viewer,
        };
        let mut access = Auth::new(anyone, regions.home().executor.is_none(), keys)?;
        // SIGHUP is not handled, so that `nohup` keeps working.
        let terminated = wait_for_signal([SignalKind::interrupt(), SignalKind::terminate()])?;
        print_urls(server_urls(listener.local_addr()?, &site), &mut access, format)?;

        let streams = Streams::new(self.exposure.max_streams.into());
        let planning = PlanOptions { limits, ..PlanOptions::default() };
        let app = App::new(regions, access, site, streams, self.source.redact, planning, clock);
        let mut is_refused = false;
        let stop = async {
            tokio::select! {
                () = terminated => {}
                true = acls_are_off(bearers) => is_refused = true,
            }
        };
        http::serve(app, listener, tls, stop).await?;
        ensure!(!is_refused, ACLS_REQUIRED);
        Ok(ExitCode::SUCCESS)
    }

    fn regions(&self, clock: Clock) -> Result<Regions> {
        let settings = RegionSettings {
            clock,
            limits: self.fencing.limits(),
            read_only: self.read_only,
            resync_interval: self.resync,
            state_namespace: self.source.state.namespace.clone(),
            nomad_ui: self.nomad_ui.clone(),
        };
        Ok(match self.source.load_snapshot()? {
            Some(snapshot) if self.source.demo => Regions::from_demo(snapshot.into_cluster(), &settings),
            Some(snapshot) => Regions::from_snapshot(snapshot, &settings),
            None => {
                let connection = Connection::from_env()?;
                let nomad_ui = self.nomad_ui.clone().or_else(|| nomad_ui(connection.address()).ok());
                Regions::from_nomad(
                    Client::new(connection).with_consul_from_env()?,
                    RegionSettings { nomad_ui, ..settings },
                )
            }
        })
    }
}

/// Waits for Nomad to answer, since it may start after Plimsoll. No token is accepted until then.
async fn acls_are_off(bearers: Option<Arc<TokenCache>>) -> bool {
    let Some(bearers) = bearers else { return false };
    loop {
        match bearers.has_acls().await {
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
        let is_shared = ["PLIMSOLL_OPERATOR_KEY", "PLIMSOLL_COOKIE_KEY", "NOMAD_TOKEN"]
            .into_iter()
            .find(|other| env_var(name).is_some() && env_var(other) == env_var(name));
        ensure!(
            is_shared.is_none(),
            "{name} is the same as {}; give it a value of its own",
            is_shared.unwrap_or_default()
        );
    }
    for name in ["PLIMSOLL_OPERATOR_KEY", "PLIMSOLL_COOKIE_KEY"].into_iter().filter(|name| is_short(name)) {
        tracing::warn!("{name} is short enough to guess; use {MIN_KEY_LENGTH} characters or more");
    }
    let [operator, cookie, badge, metrics] =
        ["OPERATOR", "COOKIE", "BADGE", "METRICS"].map(|purpose| env_var(&format!("PLIMSOLL_{purpose}_KEY")));
    Ok(Keys { operator, cookie, badge, metrics })
}

/// Prints the server's URLs. The sign-in link is printed only to a terminal, never to a log.
fn print_urls((direct, public): (String, String), access: &mut Auth, format: LogFormat) -> Result<()> {
    if format == LogFormat::Json {
        tracing::info!(
            url = format!("{direct}/"),
            public_url = format!("{public}/"),
            version = super::VERSION,
            "listening"
        );
        return Ok(());
    }
    output::stderr_line(&format!("Plimsoll is at {direct}/"));
    if public != direct {
        output::stderr_line(&format!("Browsers reach it at {public}/"));
    }
    if io::stderr().is_terminal()
        && let Some(code) = access.issue_code()?
    {
        output::stderr_line(&format!(
            "To sign in as an operator, open this link. It works once.\n  {public}/#code={code}"
        ));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::nomad_ui;

    #[test]
    fn a_pasted_nomad_ui_url_is_normalized() {
        assert_eq!(
            nomad_ui("https://me:hunter2@nomad.example:4646/ui/jobs?a=b").unwrap(),
            "https://nomad.example:4646"
        );
        assert_eq!(nomad_ui("http://ops.example/nomad/").unwrap(), "http://ops.example/nomad");
        assert!(["javascript:alert(1)", "unix:///run/nomad.sock", "nomad"].iter().all(|text| nomad_ui(text).is_err()));
    }
}
