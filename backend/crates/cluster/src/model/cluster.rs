use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use imbl::OrdMap;
use imbl::ordmap::DiffItem;
use itertools::Itertools;
use plimsoll_shared::domain::Standing;
use plimsoll_shared::ids::{AllocId, JobKey, NodeId};
use serde::{Deserialize, Serialize};

use super::{
    Algorithm, Alloc, AllocStatus, Deployment, DeploymentStatus, Evaluation, Group, Job, JobKind, Mark, Node,
    NodeStatus, PoolSettings, Release, Scheduler, Volumes,
};

/// One revision of a region. A clone shares all of its structure, and [`Cluster::changes_since`]
/// skips what two revisions still share.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cluster {
    pub facts: Arc<Facts>,
    pub nodes: OrdMap<NodeId, Arc<Node>>,
    /// The newest version of each.
    pub jobs: OrdMap<JobKey, Arc<Job>>,
    /// Earlier versions of services, for as long as an allocation may run them.
    pub(super) earlier_jobs: OrdMap<(JobKey, u64), Arc<Job>>,
    pub deployments: OrdMap<JobKey, Deployment>,
    pub evaluations: OrdMap<String, Evaluation>,
    pub volumes: Arc<Volumes>,
    /// The nodes that runs have claimed, from their journals.
    fences: OrdMap<NodeId, Mark>,
    allocs: Allocs,
    by_node: OrdMap<NodeId, Allocs>,
    by_job: OrdMap<JobKey, Allocs>,
    /// From an allocation to the one that it replaced.
    replaced: OrdMap<AllocId, AllocId>,
}

type Allocs = OrdMap<AllocId, Arc<Alloc>>;

/// What holds for the region as a whole.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Facts {
    pub region: String,
    /// The version of each server.
    pub servers: BTreeSet<String>,
    /// Unset where the token may not read it.
    pub scheduler: Option<Scheduler>,
    /// The pools that have settings of their own. Unset where they cannot be read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pools: Option<BTreeMap<String, PoolSettings>>,
    pub sight: Sight,
    /// Why each object that could not be read could not, by a name such as `allocation ID`.
    pub unreadable: BTreeMap<String, String>,
    /// The Enterprise quota of each namespace that has one.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub quotas: BTreeMap<String, String>,
}

impl Facts {
    /// During an upgrade any server may schedule. Its rules count once the last one has them.
    pub fn release(&self) -> Release {
        self.servers.iter().filter_map(|version| Release::parse(version)).min().unwrap_or(Release::BASELINE)
    }

    pub fn pool(&self, name: &str) -> PoolSettings {
        self.pools.as_ref().and_then(|pools| pools.get(name)).copied().unwrap_or_default()
    }

    /// The one that places the jobs of a pool.
    pub fn algorithm_in(&self, pool: &str) -> Option<Algorithm> {
        self.pool(pool).algorithm.or(self.scheduler.map(|scheduler| scheduler.algorithm))
    }

    /// False where the setting cannot be read.
    pub fn forbids_preemption(&self, by: JobKind) -> bool {
        self.scheduler.is_some_and(|scheduler| !scheduler.lets_preempt(by))
    }

    /// Those whose own algorithm is not the region's.
    pub fn overriding_pools(&self) -> impl Iterator<Item = (&str, Algorithm)> {
        let own = self.pools.iter().flatten().filter_map(|(name, own)| Some((name.as_str(), own.algorithm?)));
        own.filter(|(_, own)| self.scheduler.is_some_and(|scheduler| scheduler.algorithm != *own))
    }

    /// Only Nomad Enterprise lets a pool have settings.
    pub fn may_hide_overrides(&self) -> bool {
        self.pools.is_none()
            && self.servers.iter().filter_map(|version| Release::parse(version)).any(Release::is_enterprise)
    }
}

/// Whether the token sees the jobs of every namespace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sight {
    #[default]
    Whole,
    Partial,
}

/// What a derived result must look at again.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Changes {
    /// The node itself changed, or its fence, or an allocation on it.
    pub nodes: BTreeSet<NodeId>,
    pub jobs: BTreeSet<JobKey>,
    /// The jobs of which an allocation changed.
    pub copies: BTreeSet<JobKey>,
    /// Some node changed in itself, and not only in its load.
    pub node_records: bool,
    pub volumes: bool,
}

impl Cluster {
    pub fn new(facts: Facts) -> Self {
        Self { facts: Arc::new(facts), ..Self::default() }
    }

    /// Whether nothing is known to be hidden or unreadable.
    pub fn is_whole(&self) -> bool {
        self.facts.sight == Sight::Whole && self.facts.unreadable.is_empty()
    }

    /// Nomad places nothing while its evaluation broker is.
    pub fn is_paused(&self) -> bool {
        self.facts.scheduler.is_some_and(|scheduler| scheduler.paused)
    }

    /// Those that have a job or an allocation. One may come more than once.
    pub fn namespaces(&self) -> impl Iterator<Item = &str> {
        self.jobs.keys().chain(self.by_job.keys()).map(|key| &*key.namespace).dedup()
    }

