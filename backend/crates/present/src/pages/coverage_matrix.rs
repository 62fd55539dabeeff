//! The coverage matrix, with a row for each system job and a column for each node.

use itertools::Itertools;
use plimsoll_cluster::coverage::Coverage;
use plimsoll_cluster::model::{Job, Node};
use plimsoll_shared::api::pages::{CoverageMatrix, MatrixCellState, MatrixColumn, MatrixRow};
use plimsoll_shared::api::{JobCoverage, join_labels};
use plimsoll_shared::text::NaturalOrder;

use crate::Presenter;

/// Nodes with the same state for every job share a column. Up to this many nodes with a problem each get their own.
const MAX_OWN_COLUMNS: usize = 48;
const MAX_COLUMNS: usize = 64;
const MAX_NAMES_PER_COLUMN: usize = 5;

impl Presenter<'_> {
    /// Builds the matrix, with its rows in the order of `jobs`.
    pub(crate) fn coverage_matrix(&self, jobs: &[JobCoverage]) -> CoverageMatrix {
        let cluster = self.cluster();
        let rows = jobs
            .iter()
            .filter_map(|row| Some((row, &**cluster.jobs.get(&row.key)?, self.analysis.coverage(&row.key)?)))
            .collect_vec();
        let pattern = |node: &Node| {
            let state = |job, coverage: &Coverage| {
                coverage.of_node(&node.id).map(|verdict| self.coverage_state(job, &node.id, verdict))
            };
            rows.iter().map(|(_, job, coverage)| state(job, coverage).unwrap_or(MatrixCellState::Unknown)).collect_vec()
        };
        let has_problem = |pattern: &[MatrixCellState]| pattern.iter().any(|state| *state < MatrixCellState::Covered);
        let nodes = self.nodes_by_name().map(|node| (pattern(node), node)).collect_vec();
        let few_have_problems = nodes.iter().filter(|(pattern, _)| has_problem(pattern)).count() <= MAX_OWN_COLUMNS;
        let (own, shared): (Vec<_>, Vec<_>) =
            nodes.into_iter().partition(|(pattern, _)| few_have_problems && has_problem(pattern));
        let own = own.into_iter().map(|(pattern, node)| (pattern, vec![node]));
        let mut columns = own.chain(shared.into_iter().into_group_map()).collect_vec();
        columns.sort_by_cached_key(|(pattern, nodes)| {
            let worst_first = pattern.iter().map(|state| MatrixCellState::Covered.min(*state)).sorted().collect_vec();
            (worst_first, nodes.first().map(|node| (NaturalOrder(&node.name), &node.id)))
        });
        let left_out = columns.drain(MAX_COLUMNS.min(columns.len())..).map(|(_, nodes)| nodes.len()).sum();

        let rows = rows.iter().enumerate().map(|(index, (row, job, coverage))| {
            let cells = columns.iter().map(|(pattern, nodes)| match nodes[..] {
                [only] => (pattern[index], self.reason_labels(job, coverage, only)),
                _ => (pattern[index], String::new()),
            });
            MatrixRow { id: row.id.clone(), key: row.key.clone(), cells: cells.collect() }
        });
        let rows = rows.collect();
        let columns = columns.iter().filter_map(|(_, nodes)| {
            let names = nodes.iter().take(MAX_NAMES_PER_COLUMN).map(|node| node.name.clone()).collect();
            Some(MatrixColumn { id: nodes.first()?.id.clone(), names, nodes: nodes.len() })
        });
        CoverageMatrix { columns: columns.collect(), rows, left_out }
    }

    fn reason_labels(&self, job: &Job, coverage: &Coverage, node: &Node) -> String {
        let details = coverage.of_node(&node.id).map(|verdict| self.node_coverage(job, node, verdict, None));
        details.map(|details| join_labels(&details.reasons) + &join_labels(&details.risks)).unwrap_or_default()
    }
}
