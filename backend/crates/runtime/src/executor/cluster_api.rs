//! The traits through which the executor reads and changes a cluster. A real Nomad and the simulator implement them.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::{StreamExt, stream};
use plimsoll_cluster::acl::Token;
use plimsoll_cluster::health::{AllocHealth, GroupKey, HealthByGroup};
use plimsoll_cluster::model::{
    Alloc, Cluster, Deployment, DrainMark, Job, Node, Pin, PinMarker, RegionInfo, RehearsalProblem,
    SchedulerConfiguration, WriteIndex,
};
use plimsoll_engine::preflight::Rehearsals;
use plimsoll_engine::run::{JobAllocs, PinnedJob};
use plimsoll_nomad::Result;
use plimsoll_shared::domain::{Gap, SchedulerChange};
use plimsoll_shared::ids::{AllocId, JobKey, NodeId, RunId};
use plimsoll_shared::text::url_encode;

pub const LOCK_PATH: &str = "plimsoll/lock";
/// The TTL of the lock, which is the shortest that Nomad allows.
pub const LOCK_TTL: Duration = Duration::from_secs(10);

/// The calls that the executor makes to a cluster. Reads are never cached, and are answered by the leader.
#[async_trait]
pub trait ClusterApi: Send + Sync {
    fn store(&self) -> &dyn VariableStore;

    async fn read_cluster(&self) -> Result<Cluster>;
    async fn node(&self, id: &NodeId) -> Result<Option<Node>>;
    async fn allocs(&self, job: &JobKey) -> Result<Vec<Alloc>>;
    async fn job(&self, key: &JobKey) -> Result<Option<Job>>;
    /// Reads a job's latest deployment.
    async fn deployment(&self, job: &JobKey) -> Result<Option<Deployment>>;
    /// Asks whether this version of a job could be registered again without any effect.
    async fn rehearse_restore(&self, job: &JobKey, version: u64) -> Result<Result<(), RehearsalProblem>>;
    /// Reads the health of a group's live allocations. `cluster` is used to look up which kinds of check the group has.
    async fn health(&self, cluster: &Cluster, group: &GroupKey) -> Result<Vec<AllocHealth>>;
    fn reads_consul(&self) -> bool;
    async fn is_blocked(&self, job: &JobKey) -> Result<bool>;
    async fn token(&self) -> Result<Token>;
    /// Reads the scheduler configuration, with the region's name and its servers' versions.
    async fn settings(&self) -> Result<(RegionInfo, SchedulerConfiguration)>;

    /// Returns the Raft index of the write, or zero if the node already had that eligibility.
    async fn set_eligible(&self, id: &NodeId, eligible: bool) -> Result<u64>;
    /// Makes a node eligible for an operator. Unlike lifting a fence, this never falls back to Plimsoll's own token.
    async fn make_eligible(&self, id: &NodeId) -> Result<()>;
    /// Starts or updates a drain that has no deadline. With `force`, it stops everything at once.
    async fn drain(&self, id: &NodeId, mark: &DrainMark, force: bool) -> Result<()>;
    async fn cancel_drain(&self, id: &NodeId) -> Result<()>;
    async fn stop(&self, job: &JobKey, id: &AllocId) -> Result<u64>;
    /// Registers a pin, unless a rehearsal shows that it or its restore would not go as planned.
    async fn pin(&self, job: &JobKey, pin: &Pin) -> Result<Result<(), RehearsalProblem>>;
    async fn pause_and_promote(&self, job: &JobKey, deployment: &str) -> Result<()>;
    /// Registers a job without its pin. Returns false if there was nothing to undo.
    async fn restore(&self, job: &JobKey, marker: &PinMarker) -> Result<bool>;
    async fn evaluate(&self, gap: &Gap) -> Result<()>;
    /// Returns the ID of the evaluation.
    async fn evaluate_job(&self, job: &JobKey) -> Result<String>;
    async fn evaluation_status(&self, job: &JobKey, id: &str) -> Result<String>;
    /// Changes the scheduler configuration. Returns false if it has been modified since the change's index.
    async fn configure(&self, change: &SchedulerChange) -> Result<bool>;
}

impl dyn ClusterApi {
    /// Reads a job's allocations and then the job, so that the job includes any change that the allocations show.
    pub async fn job_allocs(&self, job: &JobKey) -> Result<JobAllocs> {
        let allocs = self.allocs(job).await?;
        Ok(JobAllocs { allocs, job: self.job(job).await?.map(Arc::new) })
    }

    /// Reads the deployment first, so that the allocations include whatever it shows.
    pub async fn pinned_job(&self, job: &JobKey) -> Result<PinnedJob> {
        let deployment = self.deployment(job).await?;
        Ok(PinnedJob { deployment, job_allocs: self.job_allocs(job).await? })
    }

