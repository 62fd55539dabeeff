//! The shared state of one region. A few background tasks update it, and any number of viewers watch it.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, TryLockError};

use plimsoll_cluster::model::Cluster;
use plimsoll_cluster::usage::readings::Readings;
use plimsoll_engine::history::timeline::TimelineBuffer;
use plimsoll_engine::run::Run;
use plimsoll_engine::state::{BackgroundTask, RegionState};
use plimsoll_nomad::ServerInfo;
use plimsoll_shared::domain::SyncStatus;
use plimsoll_shared::ids::RunId;
use tokio::sync::{Notify, watch};

use crate::clock::Clock;
use crate::tasks::{TaskOutcome, blocking, supervise};

const MIRROR_FAILED_MESSAGE: &str = "Plimsoll had an internal error and is reading the cluster again";

pub struct Region {
    state: watch::Sender<RegionState>,
    /// Serializes updates of `state`. Readers never wait for this lock.
    write_lock: Mutex<()>,
    /// Usage readings have their own channel, so that a new reading wakes only the pages that show usage.
    readings: watch::Sender<Readings>,
    config_poll: Notify,
    clock: Clock,
}

impl Region {
    pub fn new(clock: Clock, nomad_ui: Option<String>) -> Arc<Self> {
        let state = watch::Sender::new(RegionState { nomad_ui, ..RegionState::default() });
        let (write_lock, readings, config_poll) = Default::default();
        Arc::new(Self { state, write_lock, readings, config_poll, clock })
    }

    /// Returns the current state, with `now` filled in. For a snapshot, `now` is the time when it was taken.
    pub fn state(&self) -> RegionState {
        let held = self.state.borrow().clone();
        match held.sync_status {
            SyncStatus::Snapshot { taken_at } => RegionState { now: taken_at, confirmed_at: Some(taken_at), ..held },
            _ => RegionState { now: self.clock.now(), readings: self.readings.borrow().clone(), ..held },
        }
    }

    /// Subscribes to changes. The values have no current time or readings: call [`Self::state`] for those.
    pub fn watch(&self) -> watch::Receiver<RegionState> {
        self.state.subscribe()
    }

    pub fn watch_readings(&self) -> watch::Receiver<Readings> {
        self.readings.subscribe()
    }

    pub fn set_readings(&self, readings: Readings) {
        self.readings.send_if_modified(|held| set_if_changed(held, readings));
    }

    /// Publishes a new cluster state atomically. Viewers are woken only if something has changed.
    pub fn set_cluster(&self, cluster: Cluster, feed: SyncStatus) {
        self.recompute(|situation| {
            let watched = situation.sync_status.is_current();
            set_if_changed(&mut situation.sync_status, feed) | situation.advance(cluster, self.clock.now(), watched)
        });
    }

    /// Records that Nomad has just confirmed the data to be current. This does not wake viewers.
    pub fn confirm_current(&self) {
        self.edit(|situation| {
            situation.confirmed_at = Some(self.clock.now());
            false
        });
    }

    /// Asks the mirror to fetch the scheduler settings and volumes now, instead of at its next poll.
    pub fn request_config_poll(&self) {
        self.config_poll.notify_one();
    }

    pub async fn config_poll_requested(&self) {
        self.config_poll.notified().await;
    }

    /// Stores the timeline. This does not wake viewers, because the page that shows it refreshes on a timer.
    pub fn set_timeline(&self, timeline: TimelineBuffer) {
        self.edit(|situation| {
            situation.timeline = timeline;
            false
        });
    }

    pub fn set_sync_status(&self, feed: SyncStatus) {
        self.edit(|situation| set_if_changed(&mut situation.sync_status, feed));
    }

    pub fn set_region_names(&self, ServerInfo { region, regions, .. }: &ServerInfo) {
        self.edit(|situation| {
            set_if_changed(&mut situation.region, region.clone())
                | set_if_changed(&mut situation.regions, regions.iter().cloned().collect())
        });
    }

