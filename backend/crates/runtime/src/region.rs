//! The shared state of one region. A few background tasks update it, and any number of viewers watch it.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, TryLockError};

use plimsoll_cluster::model::Cluster;
use plimsoll_cluster::usage::readings::Readings;
use plimsoll_engine::history::timeline::Record;
use plimsoll_engine::run::Run;
use plimsoll_engine::state::{Situation, Task};
use plimsoll_nomad::Servers;
use plimsoll_shared::domain::Feed;
use plimsoll_shared::ids::RunId;
use tokio::sync::{Notify, watch};

use crate::clock::Clock;
use crate::tasks::{Health, blocking, supervise};

const WHY_FAILED: &str = "Plimsoll had an internal error and is reading the cluster again";

pub struct Region {
    situation: watch::Sender<Situation>,
    /// Serializes updates of `state`. Readers never wait for this lock.
    writing: Mutex<()>,
    /// Usage readings have their own channel, so that a new reading wakes only the pages that show usage.
    readings: watch::Sender<Readings>,
    glance: Notify,
    clock: Clock,
}

impl Region {
    pub fn new(clock: Clock, nomad_ui: Option<String>) -> Arc<Self> {
        let situation = watch::Sender::new(Situation { nomad_ui, ..Situation::default() });
        let (writing, readings, glance) = Default::default();
        Arc::new(Self { situation, writing, readings, glance, clock })
    }

    /// Returns the current state, with `now` filled in. For a snapshot, `now` is the time when it was taken.
    pub fn situation(&self) -> Situation {
        let held = self.situation.borrow().clone();
        match held.feed {
            Feed::Snapshot { taken_at } => Situation { now: taken_at, confirmed_at: Some(taken_at), ..held },
            _ => Situation { now: self.clock.now(), readings: self.readings.borrow().clone(), ..held },
        }
    }

    /// Subscribes to changes. The values have no current time or readings: call [`Self::state`] for those.
    pub fn watch(&self) -> watch::Receiver<Situation> {
        self.situation.subscribe()
    }

    pub fn watch_readings(&self) -> watch::Receiver<Readings> {
        self.readings.subscribe()
    }

    pub fn set_readings(&self, readings: Readings) {
        self.readings.send_if_modified(|held| replace(held, readings));
    }

    /// Publishes a new cluster state atomically. Viewers are woken only if something has changed.
    pub fn set_cluster(&self, cluster: Cluster, feed: Feed) {
        self.recompute(|situation| {
            let watched = situation.feed.is_current();
            replace(&mut situation.feed, feed) | situation.advance(cluster, self.clock.now(), watched)
        });
    }

    /// Records that Nomad has just confirmed the data to be current. This does not wake viewers.
    pub fn confirm(&self) {
        self.edit(|situation| {
            situation.confirmed_at = Some(self.clock.now());
            false
        });
    }

    /// Asks the mirror to fetch the scheduler settings and volumes now, instead of at its next poll.
    pub fn ask_for_a_glance(&self) {
        self.glance.notify_one();
    }

    pub async fn glance_wanted(&self) {
        self.glance.notified().await;
    }

    /// Stores the timeline. This does not wake viewers, because the page that shows it refreshes on a timer.
    pub fn set_timeline(&self, timeline: Record) {
        self.edit(|situation| {
            situation.timeline = timeline;
            false
        });
    }

    pub fn set_feed(&self, feed: Feed) {
        self.edit(|situation| replace(&mut situation.feed, feed));
    }

    pub fn introduce(&self, Servers { region, regions, .. }: &Servers) {
        self.edit(|situation| {
            replace(&mut situation.region, region.clone())
                | replace(&mut situation.regions, regions.iter().cloned().collect())
        });
    }

    pub fn set_fence_overdue(&self, overdue: bool) {
        self.edit(|situation| replace(&mut situation.fence_overdue, overdue));
    }

    pub fn set_unread_journals(&self, cause: Option<String>) {
        self.edit(|situation| replace(&mut situation.unread_journals, cause));
    }

