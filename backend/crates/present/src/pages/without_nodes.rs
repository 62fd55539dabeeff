//! The pages for a token that cannot read nodes. They use only a node's name, which Nomad includes in each
//! allocation on that node.

use itertools::Itertools;
use plimsoll_cluster::model::{Alloc, AllocStatus, Job};
use plimsoll_shared::api::Headline;
use plimsoll_shared::api::pages::{AllocList, JobList, JobRow, Page, PlacedAlloc};
use plimsoll_shared::domain::Status;
use plimsoll_shared::ids::{JobKey, NodeId};
use plimsoll_shared::text::{self, count};
use plimsoll_shared::url::PageRoute;

use super::cells::{alloc_block, status_label};
use crate::{Presenter, inactive_job_headline};

impl<'a> Presenter<'a> {
    pub(crate) fn page_without_nodes(&self, route: &PageRoute, refusal: Headline) -> Page {
        if self.audience.reads_no_jobs() {
            return Page::Forbidden(refusal);
        }
        let page = match route {
            PageRoute::Overview | PageRoute::Coverage => Ok(Page::Jobs(self.job_list())),
            PageRoute::Job(key) | PageRoute::JobCoverage(key) => self.allocations_of(key).map(Page::Allocations),
            PageRoute::Node(name) => Ok(Page::Allocations(self.allocations_on(name))),
            PageRoute::Alloc(id) => self.alloc_page(id).map(|page| Page::Alloc(Box::new(page))),
            PageRoute::Placement
            | PageRoute::WhatIf(_)
            | PageRoute::Move(..)
            | PageRoute::Drain(_)
            | PageRoute::Rebalance(_)
            | PageRoute::Runs
            | PageRoute::Run(_)
            | PageRoute::Scheduler(_)
            | PageRoute::Invalid { .. }
            | PageRoute::NotFound => Ok(Page::Forbidden(refusal)),
        };
        page.unwrap_or_else(Page::Blank)
    }

    /// Counts a job's running allocations. Fails if there is no such job, or the token cannot read it.
    pub fn running_allocations(&self, key: &JobKey) -> Result<usize, Headline> {
        Ok(self.job_row(self.job(key)?).running)
    }

    fn job_list(&self) -> JobList {
        let jobs = self.cluster().jobs.values().filter(|job| self.audience.sees(&job.key));
        // A periodic job can have hundreds of finished launches.
        let rows = jobs.map(|job| (job.parent.is_some(), self.job_row(job)));
        let rows = rows.filter(|(is_launch, row)| !is_launch || row.running > 0 || !row.others.is_empty());
        let jobs = rows.map(|(_, row)| row).sorted_by_key(|row| row.others.is_empty()).collect_vec();
        let headline = match (jobs.len(), jobs.iter().map(|job| job.running).sum()) {
            (0, _) => "No jobs are visible to your token".to_owned(),
            (all, running) => format!("{} with {}", count(all, "job"), count(running, "running allocation")),
        };
        let (status, detail) = match jobs.iter().filter(|job| !job.others.is_empty()).map(|job| &job.key).collect_vec()
        {
            _ if jobs.is_empty() => (Status::Neutral, "Jobs appear here once they are registered.".to_owned()),
            keys if keys.is_empty() => (Status::Neutral, "Open a job to see which nodes it runs on.".to_owned()),
            keys => (Status::Warning, format!("Some allocations of {} are not running normally.", text::list(keys, 3))),
        };
        let answer = Headline::new(self.downgrade_if_incomplete(status), headline, detail);
        JobList { answer, jobs, activity: self.activity(None, |_, _| true) }
    }

    fn job_row(&self, job: &Job) -> JobRow {
        let allocs = self.cluster().allocs_of(&job.key).filter(|alloc| is_current(alloc));
        let (running, others): (Vec<_>, Vec<_>) = allocs.partition(|alloc| status_label(alloc) == "running");
        let unplaced = job.active_groups().map(|group| self.cluster().unplaced_count(job, group)).sum();
        let others = others.into_iter().map(|alloc| status_label(alloc)).sorted().dedup_with_count();
        let others = others.chain([(unplaced, "not placed")]).filter(|(number, _)| *number > 0);
        JobRow {
            key: job.key.clone(),
            kind: format!("{}{}", job.kind.as_str(), if job.stopped { " · stopped" } else { "" }),
            running: running.len(),
            nodes: running.iter().map(|alloc| &alloc.node).unique().count(),
            others: others.map(|(number, state)| format!("{} {state}", text::number(number as i64))).join(", "),
        }
    }

    fn allocations_of(&self, key: &JobKey) -> Result<AllocList, Headline> {
        let job = self.job(key)?;
        let allocations = self.placed_allocs(self.cluster().allocs_of(key).map(|alloc| &**alloc));
        if allocations.is_empty() && job.active_groups().next().is_none() {
            return Err(inactive_job_headline(job));
        }
        let JobRow { running, nodes, others, .. } = self.job_row(job);
        let headline = match running {
            0 => format!("{key} has no running allocations"),
            _ => format!("{key} has {} on {}", count(running, "running allocation"), count(nodes, "node")),
        };
        let status = if others.is_empty() { Status::Neutral } else { Status::Warning };
        let detail = [
            (!others.is_empty()).then(|| format!("Others: {others}.")),
            job.kind
                .is_per_node()
                .then(|| "Other nodes may be missing this job. Checking that requires node read.".to_owned()),
        ];
        Ok(AllocList {
            answer: Headline::new(
                self.downgrade_if_incomplete(status),
                headline,
                detail.into_iter().flatten().join(" "),
            ),
            allocations,
            activity: self.activity(Some(key), |_, _| true),
        })
    }

    /// Lists the visible allocations on a node. A node with none looks the same as a node that does not exist.
    fn allocations_on(&self, input: &str) -> AllocList {
        let is_this_node = |id: &NodeId, name: &str| name == input || id.as_str() == input;
        let nodes = self.cluster().nodes.values().filter(|node| is_this_node(&node.id, &node.name));
        let allocations =
            self.placed_allocs(nodes.flat_map(|node| self.cluster().allocs_on(&node.id)).map(|alloc| &**alloc));
        let headline = match allocations.len() {
            0 => format!("Your jobs have no allocations on {input}"),
            all => format!("Your jobs have {} on {input}", count(all, "allocation")),
        };
        let detail = "Seeing a node's status, capacity and load requires node read.";
        let answer = Headline::new(self.downgrade_if_incomplete(Status::Neutral), headline, detail);
        AllocList { answer, allocations, activity: self.activity(None, is_this_node) }
    }

    fn placed_allocs(&self, allocs: impl Iterator<Item = &'a Alloc>) -> Vec<PlacedAlloc> {
        let node = |alloc: &'a Alloc| self.cluster().node_name(&alloc.node);
        let shown = allocs.filter(|alloc| self.audience.sees(&alloc.key) && is_current(alloc));
        let ordered = shown.sorted_by_key(|&alloc| (&alloc.key, &alloc.group, alloc.index(), node(alloc)));
        ordered.map(|alloc| PlacedAlloc { block: alloc_block(alloc), node: node(alloc).to_owned() }).collect()
    }
}

/// Whether the allocation has not ended, or has failed and has no replacement yet.
fn is_current(alloc: &Alloc) -> bool {
    alloc.holds_resources() || (alloc.status == AllocStatus::Failed && alloc.desired_run && alloc.next.is_none())
}
