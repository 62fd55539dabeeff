//! Lets moves of different jobs share one fence. Making a node eligible again evaluates every job on it, so a large
//! fence is set once for as many moves as the pace allows.

use std::time::Duration;

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::health::HealthByGroup;
use plimsoll_cluster::periodic;
use plimsoll_shared::domain::{Move, Stage};
use plimsoll_shared::ids::{AllocId, NodeId};
use plimsoll_shared::time::Timestamp;

use crate::plan::{Validated, ValidatedMove};
use crate::run::{Phase, Run};

/// No further move starts under a fence that has been set for this long.
const SHARED_FENCE_TIMEOUT: Duration = Duration::from_secs(3);

impl Run {
    /// Widens the current move's fence for the moves that can share it, and returns it with their indexes.
    pub(super) fn share_fence(
        &self,
        mut validated: ValidatedMove,
        analysis: &Analysis,
        health: &HealthByGroup,
        now: Timestamp,
    ) -> (ValidatedMove, Vec<usize>) {
        let mut placements = vec![(self.current, validated.to.clone())];
        if validated.fence.len() > 1 && self.may_share_fence(self.current, analysis) {
            for index in self.startable_moves().into_iter().filter(|index| *index != self.current) {
                if self.may_share_fence(index, analysis)
                    && self.check_group_health(index, analysis.cluster(), health, now).is_ok()
                    && let Some((wider, to)) = self.widen_fence(&validated, &placements, index, analysis)
                {
                    validated = wider;
                    placements.push((index, to));
                }
            }
        }
        (validated, placements.into_iter().skip(1).map(|(index, _)| index).collect())
    }

    /// Whether a move may share a fence. Capacity for a system job is freed one allocation at a time, because only then
    /// can the check be sure that nothing is preempted.
    fn may_share_fence(&self, index: usize, analysis: &Analysis) -> bool {
        let source =
            self.moves.get(index).filter(|record| !record.starts_first()).map(|record| &record.planned.from_id);
        source.is_some_and(|source| analysis.gaps_on(source).all(|(_, coverage)| !coverage.needs_capacity()))
    }

    /// Revalidates the current move with a fence that also covers another move. Returns it with the other move's
    /// destination, or `None` if the fence would grow too much.
    fn widen_fence(
        &self,
        validated: &ValidatedMove,
        placements: &[(usize, NodeId)],
        index: usize,
        analysis: &Analysis,
    ) -> Option<(ValidatedMove, NodeId)> {
        let joining = self.validate_move_after(placements, index, &validated.fence, analysis)?;
        let fence = validated.fence.iter().chain(&joining.fence).unique().cloned().collect_vec();
        let added = fence.len() - validated.fence.len();
        if fence.len() > self.max_fence || 2 * added > validated.fence.len() {
            return None;
        }
        let first =
            if added == 0 { validated.clone() } else { self.validate_fence_at(analysis, self.current, &[], &fence)? };
        first.fence.iter().all(|node| fence.contains(node)).then_some((ValidatedMove { fence, ..first }, joining.to))
    }

    /// Validates a move under `fence`, assuming that the moves in `placements` have been placed on the given nodes.
    fn validate_move_after(
        &self,
        placements: &[(usize, NodeId)],
        index: usize,
        fence: &[NodeId],
        analysis: &Analysis,
    ) -> Option<ValidatedMove> {
        let alloc = |index: &usize| -> Option<&AllocId> { Some(&self.moves.get(*index)?.planned.alloc) };
        let after_moves = analysis.edit(|cluster| {
            for (id, node) in placements.iter().filter_map(|(index, node)| Some((alloc(index)?, node))) {
                cluster.edit_alloc(id, |alloc| alloc.node = node.clone());
            }
        });
        self.validate_fence_at(&after_moves, index, &placements.iter().map(|(index, _)| *index).collect_vec(), fence)
    }

    fn validate_fence_at(
        &self,
        analysis: &Analysis,
        index: usize,
        done: &[usize],
        fence: &[NodeId],
    ) -> Option<ValidatedMove> {
        match self.validate_move_at(analysis, index, done, fence) {
            Ok(Validated::StopFirst(fenced)) => Some(fenced),
            Ok(Validated::StartFirst(_)) | Err(_) => None,
        }
    }

    /// Begins the next move that shares the fence and is still valid under it. Returns false if there is none.
    pub(super) fn begin_shared_move(&mut self, now: Timestamp) -> bool {
        let Some(analysis) = self.transient.other_jobs.baseline().cloned() else { return false };
        let Some(tracking) = self.current().map(|record| &record.tracking) else { return false };
        let cluster = analysis.cluster();
        let fenced_at = tracking.fenced_at;
        let fence_index = tracking.fence_index;
        let fence = self.fence.iter().map(|fenced| fenced.node.clone()).collect_vec();
        let nodes = fence.iter().filter_map(|id| cluster.nodes.get(id)).map(|node| &**node).collect_vec();
        let is_in_time =
            now.since(fenced_at) < SHARED_FENCE_TIMEOUT && periodic::blocking_launch(cluster, &nodes, now).is_none();
        if !is_in_time || self.pause.is_some() || self.ending.is_some() || self.deadline_reason(now).is_some() {
            return false;
        }
        let under_fence = self.moves.iter().enumerate().filter(|(_, record)| record.tracking.fenced_at == fenced_at);
        let placements = under_fence
            .filter_map(|(index, record)| Some((index, record.replacement.as_ref()?.node.clone())))
            .collect_vec();
        while let Some(index) = self.transient.stop_first.shared_moves.pop_front() {
            let is_ours = |planned: &Move| {
                self.fence.iter().any(|fenced| fenced.node == planned.from_id && self.is_source_closed(fenced))
            };
            let validated = self.validate_move_after(&placements, index, &fence, &analysis);
            // A validated fence lists the source and any nodes to add. A shared move must not need any added.
            if let Some(ValidatedMove { outcomes, .. }) = validated.filter(|validated| validated.fence.len() == 1)
                && self.moves.get(index).is_some_and(|record| is_ours(&record.planned))
            {
                self.current = index;
                self.set_current_stage(Stage::Checking);
                self.prepare_tracking(outcomes, cluster);
                if let Some(record) = self.moves.get_mut(index) {
                    record.tracking.fenced_at = fenced_at;
                    record.tracking.fence_index = fence_index;
                }
                self.enter(Phase::Stopping, now);
                return true;
            }
        }
        false
    }
}
