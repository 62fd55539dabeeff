//! `plimsoll drain`, `plimsoll return` and `plimsoll maintenance`.

mod consent;
mod control;
mod follow;
mod hand_over;
mod return_to_service;
mod start;
mod text;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::{Args, Subcommand};
use plimsoll_shared::domain::{MaintenanceCommand, MaintenanceKind, MaintenanceOptions};

use self::control::{ResumeArgs, StatusArgs, TargetArgs};
use self::hand_over::HandOverArgs;
pub use self::return_to_service::ReturnArgs;
use self::start::StartArgs;

const DRAIN_HELP: &str = "\
The nodes stay ineligible until `plimsoll return`. Ctrl-C cancels the drain.

Exit code:
  0  The nodes are drained, or with --dry-run or --json, they could be
  1  A problem has paused the drain: see `plimsoll maintenance status`
  2  Nothing was changed: consent is missing, the pre-flight failed, or you said no
  3  The drain was stopped

Examples:
  plimsoll drain node-03 --dry-run
  plimsoll drain node-03 --method start-first --accept overlap --reason 'new disk' --yes";

const MAINTENANCE_HELP: &str = "\
Ctrl-C pauses a maintenance, and `plimsoll maintenance resume` goes on from there.

Exit code of start and resume:
  0  Every node is back in service, or with --dry-run or --json, it could start
  1  A problem has paused it, or it has ended with a node left out
  2  Nothing was changed: consent is missing, the pre-flight failed, or you said no
  3  It was stopped, or paused by an operator

Example:
  plimsoll maintenance start --where pool=default --method start-first --accept overlap \\
    --command 'ssh \"$PLIMSOLL_NODE_ADDRESS\" sudo ./patch-and-reboot'";

#[derive(Args)]
#[command(after_help = DRAIN_HELP)]
pub struct DrainArgs {
    #[command(flatten)]
    start: StartArgs,
}

impl DrainArgs {
    pub async fn run(self) -> Result<ExitCode> {
        self.start.run(MaintenanceOptions { kind: MaintenanceKind::Drain, ..MaintenanceOptions::default() }, None).await
    }
}

#[derive(Args)]
#[command(after_help = MAINTENANCE_HELP)]
pub struct MaintenanceArgs {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Drain each node in turn, hand it over, wait for its return, and close with a rebalance
    #[command(after_help = MAINTENANCE_HELP)]
    Start(Box<RollingArgs>),
    /// Show the maintenances and drains on record
    Status(StatusArgs),
    /// Begin nothing new, until it is resumed
    Pause(TargetArgs),
    /// Go on after a pause, or after its process has gone
    Resume(ResumeArgs),
    /// End it. A node that it has made ineligible stays so
    Stop(TargetArgs),
    /// Say that your work on a node is done, so that it can return to service
    Done(NodeArgs),
    /// Go on without a node, and leave it as it is
    Skip(NodeArgs),
}

#[derive(Args)]
struct NodeArgs {
    /// The node's name or ID
    node: String,
    #[command(flatten)]
    target: TargetArgs,
}

#[derive(Args)]
struct RollingArgs {
    #[command(flatten)]
    hand_over: HandOverArgs,
    /// The most nodes that are out of service at once. More than one is used only within one zone, and while the
    /// cluster could still lose another node
    #[arg(long, value_name = "N", default_value_t = 1)]
    parallel: usize,
    /// How long a node must stay ready after its hand-over, unless it was seen to go down and come back
    #[arg(long, value_name = "TIME", default_value_t = MaintenanceOptions::default().min_ready_time().into())]
    min_ready_time: humantime::Duration,
    /// How long a node gets to return, and its jobs to become healthy, before the maintenance pauses
    #[arg(long, value_name = "TIME", default_value_t = MaintenanceOptions::default().return_timeout().into())]
    return_timeout: humantime::Duration,
    /// Do not close with a rebalance
    #[arg(long)]
    no_rebalance: bool,
    #[command(flatten)]
    start: StartArgs,
}

impl RollingArgs {
    async fn run(self) -> Result<ExitCode> {
        let options = MaintenanceOptions {
            kind: MaintenanceKind::Rolling,
            parallel: self.parallel,
            min_ready_seconds: Duration::from(self.min_ready_time).as_secs(),
            return_timeout_seconds: Duration::from(self.return_timeout).as_secs(),
            rebalance: !self.no_rebalance,
            ..MaintenanceOptions::default()
        };
        self.start.run(options, self.hand_over.command()).await
    }
}

impl MaintenanceArgs {
    pub async fn run(self) -> Result<ExitCode> {
        match self.action {
            Action::Start(args) => args.run().await,
            Action::Status(args) => args.run().await,
            Action::Pause(target) => target.send(MaintenanceCommand::Pause).await,
            Action::Resume(args) => args.run().await,
            Action::Stop(target) => target.stop().await,
            Action::Done(NodeArgs { node, target }) => target.send(MaintenanceCommand::Done { node }).await,
            Action::Skip(NodeArgs { node, target }) => target.send(MaintenanceCommand::Skip { node }).await,
        }
    }
}
