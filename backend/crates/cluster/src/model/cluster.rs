//! [`Cluster`], the state of one region, with its indexes, queries and updates.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use imbl::OrdMap;
use imbl::ordmap::DiffItem;
use itertools::Itertools;
use plimsoll_shared::domain::MaintenanceStage;
use plimsoll_shared::domain::SchedulingStatus;
use plimsoll_shared::ids::{AllocId, JobKey, NodeId};
use serde::{Deserialize, Serialize};

use super::{
    Algorithm, Alloc, AllocStatus, Deployment, DeploymentStatus, Evaluations, FenceWrite, Group, Job, JobKind, Node,
    NodeStatus, NomadRelease, PoolSettings, SchedulerConfiguration, Volumes,
};

/// The state of one region at one moment.
///
/// Clones share their structure, so cloning is cheap and [`Cluster::changes_since`] skips what did not change.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cluster {
    pub region_info: Arc<RegionInfo>,
    pub nodes: OrdMap<NodeId, Arc<Node>>,
    /// The newest version of each job.
    pub jobs: OrdMap<JobKey, Arc<Job>>,
    /// Earlier versions of service jobs, kept for as long as an allocation may run them.
    pub earlier_jobs: OrdMap<(JobKey, u64), Arc<Job>>,
    pub deployments: OrdMap<JobKey, Deployment>,
    pub evaluations: Evaluations,
    pub volumes: Arc<Volumes>,
    /// The nodes that runs have fenced, according to their journals.
    pub fences: OrdMap<NodeId, FenceWrite>,
    /// The nodes that unfinished maintenances name, according to their records.
    pub maintenance_stages: OrdMap<NodeId, MaintenanceStage>,
    allocs: Allocs,
    by_node: OrdMap<NodeId, Allocs>,
    by_job: OrdMap<JobKey, Allocs>,
    /// Maps each replacement allocation to the allocation that it replaced.
    replaced: OrdMap<AllocId, AllocId>,
}

type Allocs = OrdMap<AllocId, Arc<Alloc>>;

/// Region-wide settings and server versions, and what Plimsoll's token could not read.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RegionInfo {
    pub region: String,
    /// The version of each server.
    pub servers: BTreeSet<String>,
    /// The ID of each server, by which a history recognises its cluster.
    #[serde(skip)]
    pub server_ids: BTreeSet<String>,
    /// The scheduler configuration, or `None` if the token may not read it.
    pub scheduler: Option<SchedulerConfiguration>,
    /// The node pools that have their own scheduler settings, or `None` if the pools cannot be read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pools: Option<BTreeMap<String, PoolSettings>>,
    #[serde(rename = "sight")]
    pub visibility: Visibility,
    /// The error for each object that could not be read, under a name such as `allocation ID`.
    pub unreadable: BTreeMap<String, String>,
    /// The Enterprise quota of each namespace that has one.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub quotas: BTreeMap<String, String>,
}

impl RegionInfo {
    /// Whether some server does not evaluate system jobs for a node that becomes eligible.
    pub fn skips_node_evaluations(&self) -> bool {
        self.servers.iter().filter_map(|version| NomadRelease::parse(version)).any(NomadRelease::skips_node_evaluations)
    }

    /// Returns the release of the oldest server. During an upgrade any server may schedule, so a new rule is
    /// reliable only once all servers have it.
    pub fn oldest_release(&self) -> NomadRelease {
        self.servers.iter().filter_map(|version| NomadRelease::parse(version)).min().unwrap_or(NomadRelease::BASELINE)
    }

    pub fn pool(&self, name: &str) -> PoolSettings {
        self.pools.as_ref().and_then(|pools| pools.get(name)).copied().unwrap_or_default()
    }

    /// Returns the scheduler algorithm that applies to the jobs of a node pool.
    pub fn algorithm_in(&self, pool: &str) -> Option<Algorithm> {
        self.pool(pool).algorithm.or(self.scheduler.map(|scheduler| scheduler.algorithm))
    }

    /// Whether preemption is known to be off for this type of job. Returns false if the setting cannot be read.
    pub fn forbids_preemption(&self, by: JobKind) -> bool {
        self.scheduler.is_some_and(|scheduler| !scheduler.allows_preemption_by(by))
    }

