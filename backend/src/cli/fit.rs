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

use super::source::SourceArgs;
use super::{EXIT_PROBLEM, EXIT_UNKNOWN, output};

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
        let situation = self.source.open()?.read().await?;
        output::warn_if_data_is_incomplete(&situation);
        let report = self.source.with_presenter(&situation, |presenter| self.report(presenter))?;
        if self.json { output::json(&report) } else { output::lines(lines(&report)) }?;
        let best =
            report.groups.iter().map(|group| group.nodes.first().map_or(FitStatus::Excluded, |node| node.outlook));
        Ok(ExitCode::from(match best.max() {
            Some(FitStatus::Fits) => 0,
            Some(outlook) if outlook != FitStatus::Unknown && report.complete => EXIT_PROBLEM,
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
                "there is no job {name}, or it is a batch job that has finished; `nomad job status -namespace='*'` lists them"
            ),
            ref keys => {
                let namespaces = text::list(keys.iter().map(|key| &key.namespace), MAX_NAMES);
                bail!("there is a job {name} in each of {namespaces}; choose one with --namespace")
            }
        }
    }
}

fn lines(report: &FitReport) -> Vec<String> {
    let groups = report.groups.iter().flat_map(|group| {
        let title = report.key.as_ref().map(|_| format!("Group {}", group.group));
        [String::new()].into_iter().chain(title).chain(group_lines(group).map(|line| format!("  {line}")))
    });
    [report.answer.headline.clone(), report.answer.detail.clone()].into_iter().chain(groups).collect()
}

fn group_lines(group: &GroupFit) -> impl Iterator<Item = String> {
    let named =
        |node: &NodeFit| node.allocs_that_fit.map_or(node.name.clone(), |copies| format!("{} ({copies})", node.name));
    let fits =
        Some(text::list(group.nodes_with(FitStatus::Fits).map(named), MAX_NAMES)).filter(|names| !names.is_empty());
    let rest = FitStatus::ALL.into_iter().filter(|outlook| *outlook != FitStatus::Fits).flat_map(move |outlook| {
        ReasonGroup::group_in_order(ReasonGroupOrder::FirstSeen, group.nodes_with(outlook), |node| &node.reasons)
            .into_iter()
            .flat_map(move |alike| {
                markdown::reason_group_lines(&alike, &format!("{}, ", text::capitalised(outlook.into_str())), |node| {
                    (&node.name, &node.reasons, node.preemption.iter().map(|note| note.message.clone()).collect())
                })
            })
    });
    fits.map(|names| format!("Fits on {names}.")).into_iter().chain(rest)
}
