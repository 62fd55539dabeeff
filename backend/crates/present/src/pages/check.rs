//! The result of `plimsoll check`: whether the system jobs in a scope have gaps.

use itertools::Itertools;
use plimsoll_shared::api::{CoverageReport, JobCoverage};
use plimsoll_shared::domain::Scope;

use crate::{NodeListing, Presenter};

/// What counts as a gap, in addition to a job that is missing from an eligible node.
#[derive(Clone, Copy)]
pub struct CheckOptions {
    /// Count a node that is ineligible, draining or down and does not run the job.
    pub strict: bool,
    /// Count a node that runs an older version of the job.
    pub latest: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CheckResult {
    Complete,
    Gap,
    CannotTell,
}

impl Presenter<'_> {
    /// Checks the coverage in a scope. Fails with a message if the scope names a job or node that does not exist.
    pub fn check(&self, scope: &Scope, options: CheckOptions) -> Result<(CoverageReport, CheckResult), String> {
        let report = self.scoped_coverage_report(scope)?;
        let has_gap = |job: &&JobCoverage| {
            // 0/0 is a gap, except in a check of a single node that the job is not meant for.
            let runs_nowhere = job.expected == 0 && (scope.node.is_none() || job.unavailable > 0);
            job.missing() > job.doubtful
                || runs_nowhere
                || (options.strict && job.unavailable > 0)
                || (options.latest && job.outdated > 0)
        };
        let jobs = report.jobs.iter().chain(report.sysbatch.iter().filter(|_| scope.job.is_some())).collect_vec();
        // Permissions are per namespace, so a token that shows one job shows all jobs and allocations of its namespace.
        let in_one_namespace = |job: &&JobCoverage| scope.namespace.is_some() || scope.job.as_ref() == Some(&job.id);
        let all_read = self.cluster().region_info.unreadable.is_empty();
        let is_all_visible = report.complete || (all_read && !jobs.is_empty() && jobs.iter().all(in_one_namespace));
        let result = match (is_all_visible, jobs.iter().any(has_gap), jobs.iter().any(|job| job.doubtful > 0)) {
            (true, true, _) => CheckResult::Gap,
            (true, false, false) => CheckResult::Complete,
            _ => CheckResult::CannotTell,
        };
        Ok((report, result))
    }

    fn scoped_coverage_report(&self, scope: &Scope) -> Result<CoverageReport, String> {
        let mut report = self.coverage_report(NodeListing::All);
        report.jobs.retain(|job| scope.includes_job(&job.key));
        report.sysbatch.retain(|job| scope.job.is_none() && scope.includes_job(&job.key));
        // A sysbatch job that is given by name may be a periodic or parameterized parent, or any of its launches.
        let named = self.cluster().jobs.keys().filter(|key| scope.job.is_some() && scope.includes_job(key));
        let (named, errors): (Vec<_>, Vec<_>) =
            named.map(|key| self.job_coverage(key, NodeListing::All)).partition_result();
        report.sysbatch.extend(named.into_iter().filter(|job| job.sysbatch));

        if report.jobs.is_empty() && report.sysbatch.is_empty() && (scope.job.is_some() || scope.namespace.is_some()) {
            let job = scope.job.iter().map(|job| format!(" {job}")).join("");
            let namespace = scope.namespace.iter().map(|name| format!(" in the namespace {name}")).join("");
            let visibility = if report.complete { "" } else { " that is visible to NOMAD_TOKEN" };
            let none =
                || format!("there is no system job{job}{namespace}{visibility}; `plimsoll check` lists them all");
            return Err(errors.first().map_or_else(none, ToString::to_string));
        }
        if let Some(input) = &scope.node {
            let name = self.cluster().nodes_named(input).into_iter().map(|node| &node.name).all_equal_value();
            let name = name.map_err(|_| format!("there is no node named {input}; check --node"))?;
            for jobs in [&mut report.jobs, &mut report.sysbatch] {
                *jobs = jobs.iter().filter_map(|job| self.coverage_of_node(&job.key, name)).collect();
            }
        }
        Ok(report)
    }
}
