//! The phases with a fence: set it, stop the allocation, wait for Nomad to place the replacement, and lift it.

use std::time::Duration;

use plimsoll_cluster::health::Health;
use plimsoll_cluster::model::{Mark, OLD_FENCE};
use plimsoll_shared::domain::{FenceCost, Outcome, Stage};
use plimsoll_shared::text;
use plimsoll_shared::time::Timestamp;

use super::{JobAllocs, Lifted, Phase, Run, StopReply};
use crate::plan::{Cause, Course, Hitch};

/// How long the fence stays set while waiting for Nomad's scheduler.
pub(crate) const DECISION: Duration = Duration::from_secs(5);
/// If setting the fence takes longer than this, the check before it is too old to rely on.
const RAISING: Duration = Duration::from_secs(30);
const LIFT_ROUNDS: u32 = 20;
/// A move is skipped after its group has failed the health check under this many fences.
const FENCES_PER_MOVE: u32 = 3;

/// What the run has seen so far of the scheduler's response to a stop.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Decision {
    #[default]
    Open,
    /// The old allocation's desired status is `stop`, and there is no replacement.
    Unplaced,
    /// The job has a blocked evaluation. The run pauses if the next read still shows no replacement.
    Blocked,
}

impl Run {
    pub(super) fn fenced(&mut self, marks: Vec<Mark>, error: Option<String>, began: Timestamp, now: Timestamp) {
        self.fence.iter_mut().zip(marks).for_each(|(post, mark)| post.mark = mark);
        let Some(record) = self.moves.get_mut(self.current) else { return };
        record.watch.fenced_at = began;
        record.watch.fence_index = self.fence.iter().find_map(|post| post.mark.index());
        let job = record.planned.key.clone();
        let error = error.or_else(|| (now.since(self.since) > RAISING).then(|| "it took too long".to_owned()));
        if let Some(cause) = error {
            return self.halt(format!("the fence could not be set, so nothing was stopped: {cause}"), now);
        }
        if let Some(source) = self.fence.first().filter(|post| post.mark == Mark::NotOurs) {
            self.pause_for_job(&job, format!("somebody else has just made {} ineligible", source.name), now);
            return self.break_off(now);
        }
        let ours = self.fence.iter().filter(|post| post.mark != Mark::NotOurs).map(|post| &post.name);
        self.note(now, format!("Fenced {} (briefly ineligible).", text::list(ours, usize::MAX)));
        self.enter(Phase::Stopping, now);
    }

    /// Checks the group's health once more just before the stop, since a task may have failed while the fence was set.
    pub(super) fn confirmed(&mut self, health: &Health, now: Timestamp) {
        let cluster = self.mind.bystanders.baseline().map(|analysis| analysis.cluster().clone()).unwrap_or_default();
        let Err(why) = self.can_spare(self.current, &cluster, health, now) else {
            self.mind.may_write = true;
            return;
        };
        let Some(record) = self.moves.get_mut(self.current) else { return };
        record.watch.refusals += 1;
        if record.watch.refusals < FENCES_PER_MOVE {
            let line = format!("Did not stop {}: {why}.", record.planned.label());
            self.note(now, line);
        } else {
            self.skip(self.current, &Hitch::new(Cause::Health, Course::Skip, why), now);
        }
        self.enter(Phase::Lifting, now);
    }

    pub(super) fn stopped(&mut self, reply: StopReply, now: Timestamp) {
        let Some(record) = self.moves.get_mut(self.current) else { return };
        let (label, from) = (record.planned.label(), &record.planned.from);
        let line = match reply {
            StopReply::Refused(cause) => return self.halt(format!("Nomad refused to stop {label}: {cause}"), now),
            StopReply::Lost(cause) => {
                format!("Nomad did not answer the request to stop {label} ({cause}). Checking whether it stopped.")
            }
            StopReply::Accepted(index) => {
                record.stop_index = Some(index);
                format!("Stopped {label} on {from}.")
            }
        };
        (record.stage, record.result.stopped_at) = (Stage::Moving, Some(now));
        self.mind.allowance = self.mind.allowance.map(|stops| stops.saturating_sub(1));
        self.note(now, line);
        self.enter(Phase::Deciding, now);
    }

