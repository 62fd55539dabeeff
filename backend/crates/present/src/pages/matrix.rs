//! The coverage matrix, with a row for each system job and a column for each node.

use itertools::Itertools;
use plimsoll_cluster::coverage::Coverage;
use plimsoll_cluster::model::{Job, Node};
use plimsoll_shared::api::pages::{Column, Matrix, Row, Spot};
use plimsoll_shared::api::{JobCoverage, labels};

use crate::Presenter;

/// With more nodes than this, nodes that have the same state for every job share one column.
const COLUMNS: usize = 64;
const NAMES: usize = 5;

impl Presenter<'_> {
    /// Builds the matrix, with its rows in the order of `jobs`.
    pub(crate) fn matrix(&self, jobs: &[JobCoverage]) -> Matrix {
        let cluster = self.cluster();
        let rows = jobs
            .iter()
            .filter_map(|row| Some((row, &**cluster.jobs.get(&row.key)?, self.analysis.coverage(&row.key)?)))
            .collect_vec();
        let pattern = |node: &Node| {
            let spot =
                |job, coverage: &Coverage| coverage.verdict(&node.id).map(|verdict| self.spot(job, &node.id, verdict));
            rows.iter().map(|(_, job, coverage)| spot(job, coverage).unwrap_or(Spot::Unknown)).collect_vec()
        };
        let nodes = cluster.nodes.values().sorted_by_key(|node| &node.name).map(|node| (pattern(node), &**node));
        let mut columns = match cluster.nodes.len() {
            ..=COLUMNS => nodes.map(|(pattern, node)| (pattern, vec![node])).collect_vec(),
            _ => nodes.into_group_map().into_iter().collect(),
        };
        columns.sort_by_cached_key(|(pattern, nodes)| {
            let gravest = pattern.iter().map(|spot| Spot::Covered.min(*spot)).sorted().collect_vec();
            (gravest, nodes.first().map(|node| (node.name.clone(), node.id.clone())))
        });
        let left_out = columns.drain(COLUMNS.min(columns.len())..).map(|(_, nodes)| nodes.len()).sum();

        let rows = rows.iter().enumerate().map(|(place, (row, job, coverage))| {
            let spots = columns.iter().map(|(pattern, nodes)| match nodes[..] {
                [only] => (pattern[place], self.labels(job, coverage, only)),
                _ => (pattern[place], String::new()),
            });
            Row { id: row.id.clone(), key: row.key.clone(), spots: spots.collect() }
        });
        let rows = rows.collect();
        let columns = columns.iter().filter_map(|(_, nodes)| {
            let names = nodes.iter().take(NAMES).map(|node| node.name.clone()).collect();
            Some(Column { id: nodes.first()?.id.clone(), names, nodes: nodes.len() })
        });
        Matrix { columns: columns.collect(), rows, left_out }
    }

    fn labels(&self, job: &Job, coverage: &Coverage, node: &Node) -> String {
        let told = coverage.verdict(&node.id).map(|verdict| self.node_coverage(job, node, verdict, None));
        told.map(|told| labels(&told.reasons) + &labels(&told.risks)).unwrap_or_default()
    }
}
