//! Follows a move after its stop: where the replacement is placed, and whether it becomes healthy. The Nomad client
//! decides its health, using the group's `migrate` block.

use std::time::Duration;

use plimsoll_cluster::model::{Alloc, AllocStatus};
use plimsoll_shared::domain::{Landing, Stage};
use plimsoll_shared::text;
use plimsoll_shared::time::Timestamp;

use super::{Hold, JobAllocs, MoveRecord, Replacement, Run};

/// How long after the lift the run waits for the stop to be visible and a replacement to appear.
const GRACE: Duration = Duration::from_secs(20);
/// How long the old allocation gets to end, in addition to its `shutdown_delay`.
const SHUTDOWN: Duration = Duration::from_secs(900);
/// How long the replacement gets to become healthy, in addition to the group's `healthy_deadline`.
const HEALTH_MARGIN: Duration = Duration::from_secs(30);
/// About one replacement in twenty is expected to miss the acceptable nodes. This many misses in a row mean that the
/// predicted probabilities are wrong.
const MOST_ASTRAY: u32 = 3;

impl Run {
    /// The moves that are in flight, with their indexes.
    pub fn flights(&self) -> impl Iterator<Item = (usize, &MoveRecord)> + Clone {
        self.moves.iter().enumerate().filter(|(_, record)| record.is_in_flight())
    }

    pub(super) fn follow(&mut self, place: usize, seen: &JobAllocs, now: Timestamp) {
        let new = self.find_replacement(place, seen, now);
        let Some(record) = self.moves.get_mut(place) else { return };
        let (label, waited) = (record.planned.label(), now.since(record.watch.since));
        let deadline = Duration::from_secs(record.deadline_seconds).saturating_add(HEALTH_MARGIN);
        let old = seen.alloc(&record.planned.alloc);
        let of = |new: &Alloc| format!("the replacement of {label} ({})", new.id.short());
        let shutdown = SHUTDOWN.saturating_add(record.watch.shutdown_delay);
        let superseded = seen.superseded(record, new);
        let has_ended = old.is_none_or(|old| !old.holds_room());
        if !record.old_ended && has_ended && (new.is_some_and(Alloc::is_live) || superseded.is_some()) {
            // The replacement starts only after the old allocation has ended, so its deadline starts now.
            (record.old_ended, record.watch.since, self.mind.rounds) = (true, now, 0);
            self.note(now, format!("The old allocation of {label} has ended."));
            return self.follow(place, seen, now);
        }
        let failure = match new {
            _ if !record.old_ended && waited > shutdown => {
                format!("the old allocation of {label} has not ended after {}", text::span(shutdown))
            }
            _ if let Some(why) = superseded => {
                if record.old_ended {
                    (record.stage, record.result.remark) = (Stage::Superseded, Some(why.clone()));
                    self.mind.holding = false;
                    self.note(now, format!("No longer following {label}: {why}."));
                }
                return;
            }
            None if waited < GRACE => return,
            None if old.is_some_and(Alloc::is_settled) => format!("the stop of {label} never reached Nomad"),
            None => format!("Nomad has not placed a replacement for {label}"),
            Some(new) if !new.is_live() => format!("{} has failed", of(new)),
            Some(new) if new.healthy == Some(false) => format!("{} is unhealthy", of(new)),
            Some(new) if record.old_ended && new.is_healthy() => {
                (record.stage, record.result.healthy_at, self.mind.holding) = (Stage::Healthy, Some(now), false);
                return self.note(now, format!("{label} is healthy."));
            }
            Some(new) if record.old_ended && waited > deadline => {
                format!("{} is not healthy after {}", of(new), text::span(deadline))
            }
            Some(_) => return,
        };
        (record.stage, record.result.remark, self.mind.holding) = (Stage::Failed, Some(failure.clone()), false);
        let job = record.planned.key.clone();
        // A failed move is more serious than any earlier reason to pause, so it replaces that reason.
        self.pause = None;
        self.pause_for_job(&job, failure, now);
    }

    pub(super) fn wait_for_nomad(&mut self, cause: &str, now: Timestamp) {
        if now.since(*self.mind.blind_since.get_or_insert(now)) > SHUTDOWN {
            self.halt(format!("Nomad could not be read: {cause}"), now);
        }
    }

