//! The check just before each move. The move then goes ahead, waits, is skipped, or pauses the run.

use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::health::{Health, can_spare};
use plimsoll_cluster::launches;
use plimsoll_cluster::model::{AllocStatus, Cluster, Mark, Node, NodeEventKind, Post};
use plimsoll_shared::domain::{Goal, Move, Stage};
use plimsoll_shared::ids::NodeId;
use plimsoll_shared::text;
use plimsoll_shared::time::Timestamp;

use super::{Hold, JobAllocs, MoveRecord, Phase, Picture, REMEMBERED, Run};
use crate::plan::recheck;
use crate::plan::{Cause, Clearance, Course, Hitch, LOOKAHEAD, Sites};

/// How long a move waits for a temporary blocker to clear.
const PATIENCE: Duration = Duration::from_secs(120);

impl Run {
    pub(super) fn checked(&mut self, Picture { analysis, health }: &Picture, now: Timestamp) {
        let cluster = analysis.cluster();
        if let Err(unsound) = cluster.soundness() {
            return self.unseen(unsound.to_string(), now);
        }
        if let Some(harm) = self.check_bystanders(analysis, now) {
            self.pause_for(Hold::Trouble, harm, now);
        }
        for (place, key) in self.flights().map(|(place, record)| (place, record.planned.key.clone())).collect_vec() {
            self.follow(place, &JobAllocs::of(cluster, &key), now);
        }
        if self.pause.is_some() || self.ending.is_some() || self.curfew(now).is_some() {
            return self.advance(now);
        }
        let analysis = self.with_flights_healthy(analysis);
        match self.clear(&analysis, health, now) {
            Ok(clearance) => self.intend(clearance, analysis, now),
            Err(hitch) if self.flights().next().is_none() => self.hindered(&hitch, now),
            Err(_) => self.hold_back(now),
        }
    }

    /// Returns the analysis with every replacement in flight marked healthy. Without this, the later moves of the same
    /// jobs would be left out of the check.
    fn with_flights_healthy(&self, analysis: &Analysis) -> Analysis {
        analysis.edit(|cluster| {
            for new in self.flights().filter_map(|(_, record)| record.replacement.as_ref()) {
                cluster
                    .edit_alloc(&new.alloc, |alloc| (alloc.status, alloc.healthy) = (AllocStatus::Running, Some(true)));
            }
        })
    }

    /// Validates the current move and chooses its fence, widened for any moves that can share it.
    fn clear(&mut self, analysis: &Analysis, health: &Health, now: Timestamp) -> Result<Clearance, Hitch> {
        let cluster = analysis.cluster();
        let alone = self.verdict(analysis, self.current, &[], &[])?;
        self.can_spare(self.current, cluster, health, now)
            .map_err(|why| Hitch::new(Cause::Health, Course::Wait, why))?;
        let (clearance, sharing) = self.share(alone, analysis, health, now);
        let nodes = clearance.fence.iter().filter_map(|id| cluster.nodes.get(id)).map(|node| &**node).collect_vec();
        if let Some(launch) = launches::too_close(cluster, &nodes, now) {
            self.mind.retry_in = Some(launch.clear_in);
            let why = format!("{} is due to launch around now, and would skip the fenced nodes", launch.job);
            return Err(Hitch::new(Cause::Scheduler, Course::Wait, why));
        }
        self.mind.sharing = sharing.into();
        Ok(clearance)
    }

    /// Checks that a move's group is healthy enough to do without that allocation for a while.
    pub(super) fn can_spare(
        &self,
        place: usize,
        cluster: &Cluster,
        health: &Health,
        now: Timestamp,
    ) -> Result<(), String> {
        let alloc = self.moves.get(place).and_then(|record| cluster.alloc(&record.planned.alloc));
        let (alloc, group) =
            alloc.and_then(|it| Some((it, cluster.group_of(it)?))).ok_or("its allocation no longer exists")?;
        can_spare(health, &alloc.key, group, &alloc.id, now)
    }

    /// Waits or pauses when the cluster state cannot be read, or is not usable for checking a move.
    pub(super) fn unseen(&mut self, why: String, now: Timestamp) {
        if self.flights().next().is_some() {
            self.hold_back(now);
        } else if !self.waits(&why, now) {
            self.pause_for(Hold::Trouble, why, now);
            self.advance(now);
        }
    }

    /// Postpones the check until a move in flight has finished, because such a move may be what blocks this one.
    fn hold_back(&mut self, now: Timestamp) {
        self.mind.holding = true;
        self.advance(now);
    }