    pub fn set_fence_overdue(&self, overdue: bool) {
        self.edit(|situation| set_if_changed(&mut situation.fence_overdue, overdue));
    }

    pub fn set_journal_error(&self, cause: Option<String>) {
        self.edit(|situation| set_if_changed(&mut situation.journal_read_error, cause));
    }

    /// Records that a background task has failed or recovered. Data from a failed task is marked as stale or dropped.
    fn set_task_health(&self, task: BackgroundTask, health: TaskOutcome) {
        self.edit(|situation| match health {
            TaskOutcome::Recovered => situation.failed_tasks.remove(&task),
            TaskOutcome::Failed => {
                if task == BackgroundTask::Mirror {
                    situation.sync_status = SyncStatus::Unreachable {
                        since: situation.confirmed_at,
                        cause: MIRROR_FAILED_MESSAGE.to_owned(),
                    };
                }
                situation.failed_tasks.insert(task);
                true
            }
        });
        if (task, health) == (BackgroundTask::Sampler, TaskOutcome::Failed) {
            self.set_readings(Readings::default());
        }
    }

    /// Spawns one of the region's background tasks, and restarts it whenever it fails.
    pub fn supervise<F>(self: &Arc<Self>, task: BackgroundTask, start: impl Fn(Arc<Self>) -> F + Send + Sync + 'static)
    where
        F: Future<Output = ()> + Send,
    {
        let region = self.clone();
        tokio::spawn(async move {
            supervise(task.name(), || start(region.clone()), |health| region.set_task_health(task, health)).await;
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
    fn edit(&self, change: impl FnOnce(&mut RegionState) -> bool) {
        let _writing = match self.write_lock.try_lock() {
            Ok(guard) => guard,
            Err(TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
            Err(TryLockError::WouldBlock) => blocking(|| self.lock_for_writing()),
        };
        self.state.send_if_modified(change);
    }

    /// Applies an expensive change, such as one that analyses the cluster. It edits a clone of the state, so that
    /// readers are not blocked and a panic leaves the state unchanged.
    fn recompute(&self, change: impl FnOnce(&mut RegionState) -> bool) {
        blocking(|| {
            let _writing = self.lock_for_writing();
            let mut next = self.state.borrow().clone();
            let is_changed = change(&mut next);
            self.state.send_if_modified(|held| {
                std::mem::swap(held, &mut next);
                is_changed
            });
        });
    }

    fn lock_for_writing(&self) -> MutexGuard<'_, ()> {
        self.write_lock.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn reanalyse(&self, situation: &mut RegionState) {
        if let Some(cluster) = situation.analysis.as_ref().map(|analysis| analysis.cluster().clone()) {
            situation.advance(cluster, self.clock.now(), situation.sync_status.is_current());
        }
    }
}

fn set_if_changed<T: PartialEq>(place: &mut T, value: T) -> bool {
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
    async fn a_long_analysis_does_not_block_readers_or_other_tasks() {
        let region = Region::new(Clock::System, None);
        let analysing = tokio::spawn(async move {
            let (sender, receiver) = mpsc::channel();
            region.recompute(|_| {
                let writer = region.clone();
                let reader = region.clone();
                tokio::spawn(async move { writer.confirm_current() });
                tokio::spawn(async move { sender.send(reader.state().sync_status) });
                receiver.recv_timeout(Duration::from_secs(60)).is_ok_and(|feed| feed == SyncStatus::Connecting)
                    || panic!("the reader was blocked")
            });
        });
        analysing.await.unwrap();
    }

    #[test]
    fn a_panic_in_an_analysis_leaves_the_last_data_in_place() {
        let region = Region::new(Clock::System, None);
        region.set_cluster(eleven_of_twelve(), SyncStatus::Streaming);
        let fail = || region.recompute(|situation| situation.analysis.take().is_none() || panic!("a bug"));
        assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(fail)).is_err());
        region.confirm_current();
        assert!(region.state().analysis.is_some());
    }
}
