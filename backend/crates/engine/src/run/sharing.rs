//! Lets moves of different jobs share one fence. Making a node eligible again evaluates every job on it, so a large
//! fence is set once for as many moves as the pace allows.

use std::time::Duration;

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::health::HealthByGroup;
use plimsoll_cluster::model::FenceWrite;
use plimsoll_cluster::periodic;
use plimsoll_shared::domain::{Move, Stage};
use plimsoll_shared::ids::{AllocId, NodeId};
use plimsoll_shared::time::Timestamp;

use super::{Phase, Run};
use crate::plan::ValidatedMove;

/// No further move starts under a fence that has been set for this long.
const SHARED_FENCE_TIMEOUT: Duration = Duration::from_secs(3);

impl Run {
    /// Widens the current move's fence for the moves that can share it, and returns it with their indexes.
    pub(super) fn share_fence(
        &self,
        mut clearance: ValidatedMove,
        analysis: &Analysis,
        health: &HealthByGroup,
        now: Timestamp,
    ) -> (ValidatedMove, Vec<usize>) {
        let mut landings = vec![(self.current, clearance.to.clone())];
        if clearance.fence.len() > 1 && self.may_share_fence(self.current, analysis) {
            for place in self.startable_moves().into_iter().filter(|place| *place != self.current) {
                let is_ready = self.may_share_fence(place, analysis)
                    && self.check_group_health(place, analysis.cluster(), health, now).is_ok();
                if let Some((wider, to)) =
                    is_ready.then(|| self.widen_fence(&clearance, &landings, place, analysis)).flatten()
                {
                    clearance = wider;
                    landings.push((place, to));
                }
            }
        }
        (clearance, landings.into_iter().skip(1).map(|(place, _)| place).collect())
    }

    /// Whether a move may share a fence. Capacity for a system job is freed one allocation at a time, because only then
    /// can the check be sure that nothing is preempted.
    fn may_share_fence(&self, place: usize, analysis: &Analysis) -> bool {
        let source = self.moves.get(place).map(|record| &record.planned.from_id);
        source.is_some_and(|source| analysis.gaps_on(source).all(|(_, verdict)| !verdict.needs_capacity()))
    }

    /// Revalidates the current move with a fence that also covers another move. Returns it with the other move's
    /// destination, or `None` if the fence would grow too much.
    fn widen_fence(
        &self,
        clearance: &ValidatedMove,
        landings: &[(usize, NodeId)],
        place: usize,
        analysis: &Analysis,
    ) -> Option<(ValidatedMove, NodeId)> {
        let joining = self.validate_move_after(landings, place, &clearance.fence, analysis)?;
        let fence = clearance.fence.iter().chain(&joining.fence).unique().cloned().collect_vec();
        let added = fence.len() - clearance.fence.len();
        if fence.len() > self.max_fence || 2 * added > clearance.fence.len() {
            return None;
        }
        let first = if added == 0 {
            clearance.clone()
        } else {
            self.validate_move_at(analysis, self.current, &[], &fence).ok()?
        };
        first.fence.iter().all(|node| fence.contains(node)).then_some((ValidatedMove { fence, ..first }, joining.to))
    }

    fn validate_move_after(
        &self,
        landings: &[(usize, NodeId)],
        place: usize,
        fence: &[NodeId],
        analysis: &Analysis,
    ) -> Option<ValidatedMove> {
        let alloc = |place: &usize| -> Option<&AllocId> { Some(&self.moves.get(*place)?.planned.alloc) };
        let landed = analysis.edit(|cluster| {
            for (id, node) in landings.iter().filter_map(|(place, node)| Some((alloc(place)?, node))) {
                cluster.edit_alloc(id, |alloc| alloc.node = node.clone());
            }
        });
        self.validate_move_at(&landed, place, &landings.iter().map(|(place, _)| *place).collect_vec(), fence).ok()
    }

    /// Begins the next move that shares the fence and is still valid under it. Returns false if there is none.
    pub(super) fn begin_shared_move(&mut self, now: Timestamp) -> bool {
        let Some((analysis, watch)) =
            self.transient.other_jobs.baseline().cloned().zip(self.current().map(|it| &it.tracking))
        else {
            return false;
        };
        let cluster = analysis.cluster();
        let fenced_at = watch.fenced_at;
        let fence_index = watch.fence_index;
        let fence = self.fence.iter().map(|post| post.node.clone()).collect_vec();
        let nodes = fence.iter().filter_map(|id| cluster.nodes.get(id)).map(|node| &**node).collect_vec();
        let is_in_time =
            now.since(fenced_at) < SHARED_FENCE_TIMEOUT && periodic::blocking_launch(cluster, &nodes, now).is_none();
        if !is_in_time || self.pause.is_some() || self.ending.is_some() || self.deadline_reason(now).is_some() {
            return false;
        }
        let behind_it = self.moves.iter().enumerate().filter(|(_, record)| record.tracking.fenced_at == fenced_at);
        let landings =
            behind_it.filter_map(|(place, it)| Some((place, it.replacement.as_ref()?.node.clone()))).collect_vec();
        while let Some(place) = self.transient.shared_moves.pop_front() {
            let is_ours = |planned: &Move| {
                self.fence.iter().any(|it| it.node == planned.from_id && it.write != FenceWrite::NotOurs)
            };
            let clearance = self.validate_move_after(&landings, place, &fence, &analysis);
            if let Some(ValidatedMove { outcomes, .. }) = clearance.filter(|clearance| clearance.fence.len() == 1)
                && self.moves.get(place).is_some_and(|record| is_ours(&record.planned))
            {
                self.current = place;
                self.set_current_stage(Stage::Checking);
                self.prepare_tracking(outcomes, cluster);
                if let Some(record) = self.moves.get_mut(place) {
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
