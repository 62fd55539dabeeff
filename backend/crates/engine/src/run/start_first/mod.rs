//! The start-first way of moving allocations: pin the job, wait for the canaries, promote them, and restore the job.
//!
//! ```text
//! Registering ─▶ Starting ─▶ Promoting ─▶ Restoring ─▶ Verifying
//!                    └──── backing out ───────▲
//! ```
//!
//! After every write the job is read again, and the next step follows from what Nomad shows, not from the write's
//! reply. So a lost reply, a crash and somebody else's deployment all take the same path. Until the promotion,
//! restoring the job stops the canaries and leaves the old allocations as they were.

mod canaries;
mod restore;

use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use plimsoll_cluster::health::GroupKey;
use plimsoll_cluster::model::{AllocStatus, Cluster, Pin, PinMarker};
use plimsoll_shared::domain::Stage;
use plimsoll_shared::ids::{AllocId, JobKey, RunId};
use plimsoll_shared::time::Timestamp;
use serde::{Deserialize, Serialize};

use super::following::{HEALTH_MARGIN, SHUTDOWN_TIMEOUT};
use super::{Action, Event, MoveRecord, Observation, PinnedJob, Reason, Run, Step, WriteError};
use crate::plan::{BlockReason, BlockerCause, MoveBlocker, OnBlocked, ValidatedPin};

/// How often the driver records in the journal that it is attending to its pins.
const ATTENDANCE_INTERVAL: Duration = Duration::from_secs(10);
/// A pin counts as left over once its run's journal has shown no attendance for this long.
const ATTENDANCE_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a pin or a promotion that got no reply may still take to appear.
const LATE_WRITE_TIMEOUT: Duration = Duration::from_secs(10);
/// How often a write is tried if Nomad refuses it, and how often a pin is sent that never arrives.
const MAX_ATTEMPTS: u32 = 3;
const WRITE_RETRY_INTERVAL: Duration = Duration::from_millis(1_500);
/// How long a run that is ending keeps trying to restore a job that it cannot reach.
const RESTORE_TIMEOUT: Duration = Duration::from_secs(60);

/// One pin of a run. Its moves are those of its job that are in flight. This type is part of the stored journal.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PinRecord {
    pub job: JobKey,
    /// The version that is pinned, and that the restore puts back.
    pub version: u64,
    pub step: PinStep,
    /// Why the run is restoring the job without promoting the canaries.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub backing_out: Option<Reason>,
    #[serde(skip)]
    tracking: PinTracking,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PinStep {
    /// The pin may or may not have reached Nomad.
    Registering,
    /// Waiting for the canaries to be placed and to become healthy.
    Starting,
    /// The promotion may or may not have reached Nomad.
    Promoting,
    /// Waiting for Nomad to stop the old allocations.
    Promoted,
    /// The restore may or may not have reached Nomad.
    Restoring,
    /// Waiting for the restore's deployment to succeed, and for the stopped allocations to end.
    Verifying,
}

/// What the driver needs in order to attend to a pin. It is not saved in the journal, and recovery does without it.
#[derive(Clone, Debug, Default)]
struct PinTracking {
    next: PinAction,
    /// The pin, and the cluster state that it was made from.
    planned: Option<Arc<(Pin, Cluster)>>,
    /// When the current step began.
    since: Timestamp,
    /// How long the job's allocations get to become healthy.
    health_timeout: Duration,
    /// How many times the current step's write has been sent.
    attempts: u32,
    /// Why the pin was not registered, if its reply said so or did not arrive.
    pin_failure: Option<PinFailure>,
    /// Why the canaries have not been promoted, although Nomad has marked them healthy.
    promotion_problem: Option<Reason>,
    /// When a promotion last got no reply.
    unanswered_promotion_at: Option<Timestamp>,
    /// How many restores Nomad has answered without an error.
    restores: u32,
    /// Nomad's reply has shown that the run itself registered the version after the pin.
    has_restored: bool,
    /// Since when every read of the job has failed.
    unreachable_since: Option<Timestamp>,
    /// When the job was first seen without the pin.
    unpinned_at: Option<Timestamp>,
    /// The last check for a version that Nomad has wrongly made current again has been made.
    is_confirmed: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
enum PinAction {
    #[default]
    Read,
    Register,
    /// Read the canaries' checks, and promote this deployment if they pass.
    ReadHealth(String),
    Promote(String),
    Restore,
}

#[derive(Clone, Debug)]
enum PinFailure {
    Rehearsal(MoveBlocker),
    Write(WriteError),
}

impl PinRecord {
    fn marker(&self, run: &RunId) -> PinMarker {
        PinMarker { run: run.clone(), version: self.version }
    }
}

impl Run {
    /// Whether the run's driver was recently known to be attending to its pins.
    pub fn attends_to_pins(&self, now: Timestamp) -> bool {
        !self.is_over() && self.attended_at.is_some_and(|at| now.since(at) < ATTENDANCE_TIMEOUT)
    }

