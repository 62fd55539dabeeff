//! The coverage of system jobs, for the coverage pages, the API and `plimsoll check`.

use std::borrow::Cow;
use std::cmp::Reverse;

use itertools::Itertools;
use plimsoll_cluster::coverage::{Coverage, CoverageVerdict};
use plimsoll_cluster::model::{Job, JobKind};
use plimsoll_engine::findings::failed_sysbatch;
use plimsoll_shared::api::pages::CoveragePage;
use plimsoll_shared::api::{CoverageReport, Headline, JobCoverage};
use plimsoll_shared::domain::Status;
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::text::{self, NaturalOrder, singular_or_plural};

use crate::{Presenter, inactive_job_headline};

/// For how many gaps on one page the planner runs. The other gaps get a link to the planner instead.
pub(crate) const MAX_PLANS_PER_PAGE: usize = 6;

/// Whether a job's coverage includes a row for each node.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NodeListing {
    None,
    All,
    AllWithRemedies,
}

impl<'a> Presenter<'a> {
    pub fn coverage_report(&self, listing: NodeListing) -> CoverageReport {
        CoverageReport {
            region: self.cluster().region_info.region.clone(),
            complete: self.is_complete(),
            jobs: self.system_jobs(listing),
            sysbatch: self.jobs_of_kind(JobKind::Sysbatch, listing),
        }
    }

    pub(crate) fn coverage_page(&self) -> CoveragePage {
        let CoverageReport { jobs, sysbatch, .. } = self.coverage_report(NodeListing::None);
        let answer = self.coverage_headline(&jobs);
        let failures = failed_sysbatch(self.state, self.analysis, &|job| self.audience.sees(job));
        let has_failed =
            |job: &&JobCoverage| failures.iter().flat_map(|set| &set.gaps).any(|gap| gap.job.key == job.key);
        let failed = sysbatch.iter().find(has_failed).filter(|job| job.tone < answer.tone);
        let answer = match failed {
            Some(job) => Headline::new(
                job.tone,
                format!("{} {}", job.key, job.headline),
                format!("{} {}.", job.summary, answer.headline),
            ),
            None => answer,
        };
        CoveragePage {
            answer,
            matrix: self.coverage_matrix(&jobs),
            blocked: self.blocked_jobs(),
            jobs: self.coverage_rows(jobs),
            sysbatch: self.coverage_rows(sysbatch),
        }
    }

    pub(crate) fn system_jobs(&self, listing: NodeListing) -> Vec<JobCoverage> {
        self.jobs_of_kind(JobKind::System, listing)
    }

    /// The coverage of every visible job of one kind, worst first.
    fn jobs_of_kind(&self, kind: JobKind, listing: NodeListing) -> Vec<JobCoverage> {
        let visible = self.analysis.tracked_jobs().filter(|(job, _)| job.kind == kind && self.audience.sees(&job.key));
        let summarized = visible.map(|(job, coverage)| (self.summarize_coverage(job, coverage), job, coverage));
        let ordered = summarized.sorted_by_key(|(summary, job, _)| {
            (summary.tone, Reverse(summary.missing()), NaturalOrder(&job.key.namespace), NaturalOrder(&job.key.job))
        });
        let mut plans_left = MAX_PLANS_PER_PAGE;
        ordered
            .map(|(summary, job, coverage)| self.with_node_rows(summary, job, coverage, listing, &mut plans_left))
            .collect()
    }

    /// The coverage of one job. The error explains why the job has none.
    pub fn job_coverage(&self, key: &JobKey, listing: NodeListing) -> Result<JobCoverage, Headline> {
        let (job, coverage) = self.job_with_coverage(key)?;
        let mut plans_left = MAX_PLANS_PER_PAGE;
        Ok(self.with_node_rows(self.summarize_coverage(job, &coverage), job, &coverage, listing, &mut plans_left))
    }

    /// Looks up a job and its coverage. For a periodic or parameterized job, returns its newest launch.
    fn job_with_coverage(&self, key: &JobKey) -> Result<(&'a Job, Cow<'a, Coverage>), Headline> {
        let job = self.job(key)?;
        let (headline, detail) =
            match self.analysis.tracked_jobs().find(|(job, _)| job.key == *key || job.root_key() == *key) {
                Some((job, coverage)) => return Ok((job, Cow::Borrowed(coverage))),
                None if job.has_coverage() => return Ok((job, Cow::Owned(self.analysis.compute_coverage(job)))),
                None if !job.kind.is_per_node() => (
                    format!("{key} is a {} job", job.kind.as_str()),
                    "Only system and sysbatch jobs have coverage. For others, see plimsoll fit.",
                ),
                None if job.is_parent && !job.stopped => {
                    (format!("{key} has no recorded launch"), "Its newest launch will appear here.")
                }
                None => return Err(inactive_job_headline(job)),
            };
        Err(Headline::new(Status::Unknown, headline, detail))
    }

