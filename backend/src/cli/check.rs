//! `plimsoll check`

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::Args;
use itertools::Itertools;
use plimsoll_shared::coverage::GRACE;
use plimsoll_shared::link::Scope;
use plimsoll_shared::model::Cluster;
use plimsoll_shared::plan::Options;
use plimsoll_shared::present::{Listing, Presenter, Situation};
use plimsoll_shared::summary::{self, Occasion};
use plimsoll_shared::time::Timestamp;
use plimsoll_shared::view::{CoverageReport, JobCoverage};
use tokio::time::{Instant, sleep};

use super::source::{Reader, Source};
use super::{CANNOT_TELL, TROUBLE_FOUND, output};

const SHORT_ID: usize = 8;
const RETRY: Duration = Duration::from_secs(1);

const AFTER_HELP: &str = "\
Exit code:
  0  Every job runs on every node that it should
  1  There is a gap, or a job runs nowhere (0/0)
  2  It cannot be told: Nomad is away, the token does not see all that was asked about, a rule
     could not be judged, or there is no such job
A sysbatch job counts only if it is named.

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
    /// Count only the node of this name or ID. A job that is not meant for it is then no gap
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    /// Look again until coverage is whole, for at most this long, such as 30s or 5m. Without TIME:
    /// the two minutes in which a fresh job or node counts as starting
    #[arg(long, value_name = "TIME", value_parser = patience)]
    #[arg(num_args = 0..=1, default_missing_value = humantime::format_duration(GRACE).to_string())]
    wait: Option<Duration>,
    /// Count a node that lacks the job as a gap even if it is down, draining or ineligible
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
    humantime::parse_duration(text).context("it should look like 30s or 5m; a job goes before --wait")
}

impl Check {
    pub async fn run(self) -> Result<ExitCode> {
        let (reader, began) = (self.source.open()?, Instant::now());
        let patience = self.wait.filter(|_| matches!(reader, Reader::Live(_))).unwrap_or_default();
        let (situation, report) = loop {
            let round = Instant::now();
            let looked =
                reader.read().await.and_then(|situation| self.report(&situation).map(|report| (situation, report)));
            if looked.as_ref().is_ok_and(|(situation, report)| self.exit_code(situation, report) == 0)
                || began.elapsed() >= patience
            {
                break looked?;
            }
            sleep(RETRY.max(4 * round.elapsed()).min(patience.saturating_sub(began.elapsed()))).await;
        };
        output::warn_of_gaps_in_the_picture(&situation);
        let (now, jobs) = (situation.now, report.jobs.iter().chain(&report.sysbatch));
        if self.json {
            output::json(&report)
        } else if self.markdown {
            let occasion = Occasion { region: &report.region, now, when: &now.rfc3339(), address: None };
            output::lines(summary::markdown(jobs, &occasion).lines())
        } else {
            output::lines(table(&report, now))
        }?;
        Ok(self.exit_code(&situation, &report).into())
    }

    fn scope(&self) -> Scope {
        let namespace = self.namespace.clone().filter(|namespace| namespace != "*");
        Scope { namespace, job: self.job.clone(), node: self.node.clone(), ..Scope::default() }
    }

    fn report(&self, situation: &Situation) -> Result<CoverageReport> {
        let scope = self.scope();
        let (audience, options) = (self.source.audience(), Options::default());
        let presenter = Presenter::new(situation, &audience, &options).context("there is no picture of the cluster")?;
        let mut report = presenter.coverage_report(Listing::All);
        let cluster = presenter.cluster();
        report.jobs.retain(|job| scope.has_job(&job.key));
        report.sysbatch.retain(|job| scope.job.is_none() && scope.has_job(&job.key));
        // By name, a sysbatch job may be one that launches others, or any of those.
        let named = cluster.jobs.keys().filter(|key| scope.job.is_some() && scope.has_job(key));
        let (named, refusals): (Vec<_>, Vec<_>) =
            named.map(|key| presenter.job_coverage(key, Listing::All)).partition_result();
        report.sysbatch.extend(named.into_iter().filter(|job| job.sysbatch));

        if report.jobs.is_empty() && report.sysbatch.is_empty() && (scope.job.is_some() || scope.namespace.is_some()) {
            if let Some(why) = refusals.first() {
                bail!("{why}");
            }
            let job = scope.job.map(|job| format!(" {job}")).unwrap_or_default();
            let namespace =
                scope.namespace.map(|namespace| format!(" in the namespace {namespace}")).unwrap_or_default();
            let sight = if report.complete { "" } else { " that NOMAD_TOKEN may see" };
            bail!("there is no system job{job}{namespace}{sight}; `plimsoll check` lists them all");
        }
        if let Some(given) = &scope.node {
            let name = node_name(cluster, given)?;
            for jobs in [&mut report.jobs, &mut report.sysbatch] {
                *jobs = jobs.iter().filter_map(|job| presenter.coverage_of_node(&job.key, name)).collect();
            }
        }
        Ok(report)
    }

