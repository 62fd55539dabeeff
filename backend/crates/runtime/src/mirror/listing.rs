//! Fetches a region's metadata and a full listing. This does not modify the store, so events can be applied meanwhile.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::sync::Arc;

use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use itertools::{Either, Itertools};
use plimsoll_cluster::model::{Alloc, Cluster, Deployment, Evaluation, Job, JobKind, Release, Sight};
use plimsoll_nomad::{
    AllocRecord, CONCURRENCY, Client, Error, Listed, Namespaces, NodeRecord, Placing, Reading, Result, Servers,
    TaskStates, Unreadable,
};
use plimsoll_shared::ids::{AllocId, JobKey, NodeId};

use super::register::Register;

/// The region's servers, namespaces and scheduler settings, and how much of the region the token can see.
pub struct Survey {
    pub servers: Servers,
    pub namespaces: Namespaces,
    pub placing: Placing,
    pub sight: Sight,
}

impl Survey {
    pub async fn take(client: &Client) -> Result<Self> {
        Self::of(client.servers().await?, client).await
    }

    pub async fn of(servers: Servers, client: &Client) -> Result<Self> {
        let ((namespaces, _), placing) = tokio::try_join!(client.namespaces(None), client.placing())?;
        let sight = client.sight(&namespaces, &servers.versions).await?;
        Ok(Self { servers, namespaces, placing, sight })
    }
}

/// The index at which each object was last fetched. A list fetches only the objects whose index has changed.
#[derive(Clone, Default)]
pub struct Known {
    pub nodes: HashMap<NodeId, u64>,
    pub jobs: HashMap<JobKey, u64>,
    pub troubles: HashMap<AllocId, u64>,
    pub register: Register,
}

pub type Troubles = HashMap<AllocId, TaskStates>;

/// An allocation in a listing. It is smaller than an [`AllocRecord`], because a cluster can have very many.
pub struct ListedAlloc {
    /// The allocation. If it is unchanged, this shares the store's `Arc`.
    pub alloc: Arc<Alloc>,
    pub eval: String,
    /// The allocation's `ModifyIndex`, if its task states are needed.
    pub troubled: Option<u64>,
}

impl ListedAlloc {
    pub fn of(mut record: AllocRecord, held: &Cluster, release: Release) -> Reading<Self> {
        let alloc = record.take_sized(release)?;
        let alloc = held.alloc(&alloc.id).filter(|held| ***held == alloc).cloned().unwrap_or_else(|| Arc::new(alloc));
        Ok(Self { alloc, eval: record.eval, troubled: record.troubled.then_some(record.index) })
    }
}

/// The result of listing every mirrored table, with the details of the objects that have changed.
pub struct Listing {
    pub nodes: Listed<(NodeId, u64)>,
    pub node_details: Vec<Reading<NodeRecord>>,
    pub jobs: Listed<Option<(JobKey, u64)>>,
    pub job_details: Vec<Reading<(Job, u64)>>,
    pub earlier_jobs: Vec<Job>,
    pub allocs: Listed<ListedAlloc>,
    pub troubles: Troubles,
    pub register: Register,
    pub evaluations: Listed<(String, Option<Evaluation>)>,
    pub deployments: Listed<Deployment>,
}

impl Listing {
    pub async fn fetch(client: &Client, known: &Known, held: &Cluster) -> Result<Self> {
        let release = held.facts.release();
        // Fetch node and job details concurrently with the allocation list, which takes the longest.
        let detailed = async {
            let (mut nodes, mut jobs) = tokio::try_join!(client.nodes(), client.jobs())?;
            let node_details = node_details(client, &mut nodes, known).await?;
            let job_details = job_details(client, &mut jobs, known).await?;
            Ok((nodes, node_details, jobs, job_details))
        };
        let (detailed, mut allocs, evaluations, deployments, register) = tokio::try_join!(
            detailed,
            client.allocs(|record| ListedAlloc::of(record, held, release)),
            client.evaluations(),
            client.deployments(),
            known.register.refreshed(client)
        )?;
        let (nodes, node_details, jobs, job_details) = detailed;
        remove_purged_allocs(client, &mut allocs, &jobs).await?;
        let (troubles, earlier_jobs) =
            tokio::try_join!(troubles(client, &allocs, known), earlier_jobs(client, &allocs, &job_details, held))?;
        Ok(Self {
            nodes,
            node_details,
            jobs,
            job_details,
            earlier_jobs,
            allocs,
            troubles,
            register,
            evaluations,
            deployments,
        })
    }
}

