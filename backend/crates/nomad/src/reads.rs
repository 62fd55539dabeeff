//! Reads the lists and objects that make up the cluster state: nodes, jobs, allocations, evaluations and deployments.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use plimsoll_cluster::model::{Deployment, Job, PendingEvaluation};
use plimsoll_shared::ids::{AllocId, JobKey, NodeId};
use plimsoll_shared::text::url_encode;
use tokio::time::sleep;

use crate::client::{LIST_TIMEOUT, OrNotFound, OrRefused, Request};
use crate::wire::{
    self, EvaluationState, JobPayload, JobStub, JobVersions, NodeStub, Wire, WireAlloc, WireDeployment, WireEvaluation,
    WireJob, WireNode, wire,
};
use crate::{AllocRecord, Client, Decoded, Error, NodeRecord, Result, UnreadableObject};

/// How many requests one operation, such as listing the cluster, may have in flight.
pub const MAX_CONCURRENT_REQUESTS: usize = 16;

pub(crate) const NODE_READ: &str = "node read";
pub(crate) const LIST_JOBS: &str = "list-jobs";
pub(crate) const READ_JOB: &str = "read-job";

const NAMESPACE_QUERY_TIMEOUT: Duration = Duration::from_secs(4);
/// A list filtered by this ID prefix is empty and cheap for Nomad, but still reports the index of its table.
const UNUSED_ID_PREFIX: &str = "ffffffffffffffff";
const ID_NOT_URL_SAFE: &str = "its ID cannot be put in a URL";

pub struct Listed<T> {
    pub items: Vec<Decoded<T>>,
    /// The Raft index of the list. The list already includes all events up to this index.
    pub index: u64,
}

/// The Raft indexes of the latest writes. `newest` covers all mirrored tables. Nodes and allocations also have their
/// own index, because Nomad removes entries from these two tables without sending an event.
#[derive(Clone, Copy, Debug, Default)]
pub struct WriteIndexes {
    pub newest: u64,
    pub nodes: u64,
    pub allocs: u64,
}

/// Maps the name of each namespace to the name of its quota, which is empty if it has none.
pub type Namespaces = BTreeMap<String, String>;

#[derive(Clone, Default)]
pub struct ServerInfo {
    pub region: String,
    pub versions: BTreeSet<String>,
    pub ids: BTreeSet<String>,
    /// All federated regions. Unlike Nomad's own region list, this includes regions whose servers have failed.
    pub regions: BTreeSet<String>,
}

wire! {
    struct Members {
        server_region: String,
        members: Option<Vec<Member>>,
    }
    struct Member {
        status: String,
        tags: Option<BTreeMap<String, String>>,
    }
    struct Namespace {
        name: String,
        quota: Option<String>,
    }
}

impl Client {
    pub async fn server_info(&self) -> Result<ServerInfo> {
        let reply = self.get("agent/members", NODE_READ).read::<Members>().await;
        let Members { server_region: region, members } = match reply {
            Ok(members) if !members.server_region.is_empty() => members,
            Ok(_) | Err(Error::NotFound | Error::Unreadable(_)) => {
                return Err(Error::NotNomad(self.address().to_owned()));
            }
            Err(error) => return Err(error),
        };
        // The agent answers this request itself, so it reports its own region even if we asked for another.
        let region = self.resolve_region(region);
        let present = members.into_iter().flatten().filter(|member| member.status != "left");
        let tags: Vec<_> = present.filter_map(|member| member.tags).collect();
        let regions = tags.iter().filter_map(|tags| tags.get("region").cloned()).collect();
        let in_region = tags.iter().filter(|tags| tags.get("region") == Some(&region));
        let values_of = |tag: &str| in_region.clone().filter_map(|tags| tags.get(tag).cloned()).collect();
        Ok(ServerInfo { versions: values_of("build"), ids: values_of("id"), region, regions })
    }

