//! Attends to a job while it is pinned: finds its canaries, and decides whether to promote them or to back out.

use std::time::Duration;

use itertools::Itertools;
use plimsoll_cluster::health::{HealthByGroup, HealthProblem, health_of};
use plimsoll_cluster::model::{Alloc, DeploymentStatus};
use plimsoll_shared::domain::{PlacementOutcome, Stage};
use plimsoll_shared::time::Timestamp;

use super::{LATE_WRITE_TIMEOUT, MAX_ATTEMPTS, PinAction, PinRecord, PinStep, WRITE_RETRY_INTERVAL};
use crate::plan::BlockReason;
use crate::run::following::REPLACEMENT_TIMEOUT;
use crate::run::{Event, MoveRecord, PinnedJob, Reason, Replacement, Run, WriteError};

/// How long Nomad gets to stop the old allocations after the promotion. It normally takes milliseconds.
const STOP_TIMEOUT: Duration = Duration::from_secs(60);
/// How often a job is restored, if it has the pin again each time.
const MAX_RESTORES: u32 = 6;

impl Run {
    /// Pairs each move with the canary on its destination. If a pin moves several allocations of a group, Nomad chooses
    /// which name goes where.
    pub(super) fn find_canaries(&mut self, pin: &PinRecord, current: &PinnedJob, now: Timestamp) {
        let moves = self.moves_of(pin);
        // Any allocation with the name of an old one, and created after it, can only be meant to replace it.
        let old =
            moves.iter().filter_map(|index| current.job_allocs.alloc(&self.moves[*index].planned.alloc)).collect_vec();
        let is_new = |alloc: &&Alloc| {
            alloc.job_version.is_some_and(|version| version > pin.version)
                && old.iter().any(|old| old.name == alloc.name && old.create_index < alloc.create_index)
        };
        for new in current.live_allocs().filter(is_new) {
            let is_known =
                moves.iter().any(|index| self.moves[*index].replacement.iter().any(|known| known.alloc == new.id));
            let is_for = |record: &MoveRecord| {
                record.replacement.is_none() && record.planned.to_id == new.node && record.result.group == new.group
            };
            let Some(record) = moves
                .iter()
                .find(|index| !is_known && is_for(&self.moves[**index]))
                .map(|index| &mut self.moves[*index])
            else {
                continue;
            };
            let (alloc, node) = (new.alloc_name(), record.planned.to.clone());
            record.replacement =
                Some(Replacement::from_alloc(new, Some(node.clone()), Some(PlacementOutcome::Previewed)));
            record.stage = Stage::Starting;
            self.record_event(now, Event::Placed { alloc, node, placement: PlacementOutcome::Previewed });
        }
    }

    /// Chooses the next step for a job that has the pin. Returns false if the run gives up on it.
    pub(super) fn attend_to_canaries(&mut self, pin: &mut PinRecord, current: &PinnedJob, now: Timestamp) -> bool {
        if current.is_promoted() && pin.step < PinStep::Promoted {
            self.enter_step(pin, PinStep::Promoted, now);
            // A deployment that needs no canary also has nothing unpromoted.
            let is_promoted =
                |new: &Replacement| current.job_allocs.alloc(&new.alloc).is_some_and(|alloc| !alloc.canary);
            if self.moves_of(pin).into_iter().any(|index| self.moves[index].replacement.iter().any(is_promoted)) {
                pin.backing_out = None;
                self.record_event(now, Event::Promoted { job: pin.job.clone() });
            }
        }
        if current.awaits_stops() {
            let is_overdue = now.since(pin.tracking.since) > STOP_TIMEOUT;
            if is_overdue {
                self.give_up(pin, Reason::OldNotStopped { job: pin.job.clone() }, now);
            }
            return !is_overdue;
        }
        if pin.step < PinStep::Promoted && pin.backing_out.is_none() {
            match self.reason_to_back_out(pin, current, now) {
                Some(why) => self.back_out(pin, why, now),
                None => self.check_canaries(pin, current),
            }
        }
        // A promotion that arrived just before the restore would make Nomad stop the wrong allocation.
        let may_be_promoted = pin.tracking.unanswered_promotion_at.is_some_and(|at| now.since(at) < LATE_WRITE_TIMEOUT);
        if pin.step >= PinStep::Promoted || (pin.backing_out.is_some() && !may_be_promoted) {
            if pin.tracking.restores >= MAX_RESTORES {
                self.give_up(pin, Reason::PinKept { job: pin.job.clone() }, now);
                return false;
            }
            self.enter_step(pin, PinStep::Restoring, now);
            pin.tracking.next = PinAction::Restore;
            pin.tracking.is_confirmed = false;
            pin.tracking.unpinned_at = None;
        }
        true
    }

