//! What connects a region to the recorder of its history.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use plimsoll_engine::history::reader::{HistoryProblem, HistoryReader};
use plimsoll_engine::state::RegionState;
use plimsoll_shared::time::Timestamp;
use tokio::sync::watch;
use tokio::time::timeout;

use super::{Region, set_if_changed};

/// Longer than the heartbeat of another process that records into the same file.
const RECORDING_TIMEOUT: Duration = Duration::from_secs(7);

impl Region {
    /// From now on, keeps each revision until [`Self::next_revision`] takes it.
    pub(crate) fn keep_revisions(&self) {
        self.edit(|state| set_if_changed(&mut state.is_recorded, true));
        self.unrecorded().get_or_insert_default();
    }

    /// The oldest revision that has not been recorded, or else the present. The flag says that it is the present.
    pub(crate) fn next_revision(&self) -> (RegionState, bool) {
        let current = self.state.borrow();
        let next = self.unrecorded().as_mut().and_then(VecDeque::pop_front);
        next.map_or_else(|| (self.dated(&current), true), |state| (state, false))
    }

    /// Changes what the current state remembers, and likewise the revisions that have not been recorded.
    pub(crate) fn edit_revisions(&self, change: impl Fn(&mut RegionState)) {
        self.recompute(|state| {
            self.unrecorded().iter_mut().flatten().for_each(&change);
            let evidence = state.evidence.clone();
            change(state);
            !state.evidence.ptr_eq(&evidence)
        });
    }

    pub(crate) fn set_history(
        &self,
        reader: Option<Arc<dyn HistoryReader>>,
        problem: Option<HistoryProblem>,
        recorded_until: Timestamp,
    ) {
        let revision = reader.as_ref().map(|reader| reader.revision());
        self.edit(|state| {
            state.history = reader;
            set_if_changed(&mut state.history_problem, problem)
        });
        self.history_revision.send_if_modified(|current| set_if_changed(current, revision));
        self.recorded_until.send_replace(recorded_until);
    }

    /// Subscribes to the events and points that are added to the history.
    pub fn watch_history(&self) -> watch::Receiver<Option<u64>> {
        self.history_revision.subscribe()
    }

    pub(crate) fn recorded_until(&self) -> Timestamp {
        *self.recorded_until.borrow()
    }

    /// Has the history saved at once, and waits for that, if it should have this time and does not yet.
    pub async fn wait_until_recorded(&self, at: Timestamp) {
        let state = self.state();
        let at = at.min(state.now);
        let is_recording = state.is_recorded && state.sync_status.is_current();
        let limit = if state.is_history_failing() { Duration::from_secs(1) } else { RECORDING_TIMEOUT };
        drop(state);
        if is_recording && self.recorded_until() < at {
            self.history_wanted.notify_one();
            _ = timeout(limit, self.recorded_until.subscribe().wait_for(|until| *until >= at)).await;
        }
    }

    pub(crate) async fn history_wanted(&self) {
        self.history_wanted.notified().await;
    }
}
