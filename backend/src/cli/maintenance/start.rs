//! What `plimsoll drain` and `plimsoll maintenance start` share: the preview, the consent, the pre-flight, and the
//! start.

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use plimsoll_engine::plan::PlanOptions;
use plimsoll_engine::state::RegionState;
use plimsoll_present::Presenter;
use plimsoll_runtime::executor::{HandOverCommand, StartError, Takeover};
use plimsoll_shared::api::MaintenancePreview;
use plimsoll_shared::domain::{Consent, MaintenanceKind, MaintenanceOptions, Method};

use super::consent;
use super::follow::Follower;
use super::text::describe_preview;
use crate::cli::execute::describe_preflight;
use crate::cli::exit::EXIT_UNKNOWN;
use crate::cli::output;
use crate::cli::plan::{FenceArgs, method_parser};
use crate::cli::source::{ClusterReader, NO_DATA, SourceArgs, operator_name};
use crate::cli::webhook_args::NotifyArgs;

#[derive(Args)]
pub struct StartArgs {
    /// The nodes, by name or ID
    #[arg(value_name = "NODE", required_unless_present = "filter")]
    nodes: Vec<String>,
    /// More nodes, chosen with the heatmap's filter, such as 'dc=eu-1 class=web'
    #[arg(long = "where", value_name = "FILTER")]
    filter: Option<String>,
    /// How to move the allocations
    #[arg(long, default_value_t, value_parser = method_parser())]
    method: Method,
    /// The risks to accept for every allocation, separated by commas: downtime, overlap, static_port or volume
    #[arg(long, value_name = "KIND", value_delimiter = ',', value_parser = Consent::parse_plan_wide)]
    accept: Vec<Consent>,
    /// Accept every risk to this job or allocation; may be repeated
    #[arg(long, value_name = "NAME")]
    allow: Vec<String>,
    /// Why the nodes are drained. It is shown on the pages, and in Nomad's drain meta
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// How long a node's drain waits for batch allocations. Only with consent are they then killed
    #[arg(long, value_name = "TIME", default_value_t = MaintenanceOptions::default().deadline().into())]
    deadline: humantime::Duration,
    /// Do not ask for confirmation or consent
    #[arg(long)]
    yes: bool,
    /// Print the preview, run the pre-flight checks, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Print the preview as JSON, and change nothing
    #[arg(long, conflicts_with = "yes")]
    json: bool,
    #[command(flatten)]
    fence_args: FenceArgs,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    notify: NotifyArgs,
}

impl StartArgs {
    /// `base` has the options that these flags do not set.
    pub async fn run(self, base: MaintenanceOptions, command: Option<HandOverCommand>) -> Result<ExitCode> {
        let reader = self.source.open()?;
        let preview = self.preview(&reader.read().await?, base, matches!(reader, ClusterReader::Live(_)))?;
        if self.json {
            output::json(&preview)?;
            return Ok(if preview.ready { ExitCode::SUCCESS } else { EXIT_UNKNOWN.into() });
        }
        let ClusterReader::Live(nomad) = reader else {
            output::lines(["", "This is not a live cluster, so nothing was changed."])?;
            return Ok(if self.dry_run { ExitCode::SUCCESS } else { EXIT_UNKNOWN.into() });
        };
        let follower = Follower::new(nomad.client().clone(), &self.source.state, &self.fence_args)?;
        let would_pause = !preview.blockers.is_empty() || preview.allocations.iter().any(|row| row.holds_back);
        let request = preview.request;
        let preflight = follower.executor.maintenance_preflight(&request).await?;
        output::lines(describe_preflight(&preflight))?;
        ensure!(preflight.ready, StartError::NotReady(preflight.into()));
        if self.dry_run {
            let but = if would_pause { ", but would pause at the nodes that cannot be drained" } else { "" };
            output::lines([format!("The {} could start{but}. Nothing was changed.", request.options.kind.noun())])?;
            return Ok(ExitCode::SUCCESS);
        }
        let warning = match request.options.kind {
            MaintenanceKind::Drain => "A stop cannot be undone.",
            MaintenanceKind::Rolling => "Each node's moves are planned when its turn comes, within this consent.",
        };
        ensure!(
            self.yes || output::confirm(&format!("{warning} Type yes to go ahead:"), "yes")?,
            "it was not confirmed, so nothing was changed"
        );
        follower
            .follow(&self.source.state, &self.notify, async |executor| {
                executor.start_maintenance(request, operator_name(), Takeover::CommandLine(command)).await
            })
            .await
    }

    /// Unless it is for JSON, prints the preview, asks for the consent that it needs, and fails if it cannot start.
    fn preview(&self, state: &RegionState, base: MaintenanceOptions, is_live: bool) -> Result<MaintenancePreview> {
        let options = MaintenanceOptions {
            reason: self.reason.as_deref().unwrap_or_default().trim().to_owned(),
            method: self.method,
            accept: self.accept.iter().copied().collect(),
            allow: self.allow.clone(),
            deadline_seconds: Duration::from(self.deadline).as_secs(),
            ..base
        };
        let audience = self.source.audience();
        let plan_options =
            PlanOptions { allow: self.allow.clone(), limits: self.fence_args.limits(), ..PlanOptions::default() };
        let presenter = Presenter::new(state, &audience, &plan_options).context(NO_DATA)?;
        presenter.check_names(&plan_options)?;
        let mut preview = presenter.maintenance_preview(presenter.maintenance_request(
            &self.nodes,
            self.filter.as_deref(),
            options,
        )?)?;
        if self.json {
            return Ok(preview);
        }
        output::lines(describe_preview(&preview))?;
        if is_live && !self.yes && !self.dry_run && io::stdin().is_terminal() {
            let answered = consent::ask(&presenter, preview.clone())?;
            if answered.request != preview.request {
                output::lines([vec![String::new()], describe_preview(&answered)].concat())?;
            }
            preview = answered;
        }
        let flags = consent::missing_flags(&presenter, &preview)?;
        match (preview.ready, flags.is_empty()) {
            (true, true) => {}
            (true, false) => output::lines([String::new(), format!("To give that consent, pass {flags}.")])?,
            (false, true) => bail!("it cannot start now, so nothing was changed"),
            (false, false) => bail!("consent is missing, so nothing was changed; to give it, pass {flags}"),
        }
        Ok(preview)
    }
}