/// Fetches the nodes that have changed. Nodes that were purged after being listed are removed from `nodes`.
async fn node_details(
    client: &Client,
    nodes: &mut Listed<(NodeId, u64)>,
    known: &Known,
) -> Result<Vec<Reading<NodeRecord>>> {
    let moved = nodes.items.iter().flatten().filter(|(id, index)| known.nodes.get(id) != Some(index));
    let moved = moved.map(|(id, _)| id.clone()).collect();
    let (details, purged) = found_and_absent(moved, |id: NodeId| async move { client.node(&id).await }).await?;
    nodes.items.retain(|item| !item.as_ref().is_ok_and(|(id, _)| purged.contains(id)));
    Ok(details)
}

/// Fetches the jobs that have changed. Jobs that were purged after being listed are removed from `jobs`.
async fn job_details(
    client: &Client,
    jobs: &mut Listed<Option<(JobKey, u64)>>,
    known: &Known,
) -> Result<Vec<Reading<(Job, u64)>>> {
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
    let (mut details, mut absent) = found_and_absent(moved.map(|(key, _)| key.clone()).collect(), fetch).await?;
    if !absent.is_empty() {
        // A 404 can also come from a proxy that mangles the job ID. Only a second list proves that the job is gone.
        let after = indexes(&client.jobs().await?);
        let (unchanged, registered_again): (Vec<_>, Vec<_>) =
            absent.extract_if(|key| after.contains_key(key)).partition(|key| after.get(key) == before.get(key));
        details.extend(unchanged.iter().map(|key| Err(Unreadable::job(key, "Nomad lists it, but returns 404 for it"))));
        let (found, purged_again) = found_and_absent(registered_again, fetch).await?;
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
    let purged = each(unlisted, |key: JobKey| async move {
        Ok(client.troubles_of(&key).await?.is_some_and(|allocs| allocs.is_empty()).then_some(key))
    });
    let purged: HashSet<_> = purged.await?.into_iter().collect();
    allocs.items.retain(|item| !item.as_ref().is_ok_and(|listed| purged.contains(&listed.alloc.key)));
    Ok(())
}

/// Fetches the versions of each service that has a live allocation of an earlier version, if the service has changed or
/// that version is not stored yet.
async fn earlier_jobs(
    client: &Client,
    allocs: &Listed<ListedAlloc>,
    changed: &[Reading<(Job, u64)>],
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
    let versions = each(keys, |key: JobKey| async move { client.versions_of(&key).await.map(Some) }).await?;
    Ok(versions.concat())
}

/// Fetches the task states that are needed and have changed, job by job. The full allocation list omits task states,
/// because they would make it several times larger.
async fn troubles(client: &Client, allocs: &Listed<ListedAlloc>, known: &Known) -> Result<Troubles> {
    let troubled = allocs.items.iter().flatten().filter(|listed| listed.troubled.is_some());
    let moved = troubled.filter(|listed| known.troubles.get(&listed.alloc.id) != listed.troubled.as_ref());
    let jobs = moved.map(|listed| listed.alloc.key.clone()).unique().collect();
    let lists = each(jobs, |key: JobKey| async move { client.troubles_of(&key).await }).await?;
    Ok(lists.into_iter().flatten().flatten().map(|record| (record.alloc.id, record.tasks)).collect())
}

/// Like [`fetch_each`], but also returns the keys of the objects that no longer exist.
async fn found_and_absent<K: Clone + Eq + Hash, T, F: Future<Output = Result<Option<T>>>>(
    keys: Vec<K>,
    mut fetch: impl FnMut(K) -> F,
) -> Result<(Vec<T>, HashSet<K>)> {
    let answers =
        each(keys, |key| fetch(key.clone()).map_ok(|found| Some(found.map_or(Either::Right(key), Either::Left))));
    Ok(answers.await?.into_iter().partition_map(|answer| answer))
}

/// Fetches an object for each key, with limited concurrency. Objects that no longer exist are skipped.
pub async fn each<K, T, F: Future<Output = Result<Option<T>>>>(
    keys: Vec<K>,
    fetch: impl FnMut(K) -> F,
) -> Result<Vec<T>> {
    let found: Vec<_> = stream::iter(keys).map(fetch).buffer_unordered(CONCURRENCY).try_collect().await?;
    Ok(found.into_iter().flatten().collect())
}
