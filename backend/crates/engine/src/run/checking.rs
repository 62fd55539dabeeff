//! The check just before each move. The move then goes ahead, waits, is skipped, or pauses the run.

use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::health::{HealthByGroup, check_safe_to_stop};
use plimsoll_cluster::model::{AllocStatus, Cluster, FenceWrite, FencedNode, Node, NodeEventKind};
use plimsoll_cluster::periodic;
use plimsoll_shared::domain::{Goal, Move, Stage};
use plimsoll_shared::ids::NodeId;
use plimsoll_shared::text;
use plimsoll_shared::time::Timestamp;

use super::{ClusterReading, JobAllocs, MAX_LOG_ENTRIES, MoveRecord, PauseReason, Phase, Run};
use crate::plan::{BlockerCause, MAX_LOOKAHEAD, MoveBlocker, NodeOutcomes, OnBlocked, ValidatedMove, recheck};

/// How long a move waits for a temporary blocker to clear.
const BLOCKER_TIMEOUT: Duration = Duration::from_secs(120);

impl Run {
    pub(super) fn check_current_move(&mut self, ClusterReading { analysis, health }: &ClusterReading, now: Timestamp) {
        let cluster = analysis.cluster();
        if let Err(unsound) = cluster.check_plannable() {
            return self.on_cluster_unreadable(unsound.to_string(), now);
        }
        if let Some(harm) = self.check_other_jobs(analysis, now) {
            self.pause_for(PauseReason::Problem, harm, now);
        }
        for (place, key) in self.in_flight().map(|(place, record)| (place, record.planned.key.clone())).collect_vec() {
            self.follow(place, &JobAllocs::of(cluster, &key), now);
        }
        if self.pause.is_some() || self.ending.is_some() || self.deadline_reason(now).is_some() {
            return self.advance(now);
        }
        let analysis = self.assume_replacements_healthy(analysis);
        match self.validate_current_move(&analysis, health, now) {
            Ok(clearance) => self.begin_fencing(clearance, analysis, now),
            Err(hitch) if self.in_flight().next().is_none() => self.on_move_blocked(&hitch, now),
            Err(_) => self.wait_for_in_flight(now),
        }
    }

    /// Returns the analysis with every replacement in flight marked healthy. Without this, the later moves of the same
    /// jobs would be left out of the check.
    fn assume_replacements_healthy(&self, analysis: &Analysis) -> Analysis {
        analysis.edit(|cluster| {
            for new in self.in_flight().filter_map(|(_, record)| record.replacement.as_ref()) {
                cluster
                    .edit_alloc(&new.alloc, |alloc| (alloc.status, alloc.healthy) = (AllocStatus::Running, Some(true)));
            }
        })
    }

    /// Validates the current move and chooses its fence, widened for any moves that can share it.
    fn validate_current_move(
        &mut self,
        analysis: &Analysis,
        health: &HealthByGroup,
        now: Timestamp,
    ) -> Result<ValidatedMove, MoveBlocker> {
        let cluster = analysis.cluster();
        let alone = self.validate_move_at(analysis, self.current, &[], &[])?;
        self.check_group_health(self.current, cluster, health, now)
            .map_err(|why| MoveBlocker::new(BlockerCause::Health, OnBlocked::Wait, why))?;
        let (clearance, sharing) = self.share_fence(alone, analysis, health, now);
        let nodes = clearance.fence.iter().filter_map(|id| cluster.nodes.get(id)).map(|node| &**node).collect_vec();
        if let Some(launch) = periodic::blocking_launch(cluster, &nodes, now) {
            self.transient.retry_in = Some(launch.wait);
            let why = format!("{} is due to launch around now, and would skip the fenced nodes", launch.job);
            return Err(MoveBlocker::new(BlockerCause::Scheduler, OnBlocked::Wait, why));
        }
        self.transient.shared_moves = sharing.into();
        Ok(clearance)
    }

    /// Checks that a move's group is healthy enough to do without that allocation for a while.
    pub(super) fn check_group_health(
        &self,
        place: usize,
        cluster: &Cluster,
        health: &HealthByGroup,
        now: Timestamp,
    ) -> Result<(), String> {
        let alloc = self.moves.get(place).and_then(|record| cluster.alloc(&record.planned.alloc));
        let (alloc, group) =
            alloc.and_then(|it| Some((it, cluster.group_of(it)?))).ok_or("its allocation no longer exists")?;
        check_safe_to_stop(health, &alloc.key, group, &alloc.id, now)
    }

    /// Waits or pauses when the cluster state cannot be read, or is not usable for checking a move.
    pub(super) fn on_cluster_unreadable(&mut self, why: String, now: Timestamp) {
        if self.in_flight().next().is_some() {
            self.wait_for_in_flight(now);
        } else if !self.keep_waiting(&why, now) {
            self.pause_for(PauseReason::Problem, why, now);
            self.advance(now);
        }
    }

    /// Postpones the check until a move in flight has finished, because such a move may be what blocks this one.
    fn wait_for_in_flight(&mut self, now: Timestamp) {
        self.transient.waiting_for_in_flight = true;
        self.advance(now);
    }

