//! Implements [`ClusterApi`] and [`VariableStore`] with the simulator and in-memory Variables. The demo runs on it, and
//! tests use it to inject faults.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use plimsoll_cluster::acl::{Holder, Rights, Token};
use plimsoll_cluster::health::{AllocHealth, GroupKey};
use plimsoll_cluster::model::{Alloc, Cluster, Facts, Job, Node, Scheduler, Stamp};
use plimsoll_cluster::simulator::Simulator;
use plimsoll_engine::run::{JOURNAL_LIMIT, JobAllocs};
use plimsoll_nomad::{Error, Result};
use plimsoll_shared::domain::{Feed, Gap, SchedulerChange};
use plimsoll_shared::ids::{AllocId, JobKey, NodeId};
use plimsoll_shared::time::Timestamp;
use tokio::time::sleep;

use super::{Catalogue, Control, Entry, Key, LEASE, Lock, Part, Store};
use crate::clock::Clock;
use crate::region::Region;

const LATENCY: Duration = Duration::from_millis(20);
const TICK: Duration = Duration::from_millis(100);
/// Nomad frees a lock that is not renewed after twice its TTL plus the lock delay.
const LAPSE: Duration = Duration::from_secs(2 * LEASE.as_secs() + 5);

pub struct Simulated {
    clock: Clock,
    state: Mutex<State>,
}

pub struct State {
    pub world: World,
    pub saboteur: Saboteur,
}

pub struct World {
    pub nomad: Simulator,
    pub variables: BTreeMap<Key, Entry>,
    /// The lock's holder, lease ID and expiry time.
    pub lock: Option<(String, String, Timestamp)>,
    pub token: Token,
}

/// Called before each call with its name and its target. It may change the cluster, and may make the call fail.
pub type Saboteur = Box<dyn FnMut(&'static str, &str, &mut World) -> Option<Fault> + Send>;

pub struct Fault {
    /// The call still takes effect, and only its reply is lost.
    pub arrives: bool,
    pub error: Error,
}

impl Simulated {
    pub fn new(cluster: Cluster, seed: u64, clock: Clock) -> Arc<Self> {
        let (nomad, token) = (
            Simulator::new(cluster, seed, clock.now()),
            Token { rights: Rights::All, expires: Some(None), ..Token::default() },
        );
        let world = World { nomad, variables: BTreeMap::new(), lock: None, token };
        Arc::new(Self { clock, state: Mutex::new(State { world, saboteur: Box::new(|_, _, _| None) }) })
    }

    /// Locks the state, after advancing the simulation to the current time.
    pub fn state(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let now = self.clock.now();
        state.world.nomad.advance(now);
        state.world.lock.take_if(|(_, _, lapses)| *lapses < now);
        state
    }

    /// Keeps publishing the simulated cluster to a region, as the mirror does for a real cluster.
    pub async fn feed(self: Arc<Self>, region: Arc<Region>) {
        loop {
            let cluster = self.state().world.nomad.cluster().clone();
            region.set_cluster(cluster, Feed::Demo);
            region.confirm();
            sleep(TICK).await;
        }
    }

    async fn call<T>(
        &self,
        name: &'static str,
        object: impl Display,
        effect: impl FnOnce(&mut World) -> Result<T>,
    ) -> Result<T> {
        sleep(LATENCY).await;
        let State { world, saboteur } = &mut *self.state();
        match saboteur(name, &object.to_string(), world) {
            None => effect(world),
            Some(Fault { arrives: true, error }) => effect(world).and(Err(error)),
            Some(Fault { arrives: false, error }) => Err(error),
        }
    }
}

#[async_trait]
impl Control for Simulated {
    fn store(&self) -> &dyn Store {
        self
    }

    async fn picture(&self) -> Result<Cluster> {
        self.call("picture", "", |world| Ok(world.nomad.cluster().clone())).await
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

    async fn settings(&self) -> Result<(Facts, Scheduler)> {
        self.call("settings", "", |world| {
            let facts = &world.nomad.cluster().facts;
            Ok((Facts::clone(facts), facts.scheduler.ok_or(Error::Denied("operator read", Holder::Process))?))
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

    async fn stop(&self, _: &JobKey, id: &AllocId) -> Result<u64> {
        self.call("stop", id, |world| world.nomad.stop(id).ok_or(Error::NotFound)).await
    }

    async fn evaluate(&self, gap: &Gap) -> Result<()> {
        self.call("evaluate", &gap.node_id, |world| {
            world.nomad.evaluate(&gap.node_id);
            Ok(())
        })
        .await
    }

    async fn evaluate_job(&self, job: &JobKey) -> Result<String> {
        self.call("evaluate_job", job, |world| {
            world.nomad.evaluate_job(job);
            Ok(format!("{:08x}", world.nomad.stamp().index))
        })
        .await
    }

    /// The simulator completes every evaluation immediately.
    async fn evaluation_status(&self, _: &JobKey, id: &str) -> Result<String> {
        self.call("evaluation_status", id, |_| Ok("complete".to_owned())).await
    }
}

#[async_trait]
impl Store for Simulated {
    fn namespace(&self) -> &str {
        JobKey::DEFAULT_NAMESPACE
    }

    async fn lock(&self, holder: &str, lease: &str) -> Result<Lock> {
        self.call("lock", holder, |world| {
            if let Some((other, ..)) = &world.lock {
                return Ok(Lock::HeldBy(other.clone()));
            }
            world.lock = Some((holder.to_owned(), lease.to_owned(), self.clock.now() + LAPSE));
            Ok(Lock::Ours)
        })
        .await
    }

    async fn renew(&self, lease: &str) -> Result<()> {
        self.call("renew", lease, |world| {
            let (.., lapses) = world.lock.as_mut().filter(|(_, id, _)| id == lease).ok_or(Error::Conflict)?;
            *lapses = self.clock.now() + LAPSE;
            Ok(())
        })
        .await
    }

    async fn unlock(&self, lease: &str) -> Result<()> {
        let release = |world: &mut World| world.lock.take_if(|(_, id, _)| id == lease).map(drop).ok_or(Error::Conflict);
        self.call("unlock", lease, release).await
    }

    async fn list(&self) -> Result<Catalogue> {
        let indexes =
            |world: &mut World| world.variables.iter().map(|(key, entry)| (key.clone(), entry.stamp.index)).collect();
        self.call("list", "", |world| Ok(indexes(world))).await
    }

    async fn read(&self, key: &Key) -> Result<Option<Entry>> {
        let name = if key.part == Part::Orders { "read_orders" } else { "read_journal" };
        self.call(name, key, |world| Ok(world.variables.get(key).cloned())).await
    }

    async fn write(&self, key: &Key, text: &str, writer: &str, over: Option<u64>) -> Result<Stamp> {
        let name = if key.part == Part::Orders { "write_orders" } else { "write_journal" };
        self.call(name, key, |world| {
            if text.len() > JOURNAL_LIMIT {
                return Err(Error::Status { status: 400, text: "the Variable is too large".to_owned() });
            }
            if over.is_some_and(|over| world.variables.get(key).map_or(0, |entry| entry.stamp.index) != over) {
                return Err(Error::Conflict);
            }
            let stamp = world.nomad.stamp();
            world.variables.insert(key.clone(), Entry { text: text.to_owned(), writer: writer.to_owned(), stamp });
            Ok(stamp)
        })
        .await
    }

    async fn delete(&self, key: &Key) -> Result<()> {
        self.call("delete", key, |world| world.variables.remove(key).map(drop).ok_or(Error::NotFound)).await
    }
}
