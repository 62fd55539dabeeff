//! Fetches a region's metadata and a full listing. This does not modify the store, so events can be applied meanwhile.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::sync::Arc;

use futures::TryFutureExt;
use itertools::{Either, Itertools};
use plimsoll_cluster::model::{Alloc, Cluster, Deployment, Job, JobKind, Visibility};
use plimsoll_nomad::{
    Decoded, Error, EvaluationState, Listed, Namespaces, NodeRecord, Result, SchedulerSettings, ServerInfo, TaskStates,
    UnreadableObject,
};
use plimsoll_shared::ids::{AllocId, JobKey, NodeId};

use super::source::{ClusterSource, ListedAlloc, fetch_each};
use super::volume_cache::VolumeCache;

/// The region's servers, namespaces and scheduler settings, and how much of the region the token can see.
pub struct RegionMetadata {
    pub servers: ServerInfo,
    pub namespaces: Namespaces,
    pub settings: SchedulerSettings,
    pub visibility: Visibility,
}

impl RegionMetadata {
    pub async fn fetch(source: &dyn ClusterSource) -> Result<Self> {
        Self::fetch_with_servers(source.server_info().await?, source).await
    }

    pub async fn fetch_with_servers(servers: ServerInfo, source: &dyn ClusterSource) -> Result<Self> {
        let ((namespaces, _), settings) = tokio::try_join!(source.namespaces(None), source.scheduler_settings())?;
        let visibility = source.visibility(&namespaces, &servers.versions).await?;
        Ok(Self { servers, namespaces, settings, visibility })
    }
}

/// The index at which each object was last fetched. A list fetches only the objects whose index has changed.
#[derive(Clone, Default)]
pub struct FetchedIndexes {
    pub nodes: HashMap<NodeId, u64>,
    pub jobs: HashMap<JobKey, u64>,
    pub task_states: HashMap<AllocId, u64>,
    pub volume_cache: VolumeCache,
}

pub type TaskStatesByAlloc = HashMap<AllocId, TaskStates>;

/// The result of listing every mirrored table, with the details of the objects that have changed.
pub struct Listing {
    pub nodes: Listed<(NodeId, u64)>,
    pub node_details: Vec<Decoded<NodeRecord>>,
    pub jobs: Listed<Option<(JobKey, u64)>>,
    pub job_details: Vec<Decoded<(Job, u64)>>,
    pub earlier_jobs: Vec<Job>,
    pub allocs: Listed<ListedAlloc>,
    pub task_states: TaskStatesByAlloc,
    pub volume_cache: VolumeCache,
    pub evaluations: Listed<(String, EvaluationState)>,
    pub deployments: Listed<Deployment>,
}

impl Listing {
    pub async fn fetch(source: &dyn ClusterSource, fetched: &FetchedIndexes, stored: &Cluster) -> Result<Self> {
        let release = stored.region_info.oldest_release();
        let convert_alloc = |record| ListedAlloc::new(record, stored, release);
        // Fetch node and job details concurrently with the allocation list, which takes the longest.
        let details = async {
            let (mut nodes, mut jobs) = tokio::try_join!(source.nodes(), source.jobs())?;
            let node_details = fetch_node_details(source, &mut nodes, fetched).await?;
            let job_details = fetch_job_details(source, &mut jobs, fetched).await?;
            Ok((nodes, node_details, jobs, job_details))
        };
        let (details, mut allocs, evaluations, deployments, volume_cache) = tokio::try_join!(
            details,
            source.allocs(&convert_alloc),
            source.evaluations(),
            source.deployments(),
            fetched.volume_cache.refreshed(source)
        )?;
        let (nodes, node_details, jobs, job_details) = details;
        remove_purged_allocs(source, &mut allocs, &jobs).await?;
        let (task_states, earlier_jobs) = tokio::try_join!(
            fetch_task_states(source, &allocs, fetched),
            fetch_earlier_jobs(source, &allocs, &job_details, stored)
        )?;
        Ok(Self {
            nodes,
            node_details,
            jobs,
            job_details,
            earlier_jobs,
            allocs,
            task_states,
            volume_cache,
            evaluations,
            deployments,
        })
    }
}

/// Fetches the nodes that have changed. Nodes that were purged after being listed are removed from `nodes`.
async fn fetch_node_details(
    source: &dyn ClusterSource,
    nodes: &mut Listed<(NodeId, u64)>,
    fetched: &FetchedIndexes,
) -> Result<Vec<Decoded<NodeRecord>>> {
    let changed = nodes.items.iter().flatten().filter(|(id, index)| fetched.nodes.get(id) != Some(index));
    let changed = changed.map(|(id, _)| id.clone()).collect();
    let (details, purged) =
        fetch_each_with_missing(changed, |id: NodeId| async move { source.node(&id).await }).await?;
    nodes.items.retain(|item| !item.as_ref().is_ok_and(|(id, _)| purged.contains(id)));
    Ok(details)
}

