//! The commands for a maintenance that has begun, whichever process drives it.

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use itertools::Itertools;
use plimsoll_engine::maintenance::Maintenance;
use plimsoll_nomad::Connection;
use plimsoll_present::maintenance_report;
use plimsoll_runtime::clock::Clock;
use plimsoll_runtime::executor::{ClusterApi, Executor, MaintenanceError, Takeover, read_maintenances};
use plimsoll_runtime::region::Region;
use plimsoll_shared::api::{MaintenanceList, MaintenanceReport};
use plimsoll_shared::domain::{Consent, MaintenanceCommand};
use plimsoll_shared::ids::RunId;
use plimsoll_shared::text;
use tokio::time::sleep;

use super::follow::Follower;
use super::hand_over::HandOverArgs;
use super::text::{describe_report, describe_state};
use crate::cli::output;
use crate::cli::plan::FenceArgs;
use crate::cli::source::{SharedPathArgs, StateArgs, operator_name};
use crate::cli::webhook_args::NotifyArgs;

const POLL_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Args)]
pub struct TargetArgs {
    /// The maintenance or the drain [default: the one that is not over]
    #[arg(long)]
    id: Option<String>,
    #[command(flatten)]
    state: StateArgs,
}

impl TargetArgs {
    /// `done` is for a rolling maintenance only, so a drain beside it causes no doubt.
    async fn id(&self, only_rolling: bool) -> Result<RunId> {
        if let Some(id) = &self.id {
            return Ok(id.trim().into());
        }
        let all = read_maintenances(self.state.cluster_api()?.store()).await?;
        let unfinished =
            all.iter().filter(|maintenance| !maintenance.is_over() && (maintenance.is_rolling() || !only_rolling));
        match unfinished.map(|maintenance| &maintenance.id).collect_vec()[..] {
            [] => bail!("no maintenance is under way; `plimsoll maintenance status` lists the past ones"),
            [id] => Ok(id.clone()),
            ref ids => bail!("{} are under way; choose one with --id", text::list(ids, usize::MAX)),
        }
    }

    pub async fn send(self, command: MaintenanceCommand) -> Result<ExitCode> {
        let id = self.id(matches!(command, MaintenanceCommand::Done { .. })).await?;
        let executor = self.state.executor(Region::new(Clock::System, None))?;
        let (maintenance, _) =
            executor.command_maintenance(id, command, operator_name(), Takeover::CommandLine(None)).await?;
        self.print_state(&maintenance).await
    }

    /// Waits until the stop has been carried out, and does that itself if the driving process has gone.
    pub async fn stop(self) -> Result<ExitCode> {
        let id = self.id(false).await?;
        let executor = self.state.executor(Region::new(Clock::System, None))?;
        let stop = || {
            executor.command_maintenance(
                id.clone(),
                MaintenanceCommand::Stop,
                operator_name(),
                Takeover::CommandLine(None),
            )
        };
        let (mut maintenance, mut task) = stop().await?;
        while !maintenance.is_over() {
            if let Some(task) = task.take() {
                task.await??;
            }
            sleep(POLL_INTERVAL).await;
            maintenance = executor.read_maintenance(&id).await?;
            if !maintenance.is_over() && !maintenance.is_driven(Clock::System.now()) {
                (maintenance, task) = stop().await?;
            }
        }
        self.print_state(&maintenance).await
    }

    async fn print_state(&self, maintenance: &Maintenance) -> Result<ExitCode> {
        // The command has been applied, so a failure to read the nodes must not fail it.
        let cluster = self.state.cluster_api()?.read_cluster().await.ok();
        output::lines(describe_state(&maintenance_report(maintenance, cluster.as_ref(), Clock::System.now())))?;
        Ok(ExitCode::SUCCESS)
    }
}

#[derive(Args)]
pub struct StatusArgs {
    /// Show this one, with its log [default: all, and the details of the newest and of those that are not over]
    #[arg(long)]
    id: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    state: StateArgs,
}

