//! Shows a maintenance in the terminal while this process drives it, and turns its end into an exit code.

use std::collections::HashMap;
use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result};
use futures::FutureExt;
use futures::future::{Fuse, FusedFuture};
use plimsoll_cluster::model::Cluster;
use plimsoll_engine::maintenance::{Maintenance, Pause};
use plimsoll_engine::state::RegionState;
use plimsoll_nomad::Client;
use plimsoll_present::{describe_event, describe_maintenance_event, maintenance_report, shell_quote};
use plimsoll_runtime::clock::Clock;
use plimsoll_runtime::executor::{ClusterApi, Executor, MaintenanceError, MaintenanceTask, NomadCluster, Takeover};
use plimsoll_runtime::region::Region;
use plimsoll_shared::api::MaintenanceState;
use plimsoll_shared::domain::{MaintenanceCommand, Status};
use plimsoll_shared::ids::{NodeId, RunId};
use plimsoll_shared::time::Timestamp;
use tokio::signal::unix::SignalKind;

use super::text::describe_state;
use crate::cli::exit::{EXIT_PROBLEM, EXIT_STOPPED, print_error};
use crate::cli::output;
use crate::cli::plan::FenceArgs;
use crate::cli::process::wait_for_signal;
use crate::cli::progress::read_line;
use crate::cli::source::{StateArgs, operator_name};
use crate::cli::webhook_args::NotifyArgs;

pub struct Follower {
    pub executor: Arc<Executor>,
    nomad: Arc<NomadCluster>,
    region: Arc<Region>,
}

impl Follower {
    pub fn new(client: Client, state: &StateArgs, fence_args: &FenceArgs) -> Result<Self> {
        let region = Region::new(Clock::System, None);
        let nomad = Arc::new(NomadCluster::new(client.with_consul_from_env()?, &state.namespace));
        Ok(Self {
            executor: Executor::new(nomad.clone(), region.clone(), Clock::System, fence_args.limits()),
            nomad,
            region,
        })
    }

    /// Like [`Self::show`], and tells the webhooks when the maintenance pauses or ends.
    pub async fn follow(
        &self,
        state: &StateArgs,
        notify: &NotifyArgs,
        start: impl AsyncFnOnce(&Arc<Executor>) -> Result<(RunId, MaintenanceTask), MaintenanceError>,
    ) -> Result<ExitCode> {
        notify.notify_during(&self.region, self.nomad.client(), state, self.show(start)).await
    }

    /// Listens for signals, calls `start`, and shows the maintenance until this process stops driving it.
    async fn show(
        &self,
        start: impl AsyncFnOnce(&Arc<Executor>) -> Result<(RunId, MaintenanceTask), MaintenanceError>,
    ) -> Result<ExitCode> {
        let signals = || wait_for_signal([SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()]);
        let mut interrupt = Box::pin(signals()?);
        let mut screen = Screen { since: Clock::System.now(), ..Screen::default() };
        let (id, mut task) = start(&self.executor).await?;
        let mut changes = self.region.watch();
        let mut ending = Fuse::terminated();
        let mut answer = Fuse::terminated();
        let mut was_interrupted = false;
        let result = loop {
            if screen.show(&self.region.state(), &id) && answer.is_terminated() {
                answer = read_line().fuse();
            }
            tokio::select! {
                result = &mut task => break result.context("Plimsoll had an internal error")?,
                () = &mut interrupt => {
                    if std::mem::replace(&mut was_interrupted, true) {
                        // Returning would wait for the thread of a hand-over command.
                        std::process::exit(EXIT_STOPPED.into());
                    }
                    output::stderr_line("Ending safely. To leave at once, press Ctrl-C again.");
                    interrupt = Box::pin(signals()?);
                    ending = Box::pin(self.on_interrupt(&id)).fuse();
                }
                () = &mut ending => {}
                line = &mut answer => if let Ok(Some(node)) = line {
                    self.send(&id, MaintenanceCommand::Done { node: node.trim().to_owned() }).await;
                    screen.announced.clear();
                },
                _ = changes.changed() => {}
            }
        };
        screen.show(&self.region.state(), &id);
        Ok(match result {
            Ok(maintenance) => finish(&maintenance, self.nomad.read_cluster().await.ok().as_ref()),
            Err(error) => print_error(
                &anyhow::Error::new(error).context("this process cannot go on; resume with another"),
                EXIT_PROBLEM,
            ),
        })
    }