    /// Returns the node pools whose algorithm differs from the region's.
    pub fn overriding_pools(&self) -> impl Iterator<Item = (&str, Algorithm)> {
        let overrides = self.pools.iter().flatten().filter_map(|(name, pool)| Some((name.as_str(), pool.algorithm?)));
        overrides.filter(|(_, algorithm)| self.scheduler.is_some_and(|scheduler| scheduler.algorithm != *algorithm))
    }

    /// Whether unreadable node pools may override the region's settings. Only Nomad Enterprise allows overrides.
    pub fn may_have_unread_overrides(&self) -> bool {
        self.pools.is_none()
            && self.servers.iter().filter_map(|version| NomadRelease::parse(version)).any(NomadRelease::is_enterprise)
    }
}

/// Whether the jobs of every namespace are visible to the token.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Visibility {
    #[default]
    #[serde(rename = "whole")]
    Complete,
    Partial,
}

/// What differs between two states of a cluster, so that derived results can be updated incrementally.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct ClusterChanges {
    /// The nodes whose record, fence, maintenance stage or allocations changed.
    pub nodes: BTreeSet<NodeId>,
    pub jobs: BTreeSet<JobKey>,
    /// The jobs that have a new, changed or removed allocation.
    pub jobs_with_changed_allocs: BTreeSet<JobKey>,
    /// Whether the record of any node changed, not only its allocations or its fence.
    pub any_node_record: bool,
    pub volumes: bool,
}

impl Cluster {
    pub fn new(region_info: RegionInfo) -> Self {
        Self { region_info: Arc::new(region_info), ..Self::default() }
    }

    /// Whether nothing is known to be hidden from the token or unreadable.
    pub fn is_complete(&self) -> bool {
        self.region_info.visibility == Visibility::Complete && self.region_info.unreadable.is_empty()
    }

    /// Whether Nomad's evaluation broker is paused. Nomad places nothing while it is.
    pub fn is_scheduler_paused(&self) -> bool {
        self.region_info.scheduler.is_some_and(|scheduler| scheduler.paused)
    }

    /// Returns the namespaces that have a job or an allocation. A namespace may appear more than once.
    pub fn namespaces(&self) -> impl Iterator<Item = &str> {
        namespaces_in(&self.jobs).chain(namespaces_in(&self.by_job))
    }

    pub fn alloc(&self, id: &AllocId) -> Option<&Arc<Alloc>> {
        self.allocs.get(id)
    }

    pub fn allocs(&self) -> impl Iterator<Item = &Arc<Alloc>> {
        self.allocs.values()
    }

    pub fn allocs_by_id(&self) -> &OrdMap<AllocId, Arc<Alloc>> {
        &self.allocs
    }