    /// Validates one move, assuming that the moves in `made` are done and the nodes in `fenced` are already ineligible.
    pub(super) fn validate_move_at(
        &self,
        analysis: &Analysis,
        place: usize,
        made: &[usize],
        fenced: &[NodeId],
    ) -> Result<ValidatedMove, MoveBlocker> {
        // A replacement on an unplanned node may have used a later move's capacity, so stop requiring exact destinations.
        let is_as_previewed =
            self.moves.iter().all(|past| past.replacement.iter().all(|new| new.node == past.planned.to_id));
        let loosened = |MoveRecord { planned, tracking, .. }: &MoveRecord| Move {
            exact: planned.exact && is_as_previewed,
            to_id: tracking.destination.as_ref().unwrap_or(&planned.to_id).clone(),
            ..planned.clone()
        };
        let is_later = |(other, record): &(usize, &MoveRecord)| {
            record.stage == Stage::Waiting && *other != place && !made.contains(other)
        };
        let later = self.moves.iter().enumerate().filter(is_later).take(MAX_LOOKAHEAD);
        let later = later.map(|(_, record)| loosened(record)).collect_vec();
        let record = self.moves.get(place).ok_or(MoveBlocker::new(
            BlockerCause::Other,
            OnBlocked::Skip,
            "there is no such move",
        ))?;
        recheck(analysis, &loosened(record), &later, fenced, &self.objective, &self.limits())
    }

    pub(super) fn on_move_blocked(&mut self, hitch: &MoveBlocker, now: Timestamp) {
        let Some(planned) = self.current().map(|record| record.planned.clone()) else { return };
        let is_excused = self.transient.paused_jobs.contains(&planned.key);
        // Wait for an unhealthy group only once, not for each of its moves.
        let may_wait = !(is_excused && hitch.cause == BlockerCause::Health);
        match hitch.action {
            OnBlocked::Wait if may_wait && self.keep_waiting(&hitch.reason, now) => return,
            OnBlocked::Wait | OnBlocked::Pause if !is_excused && self.needs_an_operator(&planned, hitch) => {
                self.pause_for_job(&planned.key, hitch.reason.clone(), now);
            }
            _ => {
                self.transient.paused_jobs.extend((hitch.cause == BlockerCause::Health).then_some(planned.key));
                self.skip(self.current, hitch, now);
            }
        }
        self.advance(now);
    }

    /// Whether a blocker should pause the run. A problem with one job or node normally skips only the affected moves,
    /// unless the run may have caused it.
    fn needs_an_operator(&self, planned: &Move, hitch: &MoveBlocker) -> bool {
        let has_moved_it = || self.moves.iter().any(|past| past.planned.key == planned.key && past.was_attempted());
        match hitch.cause {
            BlockerCause::SideEffect | BlockerCause::Scheduler => true,
            BlockerCause::Health if has_moved_it() => true,
            // Skipping would leave a gap open, and an operator who is watching may be able to remove the blocker.
            _ => planned.goal == Goal::Coverage && !self.options.unattended,
        }
    }

    /// Logs why the run is waiting. Returns false once it has waited for [`BLOCKER_TIMEOUT`].
    fn keep_waiting(&mut self, why: &str, now: Timestamp) -> bool {
        let line = format!("Waiting: {}", text::sentence(why));
        if self.log.last().is_none_or(|last| last.text != line) {
            self.add_log_line(now, line);
        }
        now.since(self.since) <= BLOCKER_TIMEOUT
    }

    pub(super) fn skip(&mut self, place: usize, hitch: &MoveBlocker, now: Timestamp) {
        let Some(record) = self.moves.get_mut(place) else { return };
        record.stage = Stage::Skipped;
        record.result.remark = Some(hitch.reason.clone());
        record.result.needless = hitch.cause == BlockerCause::Unnecessary;
        record.result.stale = hitch.cause == BlockerCause::Stale;
        let line = format!("Skipped the move of {}: {}.", record.planned.label(), hitch.reason);
        self.add_log_line(now, line);
    }

    fn begin_fencing(
        &mut self,
        ValidatedMove { fence, outcomes, .. }: ValidatedMove,
        analysis: Analysis,
        now: Timestamp,
    ) {
        let cluster = analysis.cluster();
        let nodes = fence.iter().filter_map(|id| cluster.nodes.get(id)).collect_vec();
        let post = |node: &Node| FencedNode {
            node: node.id.clone(),
            name: node.name.clone(),
            write: FenceWrite::Intended(None),
            lifted: false,
        };
        self.fence = nodes.iter().map(|node| post(node)).collect();
        for node in nodes {
            // Setting and lifting the fence add one event each. Save the older events that Nomad will then drop.
            let pushed_out = node.events.iter().take((node.events.len() + 2).saturating_sub(Node::MAX_EVENTS));
            let telling = pushed_out.filter(|event| matches!(event.kind, NodeEventKind::Drain | NodeEventKind::Other));
            self.saved_events.extend(telling.map(|event| (node.name.clone(), event.clone())));
        }
        self.saved_events.drain(..self.saved_events.len().saturating_sub(MAX_LOG_ENTRIES));
        self.prepare_tracking(outcomes, cluster);
        self.transient.other_jobs.set_baseline(analysis, fence);
        self.enter(Phase::Fencing, now);
    }

    /// Records what is needed to follow the current move after its stop.
    pub(super) fn prepare_tracking(&mut self, sites: NodeOutcomes, cluster: &Cluster) {
        let Some(record) = self.moves.get_mut(self.current) else { return };
        if let Some(group) = cluster.alloc(&record.planned.alloc).and_then(|alloc| cluster.group_of(alloc)) {
            record.result.group = group.name.clone();
            record.deadline_seconds = group.healthy_deadline_seconds;
            record.tracking.shutdown_delay = Duration::from_secs(group.shutdown_delay_seconds);
        }
        record.tracking.sites = Arc::new(sites);
    }
}
