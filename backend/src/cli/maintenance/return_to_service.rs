//! `plimsoll return`: makes drained nodes eligible, waits for their system jobs, and offers the rebalance that refills
//! them.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use plimsoll_cluster::coverage::STARTUP_GRACE_PERIOD;
use plimsoll_cluster::redaction::Redaction;
use plimsoll_engine::plan::PlanOptions;
use plimsoll_present::{Audience, CheckOptions, CheckResult, Presenter, shell_quote};
use plimsoll_runtime::clock::Clock;
use plimsoll_runtime::region::Region;
use plimsoll_shared::api::{CoverageReport, Role};
use plimsoll_shared::domain::{NamedNode, Scope};
use tokio::time::{Instant, sleep};

use crate::cli::check::table;
use crate::cli::exit::{EXIT_PROBLEM, print_error};
use crate::cli::output;
use crate::cli::source::{ClusterReader, NO_DATA, StateArgs, operator_name};

const MIN_RETRY_INTERVAL: Duration = Duration::from_secs(1);

const AFTER_HELP: &str = "\
Exit code:
  0  Every node is eligible, and runs its system jobs
  1  A system job is still missing, or only some of the nodes could be returned
  2  Nothing was changed

Example:
  plimsoll return node-03";

#[derive(Args)]
#[command(after_help = AFTER_HELP)]
pub struct ReturnArgs {
    /// The nodes, by name or ID
    #[arg(value_name = "NODE", required = true)]
    nodes: Vec<String>,
    /// How long to wait for their system jobs
    #[arg(long, value_name = "TIME", default_value_t = STARTUP_GRACE_PERIOD.into())]
    wait: humantime::Duration,
    #[command(flatten)]
    state: StateArgs,
}

impl ReturnArgs {
    pub async fn run(self) -> Result<ExitCode> {
        let executor = self.state.executor(Region::new(Clock::System, None))?;
        let mut returned = Vec::new();
        for name in &self.nodes {
            match executor.return_to_service(name.clone(), operator_name()).await {
                Ok(node) => {
                    output::lines([format!("{} is eligible. Waiting for its system jobs.", node.name)])?;
                    returned.push(node);
                }
                Err(error) if returned.is_empty() => return Err(error.into()),
                Err(error) => return Ok(print_error(&error.into(), EXIT_PROBLEM)),
            }
        }
        let reader = ClusterReader::Live(self.state.cluster_api()?.into());
        let started_at = Instant::now();
        let mut is_complete = true;
        for node in &returned {
            is_complete &= self.wait_for_system_jobs(&reader, node, started_at).await?;
        }
        Ok(if is_complete { ExitCode::SUCCESS } else { EXIT_PROBLEM.into() })
    }

    async fn wait_for_system_jobs(
        &self,
        reader: &ClusterReader,
        node: &NamedNode,
        started_at: Instant,
    ) -> Result<bool> {
        let (audience, options) = (Audience::unrestricted(Role::Viewer, Redaction::default()), PlanOptions::default());
        let scope = Scope { node: Some(node.id.to_string()), ..Scope::default() };
        loop {
            let read_started_at = Instant::now();
            let (state, _) = reader.read_with_possible_fences().await?;
            {
                let presenter = Presenter::new(&state, &audience, &options).context(NO_DATA)?;
                let (report, result) = presenter
                    .check(&scope, CheckOptions { strict: true, latest: false })
                    .map_err(anyhow::Error::msg)?;
                if result == CheckResult::Complete {
                    output::lines(describe_refill(&presenter, node))?;
                    return Ok(true);
                } else if started_at.elapsed() >= *self.wait || is_final(&report) {
                    output::lines(
                        [vec![format!("{} does not run all its system jobs:", node.name)], table(&report, state.now)]
                            .concat(),
                    )?;
                    return Ok(false);
                }
            }
            sleep(MIN_RETRY_INTERVAL.max(4 * read_started_at.elapsed())).await;
        }
    }
}

/// Whether a system job is missing, and none is starting, so that waiting would change nothing.
fn is_final(CoverageReport { jobs, .. }: &CoverageReport) -> bool {
    jobs.iter().any(|job| job.covered < job.expected) && jobs.iter().all(|job| job.starting == 0)
}

fn describe_refill(presenter: &Presenter, NamedNode { id, name }: &NamedNode) -> [String; 2] {
    let tolerance = presenter.cluster().nodes.get(id).and_then(|node| presenter.refill_query(node).tolerance);
    let tolerance = tolerance.map(|points| format!(" --tolerance {points}")).unwrap_or_default();
    [
        format!("{name} runs its system jobs. Nomad moves nothing back to it. To plan a refill:"),
        format!("   plimsoll plan --goal balance --node {}{tolerance}", shell_quote(name)),
    ]
}