    /// Returns the allocations whose ID starts with the prefix, ordered by ID.
    pub fn allocs_with_id_prefix(&self, prefix: &AllocId) -> impl Iterator<Item = &Arc<Alloc>> + use<'_> {
        let prefix = prefix.clone();
        let onwards = self.allocs.range(prefix.clone()..).map(|(_, alloc)| alloc);
        onwards.take_while(move |alloc| alloc.id.as_str().starts_with(prefix.as_str()))
    }

    pub fn predecessor(&self, id: &AllocId) -> Option<&Arc<Alloc>> {
        self.allocs.get(self.replaced.get(id)?)
    }

    pub fn allocs_on(&self, node: &NodeId) -> impl Iterator<Item = &Arc<Alloc>> + use<'_> {
        self.by_node.get(node).into_iter().flat_map(OrdMap::values)
    }

    pub fn allocs_of(&self, job: &JobKey) -> impl Iterator<Item = &Arc<Alloc>> + use<'_> {
        self.by_job.get(job).into_iter().flat_map(OrdMap::values)
    }

    /// Returns the allocations of one task group, whatever their status.
    pub fn allocs_of_group<'a, 'g>(
        &'a self,
        job: &JobKey,
        group: &'g str,
    ) -> impl Iterator<Item = &'a Arc<Alloc>> + use<'a, 'g> {
        self.allocs_of(job).filter(move |alloc| alloc.group == group)
    }

    /// Counts a group's running, healthy allocations on nodes that are ready and not draining.
    pub fn healthy_count(&self, job: &JobKey, group: &str) -> usize {
        let keeps_allocs = |node: &Arc<Node>| node.status == NodeStatus::Ready && !node.draining;
        let healthy = self.allocs_of_group(job, group).filter(|alloc| alloc.is_healthy());
        healthy.filter(|alloc| self.nodes.get(&alloc.node).is_some_and(keeps_allocs)).count()
    }

    /// Whether the job has a blocked evaluation, which waits for capacity.
    pub fn is_blocked(&self, job: &JobKey) -> bool {
        self.evaluations.any_of(job, true)
    }

    /// Whether the job has an evaluation that is queued and not blocked.
    pub fn has_pending_evaluation(&self, job: &JobKey) -> bool {
        self.evaluations.any_of(job, false)
    }

    /// Returns the jobs of any kind that have a blocked evaluation.
    pub fn jobs_with_blocked_evaluations(&self) -> impl Iterator<Item = &Job> {
        let keys: BTreeSet<_> = self.evaluations.iter().filter(|eval| eval.blocked).map(|eval| &eval.key).collect();
        keys.into_iter().filter_map(|key| self.jobs.get(key)).map(|job| &**job)
    }

    /// Returns the service and batch jobs that have a blocked evaluation.
    pub fn blocked_jobs(&self) -> impl Iterator<Item = &Job> {
        self.jobs_with_blocked_evaluations().filter(|job| !job.kind.is_per_node() && !job.stopped)
    }

    /// Counts the allocations of a group that Nomad has yet to place. The result is capped, so sums cannot overflow.
    pub fn unplaced_count(&self, job: &Job, group: &Group) -> usize {
        if job.kind.is_per_node() {
            return 0;
        }
        let is_finished_batch = |alloc: &Alloc| job.kind == JobKind::Batch && alloc.status == AllocStatus::Complete;
        let placed = self
            .allocs_of_group(&job.key, &group.name)
            .filter(|alloc| alloc.desired_run && (alloc.holds_resources() || is_finished_batch(alloc)));
        group.count.saturating_sub(placed.count()).min(u32::MAX as usize)
    }

    pub fn is_deploying(&self, job: &JobKey) -> bool {
        self.deployments.get(job).is_some_and(|deployment| deployment.status == DeploymentStatus::Active)
    }

    /// Whether the allocation is not of a system or sysbatch job. Returns true if its job is unknown.
    pub fn is_service_or_batch(&self, alloc: &Alloc) -> bool {
        self.jobs.get(&alloc.key).is_none_or(|job| !job.kind.is_per_node())
    }

    /// Returns the allocation that replaced `old`.
    pub fn successor(&self, old: &Alloc) -> Option<&Alloc> {
        self.alloc(old.next.as_ref()?).map(|next| &**next)
    }

    /// Finds nodes by name, or else by ID prefix, as the `nomad` command does. Pages leave out a name's domain, so the
    /// name without it works too, unless it is in several domains.
    pub fn nodes_named(&self, query: &str) -> Vec<&Node> {
        let all = || self.nodes.values().map(|node| &**node);
        let named = all().filter(|node| node.name == query).collect_vec();
        if !named.is_empty() {
            return named;
        }
        let by_id = all().filter(|node| node.id.as_str().starts_with(query) && query.len() >= node.id.short().len());
        let by_id = by_id.collect_vec();
        if !by_id.is_empty() {
            return by_id;
        }
        let by_host = all().filter(|node| node.name.split_once('.').is_some_and(|(host, _)| host == query));
        let by_host = by_host.collect_vec();
        if by_host.iter().map(|node| &node.name).all_equal() { by_host } else { Vec::new() }
    }

    /// Like [`Self::nodes_named`], but without the nodes that are down if another with that name is not.
    pub fn nodes_in_use_named(&self, query: &str) -> Vec<&Node> {
        self.nodes_named(query).into_iter().min_set_by_key(|node| node.status == NodeStatus::Down)
    }

    /// Returns the node's name, or its short ID if the node no longer exists.
    pub fn node_name<'a>(&'a self, id: &'a NodeId) -> &'a str {
        self.nodes.get(id).map_or(id.short(), |node| &node.name)
    }

    pub fn scheduling_status(&self, node: &Node) -> SchedulingStatus {
        match node.status {
            NodeStatus::Down => SchedulingStatus::Down,
            NodeStatus::Disconnected => SchedulingStatus::Disconnected,
            NodeStatus::Initializing => SchedulingStatus::Initializing,
            NodeStatus::Ready if node.draining => SchedulingStatus::Draining,
            NodeStatus::Ready if node.eligible => SchedulingStatus::Ready,
            NodeStatus::Ready if self.is_fenced(node) => SchedulingStatus::Fenced,
            NodeStatus::Ready => SchedulingStatus::Ineligible,
        }
    }

    /// Replaces all fences. Pass the writes oldest first, so that a later write to a node replaces an earlier one.
    pub fn set_fences(&mut self, writes: impl IntoIterator<Item = (NodeId, FenceWrite)>) {
        self.fences = writes.into_iter().filter(|(_, write)| *write != FenceWrite::NotOurs).collect();
    }

    /// Adds fences to those that were read from the journals.
    pub fn add_fences(&mut self, writes: impl IntoIterator<Item = (NodeId, FenceWrite)>) {
        self.fences.extend(writes);
    }

    pub fn is_fenced(&self, node: &Node) -> bool {
        self.fences.get(&node.id).is_some_and(|write| write.is_in_effect_on(node))
    }

    pub fn fenced_nodes(&self) -> impl Iterator<Item = &Arc<Node>> {
        self.fences.keys().filter_map(|id| self.nodes.get(id)).filter(|node| self.is_fenced(node))
    }

    /// Inserts or replaces a node. Like the other `put_*` methods, this changes nothing if the value is equal, so
    /// that clones keep sharing it.
    pub fn put_node(&mut self, node: Node) {
        if self.nodes.get(&node.id).is_none_or(|existing| **existing != node) {
            self.nodes.insert(node.id.clone(), compact(&node));
        }
    }

    pub fn put_job(&mut self, job: Job) {
        if self.jobs.get(&job.key).is_none_or(|existing| **existing != job) {
            self.remove_versions_from(&job.key, job.version);
            if let Some(superseded) = self.jobs.insert(job.key.clone(), compact(&job)) {
                self.put_earlier_job(Arc::unwrap_or_clone(superseded));
            }
        }
    }

    /// Records a deployment. Only the newest deployment of each job is kept.
    pub fn put_deployment(&mut self, mut deployment: Deployment) {
        if let Some(existing) = self.deployments.get(&deployment.key) {
            deployment = deployment.merged(existing.clone());
        }
        self.deployments.insert(deployment.key.clone(), deployment);
    }

    pub fn put_alloc(&mut self, mut alloc: Alloc) {
        if self.allocs.get(&alloc.id).is_some_and(|existing| **existing == alloc) {
            return;
        }
        if let Some(existing) = self.allocs.get(&alloc.id) {
            alloc.id = existing.id.clone();
            self.remove_alloc(&alloc.id);
        }
        // Reuse the existing job key and node ID. Sharing the strings saves memory and makes them quick to compare.
        alloc.key = self.by_job.get_key_value(&alloc.key).map_or(alloc.key, |(key, _)| key.clone());
        alloc.node = self.nodes.get_key_value(&alloc.node).map_or(alloc.node, |(id, _)| id.clone());
        let id = alloc.id.clone();
        let alloc = compact(&alloc);
        self.by_node.entry(alloc.node.clone()).or_default().insert(id.clone(), alloc.clone());
        self.by_job.entry(alloc.key.clone()).or_default().insert(id.clone(), alloc.clone());
        if let Some(next) = &alloc.next {
            self.replaced.insert(next.clone(), id.clone());
        }
        self.allocs.insert(id, alloc);
    }

    pub fn edit_alloc(&mut self, id: &AllocId, edit: impl FnOnce(&mut Alloc)) {
        if let Some(mut alloc) = self.allocs.get(id).map(|existing| Alloc::clone(existing)) {
            edit(&mut alloc);
            self.put_alloc(alloc);
        }
    }

    pub fn remove_alloc(&mut self, id: &AllocId) {
        if let Some(alloc) = self.allocs.remove(id) {
            remove_from_index(&mut self.by_node, &alloc.node, id);
            remove_from_index(&mut self.by_job, &alloc.key, id);
            if let Some(next) = &alloc.next {
                self.replaced.remove(next);
            }
        }
    }

    /// Returns the old and the new record of each node that was added, changed or removed.
    pub fn changed_nodes<'a>(&'a self, old: &'a Self) -> impl Iterator<Item = BeforeAndAfter<'a, Arc<Node>>> {
        changed_values(&old.nodes, &self.nodes)
    }

    pub fn changed_allocs<'a>(&'a self, old: &'a Self) -> impl Iterator<Item = BeforeAndAfter<'a, Arc<Alloc>>> {
        changed_values(&old.allocs, &self.allocs)
    }

    /// Returns the jobs whose record or allocations have changed. A job may appear twice.
    pub fn changed_job_keys<'a>(&'a self, old: &'a Self) -> impl Iterator<Item = &'a JobKey> {
        changed_keys(&old.jobs, &self.jobs).chain(changed_keys(&old.by_job, &self.by_job))
    }

    pub fn changes_since(&self, old: &Self) -> ClusterChanges {
        let nodes = changed_keys(&old.nodes, &self.nodes)
            .chain(changed_keys(&old.fences, &self.fences))
            .chain(changed_keys(&old.maintenance_stages, &self.maintenance_stages))
            .chain(changed_keys(&old.by_node, &self.by_node));
        ClusterChanges {
            nodes: nodes.cloned().collect(),
            jobs: changed_keys(&old.jobs, &self.jobs).cloned().collect(),
            jobs_with_changed_allocs: changed_keys(&old.by_job, &self.by_job).cloned().collect(),
            any_node_record: changed_keys(&old.nodes, &self.nodes).next().is_some(),
            volumes: old.volumes != self.volumes,
        }
    }
}

