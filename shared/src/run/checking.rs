//! The check just before a move: it goes ahead, waits, is skipped, or pauses the run.

use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;

use super::{Hold, JobAllocs, Mark, Phase, Post, REMEMBERED, Run};
use crate::analysis::Analysis;
use crate::model::{AllocStatus, Cluster, Node, NodeEventKind};
use crate::plan::{Cause, Clearance, Course, Hitch, LOOKAHEAD, recheck, soundness};
use crate::time::Timestamp;
use crate::view::{Move, Stage};
use crate::words;

/// How long a move waits for a passing obstacle.
const PATIENCE: Duration = Duration::from_secs(120);

impl Run {
    pub(super) fn checked(&mut self, analysis: &Analysis, now: Timestamp) {
        let cluster = analysis.cluster();
        if let Err(unsound) = soundness(cluster) {
            return self.unseen(unsound.to_string(), now);
        }
        for (place, key) in self.flights().map(|(place, record)| (place, record.planned.key.clone())).collect_vec() {
            self.follow(place, &JobAllocs::of(cluster, &key), now);
        }
        if self.pause.is_some() || self.ending.is_some() || self.curfew(now).is_some() {
            return self.advance(now);
        }
        match self.verdict(analysis) {
            Some(Ok(clearance)) => self.intend(clearance, cluster, now),
            Some(Err(hitch)) if self.flights().next().is_none() => self.hindered(&hitch, now),
            _ => self.hold_back(now),
        }
    }

    /// There is no picture to go by.
    pub(super) fn unseen(&mut self, why: String, now: Timestamp) {
        if self.flights().next().is_some() {
            self.hold_back(now);
        } else if !self.waits(&why, now) {
            self.pause_for(Hold::Trouble, why, now);
            self.advance(now);
        }
    }

    /// What is in the way may be the moves in flight, so nothing is concluded until one has ended.
    fn hold_back(&mut self, now: Timestamp) {
        self.mind.holding = true;
        self.advance(now);
    }

    fn verdict(&self, analysis: &Analysis) -> Option<Result<Clearance, Hitch>> {
        // Once a copy has landed elsewhere, it may have taken the place of a later one.
        let is_as_previewed =
            self.moves.iter().all(|past| past.replacement.iter().all(|new| new.node == past.planned.to_id));
        let loosened = |planned: &Move| Move { exact: planned.exact && is_as_previewed, ..planned.clone() };
        let later = self.moves.iter().filter(|record| record.stage == Stage::Waiting).take(LOOKAHEAD);
        let later = later.map(|record| loosened(&record.planned)).collect_vec();
        // The later moves of a job in flight still count, as they will once its replacement is healthy.
        let hoped = analysis.edit(|cluster| {
            for new in self.flights().filter_map(|(_, record)| record.replacement.as_ref()) {
                cluster
                    .edit_alloc(&new.alloc, |alloc| (alloc.status, alloc.healthy) = (AllocStatus::Running, Some(true)));
            }
        });
        Some(recheck(&hoped, &loosened(&self.current()?.planned), &later, &self.aims, &self.limits()))
    }

    fn hindered(&mut self, hitch: &Hitch, now: Timestamp) {
        let Some(job) = self.current().map(|record| record.planned.key.clone()) else { return };
        match hitch.course {
            Course::Wait if self.waits(&hitch.why, now) => return,
            Course::Wait | Course::Pause if !self.mind.excused.contains(&job) => {
                self.pause_for_job(&job, hitch.why.clone(), now);
            }
            _ => self.skip(self.current, hitch, now),
        }
        self.advance(now);
    }

    /// False once it has waited for long enough.
    fn waits(&mut self, why: &str, now: Timestamp) -> bool {
        let line = format!("Waiting: {}", words::sentence(why));
        if self.log.last().is_none_or(|last| last.text != line) {
            self.note(now, line);
        }
        now.since(self.since) <= PATIENCE
    }

    pub(super) fn skip(&mut self, place: usize, hitch: &Hitch, now: Timestamp) {
        let Some(record) = self.moves.get_mut(place) else { return };
        record.stage = Stage::Skipped;
        (record.result.remark, record.result.needless) = (Some(hitch.why.clone()), hitch.cause == Cause::Needless);
        self.note(now, format!("Skipped a move: {}.", hitch.why));
    }

    fn intend(&mut self, Clearance { fence, sites }: Clearance, cluster: &Cluster, now: Timestamp) {
        let nodes = fence.iter().filter_map(|id| cluster.nodes.get(id)).collect_vec();
        let post = |node: &Node| Post {
            node: node.id.clone(),
            name: node.name.clone(),
            mark: Mark::Intended(None),
            down: false,
        };
        self.fence = nodes.iter().map(|node| post(node)).collect();
        for node in nodes {
            // The fence and the lift add an event each.
            let pushed_out = node.events.iter().take((node.events.len() + 2).saturating_sub(Node::EVENTS_KEPT));
            let telling = pushed_out.filter(|event| matches!(event.kind, NodeEventKind::Drain | NodeEventKind::Other));
            self.saved_events.extend(telling.map(|event| (node.name.clone(), event.clone())));
        }
        self.saved_events.drain(..self.saved_events.len().saturating_sub(REMEMBERED));
        if let Some(record) = self.moves.get_mut(self.current) {
            let alloc = cluster.alloc(&record.planned.alloc);
            if let Some(group) = alloc.and_then(|alloc| cluster.jobs.get(&alloc.key)?.group(&alloc.group)) {
                (record.result.group, record.deadline_seconds) = (group.name.clone(), group.healthy_deadline_seconds);
            }
            record.watch.sites = Arc::new(sites);
        }
        self.enter(Phase::Fencing, now);
    }
}