    pub(super) fn decide(&mut self, seen: &JobAllocs, now: Timestamp) {
        let Some(planned) = self.current().map(|record| record.planned.clone()) else { return };
        let acted_on = seen.alloc(&planned.alloc).is_some_and(|old| !old.wanted);
        let is_blocked = std::mem::take(&mut self.mind.decision) == Decision::Blocked;
        if self.find_replacement(self.current, seen, now).is_none() {
            if acted_on && is_blocked {
                self.pause_for_job(&planned.key, format!("Nomad found no node for {}", planned.label()), now);
            } else if now.since(self.since) >= DECISION {
                self.note(now, format!("Nomad has not placed a replacement after {}.", text::span(DECISION)));
            } else {
                self.mind.decision = if acted_on { Decision::Unplaced } else { Decision::Open };
                return;
            }
        } else if self.begin_shared_move(now) {
            return;
        }
        self.enter(Phase::Lifting, now);
    }

    pub(super) fn lifted(&mut self, results: Vec<Result<Lifted, String>>, ended: Timestamp, now: Timestamp) {
        let nodes = self.fence.iter().filter(|post| post.mark != Mark::NotOurs).count();
        for (post, result) in self.fence.iter_mut().zip(&results) {
            post.down = result.as_ref().is_ok_and(|lifted| !matches!(lifted, Lifted::TooOld | Lifted::Harmful));
            if *result == Ok(Lifted::HandedOver) {
                post.mark = Mark::NotOurs;
            }
        }
        let standing = [Lifted::LeftAlone, Lifted::HandedOver, Lifted::TooOld, Lifted::Harmful];
        let [left, handed_over, old, harmful] = standing.map(|wanted| {
            let posts = self.fence.iter().zip(&results).filter(|(_, result)| result.as_ref() == Ok(&wanted));
            text::list(posts.map(|(post, _)| &post.name), 8)
        });
        match results.into_iter().find_map(Result::err) {
            Some(_) if self.mind.rounds < LIFT_ROUNDS => return,
            Some(cause) => {
                let standing = self.fence.iter().filter(|post| !post.down).map(|post| &post.name);
                let why = format!("{} could not be made eligible again: {cause}", text::list(standing, 8));
                self.note(now, text::sentence(&why));
                self.end(Outcome::Halted, why);
            }
            None if !old.is_empty() => {
                let age = text::span(OLD_FENCE);
                let why = format!("the fence on {old} is more than {age} old, so only an operator may lift it");
                self.note(now, text::statement(&why));
                self.end(Outcome::Halted, why);
            }
            None if !harmful.is_empty() => {
                let why =
                    format!("the fence on {harmful} was not lifted, because that would stop or restart another job");
                self.note(now, text::statement(&why));
                self.end(Outcome::Halted, why);
            }
            None if !handed_over.is_empty() => self.note(now, format!("Left ineligible, as asked: {handed_over}.")),
            None if nodes == 0 => {}
            None => self.note(now, "All fenced nodes are eligible again.".to_owned()),
        }
        if !left.is_empty() {
            self.note(now, format!("Left ineligible, because somebody else seems to have set that: {left}."));
        }
        let fenced_at = self.current().map(|record| record.watch.fenced_at);
        for record in self.moves.iter_mut().filter(|record| Some(record.watch.fenced_at) == fenced_at) {
            record.watch.since = now;
            if record.watch.fence_index.is_some() {
                record.result.fence = Some(FenceCost { nodes, millis: ended.millis_since(record.watch.fenced_at) });
            }
        }
        self.advance(now);
    }
}