    /// A job's coverage, counting only the nodes with this name.
    pub fn coverage_of_node(&self, key: &JobKey, name: &str) -> Option<JobCoverage> {
        let (job, all) = self.job_with_coverage(key).ok()?;
        let coverage = all.only(self.cluster().nodes.values().filter(|node| node.name == name).map(|node| &node.id));
        let mut job =
            self.with_node_rows(self.summarize_coverage(job, &coverage), job, &coverage, NodeListing::All, &mut 0);
        match (job.covered, job.expected + job.unavailable) {
            (_, 0) => {
                job.tone = self.downgrade_if_incomplete(Status::Neutral);
                job.summary = format!("Not meant for {name}.");
            }
            (covered, wanted) if covered == wanted && job.outdated + job.at_risk == 0 => {
                job.summary = format!("{} on {name}.", if job.sysbatch { "Completed" } else { "Runs" });
            }
            _ => {}
        }
        Some(job)
    }

    fn with_node_rows(
        &self,
        summary: JobCoverage,
        job: &Job,
        coverage: &Coverage,
        listing: NodeListing,
        plans_left: &mut usize,
    ) -> JobCoverage {
        if listing == NodeListing::None {
            return summary;
        }
        let nodes = coverage.all().filter_map(|(id, verdict)| Some((self.cluster().nodes.get(id)?, verdict)));
        let is_starting = |verdict: &CoverageVerdict| verdict.is_starting(self.state.now);
        let ordered =
            nodes.sorted_by_key(|(node, verdict)| (verdict.state, is_starting(verdict), NaturalOrder(&node.name)));
        let rows = ordered.map(|(node, verdict)| {
            self.node_coverage(job, node, verdict, (listing != NodeListing::All).then_some(&mut *plans_left))
        });
        JobCoverage { nodes: Some(rows.collect()), ..summary }
    }

    pub(crate) fn coverage_headline(&self, jobs: &[JobCoverage]) -> Headline {
        let with_gaps = jobs.iter().filter(|job| job.missing() > 0).collect_vec();
        let status = self.downgrade_if_incomplete(jobs.first().map_or(Status::Neutral, |worst| worst.tone));
        let all = text::count(jobs.len(), "system job");
        let caveat = match self.state.sync_status.is_current() {
            true => "The data is incomplete, so there may be gaps that are not shown.",
            false => "The data is out of date, so this may have changed.",
        };
        match (&with_gaps[..], jobs.first()) {
            ([only], _) => {
                let rest = match jobs.len() - 1 {
                    0 => String::new(),
                    _ => " No other system job has a gap.".to_owned(),
                };
                let rest = if self.is_complete() { rest } else { format!(" {caveat}") };
                Headline::new(status, format!("{} {}", only.key, only.headline), only.summary.clone() + &rest)
            }
            ([_, ..], _) => {
                let each =
                    text::list(with_gaps.iter().map(|job| format!("{} {}/{}", job.key, job.covered, job.expected)), 4);
                let state = if with_gaps.iter().all(|job| job.starting == job.missing()) {
                    "are starting"
                } else {
                    "have gaps"
                };
                Headline::new(status, format!("{} of {all} {state}", with_gaps.len()), format!("{each}."))
            }
            ([], _) if !self.is_complete() => Headline::new(status, "No gap found in the available data", caveat),
            ([], None) => {
                Headline::new(status, "There are no system jobs", "Their coverage appears here once one is registered.")
            }
            ([], Some(worst)) if worst.tone != Status::Good => Headline::new(
                status,
                format!("{} {}", worst.key, worst.headline),
                format!("{} No job has a gap.", worst.summary),
            ),
            ([], Some(_)) => {
                let detail = format!(
                    "{all} {} on every node where {} should.",
                    singular_or_plural(jobs.len(), "runs", "run"),
                    singular_or_plural(jobs.len(), "it", "they")
                );
                Headline::new(status, "Every system job is where it should be", detail)
            }
        }
    }
}
