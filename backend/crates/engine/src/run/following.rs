//! After the stop: where the replacement lands, and whether it becomes healthy. Its client gives that
//! verdict by the group's `migrate` block.

use std::time::Duration;

use plimsoll_cluster::model::{Alloc, AllocStatus};
use plimsoll_shared::domain::{Landing, Stage};
use plimsoll_shared::text;
use plimsoll_shared::time::Timestamp;

use super::{Hold, JobAllocs, MoveRecord, Replacement, Run};

/// How long a stop gets to show, and a replacement to appear, once the fence is down.
const GRACE: Duration = Duration::from_secs(20);
/// How long the old allocation gets to end, beyond its `shutdown_delay`.
const SHUTDOWN: Duration = Duration::from_secs(900);
/// Beyond the group's `healthy_deadline`.
const HEALTH_MARGIN: Duration = Duration::from_secs(30);
/// One landing in twenty is expected to miss. This many in a row mean that the odds are wrong.
const MOST_ASTRAY: u32 = 3;

impl Run {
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
            // Only now does the replacement start, and its deadline with it.
            (record.old_ended, record.watch.since, self.mind.rounds) = (true, now, 0);
            self.note(now, format!("The old copy of {label} has ended."));
            return self.follow(place, seen, now);
        }
        let failure = match new {
            _ if !record.old_ended && waited > shutdown => {
                format!("the old copy of {label} has not ended after {}", text::span(shutdown))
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
        // This is graver than whatever the run may have paused for.
        self.pause = None;
        self.pause_for_job(&job, failure, now);
    }

    pub(super) fn wait_for_nomad(&mut self, cause: &str, now: Timestamp) {
        if now.since(*self.mind.blind_since.get_or_insert(now)) > SHUTDOWN {
            self.halt(format!("Nomad could not be read: {cause}"), now);
        }
    }

    /// When it is first seen, its landing is judged.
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
        // A node that the check did not know of is given the benefit of the doubt, but no more.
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
        // After a miss the run goes on: each later move is checked against where this one really is.
        let trouble = match self.mind.astray {
            _ if is_back => format!("{label} came back to {node}"),
            astray @ MOST_ASTRAY.. => format!("{astray} moves in a row landed where they were not meant to"),
            _ => return Some(new),
        };
        self.pause_for(Hold::Trouble, trouble, now);
        Some(new)
    }
}

impl JobAllocs {
    /// A clause on who has taken the outcome of a move out of the run's hands, if somebody has.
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
        // One that fails is the run's doing in any version: the allocation that it stopped was working.
        let has_failed = matches!(new.status, AllocStatus::Failed | AllocStatus::Lost) || new.healthy == Some(false);
        ((!new.wanted || new.migrating) && !has_failed)
            .then(|| change.unwrap_or_else(|| "somebody else has stopped its replacement".to_owned()))
    }

    /// A replacement that was blocked at first is not linked to the old copy, and is found by name.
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
