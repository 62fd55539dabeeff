//! The shared state of one region. A few background tasks update it, and any number of viewers watch it.

mod recording;

use std::collections::{BTreeSet, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, TryLockError};

use plimsoll_cluster::model::Cluster;
use plimsoll_cluster::usage::readings::Readings;
use plimsoll_engine::maintenance::Maintenance;
use plimsoll_engine::run::Run;
use plimsoll_engine::state::{BackgroundTask, RegionState, WebhookStatus};
use plimsoll_nomad::ServerInfo;
use plimsoll_shared::domain::SyncStatus;
use plimsoll_shared::ids::{JobKey, RunId};
use plimsoll_shared::time::Timestamp;
use tokio::sync::{Notify, watch};

use crate::clock::Clock;
use crate::tasks::{TaskOutcome, blocking, supervise};

const MIRROR_FAILED_MESSAGE: &str = "Plimsoll had an internal error and is reading the cluster again";
/// If the recorder falls this far behind, each new revision replaces the last one that waits.
const MAX_UNRECORDED_REVISIONS: usize = 256;

pub struct Region {
    state: watch::Sender<RegionState>,
    /// Serializes updates of `state`. Readers never wait for this lock.
    write_lock: Mutex<()>,
    /// Usage readings have their own channel, so that a new reading wakes only the pages that show usage.
    readings: watch::Sender<Readings>,
    /// The revisions that wait for the recorder, each with the time of its publication. `None` without a recorder.
    unrecorded: Mutex<Option<VecDeque<RegionState>>>,
    /// The history has its own channel too. Subscribers are woken when its revision changes.
    history_revision: watch::Sender<Option<u64>>,
    recorded_until: watch::Sender<Timestamp>,
    history_wanted: Notify,
    config_poll: Notify,
    clock: Clock,
}

impl Region {
    pub fn new(clock: Clock, nomad_ui: Option<String>) -> Arc<Self> {
        let state = watch::Sender::new(RegionState { nomad_ui, ..RegionState::default() });
        Arc::new(Self {
            state,
            write_lock: Mutex::default(),
            readings: watch::Sender::default(),
            unrecorded: Mutex::default(),
            history_revision: watch::Sender::default(),
            recorded_until: watch::Sender::default(),
            history_wanted: Notify::new(),
            config_poll: Notify::new(),
            clock,
        })
    }

    /// Returns the current state, with `now` filled in. For a snapshot, `now` is the time when it was taken.
    pub fn state(&self) -> RegionState {
        let current = self.dated(&self.state.borrow());
        match current.sync_status {
            SyncStatus::Snapshot { taken_at } => RegionState { now: taken_at, confirmed_at: Some(taken_at), ..current },
            _ => RegionState { readings: self.readings.borrow().clone(), ..current },
        }
    }

    /// Call this while the state is borrowed, so that the history has the same state at the same time.
    fn dated(&self, state: &RegionState) -> RegionState {
        RegionState { now: self.clock.now(), ..state.clone() }
    }

    pub fn clock(&self) -> Clock {
        self.clock
    }

    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    /// Subscribes to changes. The values have no current time or readings: call [`Self::state`] for those.
    pub fn watch(&self) -> watch::Receiver<RegionState> {
        self.state.subscribe()
    }

    pub fn watch_readings(&self) -> watch::Receiver<Readings> {
        self.readings.subscribe()
    }

    pub fn set_readings(&self, readings: Readings) {
        self.readings.send_if_modified(|current| set_if_changed(current, readings));
    }

    /// Publishes a new cluster state atomically. Viewers are woken only if something has changed.
    pub fn set_cluster(&self, cluster: Cluster, status: SyncStatus) {
        self.recompute(|state| {
            let was_current = state.sync_status.is_current();
            let is_status_changed = set_if_changed(&mut state.sync_status, status);
            let is_cluster_changed = state.advance(cluster, self.clock.now(), was_current);
            is_status_changed || is_cluster_changed
        });
    }

