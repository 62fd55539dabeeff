//! One move: check, fence, stop, wait for Nomad's decision, lift, follow.

use std::time::Duration;

use itertools::Itertools;

use super::{Activity, Lifted, Mark, Phase, Post, Replacement, Run, StopReply};
use crate::analysis::Analysis;
use crate::model::{Alloc, AllocStatus, Node, NodeEventKind};
use crate::names::AllocId;
use crate::plan::{Clearance, Limits, Recheck, recheck};
use crate::time::Timestamp;
use crate::view::{Move, Stage};
use crate::words;

/// How long a move waits for a passing obstacle.
const PATIENCE: Duration = Duration::from_secs(120);
/// How long a fence stands while Nomad decides.
const DECISION: Duration = Duration::from_secs(5);
/// How long a stop gets to show, and a replacement to appear, once the fence is down.
const GRACE: Duration = Duration::from_secs(20);
/// How long the old copy gets to end, `shutdown_delay` and `kill_timeout` included.
const SHUTDOWN: Duration = Duration::from_secs(900);
/// Beyond the group's `healthy_deadline`.
const HEALTH_MARGIN: Duration = Duration::from_secs(30);
const LIFT_ROUNDS: u32 = 20;

impl Run {
    fn planned(&self) -> Option<Move> {
        self.moves.get(self.current).map(|record| record.planned.clone())
    }

    pub(super) fn checked(&mut self, analysis: &Analysis, now: Timestamp) {
        // Once a copy has landed elsewhere, it may have taken the place of a later one.
        let is_as_previewed =
            self.moves.iter().all(|past| past.replacement.iter().all(|new| new.node == past.planned.to_id));
        let remaining = self.moves.iter().skip(self.current).map(|record| &record.planned);
        let remaining =
            remaining.map(|planned| Move { exact: planned.exact && is_as_previewed, ..planned.clone() }).collect_vec();
        let limits = Limits { max_fence: self.max_fence, own_job: self.own_job.clone() };
        match recheck(analysis, &remaining, &self.aims, &limits) {
            Recheck::Go(clearance) => self.intend(clearance, analysis, now),
            Recheck::Wait(why) => self.wait_to_begin(why, now),
            Recheck::Halt(why) => self.halt(why, now),
            Recheck::Skip(why) => {
                self.note(now, format!("Skipped a move: {why}."));
                self.finish_move(Stage::Skipped, now);
            }
        }
    }

    pub(super) fn wait_to_begin(&mut self, why: String, now: Timestamp) {
        let line = format!("Waiting: {}.", why.trim_end_matches('.'));
        if now.since(self.since) > PATIENCE {
            self.halt(why, now);
        } else if self.log.last().is_none_or(|last| last.text != line) {
            self.note(now, line);
        }
    }

    fn intend(&mut self, clearance: Clearance, analysis: &Analysis, now: Timestamp) {
        let cluster = analysis.cluster();
        let nodes = clearance.fence.iter().filter_map(|id| cluster.nodes.get(id)).collect_vec();
        self.fence = nodes
            .iter()
            .map(|node| Post {
                node: node.id.clone(),
                name: node.name.clone(),
                mark: Mark::Intended(None),
                down: false,
            })
            .collect();
        for node in nodes {
            // The fence and the lift add an event each.
            let pushed_out = node.events.iter().take((node.events.len() + 2).saturating_sub(Node::EVENTS_KEPT));
            let telling = pushed_out.filter(|event| matches!(event.kind, NodeEventKind::Drain | NodeEventKind::Other));
            self.saved_events.extend(telling.map(|event| (node.name.clone(), event.clone())));
        }
        if let Some(record) = self.moves.get_mut(self.current) {
            let alloc = cluster.alloc(&record.planned.alloc);
            let group = alloc.and_then(|alloc| cluster.jobs.get(&alloc.key)?.group(&alloc.group));
            record.deadline_seconds = group.map_or(0, |group| group.healthy_deadline_seconds);
        }
        self.choices = clearance.choices;
        self.enter(Phase::Fencing, now);
    }

    pub(super) fn fenced(&mut self, marks: Vec<Mark>, error: Option<String>, now: Timestamp) {
        self.fence.iter_mut().zip(marks).for_each(|(post, mark)| post.mark = mark);
        if let Some(cause) = error {
            return self.halt(format!("the fence could not be set, so nothing was stopped: {cause}"), now);
        }
        if let Some(source) = self.fence.first().filter(|post| post.mark == Mark::NotOurs) {
            return self.halt(format!("somebody else has just made {} ineligible", source.name), now);
        }
        let ours = self.fence.iter().filter(|post| post.mark != Mark::NotOurs).map(|post| &post.name);
        self.note(now, format!("Fenced {}.", words::list(ours, usize::MAX)));
        self.enter(Phase::Stopping, now);
    }

    pub(super) fn stopped(&mut self, reply: StopReply, now: Timestamp) {
        let Some(record) = self.moves.get_mut(self.current) else { return };
        let (label, from) = (record.planned.label(), &record.planned.from);
        let line = match reply {
            StopReply::Refused(cause) => return self.halt(format!("Nomad refused to stop {label}: {cause}"), now),
            StopReply::Lost(cause) => format!("No answer came to the stop of {label} ({cause}). Reading it back."),
            StopReply::Accepted(index) => {
                record.stop_index = Some(index);
                format!("Stopped {label} on {from}.")
            }
        };
        self.reach(Stage::Moving);
        self.note(now, line);
        self.enter(Phase::Deciding, now);
    }