    pub async fn rehearse(&self, jobs: Vec<(JobKey, u64)>) -> Rehearsals {
        const MAX_CONCURRENT_REHEARSALS: usize = 4;
        let rehearse = |(job, version): (JobKey, u64)| async move {
            let result = self.rehearse_restore(&job, version).await.map_err(|error| error.to_string());
            (job, result)
        };
        stream::iter(jobs).map(rehearse).buffer_unordered(MAX_CONCURRENT_REHEARSALS).collect().await
    }

    pub async fn health_of(&self, cluster: &Cluster, groups: Vec<GroupKey>) -> HealthByGroup {
        /// Reading one group makes several concurrent requests, and a Nomad agent allows 100 connections.
        const MAX_CONCURRENT_GROUPS: usize = 4;
        let read = |group: GroupKey| async move {
            let health = self.health(cluster, &group).await.map_err(|error| error.to_string());
            (group, health)
        };
        stream::iter(groups).map(read).buffer_unordered(MAX_CONCURRENT_GROUPS).collect().await
    }
}

/// The state that survives a crash of the process: the lock, the journals and the stored commands.
#[async_trait]
pub trait VariableStore: Send + Sync {
    fn namespace(&self) -> &str;

    /// Tries to acquire the lock. The caller chooses the lease ID, so that it can find out whether an unanswered call
    /// succeeded.
    async fn lock(&self, holder: &str, lease: &str) -> Result<LockResult>;
    async fn renew(&self, lease: &str) -> Result<()>;
    async fn unlock(&self, lease: &str) -> Result<()>;

    async fn list(&self) -> Result<VariableIndex>;
    async fn read(&self, key: &VariableKey) -> Result<Option<StoredVariable>>;
    /// Writes a Variable. With `check_index`, this is a check-and-set: it fails with a conflict unless the Variable was
    /// last modified at that index. Zero means that the Variable must not exist.
    async fn write(&self, key: &VariableKey, text: &str, writer: &str, check_index: Option<u64>) -> Result<WriteIndex>;
    async fn delete(&self, key: &VariableKey) -> Result<()>;

    /// Fails if the token may not read journals. A list silently omits what is denied, so this reads a made-up name.
    async fn may_read(&self) -> Result<()> {
        self.read(&VariableKind::Header.key_for(&"probe".into())).await.map(drop)
    }
}

/// The Raft index of the last write to each Variable.
pub type VariableIndex = BTreeMap<VariableKey, u64>;

#[derive(Debug)]
pub enum LockResult {
    Acquired,
    HeldBy(String),
}

/// Identifies one of a run's Variables, or a maintenance's.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct VariableKey {
    pub run: RunId,
    pub kind: VariableKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum VariableKind {
    /// A numbered part of the journal, with the moves and gaps that do not fit in the header.
    Chunk(usize),
    /// The last command from a process that is not driving the run.
    Command,
    /// The main part of the journal.
    Header,
    /// The record of a maintenance. The key has the maintenance's ID in place of a run's.
    Maintenance,
}

impl VariableKind {
    pub fn key_for(self, run: &RunId) -> VariableKey {
        VariableKey { run: run.clone(), kind: self }
    }
}

impl VariableKey {
    pub const PREFIX: &str = "plimsoll/";

    /// Whether a run ID can be used in a Variable's path. An ID from a request can contain any character.
    pub fn is_valid_run_id(run: &RunId) -> bool {
        let id = run.as_str();
        (1..=64).contains(&id.len()) && id.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '-')
    }

    pub fn parse(path: &str) -> Option<Self> {
        // `orders` and `sheets` are the stored names for commands and chunks.
        let (folder, rest) = path.strip_prefix(Self::PREFIX)?.split_once('/')?;
        let (run, kind) = match (folder, rest.split_once('/')) {
            ("runs", None) => (rest, VariableKind::Header),
            ("maintenance", None) => (rest, VariableKind::Maintenance),
            ("orders", None) => (rest, VariableKind::Command),
            ("sheets", Some((run, number))) => (run, VariableKind::Chunk(number.parse().ok()?)),
            _ => return None,
        };
        Some(kind.key_for(&run.into()))
    }
}

/// Formats the key as the Variable's path.
impl fmt::Display for VariableKey {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let prefix = Self::PREFIX;
        let run = url_encode(self.run.as_str());
        match self.kind {
            VariableKind::Header => write!(f, "{prefix}runs/{run}"),
            VariableKind::Maintenance => write!(f, "{prefix}maintenance/{run}"),
            VariableKind::Command => write!(f, "{prefix}orders/{run}"),
            VariableKind::Chunk(number) => write!(f, "{prefix}sheets/{run}/{number}"),
        }
    }
}

/// The contents of a Variable, and when it was written.
#[derive(Clone, Debug)]
pub struct StoredVariable {
    pub text: String,
    /// Identifies the writer, so that a driver can distinguish its own write from one made by recovery.
    pub writer: String,
    pub written: WriteIndex,
}