    /// Returns the namespaces in which the token has any permission, and the index of that list. With `after`, this is
    /// a blocking query that waits a few seconds for a higher index.
    pub async fn namespaces(&self, after: Option<u64>) -> Result<(Namespaces, u64)> {
        let request = self.get("namespaces", READ_JOB).wait_for_index(after, NAMESPACE_QUERY_TIMEOUT);
        let (listed, index) = match request.read_indexed::<Option<Vec<Namespace>>>().await {
            // Before Nomad 1.0, namespaces required Enterprise. Such a cluster has only the default namespace.
            Err(Error::Status { status: 501, .. }) => {
                sleep(after.map_or(Duration::ZERO, |_| NAMESPACE_QUERY_TIMEOUT)).await;
                (Some(vec![Namespace { name: JobKey::DEFAULT_NAMESPACE.to_owned(), quota: None }]), 0)
            }
            other => other?,
        };
        let namespaces =
            listed.into_iter().flatten().map(|Namespace { name, quota }| (name, quota.unwrap_or_default()));
        Ok((namespaces.collect(), index))
    }

    /// Returns the indexes of the latest writes. They are zero behind a proxy that drops the `X-Nomad-Index` header.
    pub async fn write_indexes(&self) -> Result<WriteIndexes> {
        let index = async |table, permission| {
            let request =
                self.get(table, permission).with_param("namespace", "*").with_param("prefix", UNUSED_ID_PREFIX);
            request.send().await.map(|reply| reply.index)
        };
        let (nodes, jobs, allocs, evaluations, deployments) = tokio::try_join!(
            index("nodes", NODE_READ),
            index("jobs", LIST_JOBS),
            index("allocations", READ_JOB),
            index("evaluations", READ_JOB),
            index("deployments", READ_JOB)
        )?;
        Ok(WriteIndexes { newest: nodes.max(jobs).max(allocs).max(evaluations).max(deployments), nodes, allocs })
    }

    /// Lists the ID and `ModifyIndex` of each node.
    pub async fn nodes(&self) -> Result<Listed<(NodeId, u64)>> {
        read_large_list::<NodeStub>(self.get("nodes", NODE_READ)).await
    }

    pub async fn node(&self, id: &NodeId) -> Result<Option<Decoded<NodeRecord>>> {
        read_object::<WireNode>(self.get(&format!("node/{}", url_encode(id.as_str())), NODE_READ)).await
    }

    /// Lists the key and `JobModifyIndex` of each job. The entry is `None` for a job that is not mirrored.
    pub async fn jobs(&self) -> Result<Listed<Option<(JobKey, u64)>>> {
        read_large_list::<JobStub>(self.get("jobs", LIST_JOBS).with_param("namespace", "*")).await
    }

    /// Reads a job and its `JobModifyIndex`. The outer `None` means that the job does not exist, and the inner `None`
    /// that it is not mirrored.
    pub async fn job(&self, key: &JobKey) -> Result<Option<Decoded<Option<(Job, u64)>>>> {
        // Nomad decodes the path before routing, so the job ID `team/summary` would match the summary route.
        // Any ID is safe when a route name follows it, so such a job is read from `/versions`.
        let first = |versions: Vec<_>| versions.into_iter().next();
        let found = if key.job.contains('/') {
            self.job_versions(key).await.map(|found| found.and_then(|versions| versions.map(first).transpose()))
        } else {
            let found = read_object::<WireJob>(self.job_request(key, "")).await;
            found.map(|found| found.map(|job| Ok(job?.into_job(&self.shared_paths))))
        };
        let reason = match found {
            Ok(None) => return Ok(None),
            Ok(Some(Ok((found_key, job)))) if found_key == *key => return Ok(Some(Ok(job))),
            Ok(Some(Err(unreadable))) => unreadable.reason,
            Ok(Some(Ok(_))) | Err(Error::NotNomad(_) | Error::Status { status: 400..429, .. }) => {
                ID_NOT_URL_SAFE.to_owned()
            }
            Err(error) => return Err(error),
        };
        Ok(Some(Err(UnreadableObject::job(key, &reason))))
    }

    /// Returns every version of the job that Nomad keeps. The list is empty if the job is gone or cannot be read.
    pub async fn job_versions_or_empty(&self, key: &JobKey) -> Result<Vec<Job>> {
        let versions =
            self.job_versions(key).await.none_if_refused()?.flatten().and_then(Result::ok).unwrap_or_default();
        Ok(versions.into_iter().filter_map(|(_, job)| Some(job?.0)).collect())
    }

    async fn job_versions(&self, key: &JobKey) -> Result<Option<Decoded<Vec<JobPayload>>>> {
        let found = read_object::<JobVersions>(self.job_request(key, "/versions")).await?;
        Ok(found.map(|versions| Ok(versions?.into_iter().map(|job| job.into_job(&self.shared_paths)).collect())))
    }

