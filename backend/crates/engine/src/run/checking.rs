//! The check just before each move. The move then goes ahead, waits, is skipped, or pauses the run.

use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::health::{HealthByGroup, check_group, check_safe_to_stop};
use plimsoll_cluster::model::{AllocStatus, Cluster};
use plimsoll_shared::domain::{Move, Stage};
use plimsoll_shared::ids::NodeId;

use plimsoll_shared::time::Timestamp;

use super::{ClusterReading, Event, JobAllocs, MoveRecord, PauseReason, Reason, Run};
use crate::plan::{BlockReason, BlockerCause, MAX_LOOKAHEAD, MoveBlocker, NodeOutcomes, OnBlocked, Validated, recheck};

/// How long a move waits for a temporary blocker to clear.
const BLOCKER_TIMEOUT: Duration = Duration::from_secs(120);

impl Run {
    pub(super) fn check_current_move(&mut self, ClusterReading { analysis, health }: &ClusterReading, now: Timestamp) {
        let cluster = analysis.cluster();
        if let Err(error) = cluster.check_plannable() {
            return self.on_cluster_unreadable(error.into(), now);
        }
        if let Some(harm) = self.check_other_jobs(analysis, now) {
            self.pause_for(PauseReason::Problem, harm, now);
        }
        let in_flight =
            self.stopped_in_flight().map(|(index, record)| (index, record.planned.key.clone())).collect_vec();
        for (index, job) in in_flight {
            self.follow(index, &JobAllocs::of(cluster, &job), now);
        }
        if self.pause.is_some() || self.ending.is_some() || self.deadline_reason(now).is_some() {
            return self.advance(now);
        }
        let analysis = self.assume_moves_in_flight_succeed(analysis);
        match self.validate_current_move(&analysis, health, now) {
            Ok(Validated::StopFirst(fenced)) => self.begin_fencing(fenced, analysis, now),
            Ok(Validated::StartFirst(pin)) => self.begin_pin(pin, analysis.cluster(), now),
            Err(blocker) if self.in_flight().next().is_none() => self.on_move_blocked(&blocker, now),
            Err(_) => self.wait_for_in_flight(now),
        }
    }

    /// Returns the analysis with every replacement in flight marked healthy, and every pinned job restored. Without
    /// this, the later moves of the same jobs would be left out of the check.
    fn assume_moves_in_flight_succeed(&self, analysis: &Analysis) -> Analysis {
        analysis.edit(|cluster| {
            self.assume_pins_succeed(cluster);
            for new in self.in_flight().filter_map(|(_, record)| record.replacement.as_ref()) {
                cluster.edit_alloc(&new.alloc, |alloc| {
                    alloc.status = AllocStatus::Running;
                    alloc.healthy = Some(true);
                });
            }
        })
    }

    /// Validates the current move, and chooses its fence or its pin. Either may cover further moves.
    fn validate_current_move(
        &mut self,
        analysis: &Analysis,
        health: &HealthByGroup,
        now: Timestamp,
    ) -> Result<Validated, MoveBlocker> {
        let validated = self.validate_move_at(analysis, self.current, &[], &[])?;
        self.check_group_health(self.current, analysis.cluster(), health, now)
            .map_err(|why| MoveBlocker::new(BlockerCause::Health, OnBlocked::Wait, why))?;
        match validated {
            Validated::StopFirst(fenced) => self.choose_fence(fenced, analysis, health, now).map(Validated::StopFirst),
            Validated::StartFirst(_) => Ok(validated),
        }
    }

    /// Checks that a move's group is healthy enough to do without that allocation for a while. A start-first move
    /// deploys the whole job, so all of its groups must be healthy.
    pub(super) fn check_group_health(
        &self,
        index: usize,
        cluster: &Cluster,
        health: &HealthByGroup,
        now: Timestamp,
    ) -> Result<(), BlockReason> {
        let record = self.moves.get(index).ok_or(BlockReason::NoSuchMove)?;
        let planned = &record.planned;
        let Some(group) = cluster.alloc(&planned.alloc).and_then(|alloc| cluster.group_of(alloc)) else {
            return Err(BlockReason::AllocGone { alloc: planned.alloc_name(), node: planned.from.clone() });
        };
        let deployed = cluster.jobs.get(&planned.key).filter(|_| record.starts_first());
        let mut deployed_groups = deployed.into_iter().flat_map(|job| job.active_groups());
        check_safe_to_stop(health, &planned.key, group, &planned.alloc, now)
            .and_then(|()| {
                deployed_groups.try_for_each(|group| check_group(health, &planned.key, group, now).map(drop))
            })
            .map_err(|problem| BlockReason::Unhealthy { problem })
    }

    /// Waits or pauses when the cluster state cannot be read, or is not usable for checking a move.
    pub(super) fn on_cluster_unreadable(&mut self, why: Reason, now: Timestamp) {
        if self.in_flight().next().is_some() {
            self.wait_for_in_flight(now);
        } else if !self.keep_waiting(why.clone(), now) {
            self.pause_for(PauseReason::Problem, why, now);
            self.advance(now);
        }
    }

