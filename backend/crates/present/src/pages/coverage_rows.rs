//! The rows of a list of system jobs: each job's count, and in brief why it is missing from nodes.

use std::collections::BTreeMap;

use itertools::Itertools;
use plimsoll_cluster::coverage::CoverageVerdict;
use plimsoll_cluster::fit::Reason;
use plimsoll_cluster::model::{Job, JobKind, Node};
use plimsoll_shared::api::JobCoverage;
use plimsoll_shared::api::pages::{CoverageRow, GapKind, GapLine, MatrixCellState};
use plimsoll_shared::domain::{CoverageState, ReasonKind};
use plimsoll_shared::text::{self, NaturalOrder};

use super::coverage::MAX_PLANS_PER_PAGE;
use crate::Presenter;

const MAX_REASONS_IN_LINE: usize = 2;

impl Presenter<'_> {
    pub(crate) fn coverage_rows(&self, jobs: Vec<JobCoverage>) -> Vec<CoverageRow> {
        let mut plans_left = MAX_PLANS_PER_PAGE;
        let row = |summary: JobCoverage| {
            let lines = self.gap_lines(&summary, &mut plans_left).unwrap_or_default();
            CoverageRow::new(summary, lines)
        };
        jobs.into_iter().map(row).collect()
    }

    /// Gaps that are still starting or doubtful get no line. The job's summary describes them.
    fn gap_lines(&self, summary: &JobCoverage, plans_left: &mut usize) -> Option<Vec<GapLine>> {
        let job = self.cluster().jobs.get(&summary.key)?;
        let mut by_kind = BTreeMap::<_, Vec<_>>::new();
        for (id, verdict) in self.analysis.coverage(&job.key)?.nodes(CoverageState::Missing) {
            let is_unfinished = verdict.reasons().all(|reason| matches!(reason, Reason::Unfinished(_)));
            if self.coverage_state(job, id, verdict) == MatrixCellState::Missing && !is_unfinished {
                let gap = self.cluster().nodes.get(id).map(|node| (&**node, &**verdict));
                by_kind.entry(gap_kind(verdict)).or_default().extend(gap);
            }
        }
        let line = |(kind, gaps): (GapKind, Vec<(&Node, &CoverageVerdict)>)| {
            let (node, verdict) = gaps.iter().copied().min_by_key(|(node, _)| NaturalOrder(&node.name))?;
            let has_remedy = job.kind == JobKind::System && verdict.is_blocked_by_capacity();
            Some(GapLine {
                kind,
                node: node.name.clone(),
                reason: self.brief_reason(job, node, verdict),
                others: gaps.len() - 1,
                remedy: has_remedy.then(|| self.remedy_for_gap(&job.key, node, plans_left)).flatten(),
                evaluable: self.evaluation_could_close(job, node, verdict),
            })
        };
        Some(by_kind.into_iter().filter_map(line).collect())
    }

    /// What follows the node's name: ` is 154 MB short of memory`, or `: docker unhealthy`.
    fn brief_reason(&self, job: &Job, node: &Node, verdict: &CoverageVerdict) -> String {
        let verdict = self.state.gap_history.with_past_failures(&job.key, &node.id, verdict);
        let labels = verdict.reasons().map(|reason| self.brief_label(job, reason, node)).unique();
        let joint = if verdict.reasons().all(|reason| reason.shortfall().is_some()) { " is" } else { ":" };
        format!("{joint} {}", text::list(labels, MAX_REASONS_IN_LINE))
    }
}

/// Nomad filters nodes before it looks at their capacity, so a node that fails both counts as filtered.
fn gap_kind(verdict: &CoverageVerdict) -> GapKind {
    let kind_of = |reason: &Reason| match reason.kind() {
        ReasonKind::Failed | ReasonKind::Pending | ReasonKind::NotPlaced | ReasonKind::Unknown => None,
        _ if reason.is_exhausted_resource() => Some(GapKind::Exhausted),
        _ => Some(GapKind::Filtered),
    };
    verdict.reasons().filter_map(kind_of).max().unwrap_or(GapKind::NotRunning)
}
