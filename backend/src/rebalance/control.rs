//! All that a run asks of a cluster. A real Nomad and the simulator implement it.

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use plimsoll_shared::model::{Cluster, Node};
use plimsoll_shared::names::{AllocId, JobKey, NodeId, RunId};
use plimsoll_shared::run::{Activity, Stamp};
use plimsoll_shared::view::Gap;

use crate::nomad::Result;

/// How long the lock lasts without being renewed. This is the least that Nomad allows.
pub const LEASE: Duration = Duration::from_secs(10);

/// Reads are fresh, and come from the leader.
#[async_trait]
pub trait Control: Send + Sync {
    async fn picture(&self) -> Result<Cluster>;
    async fn node(&self, id: &NodeId) -> Result<Option<Node>>;
    async fn activity(&self, job: &JobKey) -> Result<Activity>;

    /// Returns the index of the write, or zero if the node was so already.
    async fn set_eligible(&self, id: &NodeId, eligible: bool) -> Result<u64>;
    async fn stop(&self, job: &JobKey, id: &AllocId) -> Result<u64>;
    async fn evaluate(&self, gap: &Gap) -> Result<()>;
    /// Returns the ID of the evaluation.
    async fn evaluate_job(&self, job: &JobKey) -> Result<String>;
    async fn evaluation_status(&self, job: &JobKey, id: &str) -> Result<String>;

    async fn lock(&self, holder: &str) -> Result<Lock>;
    async fn renew(&self, lease: &str) -> Result<()>;
    async fn unlock(&self, lease: &str) -> Result<()>;

    /// Each with the index of its last write.
    async fn journals(&self) -> Result<BTreeMap<RunId, u64>>;
    async fn read_journal(&self, id: &RunId) -> Result<Option<Entry>>;
    /// Fails with a conflict unless the journal stands at the index `over`, which is zero for a new one.
    async fn write_journal(&self, id: &RunId, text: &str, writer: &str, over: u64) -> Result<Stamp>;
    async fn delete_journal(&self, id: &RunId) -> Result<()>;
}

pub enum Lock {
    /// With the ID of the lease.
    Ours(String),
    HeldBy(String),
}

/// A journal as it is stored.
#[derive(Clone, Debug)]
pub struct Entry {
    pub text: String,
    /// Tells a driver its own write from that of a recovery.
    pub writer: String,
    pub stamp: Stamp,
}
