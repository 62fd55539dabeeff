//! Summarises one job's coverage as counts, a status and a few sentences.

use itertools::Itertools;
use plimsoll_cluster::coverage::{Coverage, CoverageVerdict, STARTUP_GRACE_PERIOD};
use plimsoll_cluster::fit::Reason;
use plimsoll_cluster::model::{Job, JobKind};
use plimsoll_shared::api::JobCoverage;
use plimsoll_shared::api::pages::MatrixCellState;
use plimsoll_shared::domain::{CoverageState, ReasonKind, Status};
use plimsoll_shared::ids::NodeId;
use plimsoll_shared::text::{self, NaturalOrder, number};

use crate::Presenter;

impl Presenter<'_> {
    /// The state to show for one job on one node at the current time.
    pub(crate) fn coverage_state(&self, job: &Job, node: &NodeId, verdict: &CoverageVerdict) -> MatrixCellState {
        match verdict.state {
            CoverageState::Missing if verdict.is_uncertain() => MatrixCellState::Unknown,
            CoverageState::Missing
                if self.state.gap_history.with_past_failures(&job.key, node, verdict).is_starting(self.state.now) =>
            {
                MatrixCellState::Starting
            }
            CoverageState::Missing => MatrixCellState::Missing,
            CoverageState::Unavailable => MatrixCellState::Unavailable,
            CoverageState::Excluded => MatrixCellState::Excluded,
            CoverageState::Covered if !verdict.risks.is_empty() => MatrixCellState::AtRisk,
            CoverageState::Covered if verdict.outdated_version.is_some() => MatrixCellState::Outdated,
            CoverageState::Covered => MatrixCellState::Covered,
        }
    }

    /// For each kind of reason, the number of nodes from which the job is missing for that reason.
    pub fn missing_by_reason(&self, job: &Job, coverage: &Coverage) -> Vec<(ReasonKind, usize)> {
        let kinds = coverage.nodes(CoverageState::Missing).iter().flat_map(|(node, verdict)| {
            self.state
                .gap_history
                .with_past_failures(&job.key, node, verdict)
                .reasons()
                .map(Reason::kind)
                .unique()
                .collect_vec()
        });
        kinds.counts().into_iter().sorted().collect()
    }

    pub(crate) fn summarize_coverage(&self, job: &Job, coverage: &Coverage) -> JobCoverage {
        let missing = coverage.nodes(CoverageState::Missing);
        let covered = coverage.nodes(CoverageState::Covered);
        let gaps = |state| {
            missing
                .iter()
                .filter(|(node, verdict)| self.coverage_state(job, node, verdict) == state)
                .map(|(node, _)| node)
                .collect_vec()
        };
        let covered_with = |test: fn(&CoverageVerdict) -> bool| {
            coverage.outdated_or_at_risk().filter(|(_, verdict)| test(verdict)).map(|(node, _)| node).collect_vec()
        };
        let nodes = ProblemNodes {
            missing: gaps(MatrixCellState::Missing),
            unknown: gaps(MatrixCellState::Unknown),
            starting: gaps(MatrixCellState::Starting),
            unavailable: coverage.nodes(CoverageState::Unavailable).keys().collect(),
            outdated: covered_with(|verdict| verdict.outdated_version.is_some()),
            at_risk: covered_with(|verdict| !verdict.risks.is_empty()),
        };
        let (status, summary) = self.describe_coverage(job, coverage, &nodes);
        let is_evaluable = |id, verdict| {
            self.cluster().nodes.get(id).is_some_and(|node| self.evaluation_could_close(job, node, verdict))
        };
        JobCoverage {
            id: job.key.path(),
            key: job.key.clone(),
            sysbatch: job.kind == JobKind::Sysbatch,
            covered: covered.len(),
            expected: coverage.expected(),
            excluded: coverage.count(CoverageState::Excluded),
            unavailable: nodes.unavailable.len(),
            starting: nodes.starting.len(),
            doubtful: nodes.unknown.len(),
            outdated: nodes.outdated.len(),
            at_risk: nodes.at_risk.len(),
            evaluable: missing
                .iter()
                .filter(|(id, _)| nodes.starting.binary_search(id).is_err())
                .any(|(id, verdict)| is_evaluable(id, verdict)),
            complete: self.is_complete(),
            tone: self.downgrade_if_incomplete(status),
            headline: coverage_figures(coverage, &nodes),
            summary,
            ui: self.job_ui_path(&job.key),
            nodes: None,
        }
    }

    /// Returns a sentence for every kind of problem, and the status of the worst one.
    fn describe_coverage(&self, job: &Job, coverage: &Coverage, nodes: &ProblemNodes) -> (Status, String) {
        let describe = |ids: &[&NodeId], status, sentence: &dyn Fn(String) -> String| {
            let names = text::list(
                ids.iter().map(|id| self.cluster().node_name(id)).sorted_by_key(|name| NaturalOrder(name)),
                3,
            );
            (!ids.is_empty()).then(|| (status, sentence(names)))
        };
        let all_gaps = |test: fn(&Reason) -> bool| {
            coverage.nodes(CoverageState::Missing).values().flat_map(|verdict| verdict.reasons()).all(test)
        };
        let (missing_prefix, when_complete, missing_status) = match job.kind {
            JobKind::System => ("Missing from", "Runs on every node where it should.", Status::Bad),
            _ if all_gaps(|reason| reason.kind() == ReasonKind::Pending) => {
                ("Still running on", "Completed on every node.", Status::Busy)
            }
            _ if all_gaps(|reason| matches!(reason.kind(), ReasonKind::Pending | ReasonKind::NotPlaced)) => {
                ("Not completed on", "Completed on every node.", Status::Warning)
            }
            _ => ("Not completed on", "Completed on every node.", Status::Bad),
        };
        let is_deploying = self.cluster().is_deploying(&job.key);
        let (outdated_status, rollout) =
            if is_deploying { (Status::Busy, " A deployment is in progress.") } else { (Status::Warning, "") };
        let (in_maintenance, unavailable): (Vec<_>, Vec<_>) = nodes
            .unavailable
            .iter()
            .partition(|id| self.cluster().nodes.get(**id).is_some_and(|node| self.cluster().is_in_maintenance(node)));
        let problems = [
            describe(&nodes.missing, missing_status, &|names| format!("{missing_prefix} {names}.")),
            describe(&nodes.unknown, Status::Unknown, &|names| {
                format!("Not on {names}, and Plimsoll cannot tell if it should be.")
            }),
            describe(&nodes.starting, Status::Busy, &|names| {
                format!("Starting on {names}; that may take {}.", text::format_duration(STARTUP_GRACE_PERIOD))
            }),
            describe(&unavailable, Status::Warning, &|names| {
                format!("Not on {names}, where Nomad cannot place allocations now.")
            })
            .filter(|_| nodes.missing.is_empty()),
            describe(&in_maintenance, Status::Good, &|names| format!("Not on {names}, for maintenance."))
                .filter(|_| nodes.missing.is_empty() && coverage.expected() > 0),
            describe(&nodes.outdated, outdated_status, &|names| {
                format!("Older than version {} on {names}.{rollout}", job.version)
            }),
            describe(&nodes.at_risk, Status::Warning, &|names| {
                format!("If it stopped on {names}, Nomad could not place it there again.")
            }),
        ];
        let (statuses, sentences): (Vec<_>, Vec<_>) = problems.into_iter().flatten().unzip();
        match statuses.into_iter().min() {
            Some(status) => (status, sentences.join(" ")),
            None if coverage.expected() == 0 => (
                Status::Warning,
                "It runs nowhere: its datacenters, pool or constraints exclude every node.".to_owned(),
            ),
            None => (Status::Good, when_complete.to_owned()),
        }
    }
}

