//! `plimsoll check`

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use itertools::Itertools;
use plimsoll_shared::link::Scope;
use plimsoll_shared::plan::Options;
use plimsoll_shared::present::{Listing, Presenter, Situation};
use plimsoll_shared::view::{CoverageReport, JobCoverage, State};
use tokio::time::{Instant, sleep};

use super::source::{Reader, Source};
use super::{CANNOT_TELL, TROUBLE_FOUND, output};

const RETRY: Duration = Duration::from_secs(1);

const AFTER_HELP: &str = "\
Exit code:
  0  Every job runs on every node that it should
  1  There is a gap, or a job runs nowhere in the whole region (0/0)
  2  It cannot be told: Nomad is away, the token sees only part, or there is no such job

Examples:
  plimsoll check
  plimsoll check log-shipper --namespace platform --json
  plimsoll check --node node-12 --strict --wait 5m";

#[derive(Args)]
#[command(after_help = AFTER_HELP)]
pub struct Check {
    /// One system job, as ID or NAMESPACE/ID [default: all of them]
    job: Option<String>,
    /// Look in this namespace only [default: all of them]
    #[arg(long, value_name = "NS")]
    namespace: Option<String>,
    /// Count this node only. A job that is not meant for it is then no gap
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    /// Look again until coverage is whole, for at most this long, such as 30s or 5m
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    wait: Option<Duration>,
    /// Count a node that lacks the job as a gap even if it is down, draining or ineligible
    #[arg(long)]
    strict: bool,
    /// Print JSON, with every node of each job
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    source: Source,
}

impl Check {
    pub async fn run(self) -> Result<ExitCode> {
        let (reader, began) = (self.source.open()?, Instant::now());
        let patience = self.wait.filter(|_| matches!(reader, Reader::Live(_))).unwrap_or_default();
        let (situation, report) = loop {
            let round = Instant::now();
            let looked =
                reader.read().await.and_then(|situation| self.report(&situation).map(|report| (situation, report)));
            if looked.as_ref().is_ok_and(|(_, report)| self.exit_code(report) == 0) || began.elapsed() >= patience {
                break looked?;
            }
            sleep(RETRY.max(4 * round.elapsed()).min(patience.saturating_sub(began.elapsed()))).await;
        };
        output::warn_of_gaps_in_the_picture(&situation);
        if self.json { output::json(&report) } else { output::lines(table(&report)) }?;
        Ok(self.exit_code(&report).into())
    }

    fn report(&self, situation: &Situation) -> Result<CoverageReport> {
        let namespace = self.namespace.clone().filter(|namespace| namespace != "*");
        let scope = Scope { namespace, job: self.job.clone(), node: self.node.clone() };
        let (audience, options) = (self.source.audience(), Options::default());
        let presenter = Presenter::new(situation, &audience, &options).context("there is no picture of the cluster")?;
        let mut report = presenter.coverage_report(Listing::All);
        report.jobs.retain(|job| scope.has_job(&job.key));

        let cluster = presenter.cluster();
        if report.jobs.is_empty() && (scope.job.is_some() || scope.namespace.is_some()) {
            let named = cluster.jobs.keys().find(|key| scope.job.is_some() && scope.has_job(key));
            if let Some(Err(why)) = named.map(|key| presenter.job_coverage(key, Listing::None)) {
                bail!("{}. {}", why.headline, why.detail);
            }
            let job = scope.job.map(|job| format!(" {job}")).unwrap_or_default();
            let namespace =
                scope.namespace.map(|namespace| format!(" in the namespace {namespace}")).unwrap_or_default();
            let sight = if report.complete { "" } else { " that NOMAD_TOKEN may see" };
            bail!("there is no system job{job}{namespace}{sight}; `plimsoll check` lists them all");
        }
        if let Some(name) = &scope.node {
            ensure!(
                cluster.nodes.values().any(|node| node.name == *name),
                "there is no node named {name}; check --node"
            );
            report.jobs = report.jobs.iter().filter_map(|job| presenter.coverage_of_node(&job.key, name)).collect();
        }
        Ok(report)
    }

    fn exit_code(&self, report: &CoverageReport) -> u8 {
        let has_gap = |job: &JobCoverage| {
            let nowhere = job.expected == 0 && self.node.is_none();
            let missing = job.listed().iter().any(|node| node.state == State::Missing && !node.doubtful);
            missing || nowhere || (self.strict && job.unavailable > 0)
        };
        match (report.complete, report.jobs.iter().any(has_gap), report.jobs.iter().any(|job| job.missing() > 0)) {
            (true, true, _) => TROUBLE_FOUND,
            (true, false, false) => 0,
            _ => CANNOT_TELL,
        }
    }
}

/// A line for each job, and under it one for each reason why a node that could have it does not.
fn table(report: &CoverageReport) -> Vec<String> {
    if report.jobs.is_empty() {
        return vec!["No system job is in sight.".to_owned()];
    }
    let names = report.jobs.iter().map(|job| job.key.to_string()).collect_vec();
    let name_width = names.iter().map(|name| name.chars().count()).max().unwrap_or(0);
    let headline_width = report.jobs.iter().map(|job| job.headline.len()).max().unwrap_or(0);
    let rows = report.jobs.iter().zip(names).flat_map(|(job, name)| {
        let shown = |state| state <= State::Unavailable || (state == State::Excluded && job.expected == 0);
        let reasons = job.listed().iter().filter(move |node| shown(node.state)).flat_map(|node| &node.reasons);
        let excluded =
            if job.excluded > 0 && job.expected > 0 { format!(" {} excluded.", job.excluded) } else { String::new() };
        let head = format!("{name:name_width$}  {:headline_width$}  {}{excluded}", job.headline, job.summary);
        std::iter::once(head).chain(reasons.map(|reason| format!("  {}", reason.message)))
    });
    rows.collect()
}
