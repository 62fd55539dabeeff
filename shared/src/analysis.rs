//! A cluster with all that is derived from it, kept up to date by looking only at what changed.

use std::sync::Arc;

use imbl::OrdMap;

use crate::coverage::{Coverage, Verdict, judge};
use crate::fit::Load;
use crate::model::{Cluster, Job};
use crate::names::{JobKey, NodeId};
use crate::view::State;

/// Immutable, and cheap to clone.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Analysis {
    cluster: Cluster,
    loads: OrdMap<NodeId, Arc<Load>>,
    coverage: OrdMap<JobKey, Coverage>,
}

impl Analysis {
    pub fn new(cluster: Cluster) -> Self {
        Self::default().advance(cluster)
    }

    /// The analysis of another revision. It equals `Analysis::new(cluster)`.
    pub fn advance(&self, cluster: Cluster) -> Self {
        let mut changes = cluster.changes_since(&self.cluster);
        if cluster.is_whole() != self.cluster.is_whole() {
            changes.jobs.extend(self.coverage.keys().cloned());
        }
        let mut next = Self { cluster, ..self.clone() };
        for id in &changes.nodes {
            if next.cluster.nodes.contains_key(id) {
                next.loads.insert(id.clone(), Arc::new(Load::of(next.cluster.allocs_on(id))));
            } else {
                next.loads.remove(id);
            }
        }

        let mut coverage = OrdMap::new();
        for (job, held) in self.system_jobs().filter(|(job, _)| !changes.jobs.contains(&job.key)) {
            coverage.insert(job.key.clone(), next.rejudge(job, held.clone(), &changes.nodes));
        }
        for job in changes.jobs.iter().filter_map(|key| next.cluster.jobs.get(key)).filter(|job| job.has_coverage()) {
            coverage.insert(job.key.clone(), next.rejudge(job, Coverage::default(), next.cluster.nodes.keys()));
        }
        Self { coverage, ..next }
    }

    /// The analysis of this cluster after a change.
    pub fn edit(&self, change: impl FnOnce(&mut Cluster)) -> Self {
        let mut cluster = self.cluster.clone();
        change(&mut cluster);
        self.advance(cluster)
    }

    fn rejudge<'a>(&self, job: &Job, mut coverage: Coverage, nodes: impl IntoIterator<Item = &'a NodeId>) -> Coverage {
        for id in nodes {
            coverage.set(id, self.cluster.nodes.get(id).map(|node| judge(&self.cluster, job, node, self.load(id))));
        }
        coverage
    }

    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    pub fn load(&self, node: &NodeId) -> &Load {
        self.loads.get(node).map_or(Load::EMPTY, |load| load)
    }

    pub fn coverage(&self, job: &JobKey) -> Option<&Coverage> {
        self.coverage.get(job)
    }

    /// The system jobs that want to run anywhere.
    pub fn system_jobs(&self) -> impl Iterator<Item = (&Job, &Coverage)> {
        self.coverage.iter().filter_map(|(key, coverage)| Some((&**self.cluster.jobs.get(key)?, coverage)))
    }

    /// The system jobs that a node lacks.
    pub fn gaps_on<'a>(&'a self, node: &'a NodeId) -> impl Iterator<Item = (&'a Job, &'a Verdict)> {
        self.system_jobs().filter_map(|(job, coverage)| Some((job, coverage.nodes(State::Missing).get(node)?)))
    }
}