    pub fn alloc(&self, id: &AllocId) -> Option<&Arc<Alloc>> {
        self.allocs.get(id)
    }

    pub fn allocs(&self) -> impl Iterator<Item = &Arc<Alloc>> {
        self.allocs.values()
    }

    /// Those whose ID starts so, in order.
    pub fn allocs_starting(&self, start: &AllocId) -> impl Iterator<Item = &Arc<Alloc>> + use<'_> {
        let start = start.clone();
        let onwards = self.allocs.range(start.clone()..).map(|(_, alloc)| alloc);
        onwards.take_while(move |alloc| alloc.id.as_str().starts_with(start.as_str()))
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

    /// Those that run, were found healthy, and are on nodes that will keep them.
    pub fn healthy_copies(&self, job: &JobKey, group: &str) -> usize {
        let stays = |node: &Arc<Node>| node.status == NodeStatus::Ready && !node.draining;
        let copies = self.allocs_of(job).filter(|copy| copy.group == group && copy.is_healthy());
        copies.filter(|copy| self.nodes.get(&copy.node).is_some_and(stays)).count()
    }

    /// Nomad has looked for room for the job, and waits for more.
    pub fn is_blocked(&self, job: &JobKey) -> bool {
        self.evaluations.values().any(|eval| eval.blocked && eval.key == *job)
    }

    /// An evaluation of the job waits for its turn.
    pub fn has_pending_evaluation(&self, job: &JobKey) -> bool {
        self.evaluations.values().any(|eval| !eval.blocked && eval.key == *job)
    }

    /// The service and batch jobs that are blocked.
    pub fn blocked_jobs(&self) -> impl Iterator<Item = &Job> {
        let keys: BTreeSet<_> = self.evaluations.values().filter(|eval| eval.blocked).map(|eval| &eval.key).collect();
        let jobs = keys.into_iter().filter_map(|key| self.jobs.get(key)).map(|job| &**job);
        jobs.filter(|job| !job.kind.is_per_node() && !job.stopped)
    }

    /// How many copies of a group its job wants, and Nomad has not placed. It is capped, so that it can be summed.
    pub fn unplaced(&self, job: &Job, group: &Group) -> usize {
        let copies = self.allocs_of(&job.key).filter(|copy| copy.group == group.name && copy.wanted);
        let placed = copies
            .filter(|copy| copy.holds_room() || (job.kind == JobKind::Batch && copy.status == AllocStatus::Complete));
        if job.kind.is_per_node() { 0 } else { group.count.saturating_sub(placed.count()).min(u32::MAX as usize) }
    }

    pub fn is_deploying(&self, job: &JobKey) -> bool {
        self.deployments.get(job).is_some_and(|deployment| deployment.status == DeploymentStatus::Active)
    }

    /// It is not known to be of a job that runs on every node.
    pub fn is_work(&self, alloc: &Alloc) -> bool {
        self.jobs.get(&alloc.key).is_none_or(|job| !job.kind.is_per_node())
    }

    /// The allocation that has replaced this one.
    pub fn successor(&self, old: &Alloc) -> Option<&Alloc> {
        self.alloc(old.next.as_ref()?).map(|next| &**next)
    }

    /// Those of that name; or else, as the nomad command takes it, those whose ID starts so.
    pub fn nodes_named(&self, typed: &str) -> Vec<&Node> {
        let all = || self.nodes.values().map(|node| &**node);
        let named = all().filter(|node| node.name == typed).collect_vec();
        let by_id = |node: &&Node| node.id.as_str().starts_with(typed) && typed.len() >= node.id.short().len();
        if named.is_empty() { all().filter(by_id).collect() } else { named }
    }

    /// The node's name, or its short ID once it has gone.
    pub fn node_name<'a>(&'a self, id: &'a NodeId) -> &'a str {
        self.nodes.get(id).map_or(id.short(), |node| &node.name)
    }

    pub fn standing(&self, node: &Node) -> Standing {
        match node.status {
            NodeStatus::Down => Standing::Down,
            NodeStatus::Disconnected => Standing::Disconnected,
            NodeStatus::Initializing => Standing::Initializing,
            NodeStatus::Ready if node.draining => Standing::Draining,
            NodeStatus::Ready if node.eligible => Standing::Ready,
            NodeStatus::Ready if self.is_fenced(node) => Standing::Fenced,
            NodeStatus::Ready => Standing::Ineligible,
        }
    }

    /// Takes the writes oldest first, so that a later claim on a node replaces an earlier one.
    pub fn set_fences(&mut self, writes: impl IntoIterator<Item = (NodeId, Mark)>) {
        self.fences = writes.into_iter().filter(|(_, write)| *write != Mark::NotOurs).collect();
    }

    /// Adds to the fences that the journals have.
    pub fn add_fences(&mut self, marks: impl IntoIterator<Item = (NodeId, Mark)>) {
        self.fences.extend(marks);
    }

