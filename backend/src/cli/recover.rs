//! `plimsoll recover`

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use plimsoll_shared::present::run_summary;
use plimsoll_shared::run::Run;
use plimsoll_shared::words;

use super::output;
use super::source::State;
use crate::clock::Clock;
use crate::rebalance::StartError;
use crate::region::Region;

/// A little longer than the lock of a crashed run takes to lapse.
pub const LAPSE: Duration = Duration::from_secs(35);

const RECOVER_HELP: &str = "\
The lock of a crashed run lapses within half a minute, and this waits for that.

Exit code:
  0  No run has a node fenced any more
  2  A run is under way, or a fence could not be lifted";

#[derive(Args)]
#[command(after_help = RECOVER_HELP)]
pub struct Recover {
    #[command(flatten)]
    state: State,
}

impl Recover {
    pub async fn run(self) -> Result<ExitCode> {
        let rebalancer = self.state.rebalancer(Region::new(Clock::System, None))?;
        let runs = match rebalancer.recover(Duration::ZERO).await {
            Err(StartError::Busy(holder)) => {
                let holder = words::printable(&words::capitalised(&holder));
                output::aside(&format!("{holder} holds the lock. Waiting {} to see if it lapses.", words::span(LAPSE)));
                rebalancer.recover(LAPSE).await
            }
            runs => runs,
        };
        output::lines(recovered(&runs?).chain(["No run has left a node fenced.".to_owned()]))?;
        Ok(ExitCode::SUCCESS)
    }
}

pub fn recovered(runs: &[Run]) -> impl Iterator<Item = String> {
    runs.iter().flat_map(|run| {
        let head = format!("Cleaned up after the run {}. {}", run.id, run_summary(run).answer.detail);
        std::iter::once(head).chain(run.log.last().map(|line| line.text.clone()))
    })
}