    /// The pin that a move in flight belongs to.
    pub fn pin_of(&self, record: &MoveRecord) -> Option<&PinRecord> {
        self.pins.iter().find(|pin| record.is_in_flight() && pin.job == record.planned.key)
    }

    /// Changes the journal now and then, so that other processes can tell a slow canary from a crashed run.
    pub(super) fn record_attendance(&mut self, now: Timestamp) {
        if !self.pins.is_empty() && self.attended_at.is_none_or(|at| now.since(at) >= ATTENDANCE_INTERVAL) {
            self.attended_at = Some(now);
            self.revision += 1;
        }
    }

    /// Records the intended pin, so that the driver journals it before registering it.
    pub(super) fn begin_pin(
        &mut self,
        ValidatedPin { allocs, groups }: ValidatedPin,
        cluster: &Cluster,
        now: Timestamp,
    ) {
        let Some(job) = self.current().and_then(|record| cluster.jobs.get(&record.planned.key)) else { return };
        for record in self.moves.iter_mut().filter(|record| allocs.contains(&record.planned.alloc)) {
            record.stage = Stage::Moving;
            if let Some(group) = cluster.alloc(&record.planned.alloc).and_then(|alloc| cluster.group_of(alloc)) {
                record.result.group = group.name.clone();
                record.tracking.shutdown_delay = Duration::from_secs(group.shutdown_delay_seconds);
            }
        }
        let deadline =
            job.active_groups().filter_map(|group| group.update).map(|update| update.healthy_deadline_seconds).max();
        let pin = Pin { marker: PinMarker { run: self.id.clone(), version: job.version }, groups };
        let tracking = PinTracking {
            next: PinAction::Register,
            planned: Some(Arc::new((pin, cluster.clone()))),
            since: now,
            health_timeout: Duration::from_secs(deadline.unwrap_or_default()).saturating_add(HEALTH_MARGIN),
            ..PinTracking::default()
        };
        self.pins.push_front(PinRecord {
            job: job.key.clone(),
            version: job.version,
            step: PinStep::Registering,
            backing_out: None,
            tracking,
        });
        self.record_attendance(now);
        self.advance(now);
    }

    /// Forgets the pins that have not been sent, and puts their moves back in the queue.
    pub(super) fn drop_unsent_pins(&mut self) {
        for pin in std::mem::take(&mut self.pins) {
            if pin.tracking.next == PinAction::Register && pin.tracking.attempts == 0 {
                self.moves_of(&pin).into_iter().for_each(|index| self.moves[index].stage = Stage::Waiting);
                self.revision += 1;
            } else {
                self.pins.push_back(pin);
            }
        }
    }

    /// Prepares the pins of a crashed run for recovery.
    pub(super) fn take_over_pins(&mut self, now: Timestamp) {
        self.pins.iter_mut().for_each(|pin| pin.tracking = PinTracking { since: now, ..PinTracking::default() });
        self.record_attendance(now);
    }

    /// Whether every pin is only waiting for Nomad, with its canaries placed, so that another move may begin.
    pub(super) fn are_pins_waiting(&self) -> bool {
        let is_placed = |index: &usize| self.moves[*index].replacement.is_some();
        self.pins.iter().all(|pin| {
            pin.tracking.next == PinAction::Read
                && pin.backing_out.is_none()
                && self.moves_of(pin).iter().all(is_placed)
        })
    }

