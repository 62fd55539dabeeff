//! Which jobs are listed, and the figures of each.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use plimsoll_cluster::model::{Alloc, AllocStatus, Job, JobKind};
use plimsoll_shared::api::pages::{JobRow, JobTotals};
use plimsoll_shared::domain::CoverageState;
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::text;

use crate::Presenter;
use crate::pages::cells::status_in_job;

/// What Nomad puts between the ID of a periodic or parameterized job and the suffix of one of its launches.
const LAUNCH_MARKERS: [&str; 2] = ["/periodic-", "/dispatch-"];

pub(crate) struct ListedJob<'a> {
    pub key: JobKey,
    /// The job, followed by its launches. Empty for a batch job that has finished.
    jobs: Vec<&'a Job>,
    /// The current allocations of all of `jobs`.
    pub allocs: Vec<&'a Alloc>,
}

impl<'a> Presenter<'a> {
    /// Every visible job, sorted by key. Launches are part of their parent, because there can be thousands.
    pub(super) fn listed_jobs(&self) -> Vec<ListedJob<'a>> {
        let mut by_root = BTreeMap::<JobKey, Vec<&Job>>::new();
        for job in self.cluster().jobs.values().filter(|job| self.audience.sees(&job.key)) {
            by_root.entry(job.root_key()).or_default().push(job);
        }
        by_root.extend(
            self.finished_jobs()
                .into_iter()
                .filter(|key| launched_by(key).is_none())
                .map(|key| (key.clone(), Vec::new())),
        );
        by_root.into_iter().map(|(key, jobs)| self.with_allocs(key, jobs)).collect()
    }

    pub(crate) fn listed_job(&self, job: &'a Job) -> ListedJob<'a> {
        self.with_allocs(job.key.clone(), vec![job])
    }

    fn with_allocs(&self, key: JobKey, jobs: Vec<&'a Job>) -> ListedJob<'a> {
        let allocs = jobs.iter().flat_map(|job| self.cluster().allocs_of(&job.key)).map(|alloc| &**alloc);
        ListedJob { key, allocs: allocs.filter(|alloc| is_current(alloc)).collect(), jobs }
    }

    /// The visible batch jobs that have finished. The mirror drops them, but keeps their allocations.
    pub(crate) fn finished_jobs(&self) -> BTreeSet<&'a JobKey> {
        let cluster = self.cluster();
        let ended = cluster.allocs().filter(|alloc| !alloc.holds_resources()).map(|alloc| &alloc.key);
        ended.filter(|key| !cluster.jobs.contains_key(*key) && self.audience.sees(key)).collect()
    }

    /// The job's row, without its measured use.
    pub(crate) fn job_row(&self, ListedJob { key, jobs, allocs }: &ListedJob) -> JobRow {
        let cluster = self.cluster();
        let job = jobs.first().copied();
        let (running, others): (Vec<&Alloc>, Vec<_>) =
            allocs.iter().partition(|alloc| status_in_job(alloc) == "running");
        let nodes = running.iter().map(|alloc| &alloc.node).unique().collect_vec();
        let zones = nodes.iter().filter_map(|id| cluster.nodes.get(*id)).map(|node| &node.datacenter).unique();
        let held = || allocs.iter().filter(|alloc| alloc.holds_resources()).map(|alloc| alloc.size);
        let desired = job.and_then(|job| self.desired_count(job, running.len()));

        let groups = jobs.iter().flat_map(|job| job.active_groups().map(move |group| (job, group)));
        let unplaced: usize = groups.map(|(job, group)| cluster.unplaced_count(job, group)).sum();
        // A failed allocation is counted once, and not again for its missing replacement.
        let unplaced = unplaced.saturating_sub(others.iter().filter(|alloc| !alloc.holds_resources()).count());
        let unexplained = desired.unwrap_or(0).saturating_sub(running.len() + others.len() + unplaced);
        let problems = others.into_iter().map(status_in_job).sorted().dedup_with_count();
        let problems =
            problems.chain([(unplaced, "not placed"), (unexplained, "missing")]).filter(|(count, _)| *count > 0);
        JobRow {
            id: key.path(),
            key: key.clone(),
            name: job.filter(|job| job.key == *key).and_then(|job| job.name.clone()),
            kind: match job {
                None => "batch · finished".to_owned(),
                Some(job) if job.stopped => format!("{} · stopped", job.kind.as_str()),
                Some(job) if job.is_parent => format!("{} · parent", job.kind.as_str()),
                Some(job) => job.kind.as_str().to_owned(),
            },
            totals: JobTotals {
                running: running.len(),
                memory: held().map(|size| size.memory).fold(0, i64::saturating_add),
                cpu: held().map(|size| size.cpu).fold(0, i64::saturating_add),
                used: None,
            },
            desired,
            problems: problems.map(describe_count).join(", "),
            nodes: nodes.len(),
            zones: self.audience.reads.nodes.then(|| zones.count()),
            movable: job.filter(|_| held().next().is_some()).and_then(|job| self.movable(job)),
        }
    }

    fn desired_count(&self, job: &Job, running: usize) -> Option<usize> {
        match job.kind {
            JobKind::Service => Some(job.active_groups().map(|group| group.count).fold(0, usize::saturating_add)),
            JobKind::System if self.audience.reads.nodes => {
                let gaps = self.analysis.coverage(&job.key)?.nodes(CoverageState::Missing).values();
                let missing = gaps.map(|gap| gap.causes.iter().map(|cause| &cause.group).unique().count());
                Some(running + missing.sum::<usize>())
            }
            _ => None,
        }
    }
}

fn describe_count((count, status): (usize, &str)) -> String {
    let status = match status {
        "canary" => text::singular_or_plural(count, "canary not promoted", "canaries not promoted"),
        other => other,
    };
    format!("{} {status}", text::number(count as i64))
}

/// Whether the allocation has not ended, or has failed and has no replacement yet.
pub(crate) fn is_current(alloc: &Alloc) -> bool {
    alloc.holds_resources() || (alloc.status == AllocStatus::Failed && alloc.is_current())
}

/// The ID of the periodic or parameterized job that launched this one, according to its ID.
pub(crate) fn launched_by(key: &JobKey) -> Option<&str> {
    let marker = LAUNCH_MARKERS.iter().filter_map(|marker| key.job.rfind(marker)).max()?;
    Some(&key.job[..marker])
}
