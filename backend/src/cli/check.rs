//! `plimsoll check`: prints the coverage of system jobs, and exits with a code for scripts.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use itertools::Itertools;
use plimsoll_cluster::coverage::GRACE;
use plimsoll_engine::state::Situation;
use plimsoll_present::{Checked, Standard};
use plimsoll_shared::api::CoverageReport;
use plimsoll_shared::api::markdown::{self, Occasion};
use plimsoll_shared::domain::Scope;
use plimsoll_shared::time::Timestamp;
use tokio::time::{Instant, sleep};

use super::fences::PossibleFences;
use super::source::{Reader, Source};
use super::{CANNOT_TELL, TROUBLE_FOUND, output};

const RETRY: Duration = Duration::from_secs(1);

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
pub struct Check {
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
    #[arg(long, value_name = "TIME", value_parser = patience)]
    #[arg(num_args = 0..=1, default_missing_value = humantime::format_duration(GRACE).to_string())]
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
    source: Source,
}

fn patience(text: &str) -> Result<Duration> {
    humantime::parse_duration(text).context("it should look like 30s or 5m; put a job's name before --wait")
}

/// The result of reading the cluster and checking it once.
struct Look {
    situation: Situation,
    fences: Option<PossibleFences>,
    report: CoverageReport,
    checked: Checked,
}

impl Check {
    pub async fn run(self) -> Result<ExitCode> {
        let (reader, began) = (self.source.open()?, Instant::now());
        let patience = self.wait.filter(|_| matches!(reader, Reader::Live(_))).unwrap_or_default();
        let Look { situation, fences, report, checked } = loop {
            let round = Instant::now();
            let looked = self.look(&reader).await;
            if matches!(looked, Ok(Look { checked: Checked::Whole, .. })) || began.elapsed() >= patience {
                break looked?;
            }
            sleep(RETRY.max(4 * round.elapsed()).min(patience.saturating_sub(began.elapsed()))).await;
        };
        output::warn_of_gaps_in_the_picture(&situation);
        fences.iter().for_each(PossibleFences::warn);
        let (now, jobs) = (situation.now, report.jobs.iter().chain(&report.sysbatch));
        if self.json {
            output::json(&report)
        } else if self.markdown {
            let occasion = Occasion { region: &report.region, now, when: &now.rfc3339(), address: None };
            output::lines(markdown::markdown(jobs, &occasion).lines())
        } else {
            output::lines(table(&report, now))
        }?;
        Ok(ExitCode::from(match checked {
            Checked::Whole => 0,
            Checked::Gap => TROUBLE_FOUND,
            Checked::CannotTell => CANNOT_TELL,
        }))
    }

    async fn look(&self, reader: &Reader) -> Result<Look> {
        let (situation, fences) = reader.read_with_possible_fences().await?;
        let (report, mut checked) = self.judge(&situation)?;
        if checked == Checked::Whole
            && let Some(fences) = &fences
            && self.judge(&fences.assumed(&situation))?.1 != Checked::Whole
        {
            checked = Checked::CannotTell;
        }
        Ok(Look { situation, fences, report, checked })
    }

    fn judge(&self, situation: &Situation) -> Result<(CoverageReport, Checked)> {
        let namespace = self.namespace.clone().filter(|namespace| namespace != "*");
        let scope = Scope { namespace, job: self.job.clone(), node: self.node.clone(), ..Scope::default() };
        let standard = Standard { strict: self.strict, latest: self.latest };
        self.source.present(situation, |presenter| presenter.check(&scope, standard).map_err(anyhow::Error::msg))
    }
}

/// Formats a table with a row for each job, followed by the reasons of each job that has any.
fn table(report: &CoverageReport, now: Timestamp) -> Vec<String> {
    let jobs = report.jobs.iter().chain(&report.sysbatch).collect_vec();
    if jobs.is_empty() {
        return vec!["No system job is visible to this token.".to_owned()];
    }
    let rows = jobs.iter().map(|job| {
        let kind = if job.sysbatch { " (sysbatch)" } else { "" };
        let excluded = (job.excluded > 0 && job.expected > 0).then(|| format!(" {} excluded.", job.excluded));
        [format!("{}{kind}", job.key), job.headline.clone(), job.summary.clone() + &excluded.unwrap_or_default()]
    });
    let rows = std::iter::once(["JOB", "COVERAGE", "SUMMARY"].map(str::to_owned)).chain(rows).collect_vec();
    let [first, second] = [0, 1].map(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let details = jobs.iter().flat_map(|job| {
        let lines = markdown::details(job, now).into_iter().map(|line| format!("  {line}")).collect_vec();
        let title = (!lines.is_empty()).then(|| [String::new(), job.key.to_string()]);
        title.into_iter().flatten().chain(lines)
    });
    let rows = rows.iter().map(|[job, coverage, summary]| format!("{job:first$}  {coverage:second$}  {summary}"));
    rows.chain(details).collect()
}