    fn exit_code(&self, situation: &Situation, report: &CoverageReport) -> u8 {
        let has_gap = |job: &JobCoverage| {
            // Of one node, only a job that is not meant for it may be at 0/0.
            let nowhere = job.expected == 0 && (self.node.is_none() || job.unavailable > 0);
            job.missing() > job.doubtful
                || nowhere
                || (self.strict && job.unavailable > 0)
                || (self.latest && job.outdated > 0)
        };
        let jobs = report.jobs.iter().chain(report.sysbatch.iter().filter(|_| self.job.is_some())).collect_vec();
        // Rights go by namespace: a token that shows one job of a namespace shows all its jobs and copies.
        let in_one_namespace =
            |job: &&JobCoverage| self.scope().namespace.is_some() || self.job.as_ref() == Some(&job.id);
        let all_read =
            situation.analysis.as_ref().is_some_and(|analysis| analysis.cluster().facts.unreadable.is_empty());
        let seen = report.complete || (all_read && !jobs.is_empty() && jobs.iter().all(in_one_namespace));
        match (seen, jobs.iter().copied().any(has_gap), jobs.iter().any(|job| job.doubtful > 0)) {
            (true, true, _) => TROUBLE_FOUND,
            (true, false, false) => 0,
            _ => CANNOT_TELL,
        }
    }
}

/// Takes a name, or as the nomad command does, the beginning of an ID.
fn node_name<'a>(cluster: &'a Cluster, given: &'a str) -> Result<&'a str> {
    let nodes = || cluster.nodes.values();
    if nodes().any(|node| node.name == given) {
        return Ok(given);
    }
    let by_id = nodes().filter(|node| given.len() >= SHORT_ID && node.id.as_str().starts_with(given)).exactly_one();
    by_id.map(|node| node.name.as_str()).ok().with_context(|| format!("there is no node named {given}; check --node"))
}

/// A row for each job, then the reasons of each that has any.
fn table(report: &CoverageReport, now: Timestamp) -> Vec<String> {
    let jobs = report.jobs.iter().chain(&report.sysbatch).collect_vec();
    if jobs.is_empty() {
        return vec!["No system job is in sight.".to_owned()];
    }
    let rows = jobs.iter().map(|job| {
        let kind = if job.sysbatch { " (sysbatch)" } else { "" };
        let excluded = (job.excluded > 0 && job.expected > 0).then(|| format!(" {} excluded.", job.excluded));
        [format!("{}{kind}", job.key), job.headline.clone(), job.summary.clone() + &excluded.unwrap_or_default()]
    });
    let rows = std::iter::once(["JOB", "COVERAGE", "SUMMARY"].map(str::to_owned)).chain(rows).collect_vec();
    let [first, second] = [0, 1].map(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let details = jobs.iter().flat_map(|job| {
        let lines = summary::details(job, now).into_iter().map(|line| format!("  {line}")).collect_vec();
        let title = (!lines.is_empty()).then(|| [String::new(), job.key.to_string()]);
        title.into_iter().flatten().chain(lines)
    });
    let rows = rows.iter().map(|[job, coverage, summary]| format!("{job:first$}  {coverage:second$}  {summary}"));
    rows.chain(details).collect()
}