    fn back_out(&mut self, pin: &mut PinRecord, why: Reason, now: Timestamp) {
        self.record_event(now, Event::BackingOut { job: pin.job.clone(), why: why.clone() });
        pin.backing_out = Some(why);
    }

    fn reason_to_back_out(&self, pin: &PinRecord, current: &PinnedJob, now: Timestamp) -> Option<Reason> {
        let pin_version = pin.marker(&self.id).pin_version();
        let records = self.moves_of(pin).into_iter().map(|index| &self.moves[index]).collect_vec();
        let waited = now.since(pin.tracking.since);
        let is_overdue = waited > pin.tracking.health_timeout;
        let canary_problem = |record: &&MoveRecord| {
            let alloc = record.planned.alloc_name();
            let Some(id) = record.replacement.as_ref().map(|new| new.alloc.clone()) else {
                return (waited > REPLACEMENT_TIMEOUT).then_some(Reason::NoReplacement { alloc });
            };
            match current.job_allocs.alloc(&id) {
                Some(new) if new.healthy == Some(false) => Some(Reason::ReplacementUnhealthy { alloc, id }),
                Some(new) if new.is_live() => (is_overdue && !new.is_healthy()).then_some(Reason::ReplacementSlow {
                    alloc,
                    id,
                    seconds: pin.tracking.health_timeout.as_secs(),
                }),
                _ => Some(Reason::ReplacementFailed { alloc, id }),
            }
        };
        // A canary that failed before the first read is no longer live, so it has not been paired with its move.
        let canaries =
            || current.job_allocs.allocs.iter().filter(|alloc| alloc.canary && alloc.job_version == Some(pin_version));
        let is_paired =
            |alloc: &Alloc| records.iter().any(|record| record.replacement.iter().any(|new| new.alloc == alloc.id));
        let unpaired_canary = || {
            let new = canaries().find(|alloc| !is_paired(alloc))?;
            let alloc = new.alloc_name();
            Some(if new.is_live() {
                Reason::UnexpectedCanary { alloc }
            } else {
                Reason::ReplacementFailed { alloc, id: new.id.clone() }
            })
        };
        let has_failed = current
            .deployment_of(pin_version)
            .map_or(is_overdue, |deployment| deployment.status != DeploymentStatus::Active);
        let slow_sibling = || {
            let sibling = waited_for(current, &records).find(|alloc| !alloc.is_healthy())?;
            Some(Reason::CanaryNotWorking { alloc: sibling.alloc_name(), problem: HealthProblem::NotHealthy })
        };
        (self.ending.as_ref().map(|ending| ending.why.clone()))
            .or_else(|| self.is_token_expiring(now).then_some(Reason::TokenExpiring))
            .or_else(|| current.job_allocs.change_since(&pin.job, pin_version))
            .or_else(|| records.iter().find_map(canary_problem))
            .or_else(unpaired_canary)
            .or_else(|| lost_sibling(pin, current, &records))
            .or_else(|| has_failed.then(|| Reason::PinDeploymentFailed { job: pin.job.clone() }))
            .or_else(|| is_overdue.then(|| pin.tracking.promotion_problem.clone().or_else(slow_sibling)).flatten())
    }