    pub fn is_fenced(&self, node: &Node) -> bool {
        self.fences.get(&node.id).is_some_and(|mark| mark.holds(node))
    }

    pub fn fenced_nodes(&self) -> impl Iterator<Item = &Arc<Node>> {
        self.fences.keys().filter_map(|id| self.nodes.get(id)).filter(|node| self.is_fenced(node))
    }

    /// Like the other `put` methods, this leaves the revision untouched if the value is the same.
    pub fn put_node(&mut self, node: Node) {
        if self.nodes.get(&node.id).is_none_or(|held| **held != node) {
            self.nodes.insert(node.id.clone(), Arc::new(node));
        }
    }

    pub fn put_job(&mut self, job: Job) {
        if self.jobs.get(&job.key).is_none_or(|held| **held != job) {
            self.forget_versions_from(&job.key, job.version);
            let superseded = self.jobs.insert(job.key.clone(), Arc::new(job));
            superseded.into_iter().for_each(|old| self.put_earlier_job(Arc::unwrap_or_clone(old)));
        }
    }

    /// Keeps the job's newest deployment.
    pub fn put_deployment(&mut self, deployment: Deployment) {
        let held = self.deployments.get(&deployment.key).cloned();
        self.deployments.insert(deployment.key.clone(), held.into_iter().fold(deployment, Deployment::merged));
    }

    pub fn put_alloc(&mut self, mut alloc: Alloc) {
        if self.allocs.get(&alloc.id).is_some_and(|held| **held == alloc) {
            return;
        }
        self.remove_alloc(&alloc.id);
        // Siblings and neighbours share one copy of each name, which also makes them quick to compare.
        alloc.key = self.by_job.get_key_value(&alloc.key).map_or(alloc.key, |(key, _)| key.clone());
        alloc.node = self.nodes.get_key_value(&alloc.node).map_or(alloc.node, |(id, _)| id.clone());
        let (id, alloc) = (alloc.id.clone(), Arc::new(alloc));
        self.by_node.entry(alloc.node.clone()).or_default().insert(id.clone(), alloc.clone());
        self.by_job.entry(alloc.key.clone()).or_default().insert(id.clone(), alloc.clone());
        self.replaced.extend(alloc.next.clone().map(|next| (next, id.clone())));
        self.allocs.insert(id, alloc);
    }

    pub fn edit_alloc(&mut self, id: &AllocId, edit: impl FnOnce(&mut Alloc)) {
        if let Some(mut alloc) = self.allocs.get(id).map(|held| Alloc::clone(held)) {
            edit(&mut alloc);
            self.put_alloc(alloc);
        }
    }

    pub fn remove_alloc(&mut self, id: &AllocId) {
        if let Some(alloc) = self.allocs.remove(id) {
            unindex(&mut self.by_node, &alloc.node, id);
            unindex(&mut self.by_job, &alloc.key, id);
            alloc.next.iter().for_each(|next| drop(self.replaced.remove(next)));
        }
    }

    /// Each as it was and as it is.
    pub fn changed_nodes<'a>(&'a self, old: &'a Self) -> impl Iterator<Item = BeforeAndAfter<'a, Arc<Node>>> {
        versions(&old.nodes, &self.nodes)
    }

    pub fn changed_allocs<'a>(&'a self, old: &'a Self) -> impl Iterator<Item = BeforeAndAfter<'a, Arc<Alloc>>> {
        versions(&old.allocs, &self.allocs)
    }

    pub fn changes_since(&self, old: &Self) -> Changes {
        let nodes = differing(&old.nodes, &self.nodes)
            .chain(differing(&old.fences, &self.fences))
            .chain(differing(&old.by_node, &self.by_node));
        Changes {
            nodes: nodes.cloned().collect(),
            jobs: differing(&old.jobs, &self.jobs).cloned().collect(),
            copies: differing(&old.by_job, &self.by_job).cloned().collect(),
            node_records: differing(&old.nodes, &self.nodes).next().is_some(),
            volumes: old.volumes != self.volumes,
        }
    }
}

fn unindex<K: Ord + Clone>(index: &mut OrdMap<K, Allocs>, key: &K, id: &AllocId) {
    let Some(allocs) = index.get_mut(key) else { return };
    allocs.remove(id);
    if allocs.is_empty() {
        index.remove(key);
    }
}

pub type BeforeAndAfter<'a, T> = (Option<&'a T>, Option<&'a T>);

fn versions<'a, K: Ord, V: PartialEq>(
    old: &'a OrdMap<K, V>,
    new: &'a OrdMap<K, V>,
) -> impl Iterator<Item = BeforeAndAfter<'a, V>> {
    differing(old, new).map(|key| (old.get(key), new.get(key)))
}

pub fn differing<'a, K: Ord, V: PartialEq>(
    old: &'a OrdMap<K, V>,
    new: &'a OrdMap<K, V>,
) -> impl Iterator<Item = &'a K> {
    old.diff(new).map(|item| match item {
        DiffItem::Add(key, _) | DiffItem::Remove(key, _) | DiffItem::Update { new: (key, _), .. } => key,
    })
}
