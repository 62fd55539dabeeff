//! `plimsoll what-if`: prints what would happen if some nodes were drained, lost or added, or if a job file were run.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{ArgGroup, Args};
use futures::future::OptionFuture;
use itertools::Itertools;
use plimsoll_cluster::model::Job;
use plimsoll_engine::state::RegionState;
use plimsoll_nomad::JobFile;
use plimsoll_present::ReasonDetail;
use plimsoll_shared::api::{DisplacedAlloc, DrainReport};
use plimsoll_shared::domain::Consent;
use plimsoll_shared::text;
use plimsoll_shared::url::DrainQuery;

use super::exit::{EXIT_PROBLEM, EXIT_UNKNOWN};
use super::source::{ClusterReader, SourceArgs};
use super::{fit, output};
use crate::files;

const AFTER_HELP: &str = "\
Exit code:
  0  Every allocation fits on another node. With --strict: for certain, and no service goes down
  1  An allocation would be lost or stay blocked, the drain would hang, or the job would not fit
  2  Unknown: Nomad is unreachable, the token sees only part of the cluster, or there is no such
     node

Examples:
  plimsoll what-if --drain node-03
  plimsoll what-if --where meta.zone=b                      Lose a zone
  plimsoll what-if --add 3 --like node-07
  plimsoll what-if --job-file web.nomad.hcl --var count=12";

#[derive(Args)]
#[command(after_help = AFTER_HELP, group = ArgGroup::new("question").required(true).multiple(true))]
pub struct WhatIfArgs {
    /// The nodes that would be drained or lost, by name or ID
    #[arg(long, value_name = "NODE", num_args = 1.., group = "question")]
    drain: Vec<String>,
    /// More such nodes, chosen with the heatmap's filter, such as dc=eu-1
    #[arg(long = "where", value_name = "FILTER", group = "question")]
    filter: Option<String>,
    /// How many nodes would be added [default: 1]
    #[arg(long, value_name = "N", requires = "like")]
    add: Option<String>,
    /// Add nodes like this one
    #[arg(long, value_name = "NODE", group = "question")]
    like: Option<String>,
    /// Whether this job, in HCL or JSON, would fit or cover every node; - for standard input
    #[arg(long, value_name = "FILE", group = "question", conflicts_with_all = ["strict", "accept"])]
    job_file: Option<PathBuf>,
    /// The value of an HCL variable in the job file; may be repeated
    #[arg(long, value_name = "NAME=VALUE", requires = "job_file")]
    var: Vec<String>,
    /// Also exit with 1 if a service goes down, another job is preempted, or the fit depends on Nomad's choices
    #[arg(long)]
    strict: bool,
    /// Risks that do not fail --strict, separated by commas. It takes the same as `plan`, but only downtime can fail it
    #[arg(long, value_name = "KIND", value_delimiter = ',', value_parser = Consent::parse_plan_wide)]
    accept: Vec<Consent>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    source: SourceArgs,
}

impl WhatIfArgs {
    pub async fn run(self) -> Result<ExitCode> {
        let reader = self.source.open()?;
        let job =
            OptionFuture::from(self.job_file.as_deref().map(|path| self.read_job(path, &reader))).await.transpose()?;
        let state = reader.read().await?;
        output::warn_if_data_is_incomplete(&state);
        let query = DrainQuery {
            drain: self.drain.clone(),
            filter: self.filter.clone(),
            add: self.add.clone(),
            like: self.like.clone(),
        };
        match job {
            Some(job) => self.report_on_job(&state, job, &query),
            None => self.report_on_nodes(&state, &query),
        }
    }

    async fn read_job(&self, path: &Path, reader: &ClusterReader) -> Result<Job> {
        let client = match reader {
            ClusterReader::Live(nomad) => Some(nomad.client()),
            ClusterReader::Snapshot(_) => None,
        };
        let parse = async {
            let source = files::read_text(path, JobFile::SIZE_LIMIT)?;
            let file = JobFile::new(&source, self.var.iter().map(String::as_str))?;
            let namespace = std::env::var("NOMAD_NAMESPACE").ok().filter(|name| !["", "*"].contains(&name.as_str()));
            anyhow::Ok(JobFile { namespace, ..file }.parse(client).await?)
        };
        parse.await.with_context(|| format!("cannot read the job file {}", path.display()))
    }

    fn report_on_job(&self, state: &RegionState, job: Job, nodes: &DrainQuery) -> Result<ExitCode> {
        let detail = if self.json { ReasonDetail::Full } else { ReasonDetail::Decisive };
        let report =
            self.source.with_presenter(state, |presenter| Ok(presenter.job_file_report(job, nodes, detail)?))?;
        let warnings = report.warnings.iter().map(|warning| vec![format!("Warning: {warning}")]);
        if self.json {
            output::json(&report)
        } else {
            output::lines([fit::lines(&report.fit), output::paragraphs(warnings)].concat())
        }?;
        Ok(ExitCode::from(report.fits.map_or(EXIT_UNKNOWN, |fits| if fits { 0 } else { EXIT_PROBLEM })))
    }

    fn report_on_nodes(&self, state: &RegionState, query: &DrainQuery) -> Result<ExitCode> {
        let report = self.source.with_presenter(state, |presenter| Ok(presenter.drain_report(query)?))?;
        let downtime_fails = self.strict && !report.downtime.is_empty() && !self.accept.contains(&Consent::Downtime);
        if self.json { output::json(&report) } else { output::lines(lines(&report)) }?;
        if downtime_fails && report.fits == Some(true) {
            output::stderr_line("To let --strict pass with that downtime, add --accept downtime.");
        }
        Ok(ExitCode::from(match (report.fits, report.tight) {
            (None, false) => EXIT_UNKNOWN,
            (Some(false), _) => EXIT_PROBLEM,
            (_, tight) if downtime_fails || (self.strict && tight) => EXIT_PROBLEM,
            _ => 0,
        }))
    }
}

fn lines(DrainReport { answer, allocations, downtime, warnings, .. }: &DrainReport) -> Vec<String> {
    let mut down = Vec::new();
    for (stays_down, heading) in [(true, "Down, with no replacement"), (false, "Down until a replacement runs")] {
        let groups = downtime.iter().filter(|group| group.stays_down == stays_down);
        let labels = groups.map(|group| &group.label).collect_vec();
        if !labels.is_empty() {
            down.push(format!("{heading}: {}.", text::list(labels, usize::MAX)));
        }
    }
    let mut paragraphs = vec![allocations.iter().map(alloc_line).collect(), down];
    paragraphs.extend(warnings.iter().map(|warning| vec![format!("Warning: {warning}")]));
    [vec![answer.to_string()], output::paragraphs(paragraphs)].concat()
}

fn alloc_line(alloc: &DisplacedAlloc) -> String {
    let lead = match &alloc.to {
        Some(to) => format!("  {} on {} fits on {to}.", alloc.label(), alloc.from),
        None => format!("  {} on {}:", alloc.label(), alloc.from),
    };
    [lead].into_iter().chain(alloc.remarks()).join(" ")
}
