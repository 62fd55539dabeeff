//! A real Nomad, as a run's driver sees it. The only writes to a cluster are in this file, in
//! `scheduler` and, for the journal, in `variables`.

use std::sync::Arc;

use async_trait::async_trait;
use plimsoll_shared::health::{AllocHealth, GroupKey};
use plimsoll_shared::link::encode;
use plimsoll_shared::model::{Alloc, Cluster, Facts, Job, Node, Release, Scheduler};
use plimsoll_shared::names::{AllocId, JobKey, NodeId};
use plimsoll_shared::preflight::{Holder, Token};
use plimsoll_shared::side_effects::has_stalled_update;
use plimsoll_shared::view::{Gap, SchedulerChange};
use serde_json::json;
use tokio::sync::Mutex;

use super::reads::READ_JOB;
use super::scheduler::OPERATOR_READ;
use super::wire::wire;
use super::{Client, Error, Result, Secret, Servers, Variables};
use crate::mirror::{Listing, Replica, Survey};
use crate::rebalance::{Control, Store};
use crate::tasks::blocking;

const MOST_LISTINGS: usize = 4;

const NODE_WRITE: &str = "node write";
const EVALUATE: &str = "evaluate-job (before Nomad 1.11.2, submit-job)";

pub struct NomadControl {
    /// For reads, which must go on when an operator's token does not.
    client: Client,
    /// For writes.
    actor: Client,
    variables: Variables,
    /// Apart from the mirror, which may lag. It saves fetching unchanged details for each move.
    replica: Arc<Mutex<Replica>>,
}

wire! {
    struct Written {
        index: u64,
        #[serde(rename = "EvalID")]
        eval_id: String,
    }
    struct Progress {
        status: String,
    }
}

impl NomadControl {
    pub fn new(client: Client, state_namespace: &str) -> Self {
        let variables = Variables::new(client.clone(), state_namespace);
        Self { variables, actor: client.clone(), client, replica: Arc::default() }
    }

    /// The same, with an operator's own token for the writes and the journal.
    pub fn on_behalf_of(&self, token: &Secret) -> Self {
        let actor = self.client.on_behalf_of(token);
        let variables = Variables::new(actor.clone(), self.variables.namespace());
        Self { client: self.client.clone(), actor, variables, replica: self.replica.clone() }
    }

    pub fn client(&self) -> &Client {
        &self.client
    }
}

#[async_trait]
impl Control for NomadControl {
    fn store(&self) -> &dyn Store {
        &self.variables
    }

    async fn token(&self) -> Result<Token> {
        self.actor.token().await
    }

    async fn settings(&self) -> Result<(Facts, Scheduler)> {
        let (Servers { region, versions, .. }, scheduler) =
            tokio::try_join!(self.client.servers(), self.client.scheduler())?;
        Ok((
            Facts { region, servers: versions, ..Facts::default() },
            scheduler.ok_or(Error::Denied(OPERATOR_READ, Holder::Process))?,
        ))
    }

    async fn configure(&self, change: &SchedulerChange) -> Result<bool> {
        self.actor.configure(change).await
    }

    async fn picture(&self) -> Result<Cluster> {
        let mut replica = self.replica.lock().await;
        replica.adopt(Survey::take(&self.client).await?);
        // Nomad's lists are not of one moment. A job that is updated among them looks as if its update had stalled.
        for _ in 0..MOST_LISTINGS {
            let listing = Listing::fetch(&self.client, replica.known(), replica.cluster()).await?;
            let changed: Vec<_> = listing.job_details.iter().flatten().map(|(job, _)| job.key.clone()).collect();
            blocking(|| replica.absorb(listing));
            let cluster = replica.cluster();
            if !changed.iter().filter_map(|key| cluster.jobs.get(key)).any(|job| has_stalled_update(cluster, job)) {
                break;
            }
        }
        Ok(replica.cluster().clone())
    }

    async fn node(&self, id: &NodeId) -> Result<Option<Node>> {
        let reading =
            self.client.node(id).await?.transpose().map_err(|unreadable| Error::Unreadable(unreadable.why))?;
        Ok(reading.map(|record| record.node))
    }

    async fn allocs(&self, job: &JobKey) -> Result<Vec<Alloc>> {
        let records = self.client.allocs_of(job).await?.into_iter();
        records.map(|read| read.map(|record| record.alloc).map_err(|it| Error::Unreadable(it.why))).collect()
    }

    async fn job(&self, key: &JobKey) -> Result<Option<Job>> {
        let reading =
            self.client.job(key).await?.transpose().map_err(|unreadable| Error::Unreadable(unreadable.why))?;
        Ok(reading.flatten().map(|(job, _)| job))
    }

    async fn health(&self, cluster: &Cluster, group: &GroupKey) -> Result<Vec<AllocHealth>> {
        self.client.health(cluster, group).await
    }

    fn reads_consul(&self) -> bool {
        self.client.consul.is_some()
    }

    async fn is_blocked(&self, job: &JobKey) -> Result<bool> {
        self.client.is_blocked(job).await
    }

    async fn set_eligible(&self, id: &NodeId, eligible: bool) -> Result<u64> {
        let body = json!({"Eligibility": if eligible { "eligible" } else { "ineligible" }});
        let path = format!("node/{}/eligibility", encode(id.as_str()));
        match self.actor.put(&path, NODE_WRITE, &body).read::<Written>().await {
            // A fence must come down even if the token that put it up has been revoked.
            Err(Error::Denied(_, Holder::Caller) | Error::Unauthenticated) if eligible => {
                Ok(self.client.put(&path, NODE_WRITE, &body).read::<Written>().await?.index)
            }
            written => Ok(written?.index),
        }
    }

    async fn stop(&self, job: &JobKey, id: &AllocId) -> Result<u64> {
        let call = self.actor.put(&format!("allocation/{}/stop", encode(id.as_str())), "alloc-lifecycle", &json!({}));
        Ok(call.with("namespace", &job.namespace).read::<Written>().await?.index)
    }

    async fn evaluate(&self, Gap { key, node_id, .. }: &Gap) -> Result<()> {
        let servers = self.replica.lock().await.cluster().facts.servers.clone();
        if servers.iter().filter_map(|version| Release::parse(version)).any(Release::skips_node_evaluations) {
            return self.evaluate_job(key).await.map(drop);
        }
        let path = format!("node/{}/evaluate", encode(node_id.as_str()));
        self.actor.put(&path, NODE_WRITE, &json!({})).send().await.map(drop)
    }

    async fn evaluate_job(&self, key: &JobKey) -> Result<String> {
        let call = self.actor.put(&format!("job/{}/evaluate", encode(&key.job)), EVALUATE, &json!({"JobID": key.job}));
        Ok(call.with("namespace", &key.namespace).read::<Written>().await?.eval_id)
    }

    async fn evaluation_status(&self, key: &JobKey, id: &str) -> Result<String> {
        let call = self.client.get(&format!("evaluation/{}", encode(id)), READ_JOB);
        Ok(call.with("namespace", &key.namespace).read::<Progress>().await?.status)
    }
}