/// A list that was parsed has room for at least four items, and most have one. A clone has no spare capacity.
fn compact<T: Clone>(value: &T) -> Arc<T> {
    Arc::new(value.clone())
}

/// Skips from each namespace to the next, since one can have thousands of jobs.
fn namespaces_in<V>(map: &OrdMap<JobKey, V>) -> impl Iterator<Item = &str> {
    let next = |key: &&JobKey| map.get_next(&JobKey::new(&format!("{}\0", key.namespace), "")).map(|(key, _)| key);
    std::iter::successors(map.get_min().map(|(key, _)| key), next).map(|key| &*key.namespace)
}

fn remove_from_index<K: Ord + Clone>(index: &mut OrdMap<K, Allocs>, key: &K, id: &AllocId) {
    let Some(allocs) = index.get_mut(key) else { return };
    allocs.remove(id);
    if allocs.is_empty() {
        index.remove(key);
    }
}

/// A value before and after a change. `None` means that it did not exist.
pub type BeforeAndAfter<'a, T> = (Option<&'a T>, Option<&'a T>);

pub fn changed_values<'a, K: Ord, V: PartialEq>(
    old: &'a OrdMap<K, V>,
    new: &'a OrdMap<K, V>,
) -> impl Iterator<Item = BeforeAndAfter<'a, V>> {
    changed_keys(old, new).map(|key| (old.get(key), new.get(key)))
}

/// Returns the keys that were added, removed or changed, skipping the structure that the two maps share.
pub fn changed_keys<'a, K: Ord, V: PartialEq>(
    old: &'a OrdMap<K, V>,
    new: &'a OrdMap<K, V>,
) -> impl Iterator<Item = &'a K> {
    old.diff(new).map(|item| match item {
        DiffItem::Add(key, _) | DiffItem::Remove(key, _) | DiffItem::Update { new: (key, _), .. } => key,
    })
}
