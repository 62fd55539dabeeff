//! The lists and details that a picture is made of.

use std::collections::BTreeSet;

use plimsoll_shared::link::encode;
use plimsoll_shared::model::{Deployment, Evaluation, Job, Node, Scheduler};
use plimsoll_shared::names::{JobKey, NodeId};
use serde_json::value::RawValue;

use super::client::{Call, OrAbsent, SLOW};
use super::wire::{
    self, JobStub, NodeStub, Wire, WireAlloc, WireDeployment, WireEvaluation, WireJob, WireNode, WireScheduler, wire,
};
use super::{AllocRecord, Client, Error, Result, Unreadable, json};

/// How many requests one piece of work has under way at a time.
pub const CONCURRENCY: usize = 16;

pub(super) const NODE_READ: &str = "node read";
pub(super) const LIST_JOBS: &str = "list-jobs";
pub(super) const READ_JOB: &str = "read-job";

/// One object, which fails by itself.
pub type Reading<T> = Result<T, Unreadable>;

pub struct Listed<T> {
    pub items: Vec<Reading<T>>,
    /// Events up to this index are in the list already.
    pub index: u64,
}

pub struct Servers {
    pub region: String,
    pub versions: BTreeSet<String>,
}

wire! {
    struct Members {
        server_region: String,
        members: Option<Vec<Member>>,
    }
    struct Member {
        status: String,
        tags: Option<std::collections::BTreeMap<String, String>>,
    }
    pub(super) struct Named {
        pub name: String,
    }
}

impl Client {
    pub async fn servers(&self) -> Result<Servers> {
        let reply = self.get("agent/members", NODE_READ).read::<Members>().await;
        let Members { server_region: region, members } = match reply {
            Ok(members) if !members.server_region.is_empty() => members,
            Ok(_) | Err(Error::NotFound | Error::Unreadable(_)) => {
                return Err(Error::NotNomad(self.address().to_owned()));
            }
            Err(error) => return Err(error),
        };
        // The agent answers this one itself, whichever region was asked for.
        let region = self.region().map_or(region, str::to_owned);
        let present = members.into_iter().flatten().filter(|member| member.status != "left");
        let tags = present.filter_map(|member| member.tags).filter(|tags| tags.get("region") == Some(&region));
        Ok(Servers { versions: tags.filter_map(|mut tags| tags.remove("build")).collect(), region })
    }

    pub async fn regions(&self) -> Result<Vec<String>> {
        self.get("regions", NODE_READ).read().await
    }

    /// Those in which the token has any right.
    pub async fn namespaces(&self) -> Result<BTreeSet<String>> {
        let listed = self.get("namespaces", READ_JOB).read::<Option<Vec<Named>>>().await?;
        Ok(listed.into_iter().flatten().map(|namespace| namespace.name).collect())
    }

    /// `None` where the token may not read it.
    pub async fn scheduler(&self) -> Result<Option<Scheduler>> {
        match self.get("operator/scheduler/configuration", "operator read").read::<WireScheduler>().await {
            Err(Error::Denied(_)) => Ok(None),
            other => Ok(Some(other?.into())),
        }
    }

    /// Each with its `ModifyIndex`.
    pub async fn nodes(&self) -> Result<Listed<(NodeId, u64)>> {
        list::<NodeStub>(self.get("nodes", NODE_READ)).await
    }

    pub async fn node(&self, id: &NodeId) -> Result<Option<Reading<(Node, u64)>>> {
        one::<WireNode>(self.get(&format!("node/{}", encode(id.as_str())), NODE_READ)).await
    }

    /// Each with its `JobModifyIndex`; `None` for a job that is not mirrored.
    pub async fn jobs(&self) -> Result<Listed<Option<(JobKey, u64)>>> {
        list::<JobStub>(self.get("jobs", LIST_JOBS).with("namespace", "*")).await
    }

    pub async fn job(&self, key: &JobKey) -> Result<Option<Reading<(Job, u64)>>> {
        let reading = one::<WireJob>(self.of_job(key, "")).await?;
        Ok(reading.and_then(|reading| reading.map(|(_, job)| job).transpose()))
    }

    pub async fn allocs(&self) -> Result<Listed<AllocRecord>> {
        let call = self.get("allocations", READ_JOB).with("namespace", "*");
        list::<WireAlloc>(call.with("resources", "true").with("task_states", "false")).await
    }

    /// With their job versions, and without their sizes.
    pub async fn allocs_of(&self, key: &JobKey) -> Result<Vec<Reading<AllocRecord>>> {
        Ok(entries::<WireAlloc>(self.of_job(key, "/allocations")).await?.items)
    }

    pub async fn evaluations(&self) -> Result<Listed<(String, Option<Evaluation>)>> {
        let call = self.get("evaluations", READ_JOB).with("namespace", "*");
        list::<WireEvaluation>(call.with("filter", r#"Status == "blocked" or Status == "pending""#)).await
    }

    pub async fn is_blocked(&self, key: &JobKey) -> Result<bool> {
        let listed = entries::<WireEvaluation>(self.of_job(key, "/evaluations")).await?;
        Ok(listed.items.into_iter().flatten().any(|(_, open)| open.is_some_and(|evaluation| evaluation.blocked)))
    }

    pub async fn deployments(&self) -> Result<Listed<Deployment>> {
        list::<WireDeployment>(self.get("deployments", READ_JOB).with("namespace", "*")).await
    }

    fn of_job(&self, key: &JobKey, rest: &str) -> Call<'_> {
        self.get(&format!("job/{}{rest}", encode(&key.job)), READ_JOB).with("namespace", &key.namespace)
    }
}

async fn one<W: Wire>(call: Call<'_>) -> Result<Option<Reading<W::Model>>> {
    Ok(call.send().await.or_absent()?.map(|reply| wire::read::<W>(&json::mend(reply.body))))
}

/// A list of the whole region.
async fn list<W: Wire>(call: Call<'_>) -> Result<Listed<W::Model>> {
    entries::<W>(call.within(SLOW)).await
}

async fn entries<W: Wire>(call: Call<'_>) -> Result<Listed<W::Model>> {
    let reply = call.send().await?;
    let text = json::mend(reply.body);
    let entries: Option<Vec<&RawValue>> = json::decode(&text).map_err(Error::Unreadable)?;
    let items = entries.into_iter().flatten().map(|entry| wire::read::<W>(entry.get()));
    Ok(Listed { items: items.collect(), index: reply.index })
}
