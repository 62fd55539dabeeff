//! Fetches a region's metadata and a full listing. This does not modify the store, so events can be applied meanwhile.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::sync::Arc;

use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use itertools::{Either, Itertools};
use plimsoll_cluster::model::{Alloc, Cluster, Deployment, Job, JobKind, NomadRelease, PendingEvaluation, Visibility};
use plimsoll_nomad::{
    AllocRecord, Client, Decoded, Error, Listed, MAX_CONCURRENT_REQUESTS, Namespaces, NodeRecord, Result,
    SchedulerSettings, ServerInfo, TaskStates, UnreadableObject,
};
use plimsoll_shared::ids::{AllocId, JobKey, NodeId};

use super::volume_cache::VolumeCache;

/// The region's servers, namespaces and scheduler settings, and how much of the region the token can see.
pub struct RegionMetadata {
    pub servers: ServerInfo,
    pub namespaces: Namespaces,
    pub settings: SchedulerSettings,
    pub visibility: Visibility,
}

impl RegionMetadata {
    pub async fn fetch(client: &Client) -> Result<Self> {
        Self::fetch_with_servers(client.server_info().await?, client).await
    }

    pub async fn fetch_with_servers(servers: ServerInfo, client: &Client) -> Result<Self> {
        let ((namespaces, _), settings) = tokio::try_join!(client.namespaces(None), client.scheduler_settings())?;
        let visibility = client.visibility(&namespaces, &servers.versions).await?;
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

/// An allocation in a listing. It is smaller than an [`AllocRecord`], because a cluster can have very many.
pub struct ListedAlloc {
    /// The allocation. If it is unchanged, this shares the store's `Arc`.
    pub alloc: Arc<Alloc>,
    pub eval_id: String,
    /// The allocation's `ModifyIndex`, if its task states are needed.
    pub needs_task_states_at: Option<u64>,
}

impl ListedAlloc {
    pub fn new(mut record: AllocRecord, held: &Cluster, release: NomadRelease) -> Decoded<Self> {
        let alloc = record.take_alloc(release)?;
        let alloc = held.alloc(&alloc.id).filter(|held| ***held == alloc).cloned().unwrap_or_else(|| Arc::new(alloc));
        Ok(Self {
            alloc,
            eval_id: record.eval_id,
            needs_task_states_at: record.needs_task_states.then_some(record.index),
        })
    }
}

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
    pub evaluations: Listed<(String, Option<PendingEvaluation>)>,
    pub deployments: Listed<Deployment>,
}

impl Listing {
    pub async fn fetch(client: &Client, known: &FetchedIndexes, held: &Cluster) -> Result<Self> {
        let release = held.region_info.oldest_release();
        // Fetch node and job details concurrently with the allocation list, which takes the longest.
        let detailed = async {
            let (mut nodes, mut jobs) = tokio::try_join!(client.nodes(), client.jobs())?;
            let node_details = fetch_node_details(client, &mut nodes, known).await?;
            let job_details = fetch_job_details(client, &mut jobs, known).await?;
            Ok((nodes, node_details, jobs, job_details))
        };
        let (detailed, mut allocs, evaluations, deployments, volume_cache) = tokio::try_join!(
            detailed,
            client.allocs(|record| ListedAlloc::new(record, held, release)),
            client.evaluations(),
            client.deployments(),
            known.volume_cache.refreshed(client)
        )?;
        let (nodes, node_details, jobs, job_details) = detailed;
        remove_purged_allocs(client, &mut allocs, &jobs).await?;
        let (task_states, earlier_jobs) = tokio::try_join!(
            fetch_task_states(client, &allocs, known),
            fetch_earlier_jobs(client, &allocs, &job_details, held)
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
    client: &Client,
    nodes: &mut Listed<(NodeId, u64)>,
    known: &FetchedIndexes,
) -> Result<Vec<Decoded<NodeRecord>>> {
    let moved = nodes.items.iter().flatten().filter(|(id, index)| known.nodes.get(id) != Some(index));
    let moved = moved.map(|(id, _)| id.clone()).collect();
    let (details, purged) = fetch_each_with_missing(moved, |id: NodeId| async move { client.node(&id).await }).await?;
    nodes.items.retain(|item| !item.as_ref().is_ok_and(|(id, _)| purged.contains(id)));
    Ok(details)
}

/// Fetches the jobs that have changed. Jobs that were purged after being listed are removed from `jobs`.
async fn fetch_job_details(
    client: &Client,
    jobs: &mut Listed<Option<(JobKey, u64)>>,
    known: &FetchedIndexes,
) -> Result<Vec<Decoded<(Job, u64)>>> {
    let indexes = |jobs: &Listed<Option<(JobKey, u64)>>| -> HashMap<JobKey, u64> {
        jobs.items.iter().flatten().flatten().cloned().collect()
    };
    let fetch = |key: JobKey| async move {
        match client.job(&key).await {
            // The token may list this job but not read it. The metadata already reports visibility as partial.
            Err(Error::Denied(..)) => Ok(Some(Ok(None))),
            other => other,
        }
    };
    let before = indexes(jobs);
    let moved = before.iter().filter(|(key, index)| known.jobs.get(key) != Some(index));
    let (mut details, mut absent) = fetch_each_with_missing(moved.map(|(key, _)| key.clone()).collect(), fetch).await?;
    if !absent.is_empty() {
        // A 404 can also come from a proxy that mangles the job ID. Only a second list proves that the job is gone.
        let after = indexes(&client.jobs().await?);
        let (unchanged, registered_again): (Vec<_>, Vec<_>) =
            absent.extract_if(|key| after.contains_key(key)).partition(|key| after.get(key) == before.get(key));
        details.extend(
            unchanged.iter().map(|key| Err(UnreadableObject::job(key, "Nomad lists it, but returns 404 for it"))),
        );
        let (found, purged_again) = fetch_each_with_missing(registered_again, fetch).await?;
        details.extend(found);
        absent.extend(purged_again);
        jobs.items.retain(|item| !matches!(item, Ok(Some((key, _))) if absent.contains(key)));
    }
    Ok(details.into_iter().filter_map(Result::transpose).collect())
}

/// Removes the allocations of purged jobs. They may have been listed just before the purge.
async fn remove_purged_allocs(
    client: &Client,
    allocs: &mut Listed<ListedAlloc>,
    jobs: &Listed<Option<(JobKey, u64)>>,
) -> Result<()> {
    let listed: HashSet<_> = jobs.items.iter().flatten().flatten().map(|(key, _)| key).collect();
    let live = allocs.items.iter().flatten().filter(|listed| listed.alloc.is_live());
    let unlisted = live.map(|listed| &listed.alloc.key).filter(|key| !listed.contains(key)).unique().cloned().collect();
    let purged = fetch_each(unlisted, |key: JobKey| async move {
        Ok(client.allocs_of_if_readable(&key).await?.is_some_and(|allocs| allocs.is_empty()).then_some(key))
    });
    let purged: HashSet<_> = purged.await?.into_iter().collect();
    allocs.items.retain(|item| !item.as_ref().is_ok_and(|listed| purged.contains(&listed.alloc.key)));
    Ok(())
}

/// Fetches the versions of each service that has a live allocation of an earlier version, if the service has changed or
/// that version is not stored yet.
async fn fetch_earlier_jobs(
    client: &Client,
    allocs: &Listed<ListedAlloc>,
    changed: &[Decoded<(Job, u64)>],
    held: &Cluster,
) -> Result<Vec<Job>> {
    let changed: HashMap<_, _> = changed.iter().flatten().map(|(job, _)| (&job.key, job)).collect();
    let needs_versions = |alloc: &&Arc<Alloc>| {
        let (Some(version), key) = (alloc.job_version, &alloc.key) else { return false };
        let newest = changed.get(key).copied().or_else(|| held.jobs.get(key).map(|job| &**job));
        newest.is_some_and(|job| job.kind == JobKind::Service && version < job.version)
            && (changed.contains_key(key) || held.job_version(key, version).is_none())
    };
    let live = allocs.items.iter().flatten().map(|listed| &listed.alloc).filter(|alloc| alloc.is_live());
    let keys = live.filter(needs_versions).map(|alloc| alloc.key.clone()).unique().collect();
    let versions =
        fetch_each(keys, |key: JobKey| async move { client.job_versions_or_empty(&key).await.map(Some) }).await?;
    Ok(versions.concat())
}

/// Fetches the task states that are needed and have changed, job by job. The full allocation list omits task states,
/// because they would make it several times larger.
async fn fetch_task_states(
    client: &Client,
    allocs: &Listed<ListedAlloc>,
    known: &FetchedIndexes,
) -> Result<TaskStatesByAlloc> {
    let troubled = allocs.items.iter().flatten().filter(|listed| listed.needs_task_states_at.is_some());
    let moved =
        troubled.filter(|listed| known.task_states.get(&listed.alloc.id) != listed.needs_task_states_at.as_ref());
    let jobs = moved.map(|listed| listed.alloc.key.clone()).unique().collect();
    let lists = fetch_each(jobs, |key: JobKey| async move { client.allocs_of_if_readable(&key).await }).await?;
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

/// Fetches an object for each key, with limited concurrency. Objects that no longer exist are skipped.
pub async fn fetch_each<K, T, F: Future<Output = Result<Option<T>>>>(
    keys: Vec<K>,
    fetch: impl FnMut(K) -> F,
) -> Result<Vec<T>> {
    let found: Vec<_> = stream::iter(keys).map(fetch).buffer_unordered(MAX_CONCURRENT_REQUESTS).try_collect().await?;
    Ok(found.into_iter().flatten().collect())
}
