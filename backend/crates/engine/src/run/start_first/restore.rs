//! Follows a job after its pin is gone, and records what became of the pin's moves.

use std::time::Duration;

use plimsoll_cluster::model::{Alloc, DeploymentStatus, Job};
use plimsoll_shared::domain::{Outcome, Stage};
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::time::Timestamp;

use super::{MAX_ATTEMPTS, PinAction, PinRecord, PinStep, RESTORE_TIMEOUT, WRITE_RETRY_INTERVAL};
use crate::run::following::SHUTDOWN_TIMEOUT;
use crate::run::{Event, JobAllocs, MoveRecord, PinnedJob, Reason, Run, WriteError};

/// How long Nomad gets to cancel the pin's deployment after a newer version is registered.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(20);

impl Run {
    /// Returns false if the run gives up on the pin.
    pub(super) fn on_restore_reply(
        &mut self,
        pin: &mut PinRecord,
        reply: Result<bool, WriteError>,
        now: Timestamp,
    ) -> bool {
        if pin.step != PinStep::Restoring {
            // This was the last check. If it has registered a version, that version's deployment is not the run's.
            pin.tracking.is_confirmed = true;
            return true;
        }
        pin.tracking.restores += u32::from(reply.is_ok());
        let error = match reply {
            Ok(true) => {
                pin.tracking.has_restored = true;
                return true;
            }
            // Somebody else has replaced the pin first.
            Ok(false) => {
                self.enter_step(pin, PinStep::Promoted, now);
                return true;
            }
            Err(error) => error,
        };
        let is_refused = matches!(error, WriteError::Refused(_));
        pin.tracking.attempts += u32::from(is_refused);
        if pin.tracking.attempts >= 2 * MAX_ATTEMPTS || now.since(pin.tracking.since) > RESTORE_TIMEOUT {
            self.give_up(pin, Reason::RestoreFailed { job: pin.job.clone(), error: error.into_text() }, now);
            return false;
        }
        self.transient.retry_in = Some(WRITE_RETRY_INTERVAL);
        true
    }

    /// Halts the run with the job still pinned. Recovery finds the pin by its marker.
    pub(super) fn give_up(&mut self, pin: &PinRecord, why: Reason, now: Timestamp) {
        for index in self.moves_of(pin) {
            self.moves[index].stage = Stage::Failed;
            self.moves[index].result.remark = Some(why.clone());
        }
        if pin.step == PinStep::Verifying {
            self.record_event(now, Event::Halting { why: why.clone() });
        } else {
            self.left_pinned.push(pin.job.clone());
            self.record_event(now, Event::NotRestored { why: why.clone() });
        }
        self.end(Outcome::Halted, why);
    }

    /// Corrects the result for a job that the run had left pinned, and that no longer has the pin.
    pub fn record_later_restore(&mut self, job: &JobKey, current: &JobAllocs, now: Timestamp) {
        let is_about_job = |why: &&mut Reason| {
            matches!(
                why,
                Reason::RestoreFailed { job: other, .. } | Reason::OldNotStopped { job: other } | Reason::PinKept { job: other }
                if other == job
            )
        };
        let add_restore = |why: &mut Reason| *why = Reason::RestoredLater { why: why.clone().into() };
        for record in &mut self.moves {
            let has_moved = record.has_moved(current);
            let Some(why) = record.result.remark.as_mut().filter(is_about_job) else { continue };
            if has_moved {
                record.stage = Stage::Healthy;
                record.result.remark = None;
            } else {
                add_restore(why);
                record.replacement = None;
            }
        }
        self.ending.iter_mut().map(|ending| &mut ending.why).filter(is_about_job).for_each(add_restore);
        self.left_pinned.retain(|other| other != job);
        self.record_event(now, Event::Unpinned { job: job.clone() });
    }

    /// Follows a job that no longer has the pin. Returns false once its moves have their results.
    pub(super) fn follow_restore(&mut self, pin: &mut PinRecord, current: &PinnedJob, now: Timestamp) -> bool {
        let marker = pin.marker(&self.id);
        if pin.step == PinStep::Restoring {
            let is_restored = pin.is_restored_in(current.job_allocs.job.as_deref());
            self.enter_step(pin, if is_restored == Some(false) { PinStep::Promoted } else { PinStep::Verifying }, now);
            if is_restored == Some(true) {
                self.record_event(now, Event::Restored { job: pin.job.clone(), original: pin.version });
            }
        }
        let change = match pin.step {
            PinStep::Verifying => current.job_allocs.change_since(&pin.job, marker.restored_version()),
            // The job is not the pin, even if it has been purged and has reached the same version again.
            _ => (current.job_allocs.change_since(&pin.job, marker.pin_version()))
                .or_else(|| Some(Reason::JobChanged { job: pin.job.clone() })),
        };
        self.record_ended_allocs(pin, current, now);

        let waited = now.since(*pin.tracking.unpinned_at.get_or_insert(now));
        let status_of = |version| current.deployment_of(version).map(|deployment| deployment.status);
        // While the pin's deployment is active, it can still succeed, and that would make the pin current again.
        let pin_may_return =
            status_of(marker.pin_version()) == Some(DeploymentStatus::Active) && waited < CANCEL_TIMEOUT;
        let restore = status_of(marker.restored_version()).filter(|_| pin.step == PinStep::Verifying);
        let is_deploying = restore.map_or(change.is_none(), |status| status == DeploymentStatus::Active);
        let is_overdue = waited > pin.tracking.health_timeout;
        let is_waiting =
            self.ending.is_none() && ((is_deploying && !is_overdue) || self.has_allocs_ending(pin, current, waited));
        if pin_may_return || is_waiting {
            return true;
        }
        // A pin that the job has now is a later run's.
        if !pin.tracking.is_confirmed && current.marker().is_none() {
            pin.tracking.next = PinAction::Restore;
            return true;
        }

        let is_unhealthy = self.ending.is_none() && (is_deploying || restore == Some(DeploymentStatus::Failed));
        let failure = is_unhealthy.then(|| Reason::RestoreUnhealthy { job: pin.job.clone() });
        self.record_results(pin, current, change.as_ref(), failure, now);
        if change.is_none() {
            // The restored version is the same job, so the approval of its other moves stands.
            let of_job = self
                .moves
                .iter_mut()
                .filter(|record| record.planned.key == pin.job && record.planned.job_version == pin.version);
            of_job.for_each(|record| record.planned.job_version = marker.restored_version());
        }
        false
    }

