//! Implements [`ClusterApi`] and [`VariableStore`] with the simulator and in-memory Variables. The demo runs on it, and
//! tests use it to inject faults.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use plimsoll_cluster::acl::{Token, TokenOwner, TokenRights};
use plimsoll_cluster::health::{AllocHealth, GroupKey};
use plimsoll_cluster::model::{
    Alloc, Cluster, Deployment, DrainMark, Job, Node, Pin, PinMarker, RegionInfo, RehearsalProblem,
    SchedulerConfiguration, WriteIndex,
};
use plimsoll_cluster::simulator::Simulator;
use plimsoll_engine::run::{JOURNAL_LIMIT, JobAllocs};
use plimsoll_nomad::{Error, Result};
use plimsoll_shared::domain::{Gap, SchedulerChange, SyncStatus};
use plimsoll_shared::ids::{AllocId, JobKey, NodeId};
use plimsoll_shared::time::Timestamp;
use tokio::time::sleep;

use super::{
    ClusterApi, LOCK_TTL, LockResult, StoredVariable, VariableIndex, VariableKey, VariableKind, VariableStore,
};
use crate::clock::Clock;
use crate::region::Region;

const LATENCY: Duration = Duration::from_millis(20);
const PUBLISH_INTERVAL: Duration = Duration::from_millis(100);
/// Nomad frees a lock that is not renewed after twice its TTL plus the lock delay.
const LOCK_EXPIRY: Duration = Duration::from_secs(2 * LOCK_TTL.as_secs() + 5);

pub struct SimulatedCluster {
    clock: Clock,
    state: Arc<Mutex<SimulationState>>,
    /// Whether the calling process has been killed, so that none of its calls arrives or returns.
    is_killed: Box<dyn Fn(&str) -> bool + Send + Sync>,
}

pub struct SimulationState {
    pub world: World,
    pub interceptor: Interceptor,
}

/// Everything that a real Nomad would hold.
pub struct World {
    pub nomad: Simulator,
    pub variables: BTreeMap<VariableKey, StoredVariable>,
    /// The lock's holder, lease ID and expiry time.
    pub lock: Option<(String, String, Timestamp)>,
    pub token: Token,
}

/// Called before each call with its name and its target. It may change the cluster, and may make the call fail.
pub type Interceptor = Box<dyn FnMut(&'static str, &str, &mut World) -> Option<Fault> + Send>;

pub struct Fault {
    /// The call still takes effect, and only its reply is lost.
    pub takes_effect: bool,
    pub error: Error,
}

impl SimulatedCluster {
    pub fn new(cluster: Cluster, seed: u64, clock: Clock) -> Arc<Self> {
        let nomad = Simulator::new(cluster, seed, clock.now());
        let token = Token { rights: TokenRights::All, expires: Some(None), ..Token::default() };
        let world = World { nomad, variables: BTreeMap::new(), lock: None, token };
        let state = Arc::new(Mutex::new(SimulationState { world, interceptor: Box::new(|_, _, _| None) }));
        Arc::new(Self { clock, state, is_killed: Box::new(|_| false) })
    }

    /// Connects another process to the same cluster. `is_killed` gets the name of each of its calls.
    #[cfg(test)]
    pub fn connect(&self, is_killed: impl Fn(&str) -> bool + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self { clock: self.clock, state: self.state.clone(), is_killed: Box::new(is_killed) })
    }

    /// Locks the state, after advancing the simulation to the current time.
    pub fn state(&self) -> MutexGuard<'_, SimulationState> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let now = self.clock.now();
        state.world.nomad.advance(now);
        state.world.lock.take_if(|(_, _, expires_at)| *expires_at < now);
        state
    }

    /// Keeps publishing the simulated cluster to a region, as the mirror does for a real cluster.
    pub async fn publish_to(self: Arc<Self>, region: Arc<Region>) {
        loop {
            let cluster = self.state().world.nomad.cluster().clone();
            region.set_cluster(cluster, SyncStatus::Demo);
            region.confirm_current();
            sleep(PUBLISH_INTERVAL).await;
        }
    }

    async fn call<T>(
        &self,
        name: &'static str,
        object: impl Display,
        effect: impl FnOnce(&mut World) -> Result<T>,
    ) -> Result<T> {
        sleep(LATENCY).await;
        if (self.is_killed)(name) {
            return std::future::pending().await;
        }
        let SimulationState { world, interceptor } = &mut *self.state();
        match interceptor(name, &object.to_string(), world) {
            None => effect(world),
            Some(Fault { takes_effect: true, error }) => effect(world).and(Err(error)),
            Some(Fault { takes_effect: false, error }) => Err(error),
        }
    }
}