/// Fetches the jobs that have changed. Jobs that were purged after being listed are removed from `jobs`.
async fn fetch_job_details(
    source: &dyn ClusterSource,
    jobs: &mut Listed<Option<(JobKey, u64)>>,
    fetched: &FetchedIndexes,
) -> Result<Vec<Decoded<(Job, u64)>>> {
    let indexes = |jobs: &Listed<Option<(JobKey, u64)>>| -> HashMap<JobKey, u64> {
        jobs.items.iter().flatten().flatten().cloned().collect()
    };
    let fetch = |key: JobKey| async move {
        match source.job(&key).await {
            // The token may list this job but not read it. The metadata already reports visibility as partial.
            Err(Error::Denied(..)) => Ok(Some(Ok(None))),
            other => other,
        }
    };
    let before = indexes(jobs);
    let changed = before.iter().filter(|(key, index)| fetched.jobs.get(key) != Some(index));
    let (mut details, mut missing) =
        fetch_each_with_missing(changed.map(|(key, _)| key.clone()).collect(), fetch).await?;
    if !missing.is_empty() {
        // A 404 can also come from a proxy that mangles the job ID. Only a second list proves that the job is gone.
        let after = indexes(&source.jobs().await?);
        let (unchanged, registered_again): (Vec<_>, Vec<_>) =
            missing.extract_if(|key| after.contains_key(key)).partition(|key| after.get(key) == before.get(key));
        details.extend(
            unchanged.iter().map(|key| Err(UnreadableObject::job(key, "Nomad lists it, but returns 404 for it"))),
        );
        let (found, purged_again) = fetch_each_with_missing(registered_again, fetch).await?;
        details.extend(found);
        missing.extend(purged_again);
        jobs.items.retain(|item| !matches!(item, Ok(Some((key, _))) if missing.contains(key)));
    }
    Ok(details.into_iter().filter_map(Result::transpose).collect())
}

/// Removes the allocations of purged jobs. They may have been listed just before the purge.
async fn remove_purged_allocs(
    source: &dyn ClusterSource,
    allocs: &mut Listed<ListedAlloc>,
    jobs: &Listed<Option<(JobKey, u64)>>,
) -> Result<()> {
    let listed: HashSet<_> = jobs.items.iter().flatten().flatten().map(|(key, _)| key).collect();
    let live = allocs.items.iter().flatten().filter(|listed| listed.alloc.is_live());
    let unlisted = live.map(|listed| &listed.alloc.key).filter(|key| !listed.contains(key)).unique().cloned().collect();
    let purged = fetch_each(unlisted, |key: JobKey| async move {
        Ok(source.allocs_of_if_readable(&key).await?.is_some_and(|allocs| allocs.is_empty()).then_some(key))
    });
    let purged: HashSet<_> = purged.await?.into_iter().collect();
    allocs.items.retain(|item| !item.as_ref().is_ok_and(|listed| purged.contains(&listed.alloc.key)));
    Ok(())
}

/// Fetches the versions of each service that has a live allocation of an earlier version, if the service has changed or
/// that version is not stored yet.
async fn fetch_earlier_jobs(
    source: &dyn ClusterSource,
    allocs: &Listed<ListedAlloc>,
    changed: &[Decoded<(Job, u64)>],
    stored: &Cluster,
) -> Result<Vec<Job>> {
    let changed: HashMap<_, _> = changed.iter().flatten().map(|(job, _)| (&job.key, job)).collect();
    let needs_versions = |alloc: &&Arc<Alloc>| {
        let Some(version) = alloc.job_version else { return false };
        let key = &alloc.key;
        let newest = changed.get(key).copied().or_else(|| stored.jobs.get(key).map(|job| &**job));
        newest.is_some_and(|job| job.kind == JobKind::Service && version < job.version)
            && (changed.contains_key(key) || stored.job_version(key, version).is_none())
    };
    let live = allocs.items.iter().flatten().map(|listed| &listed.alloc).filter(|alloc| alloc.is_live());
    let keys = live.filter(needs_versions).map(|alloc| alloc.key.clone()).unique().collect();
    let versions =
        fetch_each(keys, |key: JobKey| async move { source.job_versions_or_empty(&key).await.map(Some) }).await?;
    Ok(versions.concat())
}

/// Fetches the task states that are needed and have changed, job by job. The full allocation list omits task states,
/// because they would make it several times larger.
async fn fetch_task_states(
    source: &dyn ClusterSource,
    allocs: &Listed<ListedAlloc>,
    fetched: &FetchedIndexes,
) -> Result<TaskStatesByAlloc> {
    let needed = allocs.items.iter().flatten().filter(|listed| listed.needs_task_states_at.is_some());
    let changed =
        needed.filter(|listed| fetched.task_states.get(&listed.alloc.id) != listed.needs_task_states_at.as_ref());
    let jobs = changed.map(|listed| listed.alloc.key.clone()).unique().collect();
    let lists = fetch_each(jobs, |key: JobKey| async move { source.allocs_of_if_readable(&key).await }).await?;
    Ok(lists.into_iter().flatten().flatten().map(|record| (record.alloc.id, record.tasks)).collect())
}

/// Like [`fetch_each`], but also returns the keys of the objects that no longer exist.
async fn fetch_each_with_missing<K: Clone + Eq + Hash, T, F: Future<Output = Result<Option<T>>>>(
    keys: Vec<K>,
    mut fetch: impl FnMut(K) -> F,
) -> Result<(Vec<T>, HashSet<K>)> {
    let answers =
        fetch_each(keys, |key| fetch(key.clone()).map_ok(|found| Some(found.map_or(Either::Right(key), Either::Left))));
    Ok(answers.await?.into_iter().partition_map(|answer| answer))
}