    /// A rolling maintenance may have days of work behind it, so it is only paused.
    async fn on_interrupt(&self, id: &RunId) {
        if self.region.state().maintenances.get(id).is_some_and(|maintenance| maintenance.is_rolling()) {
            self.send(id, MaintenanceCommand::Pause).await;
            self.executor.shut_down().await;
        } else {
            self.send(id, MaintenanceCommand::Stop).await;
        }
    }

    async fn send(&self, id: &RunId, command: MaintenanceCommand) {
        if let Err(error) =
            self.executor.command_maintenance(id.clone(), command, operator_name(), Takeover::CommandLine(None)).await
        {
            output::warning(&error.to_string());
        }
    }
}

/// The maintenance has already happened, so a closed terminal must not change the exit code.
fn finish(maintenance: &Maintenance, cluster: Option<&Cluster>) -> ExitCode {
    let report = maintenance_report(maintenance, cluster, Clock::System.now());
    let is_paused_by_problem = matches!(maintenance.pause, Some(Pause::Problem(_)));
    let (code, remark) = match report.state {
        MaintenanceState::Done if report.answer.tone == Status::Good => (0, None),
        MaintenanceState::Done => (EXIT_PROBLEM, None),
        MaintenanceState::Paused => (if is_paused_by_problem { EXIT_PROBLEM } else { EXIT_STOPPED }, None),
        MaintenanceState::Stopped => (EXIT_STOPPED, None),
        MaintenanceState::Running => (EXIT_STOPPED, Some("Another process has taken over, and goes on.".to_owned())),
    };
    _ = output::lines(output::paragraphs([describe_state(&report), Vec::from_iter(remark)]));
    code.into()
}

/// What has been printed so far. Write errors are ignored, because a closed terminal must not end the maintenance.
#[derive(Default)]
struct Screen {
    /// Earlier events were printed by an earlier process.
    since: Timestamp,
    /// How many lines have been printed of the log of the maintenance, and of each run.
    printed_lines: HashMap<RunId, usize>,
    announced: Vec<NodeId>,
}

impl Screen {
    /// Prints what is new. Returns true if it has asked for the name of a node that is done.
    fn show(&mut self, state: &RegionState, id: &RunId) -> bool {
        let Some(maintenance) = state.maintenances.get(id) else { return false };
        let mut lines = Vec::new();
        for run in state.runs.values().filter(|run| run.owner.contains(id.as_str())) {
            let new = self.unprinted(&run.id, run.dropped_log_lines, &run.log);
            lines.extend(new.iter().map(|line| (line.at, format!("  {}", describe_event(&line.event)))));
        }
        let new = self.unprinted(id, maintenance.dropped_log_lines, &maintenance.log);
        lines.extend(new.iter().map(|line| (line.at, describe_maintenance_event(&line.event))));
        lines.retain(|(at, _)| *at >= self.since);
        lines.sort_by_key(|(at, _)| *at);
        _ = output::lines(lines.iter().map(|(at, text)| format!("{}  {text}", at.rfc3339())));

        let has_command = maintenance.driver.as_ref().is_some_and(|driver| driver.has_command);
        let is_terminal = io::stdin().is_terminal();
        let mut has_asked = false;
        for node in maintenance.handed_over().filter(|_| !has_command && maintenance.stopped_by.is_none()) {
            if !self.announced.contains(&node.id) {
                self.announced.push(node.id.clone());
                let here = if is_terminal { "type its name here, or " } else { "" };
                let command = format!("plimsoll maintenance done {}", shell_quote(&node.name));
                _ = output::lines([format!("{} is yours. When it is done, {here}run: {command}", node.name)]);
                has_asked = is_terminal;
            }
        }
        has_asked
    }

    fn unprinted<'a, T>(&mut self, id: &RunId, dropped: usize, log: &'a [T]) -> &'a [T] {
        let printed = self.printed_lines.insert(id.clone(), dropped + log.len()).unwrap_or(0);
        log.get(printed.saturating_sub(dropped)..).unwrap_or_default()
    }
}
