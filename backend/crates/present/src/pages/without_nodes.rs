//! The pages for a token that cannot read nodes. They use only a node's name, which Nomad includes in each
//! allocation on that node.

use itertools::Itertools;
use plimsoll_cluster::model::Alloc;
use plimsoll_shared::api::Headline;
use plimsoll_shared::api::pages::{AllocList, JobRow, JobTotals, JobsPage, Page, PlacedAlloc};
use plimsoll_shared::domain::Status;
use plimsoll_shared::ids::{JobKey, NodeId};
use plimsoll_shared::text::count;
use plimsoll_shared::url::{JobsQuery, PageRoute};

use super::jobs::is_current;
use crate::{OutputSize, Presenter, inactive_job_headline};

impl<'a> Presenter<'a> {
    pub(crate) fn page_without_nodes(&self, route: &PageRoute, refusal: Headline) -> Page {
        if self.audience.reads_no_jobs() {
            return Page::Forbidden(refusal);
        }
        let page = match route {
            PageRoute::Overview | PageRoute::Coverage => Ok(self.jobs_with_activity(&JobsQuery::default())),
            PageRoute::Jobs(query) => Ok(self.jobs_with_activity(query)),
            PageRoute::Job(key) | PageRoute::JobCoverage(key) => self.allocations_of(key).map(Page::Allocations),
            PageRoute::Node(name) => Ok(Page::Allocations(self.allocations_on(name))),
            PageRoute::Alloc(id) => self.alloc_page(id).map(|page| Page::Alloc(Box::new(page))),
            PageRoute::Placement
            | PageRoute::WhatIf(_)
            | PageRoute::Move(..)
            | PageRoute::Drain(_)
            | PageRoute::JobFile
            | PageRoute::MaintenancePlan(_)
            | PageRoute::Maintenance(_)
            | PageRoute::Rebalance(_)
            | PageRoute::Runs
            | PageRoute::Run(_)
            | PageRoute::Scheduler(_)
            | PageRoute::History(_)
            | PageRoute::Gap { .. }
            | PageRoute::Compare(_)
            | PageRoute::Invalid { .. }
            | PageRoute::NotFound => Ok(Page::Forbidden(refusal)),
        };
        page.unwrap_or_else(Page::Blank)
    }

    /// Counts a job's running allocations. Fails if there is no such job, or the token cannot read it.
    pub fn running_allocations(&self, key: &JobKey) -> Result<usize, Headline> {
        Ok(self.job_row(&self.listed_job(self.job(key)?)).totals.running)
    }

    fn jobs_with_activity(&self, query: &JobsQuery) -> Page {
        let activity = Some(self.activity(None, |_, _| true));
        Page::Jobs(Box::new(JobsPage { activity, ..self.jobs_page(query, OutputSize::Drawable) }))
    }

    fn allocations_of(&self, key: &JobKey) -> Result<AllocList, Headline> {
        let job = self.job(key)?;
        if job.is_parent {
            return Ok(self.launches_page(job));
        }
        let allocations = self.placed_allocs(self.cluster().allocs_of(key).map(|alloc| &**alloc));
        if allocations.is_empty() && job.active_groups().next().is_none() {
            return Err(inactive_job_headline(job));
        }
        let JobRow { totals: JobTotals { running, .. }, nodes, problems: others, .. } =
            self.job_row(&self.listed_job(job));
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
            activity: Some(self.activity(Some(key), |_, _| true)),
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
        AllocList { answer, allocations, activity: Some(self.activity(None, is_this_node)) }
    }

    fn placed_allocs(&self, allocs: impl Iterator<Item = &'a Alloc>) -> Vec<PlacedAlloc> {
        let node = |alloc: &'a Alloc| self.cluster().node_name(&alloc.node);
        let shown = allocs.filter(|alloc| self.audience.sees(&alloc.key) && is_current(alloc));
        let ordered = shown.sorted_by_key(|&alloc| (&alloc.key, &alloc.group, alloc.index(), node(alloc)));
        ordered.map(|alloc| self.placed_alloc(alloc)).collect()
    }
}