    /// Reads the job's latest deployment, if it has one.
    pub async fn deployment_of(&self, key: &JobKey) -> Result<Option<Deployment>> {
        let deployment =
            self.job_request(key, "/deployment").read::<Option<WireDeployment>>().await.none_if_not_found()?;
        deployment.flatten().map(Wire::into_model).transpose().map_err(Error::Unreadable)
    }

    /// Lists all allocations. `keep` converts each one as it arrives, so that the full records are not all in memory.
    pub async fn allocs<T: Send>(&self, keep: impl Fn(AllocRecord) -> Decoded<T> + Sync) -> Result<Listed<T>> {
        let request = self.get("allocations", READ_JOB).with_param("namespace", "*").with_timeout(LIST_TIMEOUT);
        let request = request.with_param("resources", "true").with_param("task_states", "false");
        let mut items = Vec::new();
        let index = request.for_each_entry(|entry| items.push(wire::read::<WireAlloc>(entry).and_then(&keep))).await?;
        Ok(Listed { items, index })
    }

    /// Lists a job's allocations. The records have job versions and task states, but no resources.
    pub async fn allocs_of(&self, key: &JobKey) -> Result<Vec<Decoded<AllocRecord>>> {
        Ok(read_list::<WireAlloc>(self.job_request(key, "/allocations")).await?.items)
    }

    /// Lists one allocation, with its job version but without resources. The list is empty if the allocation is gone.
    pub async fn alloc_stub(&self, key: &JobKey, id: &AllocId) -> Result<Vec<Decoded<AllocRecord>>> {
        let request =
            self.get("allocations", READ_JOB).with_param("namespace", &key.namespace).with_param("prefix", id.as_str());
        Ok(read_list::<WireAlloc>(request.with_param("task_states", "false")).await?.items)
    }

    /// Like [`Self::allocs_of`], but returns `None` if Nomad refuses. The mirror then tries again with its next list.
    pub async fn allocs_of_if_readable(&self, key: &JobKey) -> Result<Option<Vec<Decoded<AllocRecord>>>> {
        self.allocs_of(key).await.none_if_refused()
    }

    /// Lists the blocked and pending evaluations by ID.
    pub async fn evaluations(&self) -> Result<Listed<(String, EvaluationState)>> {
        let request = self.get("evaluations", READ_JOB).with_param("namespace", "*");
        read_large_list::<WireEvaluation>(request.with_param("filter", r#"Status == "blocked" or Status == "pending""#))
            .await
    }

    pub async fn has_blocked_evaluation(&self, key: &JobKey) -> Result<bool> {
        let listed = read_list::<WireEvaluation>(self.job_request(key, "/evaluations")).await?;
        let is_blocked = |state| matches!(state, EvaluationState::Pending(PendingEvaluation { blocked: true, .. }));
        Ok(listed.items.into_iter().flatten().any(|(_, state)| is_blocked(state)))
    }

    pub async fn deployments(&self) -> Result<Listed<Deployment>> {
        read_large_list::<WireDeployment>(self.get("deployments", READ_JOB).with_param("namespace", "*")).await
    }

    pub(crate) fn job_request(&self, key: &JobKey, rest: &str) -> Request<'_> {
        self.get(&format!("job/{}{rest}", url_encode(&key.job)), READ_JOB).with_param("namespace", &key.namespace)
    }
}

pub(crate) async fn read_object<W: Wire>(request: Request<'_>) -> Result<Option<Decoded<W::Model>>> {
    Ok(request.send().await.none_if_not_found()?.map(|reply| wire::read::<W>(reply.body)))
}

/// Reads a list that covers the entire region, and therefore needs the long timeout.
async fn read_large_list<W: Wire>(request: Request<'_>) -> Result<Listed<W::Model>> {
    read_list::<W>(request.with_timeout(LIST_TIMEOUT)).await
}

pub(crate) async fn read_list<W: Wire>(request: Request<'_>) -> Result<Listed<W::Model>> {
    let mut items = Vec::new();
    let index = request.for_each_entry(|entry| items.push(wire::read::<W>(entry))).await?;
    Ok(Listed { items, index })
}