    pub(super) fn decide(&mut self, activity: &Activity, now: Timestamp) {
        let Some(planned) = self.planned() else { return };
        let acted_on = old_copy(activity, &planned).is_some_and(|old| !old.wanted);
        if acted_on && self.find_replacement(activity).is_some() {
            self.enter(Phase::Lifting, now);
        } else if acted_on && activity.blocked {
            let (label, from) = (planned.label(), &planned.from);
            self.halt(
                format!("Nomad found no node for {label}. With the fence down it can start on {from} again"),
                now,
            );
        } else if now.since(self.since) >= DECISION {
            self.note(now, format!("Nomad has not decided after {}.", words::span(DECISION)));
            self.enter(Phase::Lifting, now);
        }
    }

    pub(super) fn lifted(&mut self, results: Vec<Result<Lifted, String>>, now: Timestamp) {
        self.fence.iter_mut().zip(&results).for_each(|(post, result)| post.down = result.is_ok());
        let left = self.fence.iter().zip(&results).filter(|(_, result)| **result == Ok(Lifted::LeftAlone));
        let left = words::list(left.map(|(post, _)| &post.name), 8);
        match results.into_iter().find_map(Result::err) {
            Some(_) if self.rounds < LIFT_ROUNDS => return,
            Some(cause) => {
                let standing = self.fence.iter().filter(|post| !post.down).map(|post| &post.name);
                let why = format!("{} could not be made eligible again: {cause}", words::list(standing, 8));
                self.note(now, format!("{}.", why.trim_end_matches('.')));
                self.halt(why, now);
            }
            None if self.fence.iter().all(|post| post.mark == Mark::NotOurs) => {}
            None => self.note(now, "The fence is down.".to_owned()),
        }
        if !left.is_empty() {
            self.note(now, format!("Left ineligible, since that seems to be somebody else's doing: {left}."));
        }
        self.enter(if self.ending.is_some() { Phase::Ended } else { Phase::Following }, now);
    }

    pub(super) fn follow(&mut self, activity: &Activity, now: Timestamp) {
        let Some(planned) = self.planned() else { return };
        let (label, waited) = (planned.label(), now.since(self.since));
        let old = old_copy(activity, &planned);
        let Some(new) = self.find_replacement(activity) else {
            match old {
                _ if waited < GRACE => {}
                Some(old) if old.is_settled() => self.halt(format!("the stop of {label} never reached Nomad"), now),
                _ => self.halt(format!("Nomad has not placed a replacement for {label}"), now),
            }
            return;
        };
        let Some(record) = self.moves.get_mut(self.current) else { return };
        let deadline = Duration::from_secs(record.deadline_seconds).saturating_add(HEALTH_MARGIN);
        if !new.holds_room() || !new.wanted {
            self.halt(format!("the replacement of {label} ({}) failed or was stopped", new.id.short()), now);
        } else if new.healthy == Some(false) {
            self.halt(format!("the replacement of {label} ({}) is unhealthy", new.id.short()), now);
        } else if !record.old_ended && old.is_none_or(|old| !old.holds_room()) {
            // Only now does the replacement start, and its deadline with it.
            record.old_ended = true;
            self.note(now, format!("The old copy of {label} has ended."));
            self.enter(Phase::Following, now);
        } else if !record.old_ended {
            if waited > SHUTDOWN {
                self.halt(format!("the old copy of {label} has not ended after {}", words::span(SHUTDOWN)), now);
            }
        } else if new.healthy == Some(true) && new.status == AllocStatus::Running {
            self.arrived(&label, new, now);
        } else if waited > deadline {
            self.halt(format!("the replacement of {label} is not healthy after {}", words::span(deadline)), now);
        }
    }

    fn arrived(&mut self, label: &str, new: &Alloc, now: Timestamp) {
        let as_planned = self.choices.contains(&new.node);
        let remark = if as_planned { "" } else { ", but not on a node that the plan meant" };
        self.note(now, format!("{label} is healthy{remark}."));
        self.astray = if as_planned { 0 } else { self.astray + 1 };
        if self.astray >= 2 && self.current + 1 < self.moves.len() {
            self.reach(Stage::Healthy);
            return self.halt("two moves in a row landed where they were not meant to".to_owned(), now);
        }
        self.finish_move(Stage::Healthy, now);
    }

    pub(super) fn wait_for_nomad(&mut self, cause: &str, now: Timestamp) {
        if now.since(self.since) > SHUTDOWN {
            self.halt(format!("Nomad could not be read: {cause}"), now);
        }
    }

    fn finish_move(&mut self, stage: Stage, now: Timestamp) {
        self.reach(stage);
        self.current += 1;
        self.begin_move(now);
    }

    /// A replacement that was blocked at first is not linked to the old copy, and is found by name.
    fn find_replacement<'a>(&mut self, activity: &'a Activity) -> Option<&'a Alloc> {
        let record = self.moves.get_mut(self.current)?;
        let by_id = |id: &AllocId| activity.allocs.iter().find(|alloc| alloc.id == *id);
        if let Some(known) = &record.replacement {
            return by_id(&known.alloc);
        }
        let old = old_copy(activity, &record.planned).filter(|old| !old.wanted)?;
        let fenced_at = self.fence.iter().find_map(|post| post.mark.index()).unwrap_or(old.create_index);
        let namesakes = activity.allocs.iter().filter(|new| new.name == old.name && new.create_index > fenced_at);
        let new = old.next.as_ref().and_then(by_id).or(namesakes.min_by_key(|new| new.create_index))?;
        record.replacement = Some(Replacement { alloc: new.id.clone(), node: new.node.clone() });
        record.stage = Stage::Starting;
        self.revision += 1;
        Some(new)
    }
}

fn old_copy<'a>(activity: &'a Activity, planned: &Move) -> Option<&'a Alloc> {
    activity.allocs.iter().find(|alloc| alloc.id == planned.alloc)
}
