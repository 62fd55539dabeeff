//! `plimsoll apply` and `plimsoll recover`

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::pin::pin;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use clap::Args;
use plimsoll_shared::names::AllocId;
use plimsoll_shared::plan::Limits;
use plimsoll_shared::present::run_summary;
use plimsoll_shared::run::Run;
use plimsoll_shared::view::{Consent, Outcome, Plan};
use plimsoll_shared::words;
use tokio::signal::unix::SignalKind;

use super::plan::describe;
use super::source::{State, own_job};
use super::{TROUBLE_FOUND, first_of, output, variable};
use crate::clock::{Clock, rfc3339};
use crate::files;
use crate::rebalance::Rebalancer;
use crate::region::Region;

const AFTER_HELP: &str = "\
Each move makes a few nodes ineligible, stops one allocation, makes the nodes eligible again and
waits until the replacement is healthy. Ctrl-C ends the run, after the nodes are eligible again.

Exit code:
  0  The run got through its moves and closed every gap in the plan, or the plan has no moves
  1  The run began, and ended early or left a gap open
  2  Nothing was changed: the plan is unreadable or out of date, or it was not confirmed

Example:
  plimsoll plan --json > plan.json && plimsoll apply plan.json";

#[derive(Args)]
#[command(after_help = AFTER_HELP)]
pub struct Apply {
    /// A file made by `plimsoll plan --json`, or - for standard input
    #[arg(value_name = "PLAN.json")]
    plan: PathBuf,
    /// Do not ask for confirmation
    #[arg(long)]
    yes: bool,
    /// Consent to moving this allocation, which the plan says needs it; may be repeated. With --yes,
    /// a move that lacks this is skipped.
    #[arg(long, value_name = "NAME")]
    allow: Vec<String>,
    #[command(flatten)]
    state: State,
}

const RECOVER_HELP: &str = "\
Exit code:
  0  No run has a node fenced any more
  2  A run is under way, or a fence could not be lifted";

#[derive(Args)]
#[command(after_help = RECOVER_HELP)]
pub struct Recover {
    #[command(flatten)]
    state: State,
}

fn rebalancer(state: &State, region: Arc<Region>) -> Result<Arc<Rebalancer>> {
    // The plan has its own cap on the fence.
    let limits = Limits { own_job: own_job(), max_fence: Limits::LARGEST_FENCE.into() };
    Ok(Rebalancer::new(Arc::new(state.control()?), region, Clock::System, limits))
}

impl Apply {
    pub async fn run(self) -> Result<ExitCode> {
        let plan: Plan = files::read(&self.plan)?;
        if plan.moves.is_empty() {
            output::lines(["The plan has no moves, so there is nothing to do."])?;
            return Ok(ExitCode::SUCCESS);
        }
        let region = Region::new(Clock::System, None);
        let rebalancer = rebalancer(&self.state, region.clone())?;
        rebalancer.approve(plan.clone()).await?;
        let (declined, gaps) = (self.declined(&plan)?, plan.gaps.len());
        let plan = if declined.is_empty() { plan } else { rebalancer.reduce(plan, &declined).await? };
        ensure!(
            !plan.moves.is_empty(),
            "no move is left that helps without consent, so nothing was changed; pass --allow"
        );
        let keeps_every_gap = plan.gaps.len() == gaps;
        let intro =
            format!("This stops {} in the region {}.", words::count(plan.moves.len(), "allocation"), plan.region);
        output::lines([intro].into_iter().chain(describe(&plan)).chain([String::new()]))?;
        if !self.yes {
            let confirmed = ask("A stop cannot be undone. Type yes to go ahead:", "yes")?;
            ensure!(confirmed, "it was not confirmed, so nothing was changed");
        }

        let mut interrupt = pin!(first_of([SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()])?);
        let mut changes = region.watch();
        let owner = format!("{} at a terminal", variable("USER").unwrap_or_else(|| "an operator".to_owned()));
        let (id, mut driving) = rebalancer.start(plan, owner).await?;
        let (mut told, mut interrupted) = (0, false);
        let run = loop {
            tokio::select! {
                run = &mut driving => break run?,
                () = &mut interrupt, if !interrupted => {
                    interrupted = true;
                    rebalancer.stop(&id, "it was interrupted at the terminal");
                }
                _ = changes.changed() => region.situation().runs.get(&id).iter().for_each(|run| tell(run, &mut told)),
            }
        };
        tell(&run, &mut told);
        let summary = run_summary(&run);
        output::lines([String::new(), format!("{} Its ID is {id}.", summary.answer)])?;
        let is_whole = summary.outcome == Some(Outcome::Done) && keeps_every_gap;
        Ok(if is_whole { ExitCode::SUCCESS } else { TROUBLE_FOUND.into() })
    }

    /// The moves that need consent and do not get it. Each is asked for by itself.
    fn declined(&self, plan: &Plan) -> Result<Vec<AllocId>> {
        if let Some(typed) = self.allow.iter().find(|typed| !plan.moves.iter().any(|planned| planned.answers_to(typed)))
        {
            bail!(
                "--allow {typed} names no move of this plan; give an allocation's ID, or a name such as shop/web.main[0]"
            );
        }
        let mut declined = Vec::new();
        for planned in plan.moves.iter().filter(|planned| !planned.consent.is_empty()) {
            let (label, job) = (planned.label(), &*planned.key.job);
            if self.allow.iter().any(|typed| planned.answers_to(typed)) {
                continue;
            }
            let caution = Consent::caution(&planned.consent, &label);
            if self.yes || !ask(&format!("{caution} To move it, type {job}; to skip it, press Enter:"), job)? {
                output::lines([format!("Skipping a move that lacks consent: {caution}")])?;
                declined.push(planned.alloc.clone());
            }
        }
        Ok(declined)
    }
}

fn ask(question: &str, assent: &str) -> Result<bool> {
    ensure!(io::stdin().is_terminal(), "there is no terminal to confirm at, so nothing was changed; pass --yes");
    output::aside(&words::printable(question));
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(answer.trim().eq_ignore_ascii_case(assent))
}

/// Prints the lines of the log that are new. A terminal that has gone must not end the run.
fn tell(run: &Run, told: &mut usize) {
    let news = run.log.iter().skip(std::mem::replace(told, run.log.len()));
    let _ = output::lines(news.map(|line| format!("{}  {}", rfc3339(line.at), line.text)));
}

impl Recover {
    pub async fn run(self) -> Result<ExitCode> {
        let runs = rebalancer(&self.state, Region::new(Clock::System, None))?.recover().await?;
        let lines = runs.iter().flat_map(|run| {
            let head = format!("Cleaned up after the run {}. {}", run.id, run_summary(run).answer.detail);
            std::iter::once(head).chain(run.log.last().map(|line| line.text.clone()))
        });
        output::lines(lines.chain(["No run has left a node fenced.".to_owned()]))?;
        Ok(ExitCode::SUCCESS)
    }
}
