//! The phases with a fence: set it, stop the allocation, wait for Nomad to place the replacement, and lift it.

use std::time::Duration;

use plimsoll_cluster::health::HealthByGroup;
use plimsoll_cluster::model::{FenceWrite, MAX_AUTO_LIFT_AGE};
use plimsoll_shared::domain::{FenceCost, Outcome, Stage};
use plimsoll_shared::text;
use plimsoll_shared::time::Timestamp;

use super::{JobAllocs, LiftOutcome, Phase, Run, StopReply};
use crate::plan::{BlockerCause, MoveBlocker, OnBlocked};

/// How long the fence stays set while waiting for Nomad's scheduler.
pub(crate) const SCHEDULER_TIMEOUT: Duration = Duration::from_secs(5);
/// If setting the fence takes longer than this, the check before it is too old to rely on.
const FENCING_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_LIFT_ATTEMPTS: u32 = 20;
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
    pub(super) fn on_fenced(
        &mut self,
        marks: Vec<FenceWrite>,
        error: Option<String>,
        began: Timestamp,
        now: Timestamp,
    ) {
        self.fence.iter_mut().zip(marks).for_each(|(post, mark)| post.write = mark);
        let Some(record) = self.moves.get_mut(self.current) else { return };
        record.tracking.fenced_at = began;
        record.tracking.fence_index = self.fence.iter().find_map(|post| post.write.index());
        let job = record.planned.key.clone();
        let error = error.or_else(|| (now.since(self.since) > FENCING_TIMEOUT).then(|| "it took too long".to_owned()));
        if let Some(cause) = error {
            return self.halt(format!("the fence could not be set, so nothing was stopped: {cause}"), now);
        }
        if let Some(source) = self.fence.first().filter(|post| post.write == FenceWrite::NotOurs) {
            self.pause_for_job(&job, format!("somebody else has just made {} ineligible", source.name), now);
            return self.leave_phase(now);
        }
        let ours = self.fence.iter().filter(|post| post.write != FenceWrite::NotOurs).map(|post| &post.name);
        self.add_log_line(now, format!("Fenced {} (briefly ineligible).", text::list(ours, usize::MAX)));
        self.enter(Phase::Stopping, now);
    }

    /// Checks the group's health once more just before the stop, since a task may have failed while the fence was set.
    pub(super) fn check_health_before_stop(&mut self, health: &HealthByGroup, now: Timestamp) {
        let cluster =
            self.transient.other_jobs.baseline().map(|analysis| analysis.cluster().clone()).unwrap_or_default();
        let Err(why) = self.check_group_health(self.current, &cluster, health, now) else {
            self.transient.may_write = true;
            return;
        };
        let Some(record) = self.moves.get_mut(self.current) else { return };
        record.tracking.failed_health_checks += 1;
        if record.tracking.failed_health_checks < MAX_FENCES_PER_MOVE {
            let line = format!("Did not stop {}: {why}.", record.planned.label());
            self.add_log_line(now, line);
        } else {
            self.skip(self.current, &MoveBlocker::new(BlockerCause::Health, OnBlocked::Skip, why), now);
        }
        self.enter(Phase::Lifting, now);
    }

    pub(super) fn on_stopped(&mut self, reply: StopReply, now: Timestamp) {
        let Some(record) = self.moves.get_mut(self.current) else { return };
        let label = record.planned.label();
        let from = &record.planned.from;
        let line = match reply {
            StopReply::Refused(cause) => return self.halt(format!("Nomad refused to stop {label}: {cause}"), now),
            StopReply::Unanswered(cause) => {
                format!("Nomad did not answer the request to stop {label} ({cause}). Checking whether it stopped.")
            }
            StopReply::Accepted(index) => {
                record.stop_index = Some(index);
                format!("Stopped {label} on {from}.")
            }
        };
        record.stage = Stage::Moving;
        record.result.stopped_at = Some(now);
        self.transient.steps_left = self.transient.steps_left.map(|stops| stops.saturating_sub(1));
        self.add_log_line(now, line);
        self.enter(Phase::Deciding, now);
    }

    pub(super) fn check_scheduler_decision(&mut self, seen: &JobAllocs, now: Timestamp) {
        let Some(planned) = self.current().map(|record| record.planned.clone()) else { return };
        let acted_on = seen.alloc(&planned.alloc).is_some_and(|old| !old.desired_run);
        let is_blocked = std::mem::take(&mut self.transient.decision) == SchedulerDecision::Blocked;
        if self.find_replacement(self.current, seen, now).is_none() {
            if acted_on && is_blocked {
                self.pause_for_job(&planned.key, format!("Nomad found no node for {}", planned.label()), now);
            } else if now.since(self.since) >= SCHEDULER_TIMEOUT {
                self.add_log_line(
                    now,
                    format!("Nomad has not placed a replacement after {}.", text::format_duration(SCHEDULER_TIMEOUT)),
                );
            } else {
                self.transient.decision =
                    if acted_on { SchedulerDecision::Unplaced } else { SchedulerDecision::Pending };
                return;
            }
        } else if self.begin_shared_move(now) {
            return;
        }
        self.enter(Phase::Lifting, now);
    }

    pub(super) fn on_lifted(&mut self, results: Vec<Result<LiftOutcome, String>>, ended: Timestamp, now: Timestamp) {
        let nodes = self.fence.iter().filter(|post| post.write != FenceWrite::NotOurs).count();
        for (post, result) in self.fence.iter_mut().zip(&results) {
            post.lifted =
                result.as_ref().is_ok_and(|lifted| !matches!(lifted, LiftOutcome::TooOld | LiftOutcome::Harmful));
            if *result == Ok(LiftOutcome::KeptIneligible) {
                post.write = FenceWrite::NotOurs;
            }
        }
        let standing = [LiftOutcome::NotOurs, LiftOutcome::KeptIneligible, LiftOutcome::TooOld, LiftOutcome::Harmful];
        let [left, handed_over, old, harmful] = standing.map(|wanted| {
            let posts = self.fence.iter().zip(&results).filter(|(_, result)| result.as_ref() == Ok(&wanted));
            text::list(posts.map(|(post, _)| &post.name), 8)
        });
        match results.into_iter().find_map(Result::err) {
            Some(_) if self.transient.attempts < MAX_LIFT_ATTEMPTS => return,
            Some(cause) => {
                let standing = self.fence.iter().filter(|post| !post.lifted).map(|post| &post.name);
                let why = format!("{} could not be made eligible again: {cause}", text::list(standing, 8));
                self.add_log_line(now, text::sentence(&why));
                self.end(Outcome::Halted, why);
            }
            None if !old.is_empty() => {
                let age = text::format_duration(MAX_AUTO_LIFT_AGE);
                let why = format!("the fence on {old} is more than {age} old, so only an operator may lift it");
                self.add_log_line(now, text::capitalised_sentence(&why));
                self.end(Outcome::Halted, why);
            }
            None if !harmful.is_empty() => {
                let why =
                    format!("the fence on {harmful} was not lifted, because that would stop or restart another job");
                self.add_log_line(now, text::capitalised_sentence(&why));
                self.end(Outcome::Halted, why);
            }
            None if !handed_over.is_empty() => {
                self.add_log_line(now, format!("Left ineligible, as asked: {handed_over}."))
            }
            None if nodes == 0 => {}
            None => self.add_log_line(now, "All fenced nodes are eligible again.".to_owned()),
        }
        if !left.is_empty() {
            self.add_log_line(now, format!("Left ineligible, because somebody else seems to have set that: {left}."));
        }
        let fenced_at = self.current().map(|record| record.tracking.fenced_at);
        for record in self.moves.iter_mut().filter(|record| Some(record.tracking.fenced_at) == fenced_at) {
            record.tracking.since = now;
            if record.tracking.fence_index.is_some() {
                record.result.fence = Some(FenceCost { nodes, millis: ended.millis_since(record.tracking.fenced_at) });
            }
        }
        self.advance(now);
    }
}