    fn record_ended_allocs(&mut self, pin: &PinRecord, current: &PinnedJob, now: Timestamp) {
        for index in self.moves_of(pin) {
            let record = &mut self.moves[index];
            if !record.old_ended && !current.job_allocs.alloc(&record.planned.alloc).is_some_and(Alloc::holds_resources)
            {
                record.old_ended = true;
                let alloc = record.planned.alloc_name();
                self.record_event(now, Event::OldEnded { alloc });
            }
        }
    }

    /// Whether an old allocation or a canary has been stopped, and still holds capacity that a later move may need.
    fn has_allocs_ending(&self, pin: &PinRecord, current: &PinnedJob, waited: Duration) -> bool {
        self.moves_of(pin).into_iter().map(|index| &self.moves[index]).any(|record| {
            let ids = record.replacement.iter().map(|new| &new.alloc).chain([&record.planned.alloc]);
            let mut allocs = ids.filter_map(|id| current.job_allocs.alloc(id));
            waited < SHUTDOWN_TIMEOUT.saturating_add(record.tracking.shutdown_delay)
                && allocs.any(|alloc| !alloc.desired_run && alloc.holds_resources())
        })
    }

    /// Gives each of a pin's moves its final stage. `change` is what somebody else has done to the job.
    fn record_results(
        &mut self,
        pin: &PinRecord,
        current: &PinnedJob,
        change: Option<&Reason>,
        failure: Option<Reason>,
        now: Timestamp,
    ) {
        // Recovery cannot tell who registered the version after the pin: the journal may have missed the run's restore.
        let may_be_own_restore = pin.is_restored_in(current.job_allocs.job.as_deref()).is_none();
        let mut failed = Vec::new();
        for index in self.moves_of(pin) {
            let record = &mut self.moves[index];
            let alloc = record.planned.alloc_name();
            let new = record.replacement.as_ref().and_then(|new| current.job_allocs.alloc(&new.alloc));
            let has_moved = record.has_moved(&current.job_allocs);
            let is_kept = new.is_some_and(|new| new.is_live() && !new.canary);
            let stopped_canary = record.replacement.take_if(|_| !is_kept);
            let change = change.filter(|_| !(has_moved && may_be_own_restore));
            let undone = pin.backing_out.clone().filter(|_| !has_moved);
            let is_undone_for_ending =
                undone.is_some() && undone.as_ref() == self.ending.as_ref().map(|ending| &ending.why);
            match (undone.map(|why| Reason::Undone { why: why.into() }), change, &failure) {
                (Some(why), ..) if is_undone_for_ending => self.skip_for(index, why, now),
                (Some(why), None, _) => failed.push((index, why)),
                (_, _, Some(why)) => failed.push((index, why.clone())),
                (_, Some(why), _) => {
                    record.stage = Stage::Superseded;
                    record.result.remark = Some(why.clone());
                    self.record_event(now, Event::Superseded { alloc, why: why.clone() });
                }
                (None, None, None) if has_moved => {
                    record.stage = Stage::Healthy;
                    self.record_event(now, Event::Healthy { alloc });
                }
                (None, None, None) if is_kept => failed.push((index, Reason::OldKept { alloc })),
                (None, None, None) => failed.push((
                    index,
                    match stopped_canary {
                        Some(new) => Reason::ReplacementFailed { alloc, id: new.alloc },
                        None => Reason::NoReplacement { alloc },
                    },
                )),
            }
        }
        // The moves of a pin fail together, so the run pauses once for all of them.
        let Some((last, why)) = failed.pop() else { return };
        for (index, why) in failed {
            self.moves[index].stage = Stage::Failed;
            self.moves[index].result.remark = Some(why);
        }
        self.fail_move(last, why, now);
    }
}

impl PinRecord {
    /// Whether `job` is the run's own restore of this pin. Returns `None` if that cannot be known.
    fn is_restored_in(&self, job: Option<&Job>) -> Option<bool> {
        let Some(job) = job.filter(|job| job.version == self.version.saturating_add(2) && !job.stopped) else {
            return Some(false);
        };
        if self.tracking.has_restored {
            return Some(true);
        }
        // The reply was lost, and somebody else may have registered this version.
        let original = self.tracking.planned.as_ref()?.1.jobs.get(&self.job)?;
        let Job { version, stable, submitted_at, .. } = **original;
        Some(Job { version, stable, submitted_at, ..job.clone() } == **original)
    }
}

impl MoveRecord {
    /// Whether the move's canary has been promoted, and has taken the place of the old allocation.
    fn has_moved(&self, current: &JobAllocs) -> bool {
        let new = self.replacement.as_ref().and_then(|new| current.alloc(&new.alloc));
        new.is_some_and(|new| new.is_live() && !new.canary)
            && !current.alloc(&self.planned.alloc).is_some_and(Alloc::is_live)
    }
}