    /// Validates one move, assuming that the moves in `made` are done and the nodes in `fenced` are already ineligible.
    pub(super) fn verdict(
        &self,
        analysis: &Analysis,
        place: usize,
        made: &[usize],
        fenced: &[NodeId],
    ) -> Result<Clearance, Hitch> {
        // A replacement on an unplanned node may have used a later move's capacity, so stop requiring exact destinations.
        let is_as_previewed =
            self.moves.iter().all(|past| past.replacement.iter().all(|new| new.node == past.planned.to_id));
        let loosened = |MoveRecord { planned, watch, .. }: &MoveRecord| Move {
            exact: planned.exact && is_as_previewed,
            to_id: watch.destination.as_ref().unwrap_or(&planned.to_id).clone(),
            ..planned.clone()
        };
        let is_later = |(other, record): &(usize, &MoveRecord)| {
            record.stage == Stage::Waiting && *other != place && !made.contains(other)
        };
        let later = self.moves.iter().enumerate().filter(is_later).take(LOOKAHEAD);
        let later = later.map(|(_, record)| loosened(record)).collect_vec();
        let record = self.moves.get(place).ok_or(Hitch::new(Cause::Other, Course::Skip, "there is no such move"))?;
        recheck(analysis, &loosened(record), &later, fenced, &self.aims, &self.limits())
    }

    pub(super) fn hindered(&mut self, hitch: &Hitch, now: Timestamp) {
        let Some(planned) = self.current().map(|record| record.planned.clone()) else { return };
        let is_excused = self.mind.excused.contains(&planned.key);
        // Wait for an unhealthy group only once, not for each of its moves.
        let may_wait = !(is_excused && hitch.cause == Cause::Health);
        match hitch.course {
            Course::Wait if may_wait && self.waits(&hitch.why, now) => return,
            Course::Wait | Course::Pause if !is_excused && self.needs_an_operator(&planned, hitch) => {
                self.pause_for_job(&planned.key, hitch.why.clone(), now);
            }
            _ => {
                self.mind.excused.extend((hitch.cause == Cause::Health).then_some(planned.key));
                self.skip(self.current, hitch, now);
            }
        }
        self.advance(now);
    }

    /// Whether a blocker should pause the run. A problem with one job or node normally skips only the affected moves,
    /// unless the run may have caused it.
    fn needs_an_operator(&self, planned: &Move, hitch: &Hitch) -> bool {
        let has_moved_it = || self.moves.iter().any(|past| past.planned.key == planned.key && past.is_made());
        match hitch.cause {
            Cause::SideEffect | Cause::Scheduler => true,
            Cause::Health if has_moved_it() => true,
            // Skipping would leave a gap open, and an operator who is watching may be able to remove the blocker.
            _ => planned.goal == Goal::Coverage && !self.terms.unattended,
        }
    }

    /// Logs why the run is waiting. Returns false once it has waited for [`BLOCKER_TIMEOUT`].
    fn waits(&mut self, why: &str, now: Timestamp) -> bool {
        let line = format!("Waiting: {}", text::sentence(why));
        if self.log.last().is_none_or(|last| last.text != line) {
            self.note(now, line);
        }
        now.since(self.since) <= PATIENCE
    }

    pub(super) fn skip(&mut self, place: usize, hitch: &Hitch, now: Timestamp) {
        let Some(record) = self.moves.get_mut(place) else { return };
        record.stage = Stage::Skipped;
        record.result.remark = Some(hitch.why.clone());
        record.result.needless = hitch.cause == Cause::Needless;
        record.result.stale = hitch.cause == Cause::Stale;
        let line = format!("Skipped the move of {}: {}.", record.planned.label(), hitch.why);
        self.note(now, line);
    }

    fn intend(&mut self, Clearance { fence, sites, .. }: Clearance, analysis: Analysis, now: Timestamp) {
        let cluster = analysis.cluster();
        let nodes = fence.iter().filter_map(|id| cluster.nodes.get(id)).collect_vec();
        let post = |node: &Node| Post {
            node: node.id.clone(),
            name: node.name.clone(),
            mark: Mark::Intended(None),
            down: false,
        };
        self.fence = nodes.iter().map(|node| post(node)).collect();
        for node in nodes {
            // Setting and lifting the fence add one event each. Save the older events that Nomad will then drop.
            let pushed_out = node.events.iter().take((node.events.len() + 2).saturating_sub(Node::EVENTS_KEPT));
            let telling = pushed_out.filter(|event| matches!(event.kind, NodeEventKind::Drain | NodeEventKind::Other));
            self.saved_events.extend(telling.map(|event| (node.name.clone(), event.clone())));
        }
        self.saved_events.drain(..self.saved_events.len().saturating_sub(REMEMBERED));
        self.prepare(sites, cluster);
        self.mind.bystanders.remember(analysis, fence);
        self.enter(Phase::Fencing, now);
    }

    /// Records what is needed to follow the current move after its stop.
    pub(super) fn prepare(&mut self, sites: Sites, cluster: &Cluster) {
        let Some(record) = self.moves.get_mut(self.current) else { return };
        if let Some(group) = cluster.alloc(&record.planned.alloc).and_then(|alloc| cluster.group_of(alloc)) {
            record.result.group = group.name.clone();
            record.deadline_seconds = group.healthy_deadline_seconds;
            record.watch.shutdown_delay = Duration::from_secs(group.shutdown_delay_seconds);
        }
        record.watch.sites = Arc::new(sites);
    }
}
