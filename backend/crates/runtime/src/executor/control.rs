//! The traits through which the executor reads and changes a cluster. A real Nomad and the simulator implement them.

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
/// The TTL of the lock, which is the shortest that Nomad allows.
pub const LEASE: Duration = Duration::from_secs(10);

/// The calls that the executor makes to a cluster. Reads are never cached, and are answered by the leader.
#[async_trait]
pub trait Control: Send + Sync {
    fn store(&self) -> &dyn Store;

    async fn picture(&self) -> Result<Cluster>;
    async fn node(&self, id: &NodeId) -> Result<Option<Node>>;
    async fn allocs(&self, job: &JobKey) -> Result<Vec<Alloc>>;
    async fn job(&self, key: &JobKey) -> Result<Option<Job>>;
    /// Reads the health of a group's live allocations. `cluster` is used to look up which kinds of check the group has.
    async fn health(&self, cluster: &Cluster, group: &GroupKey) -> Result<Vec<AllocHealth>>;
    fn reads_consul(&self) -> bool;
    async fn is_blocked(&self, job: &JobKey) -> Result<bool>;
    async fn token(&self) -> Result<Token>;
    /// Reads the scheduler configuration, with the region's name and its servers' versions.
    async fn settings(&self) -> Result<(Facts, Scheduler)>;

    /// Returns the Raft index of the write, or zero if the node already had that eligibility.
    async fn set_eligible(&self, id: &NodeId, eligible: bool) -> Result<u64>;
    async fn stop(&self, job: &JobKey, id: &AllocId) -> Result<u64>;
    async fn evaluate(&self, gap: &Gap) -> Result<()>;
    /// Returns the ID of the evaluation.
    async fn evaluate_job(&self, job: &JobKey) -> Result<String>;
    async fn evaluation_status(&self, job: &JobKey, id: &str) -> Result<String>;
    /// Changes the scheduler configuration. Returns false if it has been modified since the change's index.
    async fn configure(&self, change: &SchedulerChange) -> Result<bool>;
}

impl dyn Control {
    pub async fn health_of(&self, cluster: &Cluster, groups: Vec<GroupKey>) -> Health {
        /// Reading one group makes several concurrent requests, and a Nomad agent allows 100 connections.
        const GROUPS_AT_ONCE: usize = 4;
        let read = |group: GroupKey| async move {
            let health = self.health(cluster, &group).await.map_err(|error| error.to_string());
            (group, health)
        };
        stream::iter(groups).map(read).buffer_unordered(GROUPS_AT_ONCE).collect().await
    }
}

/// The state that survives a crash of the process: the lock, the journals and the stored commands.
#[async_trait]
pub trait Store: Send + Sync {
    fn namespace(&self) -> &str;

    /// Tries to acquire the lock. The caller chooses the lease ID, so that it can find out whether an unanswered call
    /// succeeded.
    async fn lock(&self, holder: &str, lease: &str) -> Result<Lock>;
    async fn renew(&self, lease: &str) -> Result<()>;
    async fn unlock(&self, lease: &str) -> Result<()>;

    async fn list(&self) -> Result<Catalogue>;
    async fn read(&self, key: &Key) -> Result<Option<Entry>>;
    /// Writes a Variable. Given an index, this is a check-and-set: it fails with a conflict unless the Variable was last
    /// modified at that index. Zero means that the Variable must not exist.
    async fn write(&self, key: &Key, text: &str, writer: &str, over: Option<u64>) -> Result<Stamp>;
    async fn delete(&self, key: &Key) -> Result<()>;

    /// Fails if the token may not read journals. A list silently omits what is denied, so this reads a made-up name.
    async fn may_read(&self) -> Result<()> {
        self.read(&Part::Head.of(&"probe".into())).await.map(drop)
    }
}

/// The Raft index of the last write to each Variable.
pub type Catalogue = BTreeMap<Key, u64>;

#[derive(Debug)]
pub enum Lock {
    Ours,
    HeldBy(String),
}

/// Identifies one of a run's Variables.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub run: RunId,
    pub part: Part,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    /// A numbered part of the journal, with the moves and gaps that do not fit in the header.
    Sheet(usize),
    /// The last command from a process that is not driving the run.
    Orders,
    /// The main part of the journal.
    Head,
}

impl Part {
    pub fn of(self, run: &RunId) -> Key {
        Key { run: run.clone(), part: self }
    }
}

impl Key {
    pub const PREFIX: &str = "plimsoll/";

    /// Whether a run ID can be used in a Variable's path. An ID from a request can contain any character.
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

/// Formats the key as the Variable's path.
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

/// The contents of a Variable, and when it was written.
#[derive(Clone, Debug)]
pub struct Entry {
    pub text: String,
    /// Identifies the writer, so that a driver can distinguish its own write from one made by recovery.
    pub writer: String,
    pub stamp: Stamp,
}
