//! Brings one job's coverage up to date, a node at a time.

use std::sync::Arc;

use plimsoll_shared::ids::{JobKey, NodeId};

use super::checker::CoverageChecker;
use super::{Coverage, CoverageVerdict};
use crate::fit::Load;
use crate::model::{Cluster, Job, Node};

const MAX_SHARED_VERDICTS: usize = 16;

pub struct CoverageUpdate<'a> {
    job: &'a Job,
    checker: CoverageChecker<'a>,
    coverage: Coverage,
    /// The latest verdicts, most recent first. Most nodes have one of a few, and share its memory.
    shared: Vec<Arc<CoverageVerdict>>,
}

impl<'a> CoverageUpdate<'a> {
    pub fn new(cluster: &'a Cluster, job: &'a Job, coverage: Coverage) -> Self {
        Self { job, checker: CoverageChecker::new(cluster, job), coverage, shared: Vec::new() }
    }

    /// Replaces a node's verdict, or removes the node if it no longer exists.
    pub fn check(&mut self, id: &NodeId, node: Option<(&Node, &Load)>) {
        let verdict = node.map(|(node, load)| self.checker.check_node(node, load));
        let previous = self.coverage.of_node(id);
        if previous == verdict.as_ref() {
            return;
        }
        if let Some(state) = previous.map(|previous| previous.state) {
            self.coverage.remove(id, state);
        }
        if let Some(verdict) = verdict.map(|verdict| self.share(verdict)) {
            self.coverage.insert(id, verdict);
        }
    }

    pub fn finish(self) -> (JobKey, Coverage) {
        (self.job.key.clone(), self.coverage)
    }

    fn share(&mut self, verdict: CoverageVerdict) -> Arc<CoverageVerdict> {
        let known = self.shared.iter().position(|shared| **shared == verdict);
        let verdict = known.map_or_else(|| Arc::new(verdict), |index| self.shared.remove(index));
        self.shared.truncate(MAX_SHARED_VERDICTS - 1);
        self.shared.insert(0, verdict.clone());
        verdict
    }
}