/// The nodes on which a job has each kind of problem. Every list is sorted by node ID.
struct ProblemNodes<'a> {
    missing: Vec<&'a NodeId>,
    unknown: Vec<&'a NodeId>,
    starting: Vec<&'a NodeId>,
    unavailable: Vec<&'a NodeId>,
    outdated: Vec<&'a NodeId>,
    at_risk: Vec<&'a NodeId>,
}

fn coverage_figures(coverage: &Coverage, nodes: &ProblemNodes) -> String {
    let statuses =
        coverage.nodes(CoverageState::Unavailable).values().flat_map(|verdict| verdict.reasons()).filter_map(
            |reason| match reason {
                Reason::Unavailable(status) => Some(*status),
                _ => None,
            },
        );
    let unavailable = statuses.sorted().dedup_with_count().map(|(count, status)| (count, status.into_str()));
    let rest = [
        (&nodes.starting, MatrixCellState::Starting),
        (&nodes.outdated, MatrixCellState::Outdated),
        (&nodes.at_risk, MatrixCellState::AtRisk),
    ];
    let remarks =
        unavailable.chain(rest.map(|(nodes, state)| (nodes.len(), state.into_str()))).filter(|(count, _)| *count > 0);
    let remarks = remarks.map(|(count, label)| format!(", {} {label}", number(count as i64))).join("");
    format!("{}/{}{remarks}", coverage.count(CoverageState::Covered), coverage.expected())
}
