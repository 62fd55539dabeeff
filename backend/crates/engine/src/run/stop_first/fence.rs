//! Chooses the fence for a move, and records the results of setting and lifting it.

use std::time::Duration;

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::health::HealthByGroup;
use plimsoll_cluster::model::{FenceWrite, FencedNode, Node, NodeEventKind};
use plimsoll_cluster::periodic;
use plimsoll_shared::domain::{FenceCost, Goal, Outcome};
use plimsoll_shared::ids::NodeId;

use plimsoll_shared::time::Timestamp;

use crate::plan::{BlockReason, BlockerCause, MoveBlocker, OnBlocked, ValidatedMove};
use crate::run::{Event, LiftOutcome, MAX_LOG_ENTRIES, Phase, Reason, Run, Sample};

/// If setting the fence takes longer than this, the check before it is too old to rely on.
const FENCING_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_LIFT_ATTEMPTS: u32 = 20;
/// The most nodes that a log line about a lift names.
const MAX_NAMES: usize = 8;

impl Run {
    /// Each node of the latest fence, with what is known about the write that made it ineligible.
    pub fn fence_writes(&self) -> impl Iterator<Item = (NodeId, FenceWrite)> {
        self.fence.iter().map(|fenced| (fenced.node.clone(), fenced.write))
    }

    /// The nodes that the run could not make eligible again. Empty until the run is over.
    pub fn nodes_left_fenced(&self) -> impl Iterator<Item = &FencedNode> {
        self.fence.iter().filter(|fenced| self.is_over() && !fenced.lifted)
    }

    /// Widens the current move's fence for any moves that can share it. Fails if a periodic job is about to launch on
    /// the fenced nodes.
    pub(in crate::run) fn choose_fence(
        &mut self,
        validated: ValidatedMove,
        analysis: &Analysis,
        health: &HealthByGroup,
        now: Timestamp,
    ) -> Result<ValidatedMove, MoveBlocker> {
        let cluster = analysis.cluster();
        let (validated, shared_moves) = self.share_fence(validated, analysis, health, now);
        let nodes = validated.fence.iter().filter_map(|id| cluster.nodes.get(id)).map(|node| &**node).collect_vec();
        if let Some(launch) = periodic::blocking_launch(cluster, &nodes, now) {
            self.transient.retry_in = Some(launch.wait);
            let why = BlockReason::LaunchDue { job: launch.job };
            return Err(MoveBlocker::new(BlockerCause::Scheduler, OnBlocked::Wait, why));
        }
        self.transient.stop_first.shared_moves = shared_moves.into();
        Ok(validated)
    }

    /// Records the intended fence, so that the driver journals it before making any node ineligible.
    pub(in crate::run) fn begin_fencing(&mut self, validated: ValidatedMove, analysis: Analysis, now: Timestamp) {
        let cluster = analysis.cluster();
        self.fence.clear();
        for node in validated.fence.iter().filter_map(|id| cluster.nodes.get(id)) {
            self.fence.push(FencedNode {
                node: node.id.clone(),
                name: node.name.clone(),
                write: FenceWrite::Intended(None),
                lifted: false,
            });
            self.save_events_about_to_be_dropped(node);
        }
        self.prepare_tracking(validated.outcomes, cluster);
        self.transient.other_jobs.set_baseline(analysis, validated.fence);
        self.enter(Phase::Fencing, now);
    }

    /// Setting and lifting a fence add one event each, and Nomad then drops the node's oldest events. This saves those
    /// that are not about eligibility.
    fn save_events_about_to_be_dropped(&mut self, node: &Node) {
        let dropped_count = (node.events.len() + 2).saturating_sub(Node::MAX_EVENTS);
        for event in node.events.iter().take(dropped_count) {
            if matches!(event.kind, NodeEventKind::Drain | NodeEventKind::Other) {
                self.saved_events.push((node.name.clone(), event.clone()));
            }
        }
        self.saved_events.drain(..self.saved_events.len().saturating_sub(MAX_LOG_ENTRIES));
    }

    pub(super) fn on_fenced(
        &mut self,
        writes: Vec<FenceWrite>,
        error: Option<String>,
        began: Timestamp,
        now: Timestamp,
    ) {
        for (fenced, write) in self.fence.iter_mut().zip(writes) {
            fenced.write = write;
        }
        let Some(record) = self.moves.get_mut(self.current) else { return };
        record.tracking.fenced_at = began;
        record.tracking.fence_index = self.fence.iter().find_map(|fenced| fenced.write.index());
        let job = record.planned.key.clone();
        let is_slow = now.since(self.since) > FENCING_TIMEOUT;
        if let Some(why) = error.map(|error| Reason::FenceFailed { error }).or(is_slow.then_some(Reason::FenceSlow)) {
            return self.halt(why, now);
        }
        if let Some(source) = self.fence.first().filter(|source| !self.is_source_closed(source)) {
            self.pause_for_job(&job, Reason::SourceIneligible { node: source.name.clone() }, now);
            return self.begin_lifting(now);
        }
        let nodes = self.nodes_fenced_by_run().map(|fenced| fenced.name.clone()).collect();
        self.record_event(now, Event::Fenced { nodes });
        self.enter(Phase::Stopping, now);
    }

