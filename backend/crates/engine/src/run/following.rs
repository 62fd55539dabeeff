//! Follows a stop-first move after its stop: where the replacement is placed, and whether it becomes healthy. The Nomad
//! client decides its health, using the group's `migrate` block.

use std::time::Duration;

use plimsoll_cluster::model::{Alloc, AllocStatus};
use plimsoll_shared::domain::{PlacementOutcome, Stage};

use plimsoll_shared::ids::JobKey;
use plimsoll_shared::time::Timestamp;

use super::{Event, JobAllocs, MoveRecord, PauseReason, Reason, Replacement, Run};

/// How long after the lift the run waits for the stop to be visible and a replacement to appear.
pub(super) const REPLACEMENT_TIMEOUT: Duration = Duration::from_secs(20);
/// How long the old allocation gets to end, in addition to its `shutdown_delay`.
pub(super) const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(900);
/// How long the replacement gets to become healthy, in addition to the group's `healthy_deadline`.
pub(super) const HEALTH_MARGIN: Duration = Duration::from_secs(30);
/// About one replacement in twenty is expected to miss the acceptable nodes. This many misses in a row mean that the
/// predicted probabilities are wrong.
const MAX_CONSECUTIVE_MISSES: u32 = 3;

impl Run {
    /// The moves that are in flight, with their indexes.
    pub fn in_flight(&self) -> impl Iterator<Item = (usize, &MoveRecord)> + Clone {
        self.moves.iter().enumerate().filter(|(_, record)| record.is_in_flight())
    }

    /// The stop-first moves that are in flight, with their indexes.
    pub fn stopped_in_flight(&self) -> impl Iterator<Item = (usize, &MoveRecord)> + Clone {
        self.in_flight().filter(|(_, record)| !record.starts_first())
    }

    pub(super) fn follow(&mut self, index: usize, job_allocs: &JobAllocs, now: Timestamp) {
        let new = self.find_replacement(index, job_allocs, now);
        let Some(record) = self.moves.get_mut(index) else { return };
        let alloc = record.planned.alloc_name();
        let waited = now.since(record.tracking.since);
        let deadline = Duration::from_secs(record.deadline_seconds).saturating_add(HEALTH_MARGIN);
        let old = job_allocs.alloc(&record.planned.alloc);

        let shutdown_timeout = SHUTDOWN_TIMEOUT.saturating_add(record.tracking.shutdown_delay);
        let superseded = job_allocs.superseded_reason(record, new);
        let has_ended = old.is_none_or(|old| !old.holds_resources());
        if !record.old_ended && has_ended && (new.is_some_and(Alloc::is_live) || superseded.is_some()) {
            // The replacement starts only after the old allocation has ended, so its deadline starts now.
            record.old_ended = true;
            record.tracking.since = now;
            self.transient.attempts = 0;
            self.record_event(now, Event::OldEnded { alloc });
            return self.follow(index, job_allocs, now);
        }
        let failure = match new {
            _ if !record.old_ended && waited > shutdown_timeout => {
                Reason::OldNotEnded { alloc, seconds: shutdown_timeout.as_secs() }
            }
            _ if let Some(why) = superseded => {
                if record.old_ended {
                    record.stage = Stage::Superseded;
                    record.result.remark = Some(why.clone());
                    self.transient.waiting_for_in_flight = false;
                    self.record_event(now, Event::Superseded { alloc, why });
                }
                return;
            }
            None if waited < REPLACEMENT_TIMEOUT => return,
            None if old.is_some_and(Alloc::is_running) => Reason::StopLost { alloc },
            None => Reason::NoReplacement { alloc },
            Some(new) if !new.is_live() => Reason::ReplacementFailed { alloc, id: new.id.clone() },
            Some(new) if new.healthy == Some(false) => Reason::ReplacementUnhealthy { alloc, id: new.id.clone() },
            Some(new) if record.old_ended && new.is_healthy() => {
                record.stage = Stage::Healthy;
                record.result.healthy_at = Some(now);
                self.transient.waiting_for_in_flight = false;
                return self.record_event(now, Event::Healthy { alloc });
            }
            Some(new) if record.old_ended && waited > deadline => {
                Reason::ReplacementSlow { alloc, id: new.id.clone(), seconds: deadline.as_secs() }
            }
            Some(_) => return,
        };
        self.fail_move(index, failure, now);
    }

    pub(super) fn fail_move(&mut self, index: usize, failure: Reason, now: Timestamp) {
        let Some(record) = self.moves.get_mut(index) else { return };
        record.stage = Stage::Failed;
        record.result.remark = Some(failure.clone());
        self.transient.waiting_for_in_flight = false;
        let job = record.planned.key.clone();
        // A failed move is more serious than any earlier reason to pause, so it replaces that reason.
        self.pause = None;
        self.pause_for_job(&job, failure, now);
    }

