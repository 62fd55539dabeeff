//! The simulator behind the [`Control`] trait, with Variables in memory. The demo runs on it, and
//! the tests make its calls fail.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use plimsoll_shared::model::{Cluster, Node};
use plimsoll_shared::names::{AllocId, JobKey, NodeId, RunId};
use plimsoll_shared::run::{Activity, Stamp};
use plimsoll_shared::simulator::Simulator;
use plimsoll_shared::time::Timestamp;
use plimsoll_shared::view::{Feed, Gap};
use tokio::time::sleep;

use super::{Control, Entry, LEASE, Lock};
use crate::clock::Clock;
use crate::nomad::{Error, Result};
use crate::region::Region;

const LATENCY: Duration = Duration::from_millis(20);
const TICK: Duration = Duration::from_millis(100);

pub struct Simulated {
    clock: Clock,
    state: Mutex<State>,
}

pub struct State {
    pub nomad: Simulator,
    pub journals: BTreeMap<RunId, Entry>,
    /// The holder, the lease and when it lapses.
    pub lock: Option<(String, String, Timestamp)>,
    pub saboteur: Saboteur,
}

/// Sees each call first, by name. It may meddle with the cluster, and may fail the call.
pub type Saboteur = Box<dyn FnMut(&'static str, &mut Simulator) -> Option<Fault> + Send>;

pub struct Fault {
    /// The call takes effect, and only its answer is lost.
    pub arrives: bool,
    pub error: Error,
}

impl Simulated {
    pub fn new(cluster: Cluster, seed: u64, clock: Clock) -> Arc<Self> {
        let nomad = Simulator::new(cluster, seed, clock.now());
        let state = State { nomad, journals: BTreeMap::new(), lock: None, saboteur: Box::new(|_, _| None) };
        Arc::new(Self { clock, state: Mutex::new(state) })
    }

    /// The state, brought up to the present.
    pub fn state(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let now = self.clock.now();
        state.nomad.advance(now);
        state.lock.take_if(|(_, _, lapses)| *lapses < now);
        state
    }

    /// Plays the mirror's part.
    pub async fn feed(self: Arc<Self>, region: Arc<Region>) {
        loop {
            let cluster = self.state().nomad.cluster().clone();
            region.set_cluster(cluster, Feed::Demo);
            region.confirm();
            sleep(TICK).await;
        }
    }

    async fn call<T>(&self, name: &'static str, effect: impl FnOnce(&mut State) -> Result<T>) -> Result<T> {
        sleep(LATENCY).await;
        let state = &mut *self.state();
        match (state.saboteur)(name, &mut state.nomad) {
            None => effect(state),
            Some(Fault { arrives: true, error }) => effect(state).and(Err(error)),
            Some(Fault { arrives: false, error }) => Err(error),
        }
    }
}

#[async_trait]
impl Control for Simulated {
    async fn picture(&self) -> Result<Cluster> {
        self.call("picture", |state| Ok(state.nomad.cluster().clone())).await
    }

    async fn node(&self, id: &NodeId) -> Result<Option<Node>> {
        self.call("node", |state| Ok(state.nomad.cluster().nodes.get(id).map(|node| Node::clone(node)))).await
    }

    async fn activity(&self, job: &JobKey) -> Result<Activity> {
        self.call("activity", |state| Ok(state.nomad.activity(job))).await
    }

    async fn set_eligible(&self, id: &NodeId, eligible: bool) -> Result<u64> {
        let name = if eligible { "lift" } else { "fence" };
        self.call(name, |state| state.nomad.set_eligible(id, eligible).ok_or(Error::NotFound)).await
    }

    async fn stop(&self, _: &JobKey, id: &AllocId) -> Result<u64> {
        self.call("stop", |state| state.nomad.stop(id).ok_or(Error::NotFound)).await
    }

    async fn evaluate(&self, gap: &Gap) -> Result<()> {
        self.call("evaluate", |state| {
            state.nomad.evaluate(&gap.node_id);
            Ok(())
        })
        .await
    }

    async fn evaluate_job(&self, job: &JobKey) -> Result<String> {
        self.call("evaluate_job", |state| {
            state.nomad.evaluate_job(job);
            Ok(format!("{:08x}", state.nomad.stamp().index))
        })
        .await
    }

    /// The simulator is done with an evaluation at once.
    async fn evaluation_status(&self, _: &JobKey, _: &str) -> Result<String> {
        self.call("evaluation_status", |_| Ok("complete".to_owned())).await
    }

    async fn lock(&self, holder: &str) -> Result<Lock> {
        self.call("lock", |state| {
            if let Some((other, ..)) = &state.lock {
                return Ok(Lock::HeldBy(other.clone()));
            }
            let Stamp { index, at } = state.nomad.stamp();
            state.lock = Some((holder.to_owned(), index.to_string(), at + 2 * LEASE));
            Ok(Lock::Ours(index.to_string()))
        })
        .await
    }

    async fn renew(&self, lease: &str) -> Result<()> {
        self.call("renew", |state| {
            let (.., lapses) = state.lock.as_mut().filter(|(_, id, _)| id == lease).ok_or(Error::Conflict)?;
            *lapses = self.clock.now() + 2 * LEASE;
            Ok(())
        })
        .await
    }

    async fn unlock(&self, lease: &str) -> Result<()> {
        self.call("unlock", |state| state.lock.take_if(|(_, id, _)| id == lease).map(drop).ok_or(Error::Conflict)).await
    }

    async fn journals(&self) -> Result<BTreeMap<RunId, u64>> {
        let indexes =
            |state: &mut State| state.journals.iter().map(|(id, entry)| (id.clone(), entry.stamp.index)).collect();
        self.call("journals", |state| Ok(indexes(state))).await
    }

    async fn read_journal(&self, id: &RunId) -> Result<Option<Entry>> {
        self.call("read_journal", |state| Ok(state.journals.get(id).cloned())).await
    }

    async fn write_journal(&self, id: &RunId, text: &str, writer: &str, over: u64) -> Result<Stamp> {
        self.call("write_journal", |state| {
            if state.journals.get(id).map_or(0, |entry| entry.stamp.index) != over {
                return Err(Error::Conflict);
            }
            let stamp = state.nomad.stamp();
            state.journals.insert(id.clone(), Entry { text: text.to_owned(), writer: writer.to_owned(), stamp });
            Ok(stamp)
        })
        .await
    }

    async fn delete_journal(&self, id: &RunId) -> Result<()> {
        self.call("delete_journal", |state| state.journals.remove(id).map(drop).ok_or(Error::NotFound)).await
    }
}