    /// Goes on to read the canaries' checks, once Nomad has marked them and the job's other allocations healthy.
    ///
    /// The others are waited for so that the promotion completes the deployment, if anything does. If it succeeded only
    /// just after the restore, Nomad would make the pin the current version again.
    fn check_canaries(&self, pin: &mut PinRecord, current: &PinnedJob) {
        let records = self.moves_of(pin).into_iter().map(|index| &self.moves[index]).collect_vec();
        let are_healthy = records.iter().all(|record| record.replacement.is_some())
            && waited_for(current, &records).all(Alloc::is_healthy);
        if let Some(deployment) = current.deployment_of(pin.marker(&self.id).pin_version()).filter(|_| are_healthy) {
            pin.tracking.next = PinAction::ReadHealth(deployment.id.clone());
        }
    }

    /// Promotes the canaries if their tasks and checks work right now. Nomad's own verdict was given only once.
    pub(super) fn promote_if_working(
        &mut self,
        pin: &mut PinRecord,
        deployment: String,
        health: &HealthByGroup,
        now: Timestamp,
    ) {
        let job = pin.tracking.planned.as_ref().and_then(|planned| planned.1.jobs.get(&pin.job).cloned());
        let problem = self.moves_of(pin).into_iter().find_map(|index| {
            let record = &mut self.moves[index];
            let allocs = match health_of(health, &pin.job, &record.result.group) {
                Ok(allocs) => allocs,
                Err(problem) => return Some(BlockReason::Unhealthy { problem }.into()),
            };
            // Restarts before the canary became healthy are normal while it starts.
            let since = *record.result.healthy_at.get_or_insert(now);
            let canary = allocs.iter().find(|health| record.replacement.iter().any(|new| new.alloc == health.alloc.id));
            let problem = match canary.zip(job.as_ref().and_then(|job| job.group(&record.result.group))) {
                Some((canary, group)) => canary.problem(group, since, now)?,
                None => HealthProblem::NotHealthy,
            };
            Some(Reason::CanaryNotWorking { alloc: record.planned.alloc_name(), problem })
        });
        if problem.is_some() {
            pin.tracking.promotion_problem = problem;
            self.transient.retry_in = Some(WRITE_RETRY_INTERVAL);
        } else {
            // The deadline for the canaries keeps running, so this does not restart the step's clock.
            pin.step = PinStep::Promoting;
            pin.tracking.next = PinAction::Promote(deployment);
            self.revision += 1;
        }
    }

    pub(super) fn on_promotion_reply(&mut self, pin: &mut PinRecord, reply: Result<(), WriteError>, now: Timestamp) {
        let Err(error) = reply else { return };
        match error {
            WriteError::Refused(_) => pin.tracking.attempts += 1,
            WriteError::Unanswered(_) => pin.tracking.unanswered_promotion_at = Some(now),
        }
        let why = Reason::NotPromoted { job: pin.job.clone(), error: error.into_text() };
        self.transient.retry_in = Some(WRITE_RETRY_INTERVAL);
        if pin.tracking.attempts < MAX_ATTEMPTS {
            pin.tracking.promotion_problem = Some(why);
        } else {
            self.back_out(pin, why, now);
        }
    }
}

/// The allocations that the pin's deployment judges: all but the old ones on the sources.
fn waited_for<'a>(current: &'a PinnedJob, records: &'a [&MoveRecord]) -> impl Iterator<Item = &'a Alloc> {
    let is_on_a_source = |alloc: &Alloc| {
        records.iter().any(|record| record.planned.from_id == alloc.node && record.result.group == alloc.group)
    };
    current.live_allocs().filter(move |alloc| !is_on_a_source(alloc))
}

/// Finds an allocation that was meant to stay, and has stopped working. Nomad does not replace one under a pin.
///
/// The loss of an allocation that is being moved is no reason to back out: its canary may be the only one that works.
fn lost_sibling(pin: &PinRecord, current: &PinnedJob, records: &[&MoveRecord]) -> Option<Reason> {
    let (_, before) = pin.tracking.planned.as_deref()?;
    let staying = before
        .allocs_of(&pin.job)
        .filter(|alloc| alloc.is_live() && records.iter().all(|record| record.planned.alloc != alloc.id));
    let works = |alloc: &Alloc| alloc.is_running() && alloc.healthy != Some(false);
    let mut lost = staying.filter(|alloc| !current.job_allocs.alloc(&alloc.id).is_some_and(works));
    Some(Reason::SiblingLost { alloc: lost.next()?.alloc_name() })
}