    /// Finds a move's replacement. The first time it is found, this records and rates its placement.
    pub(super) fn find_replacement<'a>(
        &mut self,
        place: usize,
        seen: &'a JobAllocs,
        now: Timestamp,
    ) -> Option<&'a Alloc> {
        let record = self.moves.get_mut(place)?;
        if let Some(known) = &record.replacement {
            return seen.alloc(&known.alloc);
        }
        let new = seen.successor(record)?;
        let site = std::mem::take(&mut record.watch.sites).get(&new.node).cloned();
        // A node that the check did not know about counts as neither bad nor acceptable.
        let landing = match site.as_ref().map_or(Landing::Elsewhere, |site| site.landing) {
            Landing::Acceptable if new.node == record.planned.to_id => Landing::Previewed,
            landing => landing,
        };
        let (name, destinations) = site.map(|site| (site.name, site.destinations)).unzip();
        let new_place = record.replacement.insert(Replacement::on(new, name, Some(landing)));
        let (label, node) = (record.planned.label(), new_place.place().to_owned());
        let is_back = new.node == record.planned.from_id;
        record.stage = Stage::Starting;
        for later in self.moves.iter_mut().filter(|later| later.is_to_come() && !later.planned.exact) {
            later.watch.destination = destinations.as_ref().and_then(|all| all.get(&later.planned.alloc)).cloned();
        }
        self.note(now, format!("{label} is placed on {node}: {}.", landing.words()));
        self.mind.astray = if landing.is_acceptable() { 0 } else { self.mind.astray + 1 };
        // A single miss does not pause the run: each later move is checked against the actual placements.
        let trouble = match self.mind.astray {
            _ if is_back => format!("{label} was placed back on {node}"),
            astray @ MOST_ASTRAY.. => format!("{astray} replacements in a row were placed on unintended nodes"),
            _ => return Some(new),
        };
        self.pause_for(Hold::Trouble, trouble, now);
        Some(new)
    }
}

impl JobAllocs {
    /// Describes, as a clause, how somebody else's change has made a move's outcome irrelevant, if one has.
    fn superseded(&self, record: &MoveRecord, new: Option<&Alloc>) -> Option<String> {
        let (job, version) = (&record.planned.key, record.planned.job_version);
        let change = match &self.job {
            None => Some(format!("{job} has been purged")),
            Some(current) if current.stopped => Some(format!("{job} has been stopped")),
            Some(current) if current.version != version => Some(format!("{job} has been updated or scaled")),
            Some(_) => None,
        };
        let Some(new) = new else {
            let group = self.job.as_ref().and_then(|job| job.wanted_groups().find(|it| it.name == record.result.group));
            let live = self.allocs.iter().filter(|alloc| alloc.group == record.result.group && alloc.is_live());
            let is_short = group.is_some_and(|group| live.count() < group.count);
            return change.filter(|_| !is_short && !self.alloc(&record.planned.alloc).is_some_and(Alloc::is_settled));
        };
        // A failed replacement counts against the run even if the job changed: the stopped allocation was working.
        let has_failed = matches!(new.status, AllocStatus::Failed | AllocStatus::Lost) || new.healthy == Some(false);
        ((!new.wanted || new.migrating) && !has_failed)
            .then(|| change.unwrap_or_else(|| "somebody else has stopped its replacement".to_owned()))
    }

    /// Finds a move's replacement. If it was blocked at first, Nomad does not link it to the old allocation, so it is
    /// found by name.
    pub(super) fn successor(&self, record: &MoveRecord) -> Option<&Alloc> {
        let old = self.alloc(&record.planned.alloc).filter(|old| !old.wanted)?;
        let after = record.watch.fence_index.unwrap_or(old.create_index);
        let namesakes = self.allocs.iter().filter(|new| new.name == old.name && new.create_index > after);
        old.next.as_ref().and_then(|id| self.alloc(id)).or(namesakes.min_by_key(|new| new.create_index))
    }
}

impl Replacement {
    pub(super) fn on(new: &Alloc, node_name: Option<String>, landing: Option<Landing>) -> Self {
        Self { alloc: new.id.clone(), node: new.node.clone(), node_name, landing }
    }
}
