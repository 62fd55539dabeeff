//! `plimsoll fit`: prints where one more allocation would fit.

use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::Args;
use itertools::Itertools;
use plimsoll_present::{Presenter, ReasonDetail};
use plimsoll_shared::api::{FitReport, FitStatus, GroupFit, NodeFit, ReasonGroup, ReasonGroupOrder, markdown};
use plimsoll_shared::domain::Scope;
use plimsoll_shared::text;
use plimsoll_shared::url::FitQuery;
use strum::VariantArray;

use super::exit::{EXIT_PROBLEM, EXIT_UNKNOWN};
use super::output;
use super::source::SourceArgs;

const MAX_NAMES: usize = 12;

const AFTER_HELP: &str = "\
Exit code:
  0  One more allocation of each group fits on some node
  1  At least one group fits on no node
  2  Unknown: Nomad is unreachable, the token sees only part of the cluster, or there is no such job

Examples:
  plimsoll fit shop/checkout
  plimsoll fit --cpu 2000 --memory 4096 --pool gpu";

#[derive(Args)]
#[command(after_help = AFTER_HELP)]
pub struct FitArgs {
    /// A service or batch job, as ID or NAMESPACE/ID [default: a group of the size below]
    #[arg(conflicts_with = "Size")]
    job: Option<String>,
    /// Look for the job in this namespace only [default: all of them]
    #[arg(long, value_name = "NS")]
    namespace: Option<String>,
    /// Print JSON, with every reason of every node
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    size: Size,
    #[command(flatten)]
    source: SourceArgs,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "A task group that does not exist yet")]
struct Size {
    /// The CPU that it needs [default: 100]
    #[arg(long, value_name = "MHZ")]
    cpu: Option<String>,
    /// The memory that it needs [default: 300]
    #[arg(long, value_name = "MB")]
    memory: Option<String>,
    /// The disk space that it needs [default: 300]
    #[arg(long, value_name = "MB")]
    disk: Option<String>,
    /// Its datacenters, separated by commas [default: *]
    #[arg(long, value_name = "NAMES")]
    datacenter: Option<String>,
    /// Its node pool [default: default]
    #[arg(long, value_name = "NAME")]
    pool: Option<String>,
    /// The task driver that it needs [default: none]
    #[arg(long, value_name = "NAME")]
    driver: Option<String>,
}

impl FitArgs {
    pub async fn run(self) -> Result<ExitCode> {
        let state = self.source.open()?.read().await?;
        output::warn_if_data_is_incomplete(&state);
        let report = self.source.with_presenter(&state, |presenter| self.report(presenter))?;
        if self.json { output::json(&report) } else { output::lines(lines(&report)) }?;
        // Each group is judged by its best node, and the job by its worst group.
        let best =
            report.groups.iter().map(|group| group.nodes.first().map_or(FitStatus::Excluded, |node| node.outlook));
        Ok(ExitCode::from(match best.max() {
            Some(FitStatus::Fits) => 0,
            Some(status) if status != FitStatus::Unknown && report.complete => EXIT_PROBLEM,
            _ => EXIT_UNKNOWN,
        }))
    }

    fn report(&self, presenter: &Presenter) -> Result<FitReport> {
        let detail = if self.json { ReasonDetail::Full } else { ReasonDetail::Decisive };
        let Some(name) = &self.job else {
            let Size { cpu, memory, disk, datacenter, pool, driver } = self.size.clone();
            return Ok(presenter.what_if_fit(&FitQuery { cpu, memory, disk, datacenter, pool, driver }, detail)?);
        };
        let scope = Scope { namespace: self.namespace.clone(), job: Some(name.clone()), ..Scope::default() };
        match presenter.cluster().jobs.keys().filter(|key| scope.includes_job(key)).collect_vec()[..] {
            [key] if presenter.job(key).is_ok_and(|job| job.kind.is_per_node()) => {
                bail!("{key} should run on every node; `plimsoll check` says where it is missing, and why")
            }
            [key] => Ok(presenter.job_fit(key, detail)?),
            [] => bail!(
                "there is no job {name}, or it is a batch job that has finished; `nomad job status -namespace='*'` \
                 lists them"
            ),
            ref keys => {
                let namespaces = text::list(keys.iter().map(|key| &key.namespace), MAX_NAMES);
                bail!("there is a job {name} in each of {namespaces}; choose one with --namespace")
            }
        }
    }
}

pub fn lines(report: &FitReport) -> Vec<String> {
    let mut lines = vec![report.answer.headline.clone(), report.answer.detail.clone()];
    for group in &report.groups {
        lines.push(String::new());
        if report.key.is_some() {
            lines.push(format!("Group {}", group.group));
        }
        lines.extend(group_lines(group).iter().map(|line| format!("  {line}")));
    }
    lines
}

/// Lists the nodes where the group fits, and then the other nodes, grouped by their reasons.
fn group_lines(group: &GroupFit) -> Vec<String> {
    let name_with_count = |node: &NodeFit| match node.allocs_that_fit {
        Some(count) => format!("{} ({count})", node.name),
        None => node.name.clone(),
    };
    let mut lines = Vec::new();
    let fitting = text::list(group.nodes_with(FitStatus::Fits).map(name_with_count), MAX_NAMES);
    if !fitting.is_empty() {
        lines.push(format!("Fits on {fitting}."));
    }
    for &status in FitStatus::VARIANTS.iter().filter(|status| **status != FitStatus::Fits) {
        let prefix = format!("{}, ", text::capitalised(status.into_str()));
        let nodes = group.nodes_with(status);
        for similar in ReasonGroup::group_in_order(ReasonGroupOrder::FirstSeen, nodes, |node| &node.reasons) {
            lines.extend(markdown::reason_group_lines(&similar, &prefix, |node| {
                (&node.name, &node.reasons, node.preemption.iter().map(|note| note.message.clone()).collect())
            }));
        }
    }
    lines
}
