//! `plimsoll check`: prints the coverage of system jobs, and exits with a code for scripts.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use itertools::Itertools;
use plimsoll_cluster::coverage::STARTUP_GRACE_PERIOD;
use plimsoll_engine::state::RegionState;
use plimsoll_present::{CheckOptions, CheckResult};
use plimsoll_shared::api::CoverageReport;
use plimsoll_shared::api::markdown::{self, ReportContext};
use plimsoll_shared::domain::Scope;
use plimsoll_shared::time::Timestamp;
use tokio::time::{Instant, sleep};

use super::exit::{EXIT_PROBLEM, EXIT_UNKNOWN};
use super::output;
use super::possible_fences::PossibleFences;
use super::source::{ClusterReader, SourceArgs};

const MIN_RETRY_INTERVAL: Duration = Duration::from_secs(1);

const AFTER_HELP: &str = "\
Exit code:
  0  Every job runs on every node that it should
  1  A job is missing from a node, or runs nowhere (0/0)
  2  Unknown: Nomad is unreachable, the token cannot see everything that you asked about, a rule
     could not be checked, a node without the job may be fenced by a run whose journal cannot be
     read, or there is no such job
A sysbatch job affects the exit code only if you name it.

Examples:
  plimsoll check
  plimsoll check log-shipper --namespace platform --json
  plimsoll check platform/log-shipper --latest --wait 5m
  plimsoll check --node node-12 --wait";

#[derive(Args)]
#[command(after_help = AFTER_HELP)]
pub struct CheckArgs {
    /// One system or sysbatch job, as ID or NAMESPACE/ID [default: all of them]
    job: Option<String>,
    /// Look in this namespace only [default: all of them]
    #[arg(long, value_name = "NS")]
    namespace: Option<String>,
    /// Check only the node with this name or ID. Jobs that are not meant for that node are ignored
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    /// Retry until coverage is complete, for at most this long, such as 30s or 5m. Without TIME: two
    /// minutes, which is how long a new job or node counts as starting
    #[arg(long, value_name = "TIME", value_parser = parse_wait)]
    #[arg(num_args = 0..=1, default_missing_value = humantime::format_duration(STARTUP_GRACE_PERIOD).to_string())]
    wait: Option<Duration>,
    /// Count a node without the job as a gap even if the node is down, draining or ineligible
    #[arg(long)]
    strict: bool,
    /// Count a node that runs an older version of the job as a gap
    #[arg(long)]
    latest: bool,
    /// Print JSON, with every node of each job
    #[arg(long)]
    json: bool,
    /// Print Markdown, for an incident channel
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    #[command(flatten)]
    source: SourceArgs,
}

fn parse_wait(text: &str) -> Result<Duration> {
    humantime::parse_duration(text).context("it should look like 30s or 5m; put a job's name before --wait")
}

/// The result of reading the cluster and checking it once.
struct CheckAttempt {
    state: RegionState,
    fences: Option<PossibleFences>,
    report: CoverageReport,
    verdict: CheckResult,
}

impl CheckArgs {
    pub async fn run(self) -> Result<ExitCode> {
        let reader = self.source.open()?;
        let started_at = Instant::now();
        let timeout = self.wait.filter(|_| matches!(reader, ClusterReader::Live(_))).unwrap_or_default();
        let CheckAttempt { state, fences, report, verdict } = loop {
            let attempt_started_at = Instant::now();
            let attempt = self.check_once(&reader).await;
            if matches!(attempt, Ok(CheckAttempt { verdict: CheckResult::Complete, .. }))
                || started_at.elapsed() >= timeout
            {
                break attempt?;
            }
            // Pause longer after a slow read, to limit the load on a large cluster.
            let pause = MIN_RETRY_INTERVAL.max(4 * attempt_started_at.elapsed());
            let time_left = timeout.saturating_sub(started_at.elapsed());
            sleep(pause.min(time_left)).await;
        };
        output::warn_if_data_is_incomplete(&state);
        fences.iter().for_each(PossibleFences::warn);
        let now = state.now;
        let jobs = report.jobs.iter().chain(&report.sysbatch);
        if self.json {
            output::json(&report)
        } else if self.markdown {
            let context = ReportContext { region: &report.region, now, time_label: &now.rfc3339(), url: None };
            output::lines(markdown::markdown(jobs, &context).lines())
        } else {
            output::lines(table(&report, now))
        }?;
        Ok(ExitCode::from(match verdict {
            CheckResult::Complete => 0,
            CheckResult::Gap => EXIT_PROBLEM,
            CheckResult::CannotTell => EXIT_UNKNOWN,
        }))
    }

    async fn check_once(&self, reader: &ClusterReader) -> Result<CheckAttempt> {
        let (state, fences) = reader.read_with_possible_fences().await?;
        let (report, mut verdict) = self.check_coverage(&state)?;
        if verdict == CheckResult::Complete
            && let Some(fences) = &fences
            && self.check_coverage(&fences.assume_fenced(&state))?.1 != CheckResult::Complete
        {
            verdict = CheckResult::CannotTell;
        }
        Ok(CheckAttempt { state, fences, report, verdict })
    }

    fn check_coverage(&self, state: &RegionState) -> Result<(CoverageReport, CheckResult)> {
        let namespace = self.namespace.clone().filter(|namespace| namespace != "*");
        let scope = Scope { namespace, job: self.job.clone(), node: self.node.clone(), ..Scope::default() };
        let options = CheckOptions { strict: self.strict, latest: self.latest };
        self.source.with_presenter(state, |presenter| presenter.check(&scope, options).map_err(anyhow::Error::msg))
    }
}

/// Formats a table with a row for each job, followed by the reasons of each job that has any.
pub fn table(report: &CoverageReport, now: Timestamp) -> Vec<String> {
    let jobs = report.jobs.iter().chain(&report.sysbatch).collect_vec();
    if jobs.is_empty() {
        return vec!["No system jobs were found.".to_owned()];
    }
    let rows = jobs.iter().map(|job| {
        let kind = if job.sysbatch { " (sysbatch)" } else { "" };
        let excluded = (job.excluded > 0 && job.expected > 0).then(|| format!(" {} excluded.", job.excluded));
        [format!("{}{kind}", job.key), job.headline.clone(), job.summary.clone() + &excluded.unwrap_or_default()]
    });
    let rows = std::iter::once(["JOB", "COVERAGE", "SUMMARY"].map(str::to_owned)).chain(rows).collect_vec();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let job_width = width(0);
    let coverage_width = width(1);
    let details = jobs.iter().flat_map(|job| {
        let lines = markdown::detail_lines(job, now).into_iter().map(|line| format!("  {line}")).collect_vec();
        let title = (!lines.is_empty()).then(|| [String::new(), job.key.to_string()]);
        title.into_iter().flatten().chain(lines)
    });
    let rows =
        rows.iter().map(|[job, coverage, summary]| format!("{job:job_width$}  {coverage:coverage_width$}  {summary}"));
    rows.chain(details).collect()
}