    /// Postpones the check until a move in flight has finished, because such a move may be what blocks this one.
    fn wait_for_in_flight(&mut self, now: Timestamp) {
        self.transient.waiting_for_in_flight = true;
        self.advance(now);
    }

    /// Validates one move, assuming that the moves in `done` are complete and the nodes in `fenced` are ineligible.
    pub(super) fn validate_move_at(
        &self,
        analysis: &Analysis,
        index: usize,
        done: &[usize],
        fenced: &[NodeId],
    ) -> Result<Validated, MoveBlocker> {
        // A replacement on an unplanned node may have used a later move's capacity. If there is one, later moves are no
        // longer held to their exact destinations.
        let is_as_previewed =
            self.moves.iter().all(|past| past.replacement.iter().all(|new| new.node == past.planned.to_id));
        let adjusted = |record @ MoveRecord { planned, tracking, .. }: &MoveRecord| Move {
            exact: record.starts_first() || (planned.exact && is_as_previewed),
            to_id: tracking.destination.as_ref().unwrap_or(&planned.to_id).clone(),
            ..planned.clone()
        };
        let is_later = |(other, record): &(usize, &MoveRecord)| {
            record.stage == Stage::Waiting && *other != index && !done.contains(other)
        };
        let later = self.moves.iter().enumerate().filter(is_later).take(MAX_LOOKAHEAD);
        let later = later.map(|(_, record)| adjusted(record)).collect_vec();
        let record = self.moves.get(index).ok_or(MoveBlocker::new(
            BlockerCause::Other,
            OnBlocked::Skip,
            BlockReason::NoSuchMove,
        ))?;
        recheck(analysis, &adjusted(record), &later, fenced, &self.objective, &self.limits())
    }

    pub(super) fn on_move_blocked(&mut self, blocker: &MoveBlocker, now: Timestamp) {
        let Some(planned) = self.current().map(|record| record.planned.clone()) else { return };
        let has_paused_before = self.transient.paused_jobs.contains(&planned.key);
        // Wait for an unhealthy group only once, not for each of its moves.
        let may_wait = !(has_paused_before && blocker.cause == BlockerCause::Health);
        match blocker.action {
            OnBlocked::Wait if may_wait && self.keep_waiting(blocker.reason.clone().into(), now) => return,
            OnBlocked::Wait | OnBlocked::Pause if !has_paused_before && self.needs_an_operator(&planned, blocker) => {
                self.pause_for_job(&planned.key, blocker.reason.clone().into(), now);
            }
            _ => {
                if blocker.cause == BlockerCause::Health {
                    self.transient.paused_jobs.insert(planned.key);
                }
                self.skip(self.current, blocker, now);
            }
        }
        self.advance(now);
    }

    /// Whether a blocker should pause the run. A problem with one job or node normally skips only the affected moves,
    /// unless the run may have caused it.
    fn needs_an_operator(&self, planned: &Move, blocker: &MoveBlocker) -> bool {
        let has_moved_job = || self.moves.iter().any(|past| past.planned.key == planned.key && past.was_attempted());
        match blocker.cause {
            BlockerCause::SideEffect | BlockerCause::Scheduler => true,
            BlockerCause::Health if has_moved_job() => true,
            // Skipping would leave a gap open, and an operator who is watching may be able to remove the blocker.
            _ => planned.goal.closes_gaps() && !self.options.unattended,
        }
    }

    /// Logs why the run is waiting. Returns false once it has waited for [`BLOCKER_TIMEOUT`].
    fn keep_waiting(&mut self, why: Reason, now: Timestamp) -> bool {
        let event = Event::Waiting { why };
        if self.log.last().is_none_or(|last| last.event != event) {
            self.record_event(now, event);
        }
        now.since(self.since) <= BLOCKER_TIMEOUT
    }

    pub(super) fn skip(&mut self, index: usize, blocker: &MoveBlocker, now: Timestamp) {
        let Some(record) = self.moves.get_mut(index) else { return };

        record.result.needless = blocker.cause == BlockerCause::Unnecessary;
        record.result.stale = blocker.cause == BlockerCause::Stale;
        self.skip_for(index, blocker.reason.clone().into(), now);
    }

    pub(super) fn skip_for(&mut self, index: usize, why: Reason, now: Timestamp) {
        let Some(record) = self.moves.get_mut(index) else { return };
        record.stage = Stage::Skipped;
        record.result.remark = Some(why.clone());
        let alloc = record.planned.alloc_name();
        self.record_event(now, Event::Skipped { alloc, why });
    }

    /// Records what is needed to follow the current move after its stop.
    pub(super) fn prepare_tracking(&mut self, outcomes: NodeOutcomes, cluster: &Cluster) {
        let Some(record) = self.moves.get_mut(self.current) else { return };
        if let Some(group) = cluster.alloc(&record.planned.alloc).and_then(|alloc| cluster.group_of(alloc)) {
            record.result.group = group.name.clone();
            record.deadline_seconds = group.healthy_deadline_seconds;
            record.tracking.shutdown_delay = Duration::from_secs(group.shutdown_delay_seconds);
        }
        record.tracking.outcomes = Arc::new(outcomes);
    }
}
