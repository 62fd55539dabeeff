//! All that a write, and the checks round it, ask of a cluster. A real Nomad and the simulator implement it.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use async_trait::async_trait;
use futures::{StreamExt, stream};
use plimsoll_cluster::acl::Token;
use plimsoll_cluster::health::{AllocHealth, GroupKey, Health};
use plimsoll_cluster::model::{Alloc, Cluster, Facts, Job, Node, Scheduler, Stamp};
use plimsoll_nomad::Result;
use plimsoll_shared::domain::{Gap, SchedulerChange};
use plimsoll_shared::ids::{AllocId, JobKey, NodeId, RunId};
use plimsoll_shared::text::encode;

pub const LOCK: &str = "plimsoll/lock";
/// How long the lock lasts without being renewed. This is the least that Nomad allows.
pub const LEASE: Duration = Duration::from_secs(10);

/// Reads are fresh, and come from the leader.
#[async_trait]
pub trait Control: Send + Sync {
    fn store(&self) -> &dyn Store;

    async fn picture(&self) -> Result<Cluster>;
    async fn node(&self, id: &NodeId) -> Result<Option<Node>>;
    async fn allocs(&self, job: &JobKey) -> Result<Vec<Alloc>>;
    async fn job(&self, key: &JobKey) -> Result<Option<Job>>;
    /// Of a group's live allocations. `cluster` tells which kinds of check it has.
    async fn health(&self, cluster: &Cluster, group: &GroupKey) -> Result<Vec<AllocHealth>>;
    fn reads_consul(&self) -> bool;
    async fn is_blocked(&self, job: &JobKey) -> Result<bool>;
    async fn token(&self) -> Result<Token>;
    /// With the region's name and its servers.
    async fn settings(&self) -> Result<(Facts, Scheduler)>;

    /// Returns the index of the write, or zero if the node was so already.
    async fn set_eligible(&self, id: &NodeId, eligible: bool) -> Result<u64>;
    async fn stop(&self, job: &JobKey, id: &AllocId) -> Result<u64>;
    async fn evaluate(&self, gap: &Gap) -> Result<()>;
    /// Returns the ID of the evaluation.
    async fn evaluate_job(&self, job: &JobKey) -> Result<String>;
    async fn evaluation_status(&self, job: &JobKey, id: &str) -> Result<String>;
    /// False if the settings no longer stand at the change's index.
    async fn configure(&self, change: &SchedulerChange) -> Result<bool>;
}

impl dyn Control {
    pub async fn health_of(&self, cluster: &Cluster, groups: Vec<GroupKey>) -> Health {
        /// Each has several requests under way, and an agent allows 100 connections.
        const GROUPS_AT_ONCE: usize = 4;
        let read = |group: GroupKey| async move {
            let health = self.health(cluster, &group).await.map_err(|error| error.to_string());
            (group, health)
        };
        stream::iter(groups).map(read).buffer_unordered(GROUPS_AT_ONCE).collect().await
    }
}

/// What outlives a process: the lock, and the Variables beside it.
#[async_trait]
pub trait Store: Send + Sync {
    fn namespace(&self) -> &str;

    /// The caller chooses the ID of its lease, so that it can ask whether an unanswered call took the lock.
    async fn lock(&self, holder: &str, lease: &str) -> Result<Lock>;
    async fn renew(&self, lease: &str) -> Result<()>;
    async fn unlock(&self, lease: &str) -> Result<()>;

    async fn list(&self) -> Result<Catalogue>;
    async fn read(&self, key: &Key) -> Result<Option<Entry>>;
    /// With `over`, fails with a conflict unless the Variable stands at that index, which is zero for a new one.
    async fn write(&self, key: &Key, text: &str, writer: &str, over: Option<u64>) -> Result<Stamp>;
    async fn delete(&self, key: &Key) -> Result<()>;

    /// Nomad leaves out of a list what the token may not read. Only a read by name is refused.
    async fn may_read(&self) -> Result<()> {
        self.read(&Part::Head.of(&"probe".into())).await.map(drop)
    }
}

/// Each Variable with the index of its last write.
pub type Catalogue = BTreeMap<Key, u64>;

#[derive(Debug)]
pub enum Lock {
    Ours,
    HeldBy(String),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub run: RunId,
    pub part: Part,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Sheet(usize),
    /// The last order from a process that does not drive the run.
    Orders,
    Head,
}

impl Part {
    pub fn of(self, run: &RunId) -> Key {
        Key { run: run.clone(), part: self }
    }
}

impl Key {
    pub const PREFIX: &str = "plimsoll/";

    /// Nomad takes only these characters in a path, and an ID from a request can have any.
    pub fn can_hold(run: &RunId) -> bool {
        let id = run.as_str();
        (1..=64).contains(&id.len()) && id.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '-')
    }

    pub fn parse(path: &str) -> Option<Self> {
        let (folder, rest) = path.strip_prefix(Self::PREFIX)?.split_once('/')?;
        let (run, part) = match (folder, rest.split_once('/')) {
            ("runs", None) => (rest, Part::Head),
            ("orders", None) => (rest, Part::Orders),
            ("sheets", Some((run, number))) => (run, Part::Sheet(number.parse().ok()?)),
            _ => return None,
        };
        Some(part.of(&run.into()))
    }
}

/// The path of the Variable.
impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (prefix, run) = (Self::PREFIX, encode(self.run.as_str()));
        match self.part {
            Part::Head => write!(f, "{prefix}runs/{run}"),
            Part::Orders => write!(f, "{prefix}orders/{run}"),
            Part::Sheet(number) => write!(f, "{prefix}sheets/{run}/{number}"),
        }
    }
}

/// A Variable as it is stored.
#[derive(Clone, Debug)]
pub struct Entry {
    pub text: String,
    /// Tells a driver its own write from that of a recovery.
    pub writer: String,
    pub stamp: Stamp,
}
