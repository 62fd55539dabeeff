//! The trait through which the mirror reads a region, so that tests can replace Nomad with a scripted source.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use plimsoll_cluster::model::{
    Alloc, Cluster, CsiVolume, Deployment, DynamicVolume, Job, NomadRelease, StickyClaim, Visibility,
};
use plimsoll_nomad::{
    AllocRecord, Client, Decoded, Error, EvaluationState, EventBatch, Listed, MAX_CONCURRENT_REQUESTS, Namespaces,
    NodeRecord, Result, SchedulerSettings, ServerInfo, VolumeKey, VolumeStub, WriteIndexes,
};
use plimsoll_shared::ids::{AllocId, JobKey, NodeId};

/// An allocation in a listing. It is smaller than an [`AllocRecord`], because a cluster can have very many.
pub struct ListedAlloc {
    /// The allocation. If it is unchanged, this shares the store's `Arc`.
    pub alloc: Arc<Alloc>,
    pub eval_id: EvalIdHash,
    /// The allocation's `ModifyIndex`, if its task states are needed.
    pub needs_task_states_at: Option<u64>,
    /// The follow-up evaluation, and the allocation's `ModifyIndex`.
    pub follow_up: Option<Box<(EvalIdHash, u64)>>,
}

/// The mirror only compares the evaluation IDs of an allocation, and a hash takes a tenth of the memory.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct EvalIdHash(u64);

impl EvalIdHash {
    pub fn of(eval_id: &str) -> Self {
        Self(BuildHasherDefault::<DefaultHasher>::new().hash_one(eval_id))
    }
}

impl ListedAlloc {
    pub fn new(mut record: AllocRecord, stored: &Cluster, release: NomadRelease) -> Decoded<Self> {
        let alloc = record.take_alloc(release)?;
        let unchanged = stored.alloc(&alloc.id).filter(|old| ***old == alloc).cloned();
        Ok(Self {
            alloc: unchanged.unwrap_or_else(|| Arc::new(alloc)),
            eval_id: EvalIdHash::of(&record.eval_id),
            needs_task_states_at: record.needs_task_states.then_some(record.index),
            follow_up: record.follow_up_eval_id.map(|id| Box::new((EvalIdHash::of(&id), record.index))),
        })
    }
}

/// An open event stream. It never ends: a broken stream yields an error, and must not be read after that.
pub type Subscription = BoxStream<'static, Result<EventBatch>>;

/// Converts each allocation of a list as it arrives.
pub type ConvertAlloc<'a> = &'a (dyn Fn(AllocRecord) -> Decoded<ListedAlloc> + Sync);

/// Everything that the mirror reads from Nomad. For details, see the [`Client`] methods of the same names.
#[async_trait]
pub trait ClusterSource: Send + Sync {
    async fn server_info(&self) -> Result<ServerInfo>;
    async fn namespaces(&self, after: Option<u64>) -> Result<(Namespaces, u64)>;
    async fn scheduler_settings(&self) -> Result<SchedulerSettings>;
    async fn visibility(&self, namespaces: &Namespaces, versions: &BTreeSet<String>) -> Result<Visibility>;
    async fn write_indexes(&self) -> Result<WriteIndexes>;

    async fn nodes(&self) -> Result<Listed<(NodeId, u64)>>;
    async fn node(&self, id: &NodeId) -> Result<Option<Decoded<NodeRecord>>>;
    async fn jobs(&self) -> Result<Listed<Option<(JobKey, u64)>>>;
    async fn job(&self, key: &JobKey) -> Result<Option<Decoded<Option<(Job, u64)>>>>;
    async fn job_versions_or_empty(&self, key: &JobKey) -> Result<Vec<Job>>;
    async fn allocs(&self, convert: ConvertAlloc<'_>) -> Result<Listed<ListedAlloc>>;
    async fn allocs_of(&self, key: &JobKey) -> Result<Vec<Decoded<AllocRecord>>>;
    async fn allocs_of_if_readable(&self, key: &JobKey) -> Result<Option<Vec<Decoded<AllocRecord>>>>;
    async fn alloc_stub(&self, key: &JobKey, id: &AllocId) -> Result<Vec<Decoded<AllocRecord>>>;
    async fn evaluations(&self) -> Result<Listed<(String, EvaluationState)>>;
    async fn deployments(&self) -> Result<Listed<Deployment>>;

    async fn volumes(&self, kind: &str) -> Result<Option<Vec<VolumeStub>>>;
    async fn volume_claims(&self) -> Result<Option<Vec<StickyClaim>>>;
    async fn csi_volume(&self, key: &VolumeKey) -> Result<Option<CsiVolume>>;
    async fn dynamic_volume(&self, key: &VolumeKey) -> Result<Option<DynamicVolume>>;

    async fn subscribe(&self) -> Result<Option<Subscription>>;
    async fn has_no_events_since(&self, index: u64) -> Result<bool>;
    fn stream_error(&self, problem: &str) -> Error;
    fn epoch(&self) -> usize;
}

#[async_trait]
impl ClusterSource for Client {
    async fn server_info(&self) -> Result<ServerInfo> {
        Client::server_info(self).await
    }