    /// Records that a background task has failed or recovered. Data from a failed task is marked as stale or dropped.
    fn set_health(&self, task: Task, health: Health) {
        self.edit(|situation| match health {
            Health::Recovered => situation.failed_tasks.remove(&task),
            Health::Failed => {
                if task == Task::Mirror {
                    situation.feed = Feed::Away { since: situation.confirmed_at, cause: WHY_FAILED.to_owned() };
                }
                situation.failed_tasks.insert(task);
                true
            }
        });
        if (task, health) == (Task::Sampler, Health::Failed) {
            self.set_readings(Readings::default());
        }
    }

    /// Spawns one of the region's background tasks, and restarts it whenever it fails.
    pub fn supervise<F>(self: &Arc<Self>, task: Task, start: impl Fn(Arc<Self>) -> F + Send + Sync + 'static)
    where
        F: Future<Output = ()> + Send,
    {
        let region = self.clone();
        tokio::spawn(async move {
            supervise(task.name(), || start(region.clone()), |health| region.set_health(task, health)).await;
        });
    }

    /// Stores a run unless a newer revision is stored. Each revision arrives from the driver and again from the journal.
    pub fn put_run(&self, run: &Run) {
        self.recompute(|situation| {
            let newer = situation.runs.get(&run.id).is_none_or(|held| held.revision < run.revision);
            if newer {
                situation.runs.insert(run.id.clone(), Arc::new(run.clone()));
                self.reanalyse(situation);
            }
            newer
        });
    }

    pub fn remove_run(&self, id: &RunId) {
        self.recompute(|situation| {
            situation.runs.remove(id);
            self.reanalyse(situation);
            true
        });
    }

    /// Applies a cheap change in place. `change` returns whether to wake the viewers.
    fn edit(&self, change: impl FnOnce(&mut Situation) -> bool) {
        let _writing = match self.writing.try_lock() {
            Ok(guard) => guard,
            Err(TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
            Err(TryLockError::WouldBlock) => blocking(|| self.wait_to_write()),
        };
        self.situation.send_if_modified(change);
    }

    /// Applies an expensive change, such as one that analyses the cluster. It edits a clone of the state, so that
    /// readers are not blocked and a panic leaves the state unchanged.
    fn recompute(&self, change: impl FnOnce(&mut Situation) -> bool) {
        blocking(|| {
            let _writing = self.wait_to_write();
            let mut next = self.situation.borrow().clone();
            let is_changed = change(&mut next);
            self.situation.send_if_modified(|held| {
                std::mem::swap(held, &mut next);
                is_changed
            });
        });
    }

    fn wait_to_write(&self) -> MutexGuard<'_, ()> {
        self.writing.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn reanalyse(&self, situation: &mut Situation) {
        if let Some(cluster) = situation.analysis.as_ref().map(|analysis| analysis.cluster().clone()) {
            situation.advance(cluster, self.clock.now(), situation.feed.is_current());
        }
    }
}

fn replace<T: PartialEq>(place: &mut T, value: T) -> bool {
    let old = std::mem::replace(place, value);
    old != *place
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::time::Duration;

    use plimsoll_cluster::fixtures::eleven_of_twelve;

    use super::*;

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn a_long_analysis_holds_up_neither_readers_nor_the_other_tasks_of_its_worker() {
        let region = Region::new(Clock::System, None);
        let analysing = tokio::spawn(async move {
            let (sender, receiver) = mpsc::channel();
            region.recompute(|_| {
                let (writer, reader) = (region.clone(), region.clone());
                tokio::spawn(async move { writer.confirm() });
                tokio::spawn(async move { sender.send(reader.situation().feed) });
                receiver.recv_timeout(Duration::from_secs(60)).is_ok_and(|feed| feed == Feed::Connecting)
                    || panic!("the reader was blocked")
            });
        });
        analysing.await.unwrap();
    }

    #[test]
    fn a_panic_in_an_analysis_leaves_the_last_data_in_place() {
        let region = Region::new(Clock::System, None);
        region.set_cluster(eleven_of_twelve(), Feed::Streaming);
        let fail = || region.recompute(|situation| situation.analysis.take().is_none() || panic!("a bug"));
        assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(fail)).is_err());
        region.confirm();
        assert!(region.situation().analysis.is_some());
    }
}
