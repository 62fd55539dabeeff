//! The capacity what-if: on which nodes an allocation of a given size would fit, and how many times.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;
use plimsoll_cluster::model::{Group, Job, JobKind, Node, Resources, Task};
use plimsoll_shared::api::{FitReport, FitStatus, Headline};
use plimsoll_shared::domain::Status;
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::text::{self, number, singular_or_plural};
use plimsoll_shared::url::FitQuery;

use super::fit::describe_fit;
use crate::{Presenter, ReasonDetail};

/// Nomad's defaults for a job that specifies no resources.
const DEFAULT_SIZE: Resources = Resources { cpu: 100, memory: 300, disk: 300 };
const DEFAULT_PRIORITY: i64 = 50;

impl Presenter<'_> {
    /// Checks where the queried size fits. Fails if an amount is invalid or the pool has no nodes.
    pub fn what_if_fit(&self, query: &FitQuery, detail: ReasonDetail) -> Result<FitReport, Headline> {
        let size = Resources {
            cpu: parse_amount(query.cpu.as_deref(), DEFAULT_SIZE.cpu, "CPU", "MHz")?,
            memory: parse_amount(query.memory.as_deref(), DEFAULT_SIZE.memory, "memory", "MB")?,
            disk: parse_amount(query.disk.as_deref(), DEFAULT_SIZE.disk, "disk", "MB")?,
        };
        let job = hypothetical_job(query, size);
        if job.pool != "all" && query.pool.is_some() && self.cluster().nodes.values().all(|node| node.pool != job.pool)
        {
            let pools = text::list(self.cluster().nodes.values().map(|node| &node.pool).sorted().dedup(), 8);
            let headline = format!("No node is in the pool “{}”", job.pool);
            return Err(Headline::new(
                Status::Unknown,
                headline,
                format!("Leave it out, or give one of these: {pools}."),
            ));
        }
        let mut fit = self.group_fit(&job, &job.groups[0], detail);
        for candidate in fit.nodes.iter_mut().filter(|candidate| candidate.outlook == FitStatus::Fits) {
            candidate.allocs_that_fit =
                self.cluster().nodes.get(&candidate.id).map(|node| self.allocs_that_fit(size, node));
        }
        fit.nodes.sort_by_key(|candidate| Reverse(candidate.allocs_that_fit));
        let total = fit.nodes.iter().filter_map(|candidate| candidate.allocs_that_fit).fold(0, i64::saturating_add);
        fit.allocs_that_fit = Some(total);
        fit.unplaced = 0;

        let (status, headline) =
            match (fit.nodes_with(FitStatus::Fits).count(), fit.nodes_with(FitStatus::Unknown).count()) {
                (0, 0) => (Status::Bad, "The allocation fits on no node".to_owned()),
                (0, _) => (Status::Unknown, "The allocation may fit".to_owned()),
                (nodes, _) => {
                    let fit = singular_or_plural(total as usize, "allocation fits", "allocations fit");
                    (Status::Good, format!("{} {fit}, on {}", number(total), text::count(nodes, "node")))
                }
            };
        let what = format!(
            "an allocation with {} MHz, {} MB of memory and {} MB of disk",
            number(size.cpu),
            number(size.memory),
            number(size.disk)
        );
        let answer = Headline::new(self.downgrade_if_incomplete(status), headline, describe_fit(&fit, &what));
        Ok(FitReport { groups: vec![fit], ..FitReport::without_groups(answer, self.is_complete()) })
    }

    fn allocs_that_fit(&self, size: Resources, node: &Node) -> i64 {
        let load = self.analysis.load(&node.id);
        let free = node.allocatable() - load.allocated();
        let slots = node.max_allocs.and_then(|limit| i64::try_from(limit.saturating_sub(load.allocs().len())).ok());
        [free.cpu / size.cpu, free.memory / size.memory, free.disk / size.disk]
            .into_iter()
            .chain(slots)
            .min()
            .unwrap_or(0)
    }
}

/// Parses an amount above zero. Accepts the format that pages show, such as `2,048 MB`.
fn parse_amount(input: Option<&str>, default: i64, name: &str, unit: &str) -> Result<i64, Headline> {
    let Some(input) = input else { return Ok(default) };
    let digits = input.trim().trim_end_matches(unit).trim_end();
    let grouped = digits.split(',').skip(1).all(|group| group.len() == 3);
    digits.replace(',', "").parse().ok().filter(|amount| grouped && *amount > 0).ok_or_else(|| {
        let detail = format!("Give it as a whole number of {unit} above zero, such as {default}.");
        Headline::new(Status::Unknown, format!("“{input}” is not an amount of {name}"), detail)
    })
}

/// The job to check. Its ID is empty, so that it cannot be confused with a real job.
fn hypothetical_job(query: &FitQuery, size: Resources) -> Job {
    let task = Task {
        driver: query.driver.as_deref().unwrap_or_default().trim().to_owned(),
        cpu: size.cpu,
        memory: size.memory,
        ..Task::default()
    };
    Job {
        name: None,
        key: JobKey::new(JobKey::DEFAULT_NAMESPACE, ""),
        kind: JobKind::Service,
        version: 0,
        priority: DEFAULT_PRIORITY,
        stopped: false,
        stable: false,
        datacenters: query.datacenter.as_deref().unwrap_or("*").split(',').map(|name| name.trim().to_owned()).collect(),
        pool: query.pool.as_deref().unwrap_or("default").trim().to_owned(),
        constraints: Vec::new(),
        groups: vec![Group { count: 1, tasks: vec![task], disk: size.disk, ..Group::default() }],
        meta: BTreeMap::new(),
        submitted_at: None,
        is_parent: false,
        periodic: None,
        parent: None,
    }
}