impl StatusArgs {
    pub async fn run(self) -> Result<ExitCode> {
        let nomad = self.state.cluster_api()?;
        nomad.store().may_read().await?;
        let (all, cluster) = (read_maintenances(nomad.store()).await?, nomad.read_cluster().await?);
        let maintenances =
            all.iter().rev().map(|maintenance| maintenance_report(maintenance, Some(&cluster), Clock::System.now()));
        let maintenances = maintenances.collect_vec();
        match self.id.as_deref().map(|id| RunId::from(id.trim())) {
            None if self.json => output::json(&MaintenanceList { maintenances }),
            None => output::lines(describe_all(&maintenances)),
            Some(id) => {
                let report =
                    maintenances.iter().find(|report| report.id == id).context(MaintenanceError::Unknown(id))?;
                let log = report.log.iter().map(|line| format!("{}  {}", line.at.rfc3339(), line.text));
                let lines = [describe_report(report), output::paragraphs([log.collect()])].concat();
                if self.json { output::json(report) } else { output::lines(lines) }
            }
        }?;
        Ok(ExitCode::SUCCESS)
    }
}

fn describe_all(reports: &[MaintenanceReport]) -> Vec<String> {
    let Some((newest, older)) = reports.split_first() else {
        return vec!["No maintenance or drain is on record.".to_owned()];
    };
    let (unfinished, past): (Vec<_>, Vec<_>) = older.iter().partition(|report| report.ended_at.is_none());
    let past = past.iter().map(|report| format!("{}  {}", report.id, report.answer.headline)).collect();
    [describe_report(newest), output::paragraphs(unfinished.into_iter().map(describe_report).chain([past]))].concat()
}

#[derive(Args)]
pub struct ResumeArgs {
    #[command(flatten)]
    hand_over: HandOverArgs,
    /// Further risks to accept for every allocation, separated by commas
    #[arg(long, value_name = "KIND", value_delimiter = ',', value_parser = Consent::parse_plan_wide)]
    accept: Vec<Consent>,
    /// Go on despite this job: accept every risk to it, or do not wait for its health; may be repeated
    #[arg(long, value_name = "NAME")]
    allow: Vec<String>,
    #[command(flatten)]
    fence_args: FenceArgs,
    #[command(flatten)]
    shared_paths: SharedPathArgs,
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    notify: NotifyArgs,
}

impl ResumeArgs {
    pub async fn run(self) -> Result<ExitCode> {
        let id = self.target.id(false).await?;
        let client = self.shared_paths.client(Connection::from_env()?);
        let follower = Follower::new(client, &self.target.state, &self.fence_args)?;
        let before = wait_for_heartbeat(&follower.executor, &id).await?;
        let hand_over = self.hand_over.command();
        let resume = MaintenanceCommand::Resume { accept: self.accept, allow: self.allow };
        if before.is_driven(Clock::System.now()) {
            ensure!(hand_over.is_none(), "another process is driving it, so --command would not run; leave it out");
            return self.target.send(resume).await;
        } else if hand_over.is_none() && before.driver.is_some_and(|driver| driver.has_command) {
            output::warning(
                "a hand-over command is not stored; without --command, each node waits for `plimsoll maintenance done`",
            );
        }
        let take_over = async |executor: &Arc<Executor>| {
            let (_, task) = executor
                .command_maintenance(id.clone(), resume, operator_name(), Takeover::CommandLine(hand_over))
                .await?;
            Ok((id.clone(), task.ok_or(MaintenanceError::TakenOver(id))?))
        };
        follower.follow(&self.target.state, &self.notify, take_over).await
    }
}

/// A process that has just died still looks alive. Waits until its heartbeat has been renewed, or has expired.
async fn wait_for_heartbeat(executor: &Executor, id: &RunId) -> Result<Maintenance> {
    let first = executor.read_maintenance(id).await?;
    let mut latest = first.clone();
    if first.is_driven(Clock::System.now()) {
        output::stderr_line("Checking whether its process is still there.");
    }
    while latest.is_driven(Clock::System.now()) && latest.driver == first.driver {
        sleep(POLL_INTERVAL).await;
        latest = executor.read_maintenance(id).await?;
    }
    Ok(latest)
}
