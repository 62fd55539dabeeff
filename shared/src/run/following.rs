//! After the stop: where the replacement lands, and whether it becomes healthy. Its client gives that
//! verdict by the group's `migrate` block.

use std::time::Duration;

use super::{Hold, JobAllocs, MoveRecord, Replacement, Run};
use crate::model::Alloc;
use crate::time::Timestamp;
use crate::view::{Landing, Stage};
use crate::words;

/// How long a stop gets to show, and a replacement to appear, once the fence is down.
const GRACE: Duration = Duration::from_secs(20);
/// How long the old copy gets to end, `shutdown_delay` and `kill_timeout` included.
const SHUTDOWN: Duration = Duration::from_secs(900);
/// Beyond the group's `healthy_deadline`.
const HEALTH_MARGIN: Duration = Duration::from_secs(30);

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
        let failure = match new {
            None if waited < GRACE => return,
            None if old.is_some_and(Alloc::is_settled) => format!("the stop of {label} never reached Nomad"),
            None => format!("Nomad has not placed a replacement for {label}"),
            Some(new) if !new.is_live() => format!("{} failed or was stopped", of(new)),
            Some(new) if new.healthy == Some(false) => format!("{} is unhealthy", of(new)),
            Some(_) if !record.old_ended && old.is_none_or(|old| !old.holds_room()) => {
                // Only now does the replacement start, and its deadline with it.
                (record.old_ended, record.watch.since, self.mind.rounds) = (true, now, 0);
                self.note(now, format!("The old copy of {label} has ended."));
                return self.follow(place, seen, now);
            }
            Some(new) if record.old_ended && new.is_healthy() => {
                (record.stage, record.result.healthy_at, self.mind.holding) = (Stage::Healthy, Some(now), false);
                return self.note(now, format!("{label} is healthy."));
            }
            Some(_) if !record.old_ended && waited > SHUTDOWN => {
                format!("the old copy of {label} has not ended after {}", words::span(SHUTDOWN))
            }
            Some(new) if record.old_ended && waited > deadline => {
                format!("{} is not healthy after {}", of(new), words::span(deadline))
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
        let landing = site.as_ref().map_or(Landing::Elsewhere, |(_, landing)| *landing);
        let new_place = record.replacement.insert(Replacement::on(new, site.map(|(name, _)| name), Some(landing)));
        let (label, node) = (record.planned.label(), new_place.place().to_owned());
        let is_back = new.node == record.planned.from_id;
        record.stage = Stage::Starting;
        self.note(now, format!("{label} is placed on {node}: {}.", landing.words()));
        self.mind.astray = if landing.is_acceptable() { 0 } else { self.mind.astray + 1 };
        let trouble = match landing {
            _ if is_back => format!("{label} came back to {node}"),
            Landing::Bad => format!("{label} landed on {node}, where it does not help"),
            _ if self.mind.astray >= 2 => "two moves in a row landed where they were not meant to".to_owned(),
            _ => return Some(new),
        };
        self.pause_for(Hold::Trouble, trouble, now);
        Some(new)
    }
}

impl JobAllocs {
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