    /// Whether the run knows why a move's source is ineligible: it has fenced the node, or it is part of the node's
    /// drain.
    pub(super) fn is_source_closed(&self, source: &FencedNode) -> bool {
        source.write != FenceWrite::NotOurs || self.is_drained(&source.node)
    }

    fn is_drained(&self, node: &NodeId) -> bool {
        self.moves.iter().any(|record| record.planned.goal == Goal::Drain && record.planned.from_id == *node)
    }

    /// The nodes of the latest fence that the run has, or may have, made ineligible itself.
    fn nodes_fenced_by_run(&self) -> impl Iterator<Item = &FencedNode> {
        self.fence.iter().filter(|fenced| fenced.write != FenceWrite::NotOurs)
    }

    pub(in crate::run) fn begin_lifting(&mut self, now: Timestamp) {
        if self.phase != Phase::Lifting {
            self.enter(Phase::Lifting, now);
        }
    }

    pub(super) fn on_lifted(&mut self, results: Vec<Result<LiftOutcome, String>>, ended: Timestamp, now: Timestamp) {
        let node_count = self.nodes_fenced_by_run().count();
        for (fenced, result) in self.fence.iter_mut().zip(&results) {
            fenced.lifted = !matches!(result, Err(_) | Ok(LiftOutcome::TooOld | LiftOutcome::Harmful));
            if *result == Ok(LiftOutcome::KeptIneligible) {
                fenced.write = FenceWrite::NotOurs;
            }
        }
        if results.iter().any(Result::is_err) && self.transient.attempts < MAX_LIFT_ATTEMPTS {
            // Stay in this phase, so that the driver tries again.
            return;
        }
        self.report_lift(&results, node_count, now);

        // Moves that shared the fence have the same `fenced_at`.
        let fenced_at = self.current().map(|record| record.tracking.fenced_at);
        for record in self.moves.iter_mut().filter(|record| Some(record.tracking.fenced_at) == fenced_at) {
            record.tracking.since = now;
            if record.tracking.fence_index.is_some() {
                let millis = ended.millis_since(record.tracking.fenced_at);
                record.result.fence = Some(FenceCost { nodes: node_count, millis });
            }
        }
        self.advance(now);
    }

    /// Logs the result of a lift, and halts the run if any node is still fenced.
    fn report_lift(&mut self, results: &[Result<LiftOutcome, String>], node_count: usize, now: Timestamp) {
        let names_with = |outcome: LiftOutcome| {
            let matching = self.fence.iter().zip(results).filter(|(_, result)| result.as_ref() == Ok(&outcome));
            let matching =
                matching.filter(|(fenced, _)| outcome != LiftOutcome::NotOurs || !self.is_drained(&fenced.node));
            Sample::of(matching.map(|(fenced, _)| fenced.name.clone()), MAX_NAMES)
        };
        let too_old = names_with(LiftOutcome::TooOld);
        let harmful = names_with(LiftOutcome::Harmful);
        let kept = names_with(LiftOutcome::KeptIneligible);
        let not_ours = names_with(LiftOutcome::NotOurs);

        let failure = if let Some(error) = results.iter().find_map(|result| result.clone().err()) {
            let still_fenced = self.fence.iter().filter(|fenced| !fenced.lifted).map(|fenced| fenced.name.clone());
            Some(Reason::LiftFailed { nodes: Sample::of(still_fenced, MAX_NAMES), error })
        } else if !too_old.is_empty() {
            Some(Reason::FenceTooOld { nodes: too_old })
        } else {
            (!harmful.is_empty()).then_some(Reason::LiftHarmful { nodes: harmful })
        };
        if let Some(why) = failure {
            self.record_event(now, Event::NotLifted { why: why.clone() });
            self.end(Outcome::Halted, why);
        } else if !kept.is_empty() {
            self.record_event(now, Event::KeptIneligible { nodes: kept });
        } else if node_count > 0 {
            self.record_event(now, Event::Lifted { is_complete: not_ours.is_empty() });
        }
        if !not_ours.is_empty() {
            self.record_event(now, Event::IneligibleByOthers { nodes: not_ours });
        }
    }
}
