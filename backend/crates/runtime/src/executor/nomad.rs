//! The executor's reads and writes, made against a real Nomad.

use std::sync::Arc;

use async_trait::async_trait;
use plimsoll_cluster::acl::{Token, TokenOwner};
use plimsoll_cluster::health::{AllocHealth, GroupKey};
use plimsoll_cluster::model::{
    Alloc, Cluster, Deployment, DrainMark, Job, Node, Pin, PinMarker, RegionInfo, RehearsalProblem,
    SchedulerConfiguration,
};
use plimsoll_cluster::side_effects::has_stalled_update;
use plimsoll_nomad::{Client, Error, OPERATOR_READ, Result, SecretId, ServerInfo, Variables};
use plimsoll_shared::domain::{Gap, SchedulerChange};
use plimsoll_shared::ids::{AllocId, JobKey, NodeId};
use tokio::sync::Mutex;

use super::{ClusterApi, VariableStore};
use crate::mirror::{LastListing, Listing, RegionMetadata};
use crate::tasks::blocking;

const MAX_LISTING_ATTEMPTS: usize = 4;

#[derive(Clone)]
pub struct NomadCluster {
    /// The client for reads. It uses Plimsoll's own token, so reads keep working if an operator's token is revoked.
    client: Client,
    /// The client for writes. It uses an operator's token after [`Self::on_behalf_of`].
    write_client: Client,
    variables: Variables,
    last_listing: LastListing,
    /// Held during a list, which is costly for Nomad and for Plimsoll.
    listing_lock: Arc<Mutex<()>>,
}

impl NomadCluster {
    pub fn new(client: Client, state_namespace: &str) -> Self {
        let variables = Variables::new(client.clone(), state_namespace);
        Self {
            variables,
            write_client: client.clone(),
            client,
            last_listing: LastListing::default(),
            listing_lock: Arc::default(),
        }
    }

    /// Returns a clone that uses an operator's token for writes and for the journal.
    pub fn on_behalf_of(&self, token: &SecretId) -> Self {
        let write_client = self.client.on_behalf_of(token);
        let variables = Variables::new(write_client.clone(), self.variables.namespace());
        Self { write_client, variables, ..self.clone() }
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    pub fn last_listing(&self) -> &LastListing {
        &self.last_listing
    }
}

#[async_trait]
impl ClusterApi for NomadCluster {
    fn store(&self) -> &dyn VariableStore {
        &self.variables
    }

    async fn token(&self) -> Result<Token> {
        self.write_client.token().await
    }

    async fn settings(&self) -> Result<(RegionInfo, SchedulerConfiguration)> {
        let (ServerInfo { region, versions, .. }, scheduler) =
            tokio::try_join!(self.client.server_info(), self.client.scheduler_config())?;
        Ok((
            RegionInfo { region, servers: versions, ..RegionInfo::default() },
            scheduler.ok_or(Error::Denied(OPERATOR_READ, TokenOwner::Process))?,
        ))
    }

    async fn configure(&self, change: &SchedulerChange) -> Result<bool> {
        self.write_client.update_scheduler_config(change).await
    }

    /// This lists the region, although a server has a mirror: that may lag, and the event stream omits some writes.
    async fn read_cluster(&self) -> Result<Cluster> {
        let _listing = self.listing_lock.lock().await;
        let mut store = self.last_listing.to_store();
        store.set_metadata(RegionMetadata::fetch(&self.client).await?);
        // Nomad's lists are not read atomically. A job that is updated between two of them looks like a stalled
        // update, so list again.
        for _ in 0..MAX_LISTING_ATTEMPTS {
            let listing = Listing::fetch(&self.client, store.fetched(), store.cluster()).await?;
            let changed: Vec<_> = listing.job_details.iter().flatten().map(|(job, _)| job.key.clone()).collect();
            blocking(|| store.apply_listing(listing));
            let cluster = store.cluster();
            if !changed.iter().filter_map(|key| cluster.jobs.get(key)).any(|job| has_stalled_update(cluster, job)) {
                break;
            }
        }
        self.last_listing.set(&store);
        Ok(store.cluster().clone())
    }