    /// Edits a cluster as if each pinned job had been promoted and restored. Its old allocations still hold capacity.
    pub(super) fn assume_pins_succeed(&self, cluster: &mut Cluster) {
        for pin in &self.pins {
            let Some(original) = pin.tracking.planned.as_ref().and_then(|planned| planned.1.jobs.get(&pin.job)) else {
                continue;
            };
            cluster.put_job((**original).clone());
            cluster.deployments.remove(&pin.job);
            let old = self.moves_of(pin).into_iter().map(|index| &self.moves[index].planned.alloc).collect_vec();
            let live: Vec<AllocId> =
                cluster.allocs_of(&pin.job).filter(|alloc| alloc.is_live()).map(|alloc| alloc.id.clone()).collect();
            for id in &live {
                cluster.edit_alloc(id, |alloc| {
                    alloc.job_version = Some(pin.version);
                    alloc.status = AllocStatus::Running;
                    alloc.healthy = Some(true);
                    alloc.canary = false;
                    alloc.desired_run = !old.contains(&id);
                });
            }
        }
    }

    /// Whether the next action in the phase `Following` is for a pin. Pins and stop-first moves are polled in turn.
    pub(super) fn is_turn_of_pins(&self) -> bool {
        self.pins.front().is_some_and(|pin| {
            pin.tracking.next != PinAction::Read
                || self.ending.is_some()
                || self.stopped_in_flight().next().is_none()
                || !self.transient.attempts.is_multiple_of(2)
        })
    }

    pub(super) fn next_pin_step(&self, poll_delay: Duration) -> Option<Step> {
        let pin = self.pins.front()?;
        let job = pin.job.clone();
        let planned = pin.tracking.planned.as_deref();
        let action = match (&pin.tracking.next, planned) {
            (PinAction::Restore, _) => Action::Restore(job, pin.marker(&self.id)),
            (PinAction::Register, Some((planned, _))) if self.ending.is_none() => Action::Pin(job, planned.clone()),
            (PinAction::ReadHealth(_), Some((_, cluster))) if self.ending.is_none() => {
                Action::ReadHealth(cluster.clone().into())
            }
            (PinAction::Promote(deployment), _) if self.ending.is_none() => Action::Promote(job, deployment.clone()),
            _ => {
                let delay = self.transient.retry_in.unwrap_or(poll_delay / self.pins.len() as u32);
                return Some(Step { delay, action: Action::ReadPinnedJob(job) });
            }
        };
        Some(Step { delay: Duration::ZERO, action })
    }

    pub(super) fn groups_of_next_pin(&self) -> Vec<GroupKey> {
        let records = self.pins.front().into_iter().flat_map(|pin| self.moves_of(pin)).map(|index| &self.moves[index]);
        records.map(|record| (record.planned.key.clone(), record.result.group.clone())).unique().collect()
    }

    /// Handles the result of the first pin's action.
    pub(super) fn observe_pin(&mut self, observation: Observation, now: Timestamp) {
        let Some(mut pin) = self.pins.pop_front() else { return };
        let action = std::mem::take(&mut pin.tracking.next);
        let is_active = match (observation, action) {
            (Observation::PinnedJob(current), _) => self.on_pinned_job(&mut pin, &current, now),
            (Observation::ReadFailed(error), _) => self.on_pinned_job_unreadable(&mut pin, error, now),
            (Observation::Pinned(reply), _) => {
                pin.tracking.attempts += 1;
                pin.tracking.since = now;
                pin.tracking.pin_failure = reply
                    .map_err(PinFailure::Write)
                    .and_then(|rehearsal| {
                        rehearsal.map_err(|problem| {
                            let reason = BlockReason::Rehearsal { job: pin.job.clone(), problem };
                            PinFailure::Rehearsal(MoveBlocker::new(BlockerCause::Other, OnBlocked::Skip, reason))
                        })
                    })
                    .err();
                true
            }
            (Observation::Health(health), PinAction::ReadHealth(deployment)) => {
                self.promote_if_working(&mut pin, deployment, &health, now);
                true
            }
            (Observation::Promoted(reply), _) => {
                self.on_promotion_reply(&mut pin, reply, now);
                true
            }
            (Observation::Restored(reply), _) => self.on_restore_reply(&mut pin, reply, now),
            _ => {
                self.pins.push_front(pin);
                return self.on_unexpected_observation(now);
            }
        };
        match (is_active, &pin.tracking.next) {
            (true, PinAction::Read) => self.pins.push_back(pin),
            (true, _) => self.pins.push_front(pin),
            (false, _) => {
                self.transient.waiting_for_in_flight = false;
                self.revision += 1;
            }
        }
        self.advance(now);
    }

