//! `plimsoll recover`: lifts the fences and undoes the pins that an interrupted run has left.

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use plimsoll_engine::run::Run;
use plimsoll_nomad::{Client, Connection};
use plimsoll_present::{describe_event, run_summary};
use plimsoll_runtime::clock::Clock;
use plimsoll_runtime::executor::{Executor, OldFence, OldFenceDecision, OldFenceDecisions, StartError};
use plimsoll_runtime::region::Region;
use plimsoll_shared::text;

use super::output;
use super::source::StateArgs;
use super::webhook_args::NotifyArgs;

/// How long to wait for the lock of a crashed run to expire. The lock itself expires after about 25 seconds.
pub const LOCK_EXPIRY_TIMEOUT: Duration = Duration::from_secs(35);

const AFTER_HELP: &str = "\
A run fences nodes: it makes them ineligible for a moment. If the run crashes, they stay ineligible.
A start-first move pins a job: it registers a temporary version. This command restores every pinned
job, even if its run has no journal. A replacement that has not been promoted is stopped, and the
old allocation runs on. Nothing else is stopped.

The lock of a crashed run expires after about 25 seconds, and this command waits for that.

If an operator marks a node ineligible while it is fenced, Nomad does not record it. So when a fence
is 3 minutes old, this command asks before lifting it. Without a terminal, it leaves such a fence
unless you pass --yes or --keep-ineligible.

A fence is never lifted if that would make Nomad stop or restart an allocation, for example after a
failed deployment of a system job. The command then names the job to fix first.

Exit code:
  0  No node is fenced and no job is pinned any more
  2  A run is in progress, a fence or a pin cannot be undone, or an old fence needs a decision";

#[derive(Args)]
#[command(after_help = AFTER_HELP)]
pub struct RecoverArgs {
    /// Lift old fences too, without asking
    #[arg(long, conflicts_with = "keep_ineligible")]
    yes: bool,
    /// Leave the nodes of old fences ineligible, and no longer count them as fenced
    #[arg(long)]
    keep_ineligible: bool,
    #[command(flatten)]
    state: StateArgs,
    #[command(flatten)]
    notify: NotifyArgs,
}

impl RecoverArgs {
    pub async fn run(self) -> Result<ExitCode> {
        let region = Region::new(Clock::System, None);
        let client = Client::new(Connection::from_env()?);
        let executor = self.state.executor_with_client(client.clone(), region.clone());
        self.notify.notify_during(&region, &client, &self.state, self.recover(&executor)).await
    }

    async fn recover(&self, executor: &Executor) -> Result<ExitCode> {
        let mut runs = match executor.recover(Duration::ZERO).await {
            Err(StartError::Busy(holder)) => {
                let holder = text::printable(&text::capitalised(&holder));
                output::stderr_line(&format!(
                    "{holder} holds the lock. Waiting {} to see if it expires.",
                    text::format_duration(LOCK_EXPIRY_TIMEOUT)
                ));
                executor.recover(LOCK_EXPIRY_TIMEOUT).await
            }
            runs => runs,
        };
        let mut decisions = OldFenceDecisions::new();
        while let Err(StartError::OldFences(fences)) = &runs
            && fences.iter().any(|fence| !decisions.contains_key(&fence.node))
            && let Some(more) = self.decide(fences)?
        {
            decisions.extend(more);
            runs = executor.recover_with_decisions(LOCK_EXPIRY_TIMEOUT, &decisions).await;
        }
        // A fence that has to stay is no reason to leave a job pinned.
        let restored = if matches!(runs, Err(StartError::Busy(_))) {
            Ok(Vec::new())
        } else {
            executor.restore_pins(LOCK_EXPIRY_TIMEOUT).await
        };
        output::lines(runs.iter().flat_map(|runs| describe_recovered(runs)))?;
        output::lines(restored.iter().flatten().map(|job| format!("Restored {job}, which was still pinned.")))?;
        runs?;
        restored?;
        output::lines(["No run has left a node fenced.", "No job is pinned."])?;
        Ok(ExitCode::SUCCESS)
    }

    /// Decides what to do with old fences, from the flags or by asking. Returns `None` if there is no valid answer.
    fn decide(&self, fences: &[OldFence]) -> Result<Option<OldFenceDecisions>> {
        let for_all = |decision| Ok(Some(fences.iter().map(|fence| (fence.node.clone(), decision)).collect()));
        if self.yes || self.keep_ineligible {
            return for_all(if self.yes { OldFenceDecision::Lift } else { OldFenceDecision::KeepIneligible });
        }
        if !io::stdin().is_terminal() {
            return Ok(None);
        }
        let names = text::list(fences.iter().map(|fence| &fence.name), usize::MAX);
        let age = text::format_duration(fences.iter().map(|fence| fence.age).max().unwrap_or_default());
        let question = format!(
            "{age} ago, a run fenced {names}. Nomad does not record whether somebody has marked a node ineligible \
             since then. Type yes to lift the fence, or the names of the nodes that must stay ineligible:"
        );
        let answer = output::prompt(&question)?;
        if answer.eq_ignore_ascii_case("yes") {
            return for_all(OldFenceDecision::Lift);
        }
        let kept: Vec<_> = answer.split([',', ' ']).filter(|name| !name.is_empty()).collect();
        if kept.is_empty() || kept.iter().any(|name| fences.iter().all(|fence| fence.name != *name)) {
            return Ok(None);
        }
        let decision = |fence: &OldFence| {
            if kept.contains(&fence.name.as_str()) { OldFenceDecision::KeepIneligible } else { OldFenceDecision::Lift }
        };
        Ok(Some(fences.iter().map(|fence| (fence.node.clone(), decision(fence))).collect()))
    }
}

pub fn describe_recovered(runs: &[Run]) -> impl Iterator<Item = String> {
    runs.iter().flat_map(|run| {
        let summary = format!("Cleaned up after the run {}. {}", run.id, run_summary(run).answer.detail);
        std::iter::once(summary).chain(run.log.last().map(|line| describe_event(&line.event)))
    })
}