#[async_trait]
impl ClusterApi for SimulatedCluster {
    fn store(&self) -> &dyn VariableStore {
        self
    }

    async fn read_cluster(&self) -> Result<Cluster> {
        self.call("read_cluster", "", |world| Ok(world.nomad.cluster().clone())).await
    }

    async fn node(&self, id: &NodeId) -> Result<Option<Node>> {
        self.call("node", id, |world| Ok(world.nomad.cluster().nodes.get(id).map(|node| Node::clone(node)))).await
    }

    async fn allocs(&self, job: &JobKey) -> Result<Vec<Alloc>> {
        self.call("allocs", job, |world| Ok(JobAllocs::of(world.nomad.cluster(), job).allocs)).await
    }

    async fn job(&self, key: &JobKey) -> Result<Option<Job>> {
        self.call("job", key, |world| Ok(world.nomad.cluster().jobs.get(key).map(|job| Job::clone(job)))).await
    }

    async fn deployment(&self, job: &JobKey) -> Result<Option<Deployment>> {
        self.call("deployment", job, |world| Ok(world.nomad.cluster().deployments.get(job).cloned())).await
    }

    async fn rehearse_restore(&self, job: &JobKey, version: u64) -> Result<Result<(), RehearsalProblem>> {
        self.call("rehearse", job, |world| Ok(world.nomad.rehearse_restore(job, version))).await
    }

    async fn health(&self, _: &Cluster, (job, group): &GroupKey) -> Result<Vec<AllocHealth>> {
        self.call("health", job, |world| Ok(world.nomad.health(job, group))).await
    }

    fn reads_consul(&self) -> bool {
        false
    }

    async fn is_blocked(&self, job: &JobKey) -> Result<bool> {
        self.call("is_blocked", job, |world| Ok(world.nomad.cluster().is_blocked(job))).await
    }

    async fn token(&self) -> Result<Token> {
        self.call("token", "", |world| Ok(world.token.clone())).await
    }

    async fn settings(&self) -> Result<(RegionInfo, SchedulerConfiguration)> {
        self.call("settings", "", |world| {
            let region_info = &world.nomad.cluster().region_info;
            Ok((
                RegionInfo::clone(region_info),
                region_info.scheduler.ok_or(Error::Denied("operator read", TokenOwner::Process))?,
            ))
        })
        .await
    }

    async fn configure(&self, change: &SchedulerChange) -> Result<bool> {
        self.call("configure", change.index, |world| Ok(world.nomad.configure(change))).await
    }

    async fn set_eligible(&self, id: &NodeId, eligible: bool) -> Result<u64> {
        let name = if eligible { "lift" } else { "fence" };
        self.call(name, id, |world| world.nomad.set_eligible(id, eligible).ok_or(Error::NotFound)).await
    }

    async fn make_eligible(&self, id: &NodeId) -> Result<()> {
        self.call("make_eligible", id, |world| world.nomad.set_eligible(id, true).map(drop).ok_or(Error::NotFound))
            .await
    }

    async fn drain(&self, id: &NodeId, mark: &DrainMark, force: bool) -> Result<()> {
        let name = if force { "force" } else { "drain" };
        self.call(name, id, |world| world.nomad.drain(id, Some(mark.clone()), force).ok_or(Error::NotFound)).await
    }

    async fn cancel_drain(&self, id: &NodeId) -> Result<()> {
        self.call("cancel_drain", id, |world| world.nomad.cancel_drain(id).ok_or(Error::NotFound)).await
    }

    async fn stop(&self, _: &JobKey, id: &AllocId) -> Result<u64> {
        self.call("stop", id, |world| world.nomad.stop(id).ok_or(Error::NotFound)).await
    }