    async fn namespaces(&self, after: Option<u64>) -> Result<(Namespaces, u64)> {
        Client::namespaces(self, after).await
    }

    async fn scheduler_settings(&self) -> Result<SchedulerSettings> {
        Client::scheduler_settings(self).await
    }

    async fn visibility(&self, namespaces: &Namespaces, versions: &BTreeSet<String>) -> Result<Visibility> {
        Client::visibility(self, namespaces, versions).await
    }

    async fn write_indexes(&self) -> Result<WriteIndexes> {
        Client::write_indexes(self).await
    }

    async fn nodes(&self) -> Result<Listed<(NodeId, u64)>> {
        Client::nodes(self).await
    }

    async fn node(&self, id: &NodeId) -> Result<Option<Decoded<NodeRecord>>> {
        Client::node(self, id).await
    }

    async fn jobs(&self) -> Result<Listed<Option<(JobKey, u64)>>> {
        Client::jobs(self).await
    }

    async fn job(&self, key: &JobKey) -> Result<Option<Decoded<Option<(Job, u64)>>>> {
        Client::job(self, key).await
    }

    async fn job_versions_or_empty(&self, key: &JobKey) -> Result<Vec<Job>> {
        Client::job_versions_or_empty(self, key).await
    }

    async fn allocs(&self, convert: ConvertAlloc<'_>) -> Result<Listed<ListedAlloc>> {
        Client::allocs(self, convert).await
    }

    async fn allocs_of(&self, key: &JobKey) -> Result<Vec<Decoded<AllocRecord>>> {
        Client::allocs_of(self, key).await
    }

    async fn allocs_of_if_readable(&self, key: &JobKey) -> Result<Option<Vec<Decoded<AllocRecord>>>> {
        Client::allocs_of_if_readable(self, key).await
    }

    async fn alloc_stub(&self, key: &JobKey, id: &AllocId) -> Result<Vec<Decoded<AllocRecord>>> {
        Client::alloc_stub(self, key, id).await
    }

    async fn evaluations(&self) -> Result<Listed<(String, EvaluationState)>> {
        Client::evaluations(self).await
    }

    async fn deployments(&self) -> Result<Listed<Deployment>> {
        Client::deployments(self).await
    }

    async fn volumes(&self, kind: &str) -> Result<Option<Vec<VolumeStub>>> {
        Client::volumes(self, kind).await
    }

    async fn volume_claims(&self) -> Result<Option<Vec<StickyClaim>>> {
        Client::volume_claims(self).await
    }

    async fn csi_volume(&self, key: &VolumeKey) -> Result<Option<CsiVolume>> {
        Client::csi_volume(self, key).await
    }

    async fn dynamic_volume(&self, key: &VolumeKey) -> Result<Option<DynamicVolume>> {
        Client::dynamic_volume(self, key).await
    }

    async fn subscribe(&self) -> Result<Option<Subscription>> {
        let events = Client::subscribe(self).await?;
        Ok(events
            .map(|events| stream::unfold(events, |mut events| async { Some((events.next().await, events)) }).boxed()))
    }

    async fn has_no_events_since(&self, index: u64) -> Result<bool> {
        Client::has_no_events_since(self, index).await
    }

    fn stream_error(&self, problem: &str) -> Error {
        Client::stream_error(self, problem)
    }

    fn epoch(&self) -> usize {
        Client::epoch(self)
    }
}

/// Fetches an object for each key, with limited concurrency. Objects that no longer exist are skipped.
pub async fn fetch_each<K, T, F: Future<Output = Result<Option<T>>>>(
    keys: Vec<K>,
    fetch: impl FnMut(K) -> F,
) -> Result<Vec<T>> {
    let found: Vec<_> = stream::iter(keys).map(fetch).buffer_unordered(MAX_CONCURRENT_REQUESTS).try_collect().await?;
    Ok(found.into_iter().flatten().collect())
}