    /// Records that Nomad has just confirmed the data to be current. This does not wake viewers.
    pub fn confirm_current(&self) {
        self.edit(|state| {
            state.confirmed_at = Some(self.clock.now());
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

    pub fn set_sync_status(&self, status: SyncStatus) {
        self.edit(|state| set_if_changed(&mut state.sync_status, status));
    }

    pub fn set_region_names(&self, ServerInfo { region, regions, .. }: &ServerInfo) {
        self.edit(|state| {
            let is_name_changed = set_if_changed(&mut state.region, region.clone());
            let is_list_changed = set_if_changed(&mut state.regions, regions.iter().cloned().collect());
            is_name_changed || is_list_changed
        });
    }

    pub fn note_evaluation(&self, job: &JobKey, by: &str) {
        self.edit(|state| {
            state.evaluated_by.insert(job.clone(), (by.to_owned(), self.clock.now()));
            false
        });
    }

    pub fn set_fence_overdue(&self, overdue: bool) {
        self.edit(|state| set_if_changed(&mut state.fence_overdue, overdue));
    }

    pub fn set_leftover_pins(&self, jobs: BTreeSet<JobKey>) {
        self.edit(|state| set_if_changed(&mut state.leftover_pins, jobs));
    }

    pub fn set_journal_error(&self, cause: Option<String>) {
        self.edit(|state| set_if_changed(&mut state.journal_read_error, cause));
    }

    /// Only a webhook that starts or stops failing wakes viewers.
    pub fn count_delivery(&self, webhook: usize, change: impl FnOnce(&mut WebhookStatus)) {
        self.edit(|state| {
            let status = state.webhooks.entry(webhook).or_default();
            let was_failing = status.is_failing;
            change(status);
            status.is_failing != was_failing
        });
    }

    /// Records that a background task has failed or recovered. Data from a failed task is marked as stale or dropped.
    fn set_task_health(&self, task: BackgroundTask, outcome: TaskOutcome) {
        self.edit(|state| match outcome {
            TaskOutcome::Recovered => state.failed_tasks.remove(&task),
            TaskOutcome::Failed => {
                if task == BackgroundTask::Mirror {
                    state.sync_status =
                        SyncStatus::Unreachable { since: state.confirmed_at, cause: MIRROR_FAILED_MESSAGE.to_owned() };
                }
                state.failed_tasks.insert(task);
                true
            }
        });
        if (task, outcome) == (BackgroundTask::Sampler, TaskOutcome::Failed) {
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
            supervise(task.name(), || start(region.clone()), |outcome| region.set_task_health(task, outcome)).await;
        });
    }

    /// Stores a run unless a newer revision is stored. A revision arrives from both the driver and the journal.
    pub fn put_run(&self, run: &Run) {
        self.recompute(|state| {
            let is_newer = state.runs.get(&run.id).is_none_or(|current| current.revision < run.revision);
            if is_newer {
                state.runs.insert(run.id.clone(), Arc::new(run.clone()));
                self.reanalyse(state);
            }
            is_newer
        });
    }

    pub fn remove_run(&self, id: &RunId) {
        self.recompute(|state| {
            state.runs.remove(id);
            self.reanalyse(state);
            true
        });
    }

    /// Stores a maintenance unless a newer version is stored. A heartbeat wakes viewers only if the last one had
    /// expired.
    pub fn put_maintenance(&self, maintenance: &Maintenance) {
        let version = |of: &Maintenance| (of.revision, of.driver.as_ref().and_then(|driver| driver.seen_at));
        self.recompute(|state| {
            let current = state.maintenances.get(&maintenance.id).cloned();
            if current.as_ref().is_some_and(|current| version(current) >= version(maintenance)) {
                return false;
            }
            state.maintenances.insert(maintenance.id.clone(), Arc::new(maintenance.clone()));
            self.reanalyse(state);
            current
                .is_none_or(|current| current.revision < maintenance.revision || !current.is_driven(self.clock.now()))
        });
    }

    pub fn remove_maintenance(&self, id: &RunId) {
        self.recompute(|state| {
            state.maintenances.remove(id);
            self.reanalyse(state);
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
        self.publish(change);
    }

    /// Applies an expensive change, such as one that analyses the cluster. It edits a clone of the state, so that
    /// readers are not blocked and a panic leaves the state unchanged.
    fn recompute(&self, change: impl FnOnce(&mut RegionState) -> bool) {
        blocking(|| {
            let _writing = self.lock_for_writing();
            let mut next = self.state.borrow().clone();
            let is_changed = change(&mut next);
            self.publish(|current| {
                std::mem::swap(current, &mut next);
                is_changed
            });
        });
    }

    fn publish(&self, change: impl FnOnce(&mut RegionState) -> bool) {
        self.state.send_if_modified(|state| {
            let is_changed = change(state);
            if let Some(queue) = self.unrecorded().as_mut().filter(|_| is_changed) {
                queue.truncate(MAX_UNRECORDED_REVISIONS - 1);
                queue.push_back(self.dated(state));
            }
            is_changed
        });
    }

    fn unrecorded(&self) -> MutexGuard<'_, Option<VecDeque<RegionState>>> {
        self.unrecorded.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn lock_for_writing(&self) -> MutexGuard<'_, ()> {
        self.write_lock.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn reanalyse(&self, state: &mut RegionState) {
        if let Some(cluster) = state.analysis.as_ref().map(|analysis| analysis.cluster().clone()) {
            state.advance(cluster, self.clock.now(), state.sync_status.is_current());
        }
    }
}

/// Stores `value`, and returns true if it differs from the old value.
fn set_if_changed<T: PartialEq>(target: &mut T, value: T) -> bool {
    let old = std::mem::replace(target, value);
    old != *target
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
                receiver.recv_timeout(Duration::from_secs(60)).is_ok_and(|status| status == SyncStatus::Connecting)
                    || panic!("the reader was blocked")
            });
        });
        analysing.await.unwrap();
    }

    #[test]
    fn a_panic_in_an_analysis_leaves_the_last_data_in_place() {
        let region = Region::new(Clock::System, None);
        region.set_cluster(eleven_of_twelve(), SyncStatus::Streaming);
        let fail = || region.recompute(|state| state.analysis.take().is_none() || panic!("a bug"));
        assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(fail)).is_err());
        region.confirm_current();
        assert!(region.state().analysis.is_some());
    }
}