    async fn pin(&self, job: &JobKey, pin: &Pin) -> Result<Result<(), RehearsalProblem>> {
        self.call("pin", job, |world| Ok(world.nomad.pin(job, pin))).await
    }

    async fn pause_and_promote(&self, job: &JobKey, deployment: &str) -> Result<()> {
        let refusal = || Error::Status { status: 400, text: "the deployment cannot be promoted".to_owned() };
        self.call("promote", job, |world| {
            world.nomad.pause_and_promote(job, deployment).then_some(()).ok_or_else(refusal)
        })
        .await
    }

    async fn restore(&self, job: &JobKey, _: &PinMarker) -> Result<bool> {
        self.call("restore", job, |world| Ok(world.nomad.restore(job))).await
    }

    async fn evaluate(&self, gap: &Gap) -> Result<()> {
        self.call("evaluate", &gap.node_id, |world| {
            world.nomad.evaluate_node(&gap.node_id);
            Ok(())
        })
        .await
    }

    async fn evaluate_job(&self, job: &JobKey) -> Result<String> {
        self.call("evaluate_job", job, |world| {
            world.nomad.evaluate_job(job);
            Ok(format!("{:08x}", world.nomad.next_write_index().index))
        })
        .await
    }

    /// The simulator completes every evaluation immediately.
    async fn evaluation_status(&self, _: &JobKey, id: &str) -> Result<String> {
        self.call("evaluation_status", id, |_| Ok("complete".to_owned())).await
    }
}

#[async_trait]
impl VariableStore for SimulatedCluster {
    fn namespace(&self) -> &str {
        JobKey::DEFAULT_NAMESPACE
    }

    async fn lock(&self, holder: &str, lease: &str) -> Result<LockResult> {
        self.call("lock", holder, |world| {
            if let Some((other, ..)) = &world.lock {
                return Ok(LockResult::HeldBy(other.clone()));
            }
            world.lock = Some((holder.to_owned(), lease.to_owned(), self.clock.now() + LOCK_EXPIRY));
            Ok(LockResult::Acquired)
        })
        .await
    }

    async fn renew(&self, lease: &str) -> Result<()> {
        self.call("renew", lease, |world| {
            let (.., expires_at) = world.lock.as_mut().filter(|(_, id, _)| id == lease).ok_or(Error::Conflict)?;
            *expires_at = self.clock.now() + LOCK_EXPIRY;
            Ok(())
        })
        .await
    }

    async fn unlock(&self, lease: &str) -> Result<()> {
        let release = |world: &mut World| world.lock.take_if(|(_, id, _)| id == lease).map(drop).ok_or(Error::Conflict);
        self.call("unlock", lease, release).await
    }

    async fn list(&self) -> Result<VariableIndex> {
        let indexes = |world: &mut World| {
            world.variables.iter().map(|(key, variable)| (key.clone(), variable.written.index)).collect()
        };
        self.call("list", "", |world| Ok(indexes(world))).await
    }

    async fn read(&self, key: &VariableKey) -> Result<Option<StoredVariable>> {
        let name = if key.kind == VariableKind::Command { "read_command" } else { "read_journal" };
        self.call(name, key, |world| Ok(world.variables.get(key).cloned())).await
    }

    async fn write(&self, key: &VariableKey, text: &str, writer: &str, check_index: Option<u64>) -> Result<WriteIndex> {
        let name = if key.kind == VariableKind::Command { "write_command" } else { "write_journal" };
        self.call(name, key, |world| {
            if text.len() > JOURNAL_LIMIT {
                return Err(Error::Status { status: 400, text: "the Variable is too large".to_owned() });
            }
            if check_index.is_some_and(|check_index| {
                world.variables.get(key).map_or(0, |variable| variable.written.index) != check_index
            }) {
                return Err(Error::Conflict);
            }
            let written = world.nomad.next_write_index();
            world
                .variables
                .insert(key.clone(), StoredVariable { text: text.to_owned(), writer: writer.to_owned(), written });
            Ok(written)
        })
        .await
    }

    async fn delete(&self, key: &VariableKey) -> Result<()> {
        self.call("delete", key, |world| world.variables.remove(key).map(drop).ok_or(Error::NotFound)).await
    }
}
