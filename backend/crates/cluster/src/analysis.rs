//! A cluster together with the node loads and job coverage derived from it, updated incrementally.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use imbl::OrdMap;
use itertools::Itertools;
use plimsoll_shared::domain::CoverageState;
use plimsoll_shared::ids::{JobKey, NodeId};

use crate::coverage::{Coverage, CoverageUpdate, CoverageVerdict};
use crate::fit::Load;
use crate::model::{Cluster, ClusterChanges, Group, Job, JobKind, changed_keys};

/// A cluster with its node loads and job coverage. It is immutable and cheap to clone.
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

    /// Analyses a newer state of the cluster, recomputing only what changed. Equals `Analysis::new(cluster)`.
    pub fn advance(&self, cluster: Cluster) -> Self {
        let changes = cluster.changes_since(&self.cluster);
        let region_changed = cluster.region_info != self.cluster.region_info;
        let mut next = Self { cluster, ..self.clone() };
        for id in &changes.nodes {
            if next.cluster.nodes.contains_key(id) {
                next.loads.insert(id.clone(), Arc::new(Load::of(next.cluster.allocs_on(id))));
            } else {
                next.loads.remove(id);
            }
        }

        let has_coverage = |key| next.cluster.jobs.get(key).is_some_and(|job| job.has_coverage());
        let tracked = match changes.jobs.iter().any(|key| self.coverage.contains_key(key) || has_coverage(key)) {
            true => jobs_to_track(&next.cluster),
            false => self.coverage.keys().cloned().collect(),
        };
        let jobs = tracked.iter().filter_map(|key| next.cluster.jobs.get(key));
        let updates = jobs.map(|job| {
            let previous = self.coverage.get(&job.key).cloned();
            let checks_every_node =
                previous.is_none() || region_changed || affects_every_node(&changes, job, &next.cluster);
            (CoverageUpdate::new(&next.cluster, job, previous.unwrap_or_default()), checks_every_node)
        });
        let mut updates = updates.collect_vec();
        let any_checks_every_node = updates.iter().any(|(_, checks_every_node)| *checks_every_node);
        let every_node = any_checks_every_node.then(|| next.cluster.nodes.keys()).into_iter().flatten();
        // The changed nodes include those that were removed.
        let nodes = every_node.merge(&changes.nodes).dedup();
        // Node by node, so that each node's allocations are read from memory once, and not once for each job.
        for id in nodes {
            let node = next.cluster.nodes.get(id).map(|node| (&**node, next.load(id)));
            let is_changed = changes.nodes.contains(id);
            for (update, _) in updates.iter_mut().filter(|(_, checks_every_node)| is_changed || *checks_every_node) {
                update.check(id, node);
            }
        }
        Self { coverage: updates.into_iter().map(|(update, _)| update.finish()).collect(), ..next }
    }

    /// Returns the analysis of this cluster with a change applied.
    pub fn edit(&self, change: impl FnOnce(&mut Cluster)) -> Self {
        let mut cluster = self.cluster.clone();
        change(&mut cluster);
        self.advance(cluster)
    }

    /// Returns the cluster as Nomad sees it when it places the group. In a blocked rolling update, the allocation to
    /// be replaced is removed first.
    pub fn while_placing(&self, job: &Job, group: &Group) -> Cow<'_, Self> {
        match self.cluster.next_to_update(job, group) {
            Some(old) => Cow::Owned(self.edit(|cluster| cluster.remove_alloc(&old.id))),
            None => Cow::Borrowed(self),
        }
    }

    /// Returns the analysis as it would be if the scheduler's or the node pools' settings could not be read.
    pub fn without_settings(&self, hide_scheduler: bool, hide_pools: bool) -> Self {
        let mut cluster = self.cluster.clone();
        let region_info = Arc::make_mut(&mut cluster.region_info);
        if hide_scheduler {
            region_info.scheduler = None;
        }
        if hide_pools {
            region_info.pools = None;
        }
        // Pausing the scheduler is the only one of these settings that affects coverage.
        if cluster.is_scheduler_paused() == self.cluster.is_scheduler_paused() {
            Self { cluster, ..self.clone() }
        } else {
            self.advance(cluster)
        }
    }

    /// Returns the nodes whose record, allocations or missing system jobs have changed.
    pub fn nodes_changed_since(&self, old: &Self) -> BTreeSet<NodeId> {
        let mut nodes = self.cluster.changes_since(&old.cluster).nodes;
        let no_gaps = OrdMap::new();
        let by_key = |(old, _): &(&Job, _), (new, _): &(&Job, _)| old.key.cmp(&new.key);
        for pair in old.system_jobs().merge_join_by(self.system_jobs(), by_key) {
            let (before, after) = pair.left_and_right();
            let before = before.map_or(&no_gaps, |(_, coverage)| coverage.nodes(CoverageState::Missing));
            let after = after.map_or(&no_gaps, |(_, coverage)| coverage.nodes(CoverageState::Missing));
            nodes.extend(changed_keys(before, after).cloned());
        }
        nodes
    }

    /// Computes the coverage of any job from scratch, including a job that is not tracked.
    pub fn compute_coverage(&self, job: &Job) -> Coverage {
        let mut update = CoverageUpdate::new(&self.cluster, job, Coverage::default());
        self.cluster.nodes.iter().for_each(|(id, node)| update.check(id, Some((node, self.load(id)))));
        update.finish().1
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

    /// Returns the system and sysbatch jobs that should be running, each with its coverage.
    pub fn tracked_jobs(&self) -> impl Iterator<Item = (&Job, &Coverage)> {
        self.coverage.iter().filter_map(|(key, coverage)| Some((&**self.cluster.jobs.get(key)?, coverage)))
    }

    pub fn system_jobs(&self) -> impl Iterator<Item = (&Job, &Coverage)> {
        self.tracked_jobs().filter(|(job, _)| job.kind == JobKind::System)
    }

    /// Returns the system jobs that are missing from a node.
    pub fn gaps_on<'a>(&'a self, node: &'a NodeId) -> impl Iterator<Item = (&'a Job, &'a CoverageVerdict)> {
        self.system_jobs()
            .filter_map(|(job, coverage)| Some((job, &**coverage.nodes(CoverageState::Missing).get(node)?)))
    }
}

/// Selects the jobs to keep coverage for. A periodic job can have hundreds of children, so only the newest is tracked.
fn jobs_to_track(cluster: &Cluster) -> BTreeSet<JobKey> {
    let by_root = cluster.jobs.values().filter(|job| job.has_coverage()).into_grouping_map_by(|job| job.root_key());
    by_root.max_by_key(|_, job| job.submitted_at).into_values().map(|job| job.key.clone()).collect()
}

/// Whether the changes can affect the job's coverage on unchanged nodes. Otherwise, coverage on a node depends only on
/// that node and its allocations.
fn affects_every_node(changes: &ClusterChanges, job: &Job, cluster: &Cluster) -> bool {
    let own_allocs_changed = changes.jobs_with_changed_allocs.contains(&job.key);
    let claims_may_have_changed = !cluster.volumes.is_empty() && (own_allocs_changed || !changes.jobs.is_empty());
    changes.jobs.contains(&job.key)
        || (job.has_distinct_property() && (own_allocs_changed || changes.any_node_record))
        || (job.uses_volumes() && (changes.volumes || claims_may_have_changed))
}
