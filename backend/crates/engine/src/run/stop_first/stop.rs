//! Stops an allocation while its fence is set, and waits for Nomad's scheduler to place the replacement.

use std::time::Duration;

use plimsoll_cluster::health::HealthByGroup;
use plimsoll_shared::domain::Stage;

use plimsoll_shared::time::Timestamp;

use crate::plan::{BlockerCause, MoveBlocker, OnBlocked};
use crate::run::{Event, JobAllocs, Phase, Reason, Run, WriteError};

/// How long the fence stays set while waiting for Nomad's scheduler.
pub(crate) const SCHEDULER_TIMEOUT: Duration = Duration::from_secs(5);
/// A move is skipped after its group has failed the health check under this many fences.
const MAX_FENCES_PER_MOVE: u32 = 3;

/// What the run has seen so far of the scheduler's response to a stop.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum SchedulerDecision {
    #[default]
    Pending,
    /// The old allocation's desired status is `stop`, and there is no replacement.
    Unplaced,
    /// The job has a blocked evaluation. The run pauses if the next read still shows no replacement.
    Blocked,
}

impl Run {
    /// Checks the group's health once more just before the stop, since a task may have failed while the fence was set.
    pub(super) fn check_health_before_stop(&mut self, health: &HealthByGroup, now: Timestamp) {
        let Err(why) = self.check_group_health(self.current, &self.cluster_before_fence(), health, now) else {
            self.transient.may_write = true;
            return;
        };
        let Some(record) = self.moves.get_mut(self.current) else { return };
        record.tracking.failed_health_checks += 1;
        if record.tracking.failed_health_checks < MAX_FENCES_PER_MOVE {
            let alloc = record.planned.alloc_name();
            self.record_event(now, Event::NotStopped { alloc, why: why.into() });
        } else {
            self.skip(self.current, &MoveBlocker::new(BlockerCause::Health, OnBlocked::Skip, why), now);
        }
        self.begin_lifting(now);
    }

    pub(super) fn on_stopped(&mut self, reply: Result<u64, WriteError>, now: Timestamp) {
        let Some(record) = self.moves.get_mut(self.current) else { return };
        let alloc = record.planned.alloc_name();
        let event = match reply {
            Err(WriteError::Refused(error)) => return self.halt(Reason::StopRefused { alloc, error }, now),
            Err(WriteError::Unanswered(error)) => Event::StopUnanswered { alloc, error },
            Ok(index) => {
                record.stop_index = Some(index);
                Event::Stopped { alloc, node: record.planned.from.clone() }
            }
        };
        record.stage = Stage::Moving;
        record.result.stopped_at = Some(now);
        self.transient.steps_left = self.transient.steps_left.map(|steps| steps.saturating_sub(1));
        self.record_event(now, event);
        self.enter(Phase::Deciding, now);
    }

    /// Keeps the fence set until the replacement is placed or blocked, or until [`SCHEDULER_TIMEOUT`] has passed.
    pub(super) fn check_scheduler_decision(&mut self, job_allocs: &JobAllocs, now: Timestamp) {
        let Some(planned) = self.current().map(|record| record.planned.clone()) else { return };
        let is_stopping = job_allocs.alloc(&planned.alloc).is_some_and(|old| !old.desired_run);
        let is_blocked = std::mem::take(&mut self.transient.stop_first.decision) == SchedulerDecision::Blocked;
        if self.find_replacement(self.current, job_allocs, now).is_some() {
            if !self.begin_shared_move(now) {
                self.begin_lifting(now);
            }
        } else if is_stopping && is_blocked {
            self.pause_for_job(&planned.key, Reason::NoNode { alloc: planned.alloc_name() }, now);
            self.begin_lifting(now);
        } else if now.since(self.since) >= SCHEDULER_TIMEOUT {
            self.record_event(now, Event::NotPlaced { seconds: SCHEDULER_TIMEOUT.as_secs() });
            self.begin_lifting(now);
        } else if is_stopping {
            self.transient.stop_first.decision = SchedulerDecision::Unplaced;
        }
    }
}
