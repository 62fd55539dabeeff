//! Reads a region. Nothing here touches the replica, so events can be applied while it goes on.

use std::collections::HashMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use plimsoll_shared::model::{Alloc, Cluster, Deployment, Evaluation, Job, Release, Sight};
use plimsoll_shared::names::{AllocId, JobKey, NodeId};

use super::register::Register;
use crate::nomad::{
    AllocRecord, CONCURRENCY, Client, Error, Listed, Namespaces, NodeRecord, Placing, Reading, Result, Servers,
    TaskStates, Unreadable,
};

/// What holds for the region as a whole, and how much of it the token sees.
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

/// The index at which each detail was read, so that a list need fetch only those that have moved.
#[derive(Clone, Default)]
pub struct Known {
    pub nodes: HashMap<NodeId, u64>,
    pub jobs: HashMap<JobKey, u64>,
    pub troubles: HashMap<AllocId, u64>,
    pub register: Register,
}

pub type Troubles = HashMap<AllocId, TaskStates>;

/// A cluster has so many that a list keeps little of each.
pub struct ListedAlloc {
    /// The very one that is held, if it is the same.
    pub alloc: Arc<Alloc>,
    pub eval: String,
    /// Its index, if its status does not tell all.
    pub troubled: Option<u64>,
}

impl ListedAlloc {
    pub fn of(mut record: AllocRecord, held: &Cluster, release: Release) -> Reading<Self> {
        let alloc = record.take_sized(release)?;
        let alloc = held.alloc(&alloc.id).filter(|held| ***held == alloc).cloned().unwrap_or_else(|| Arc::new(alloc));
        Ok(Self { alloc, eval: record.eval, troubled: record.troubled.then_some(record.index) })
    }
}

/// Every table.
pub struct Listing {
    pub nodes: Listed<(NodeId, u64)>,
    pub node_details: Vec<Reading<NodeRecord>>,
    pub jobs: Listed<Option<(JobKey, u64)>>,
    pub job_details: Vec<Reading<(Job, u64)>>,
    pub allocs: Listed<ListedAlloc>,
    pub troubles: Troubles,
    pub register: Register,
    pub evaluations: Listed<(String, Option<Evaluation>)>,
    pub deployments: Listed<Deployment>,
}

impl Listing {
    pub async fn fetch(client: &Client, known: &Known, held: &Cluster) -> Result<Self> {
        let release = held.facts.release();
        // The details come in while Nomad is still writing the allocations, which take longest.
        let detailed = async {
            let (nodes, jobs) = tokio::try_join!(client.nodes(), client.jobs())?;
            let moved = nodes.items.iter().flatten().filter(|(id, index)| known.nodes.get(id) != Some(index));
            let moved = moved.map(|(id, _)| id.clone()).collect();
            let node_details = each(moved, |id: NodeId| async move { client.node(&id).await }).await?;
            let moved = jobs.items.iter().flatten().flatten().filter(|(key, index)| known.jobs.get(key) != Some(index));
            let moved = moved.map(|(key, _)| key.clone()).collect();
            Ok((nodes, node_details, jobs, each(moved, |key: JobKey| listed_job(client, key)).await?))
        };
        let ((nodes, node_details, jobs, job_details), allocs, evaluations, deployments, register) = tokio::try_join!(
            detailed,
            client.allocs(|record| ListedAlloc::of(record, held, release)),
            client.evaluations(),
            client.deployments(),
            known.register.refreshed(client)
        )?;
        let troubles = troubles(client, &allocs, known).await?;
        Ok(Self { nodes, node_details, jobs, job_details, allocs, troubles, register, evaluations, deployments })
    }
}

/// The list of all allocations would be several times larger with their task events, so it has none.
async fn troubles(client: &Client, allocs: &Listed<ListedAlloc>, known: &Known) -> Result<Troubles> {
    let troubled = allocs.items.iter().flatten().filter(|listed| listed.troubled.is_some());
    let moved = troubled.filter(|listed| known.troubles.get(&listed.alloc.id) != listed.troubled.as_ref());
    let jobs = moved.map(|listed| listed.alloc.key.clone()).unique().collect();
    let lists = each(jobs, |key: JobKey| async move { client.troubles_of(&key).await }).await?;
    Ok(lists.into_iter().flatten().flatten().map(|record| (record.alloc.id, record.tasks)).collect())
}

async fn listed_job(client: &Client, key: JobKey) -> Result<Option<Reading<(Job, u64)>>> {
    match client.job(&key).await {
        // The survey has found the sight to be partial, and says so.
        Err(Error::Denied(..)) => Ok(None),
        // If it was purged a moment ago, its event brings on the next list.
        Ok(None) => Ok(Some(Err(Unreadable::job(&key, "it is listed, but Nomad does not give it")))),
        other => Ok(other?.and_then(Result::transpose)),
    }
}

/// Fetches a few at a time, and leaves out what has gone meanwhile.
pub async fn each<K, T, F: Future<Output = Result<Option<T>>>>(
    keys: Vec<K>,
    fetch: impl FnMut(K) -> F,
) -> Result<Vec<T>> {
    let found: Vec<_> = stream::iter(keys).map(fetch).buffer_unordered(CONCURRENCY).try_collect().await?;
    Ok(found.into_iter().flatten().collect())
}