    pub(super) fn on_read_failed(&mut self, error: String, now: Timestamp) {
        if now.since(*self.transient.unreachable_since.get_or_insert(now)) > SHUTDOWN_TIMEOUT {
            self.halt(Reason::Unreachable { error }, now);
        }
    }

    /// Finds a move's replacement. The first time it is found, this records and rates its placement.
    pub(super) fn find_replacement<'a>(
        &mut self,
        index: usize,
        job_allocs: &'a JobAllocs,
        now: Timestamp,
    ) -> Option<&'a Alloc> {
        let record = self.moves.get_mut(index)?;
        if let Some(known) = &record.replacement {
            return job_allocs.alloc(&known.alloc);
        }
        let new = job_allocs.replacement_of(record)?;
        let outcome = std::mem::take(&mut record.tracking.outcomes).get(&new.node).cloned();
        // A node that the check did not know about counts as neither bad nor acceptable.
        let placement = match outcome.as_ref().map_or(PlacementOutcome::Elsewhere, |outcome| outcome.placement) {
            PlacementOutcome::Acceptable if new.node == record.planned.to_id => PlacementOutcome::Previewed,
            placement => placement,
        };
        let (name, destinations) = outcome.map(|outcome| (outcome.name, outcome.destinations)).unzip();
        let replacement = record.replacement.insert(Replacement::from_alloc(new, name, Some(placement)));
        let alloc = record.planned.alloc_name();
        let node = replacement.node_label().to_owned();
        let is_back = new.node == record.planned.from_id;
        record.stage = Stage::Starting;
        for later in self.moves.iter_mut().filter(|later| later.is_pending() && !later.planned.exact) {
            later.tracking.destination =
                destinations.as_ref().and_then(|by_alloc| by_alloc.get(&later.planned.alloc)).cloned();
        }
        self.record_event(now, Event::Placed { alloc: alloc.clone(), node: node.clone(), placement });
        self.transient.consecutive_misses =
            if placement.is_acceptable() { 0 } else { self.transient.consecutive_misses + 1 };
        // A single miss does not pause the run: each later move is checked against the actual placements.
        let problem = match self.transient.consecutive_misses {
            _ if is_back => Reason::PlacedBack { alloc, node },
            count @ MAX_CONSECUTIVE_MISSES.. => Reason::RepeatedMisses { count },
            _ => return Some(new),
        };
        self.pause_for(PauseReason::Problem, problem, now);
        Some(new)
    }
}

impl JobAllocs {
    /// How somebody else has changed the job, unless it still has this version.
    pub(super) fn change_since(&self, job: &JobKey, version: u64) -> Option<Reason> {
        let job = job.clone();
        match &self.job {
            None => Some(Reason::JobPurged { job }),
            Some(current) if current.stopped => Some(Reason::JobStopped { job }),
            Some(current) if current.version != version => Some(Reason::JobChanged { job }),
            Some(_) => None,
        }
    }

    /// How somebody else's change has made a move's outcome irrelevant, if one has.
    fn superseded_reason(&self, record: &MoveRecord, new: Option<&Alloc>) -> Option<Reason> {
        let change = self.change_since(&record.planned.key, record.planned.job_version);
        let Some(new) = new else {
            let group =
                self.job.as_ref().and_then(|job| job.active_groups().find(|group| group.name == record.result.group));
            let live = self.allocs.iter().filter(|alloc| alloc.group == record.result.group && alloc.is_live());
            let is_below_count = group.is_some_and(|group| live.count() < group.count);
            return change
                .filter(|_| !is_below_count && !self.alloc(&record.planned.alloc).is_some_and(Alloc::is_running));
        };
        // A failed replacement counts against the run even if the job changed: the stopped allocation was working.
        let has_failed = matches!(new.status, AllocStatus::Failed | AllocStatus::Lost) || new.healthy == Some(false);
        let is_being_stopped = !new.desired_run || new.migrating;
        if has_failed || !is_being_stopped {
            return None;
        }
        Some(change.unwrap_or(Reason::ReplacementStopped))
    }

    /// Finds a move's replacement. If it was blocked at first, Nomad does not link it to the old allocation, so it is
    /// found by name.
    pub(super) fn replacement_of(&self, record: &MoveRecord) -> Option<&Alloc> {
        let old = self.alloc(&record.planned.alloc).filter(|old| !old.desired_run)?;
        let after = record.tracking.fence_index.unwrap_or(old.create_index);
        let same_name = self.allocs.iter().filter(|new| new.name == old.name && new.create_index > after);
        old.next.as_ref().and_then(|id| self.alloc(id)).or(same_name.min_by_key(|new| new.create_index))
    }
}

impl Replacement {
    pub(super) fn from_alloc(new: &Alloc, node_name: Option<String>, placement: Option<PlacementOutcome>) -> Self {
        Self { alloc: new.id.clone(), node: new.node.clone(), node_name, placement }
    }
}