    /// Chooses a pin's next step from the job as it is now. Returns false once the run is done with the pin.
    fn on_pinned_job(&mut self, pin: &mut PinRecord, current: &PinnedJob, now: Timestamp) -> bool {
        pin.tracking.unreachable_since = None;
        let is_pinned = current.marker() == Some(pin.marker(&self.id));
        if pin.step == PinStep::Registering {
            let change = current.job_allocs.change_since(&pin.job, pin.version);
            let was_rejected = matches!(
                pin.tracking.pin_failure,
                Some(PinFailure::Rehearsal(_) | PinFailure::Write(WriteError::Refused(_)))
            );
            let version = current.job_allocs.job.as_ref().map(|job| job.version);
            match change {
                _ if is_pinned => {}
                None => return self.on_pin_missing(pin, now),
                // Somebody else's version has the number that the pin would have got, so the pin can no longer arrive.
                Some(why) if was_rejected || version == Some(pin.marker(&self.id).pin_version()) => {
                    for index in self.moves_of(pin) {
                        self.moves[index].result.stale = true;
                        self.skip_for(index, why.clone(), now);
                    }
                    return false;
                }
                Some(_) => {}
            }
            self.transient.steps_left = self.transient.steps_left.map(|steps| steps.saturating_sub(1));
            self.enter_step(pin, PinStep::Starting, now);
            if is_pinned {
                self.record_event(now, Event::Pinned { job: pin.job.clone(), version: pin.version.saturating_add(1) });
            }
        }
        self.find_canaries(pin, current, now);
        if is_pinned { self.attend_to_canaries(pin, current, now) } else { self.follow_restore(pin, current, now) }
    }

    /// Handles a pin that Nomad does not have. Nothing has been changed, unless the request is still on its way.
    fn on_pin_missing(&mut self, pin: &mut PinRecord, now: Timestamp) -> bool {
        let moves = self.moves_of(pin);
        match pin.tracking.pin_failure.clone() {
            Some(PinFailure::Write(WriteError::Unanswered(_)))
                if now.since(pin.tracking.since) < LATE_WRITE_TIMEOUT =>
            {
                return true;
            }
            Some(PinFailure::Write(WriteError::Unanswered(_)))
                if pin.tracking.attempts < MAX_ATTEMPTS && self.ending.is_none() =>
            {
                pin.tracking.next = PinAction::Register;
                return true;
            }
            Some(PinFailure::Write(error)) => {
                let why = Reason::PinFailed { job: pin.job.clone(), error: error.into_text() };
                moves.into_iter().for_each(|index| self.skip_for(index, why.clone(), now));
                self.pause_for_job(&pin.job, why, now);
            }
            Some(PinFailure::Rehearsal(blocker)) => moves.into_iter().for_each(|index| self.skip(index, &blocker, now)),
            // The run crashed before it sent the pin, or Nomad has lost a write that it had confirmed.
            None => {
                moves.into_iter().for_each(|index| self.moves[index].stage = Stage::Waiting);
                if self.ending.is_none() {
                    self.pause_for_job(&pin.job, Reason::JobChanged { job: pin.job.clone() }, now);
                }
            }
        }
        false
    }

    fn on_pinned_job_unreadable(&mut self, pin: &mut PinRecord, error: String, now: Timestamp) -> bool {
        let timeout = if self.ending.is_some() { RESTORE_TIMEOUT } else { SHUTDOWN_TIMEOUT };
        if now.since(*pin.tracking.unreachable_since.get_or_insert(now)) < timeout {
            return true;
        }
        let why = match pin.step {
            PinStep::Verifying => Reason::Unreachable { error },
            _ => Reason::RestoreFailed { job: pin.job.clone(), error },
        };
        self.give_up(pin, why, now);
        false
    }

    fn enter_step(&mut self, pin: &mut PinRecord, step: PinStep, now: Timestamp) {
        if pin.step != step {
            pin.step = step;
            pin.tracking.since = now;
            pin.tracking.attempts = 0;
            self.transient.attempts = 0;
            self.revision += 1;
        }
    }

    /// The indexes of a pin's moves.
    fn moves_of(&self, pin: &PinRecord) -> Vec<usize> {
        self.in_flight().filter(|(_, record)| record.planned.key == pin.job).map(|(index, _)| index).collect()
    }
}