    async fn node(&self, id: &NodeId) -> Result<Option<Node>> {
        let reading =
            self.client.node(id).await?.transpose().map_err(|unreadable| Error::Unreadable(unreadable.reason))?;
        Ok(reading.map(|record| record.node))
    }

    async fn allocs(&self, job: &JobKey) -> Result<Vec<Alloc>> {
        let records = self.client.allocs_of(job).await?.into_iter();
        records
            .map(|read| read.map(|record| record.alloc).map_err(|unreadable| Error::Unreadable(unreadable.reason)))
            .collect()
    }

    async fn job(&self, key: &JobKey) -> Result<Option<Job>> {
        let reading =
            self.client.job(key).await?.transpose().map_err(|unreadable| Error::Unreadable(unreadable.reason))?;
        Ok(reading.flatten().map(|(job, _)| job))
    }

    async fn deployment(&self, job: &JobKey) -> Result<Option<Deployment>> {
        self.client.deployment_of(job).await
    }

    async fn rehearse_restore(&self, job: &JobKey, version: u64) -> Result<Result<(), RehearsalProblem>> {
        self.write_client.rehearse_restore(job, version).await
    }

    async fn health(&self, cluster: &Cluster, group: &GroupKey) -> Result<Vec<AllocHealth>> {
        self.client.group_health(cluster, group).await
    }

    fn reads_consul(&self) -> bool {
        self.client.reads_consul()
    }

    async fn is_blocked(&self, job: &JobKey) -> Result<bool> {
        self.client.has_blocked_evaluation(job).await
    }

    async fn set_eligible(&self, id: &NodeId, eligible: bool) -> Result<u64> {
        match self.write_client.set_eligible(id, eligible).await {
            // A fenced node must become eligible again even if the token that fenced it has been revoked.
            Err(Error::Denied(_, TokenOwner::Caller) | Error::Unauthenticated) if eligible => {
                self.client.set_eligible(id, eligible).await
            }
            result => result,
        }
    }

    async fn make_eligible(&self, id: &NodeId) -> Result<()> {
        self.write_client.set_eligible(id, true).await.map(drop)
    }

    async fn drain(&self, id: &NodeId, mark: &DrainMark, force: bool) -> Result<()> {
        self.write_client.drain(id, mark, force).await
    }

    async fn cancel_drain(&self, id: &NodeId) -> Result<()> {
        self.write_client.cancel_drain(id).await
    }

    async fn stop(&self, job: &JobKey, id: &AllocId) -> Result<u64> {
        self.write_client.stop_alloc(job, id).await
    }

    async fn pin(&self, job: &JobKey, pin: &Pin) -> Result<Result<(), RehearsalProblem>> {
        self.write_client.pin_job(job, pin).await
    }

    async fn pause_and_promote(&self, job: &JobKey, deployment: &str) -> Result<()> {
        self.write_client.pause_and_promote(job, deployment).await
    }

    async fn restore(&self, job: &JobKey, marker: &PinMarker) -> Result<bool> {
        match self.write_client.restore_job(job, marker).await {
            // As with a fence, the pin must go even if the token that registered it has been revoked.
            Err(Error::Denied(_, TokenOwner::Caller) | Error::Unauthenticated) => {
                self.client.restore_job(job, marker).await
            }
            result => result,
        }
    }

    async fn evaluate(&self, Gap { key, node_id, .. }: &Gap) -> Result<()> {
        if self.last_listing.region_info().skips_node_evaluations() {
            return self.evaluate_job(key).await.map(drop);
        }
        self.write_client.evaluate_node(node_id).await
    }

    async fn evaluate_job(&self, key: &JobKey) -> Result<String> {
        self.write_client.evaluate_job(key).await
    }

    async fn evaluation_status(&self, key: &JobKey, id: &str) -> Result<String> {
        self.client.evaluation_status(key, id).await
    }
}
