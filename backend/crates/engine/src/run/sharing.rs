//! Lets moves of different jobs share one fence. Making a node eligible again evaluates every job on it, so a large
//! fence is set once for as many moves as the pace allows.

use std::time::Duration;

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::health::Health;
use plimsoll_cluster::launches;
use plimsoll_cluster::model::Mark;
use plimsoll_shared::domain::{Move, Stage};
use plimsoll_shared::ids::{AllocId, NodeId};
use plimsoll_shared::time::Timestamp;

use super::{Phase, Run};
use crate::plan::Clearance;

/// No further move starts under a fence that has been set for this long.
const LONGEST_SHARED: Duration = Duration::from_secs(3);

impl Run {
    /// Widens the current move's fence for the moves that can share it, and returns it with their indexes.
    pub(super) fn share(
        &self,
        mut clearance: Clearance,
        analysis: &Analysis,
        health: &Health,
        now: Timestamp,
    ) -> (Clearance, Vec<usize>) {
        let mut landings = vec![(self.current, clearance.to.clone())];
        if clearance.fence.len() > 1 && self.may_share(self.current, analysis) {
            for place in self.candidates().into_iter().filter(|place| *place != self.current) {
                let is_ready =
                    self.may_share(place, analysis) && self.can_spare(place, analysis.cluster(), health, now).is_ok();
                if let Some((wider, to)) =
                    is_ready.then(|| self.widen(&clearance, &landings, place, analysis)).flatten()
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
    fn may_share(&self, place: usize, analysis: &Analysis) -> bool {
        let source = self.moves.get(place).map(|record| &record.planned.from_id);
        source.is_some_and(|source| analysis.gaps_on(source).all(|(_, verdict)| !verdict.wants_room()))
    }

    /// Revalidates the current move with a fence that also covers another move. Returns it with the other move's
    /// destination, or `None` if the fence would grow too much.
    fn widen(
        &self,
        clearance: &Clearance,
        landings: &[(usize, NodeId)],
        place: usize,
        analysis: &Analysis,
    ) -> Option<(Clearance, NodeId)> {
        let joining = self.verdict_after(landings, place, &clearance.fence, analysis)?;
        let fence = clearance.fence.iter().chain(&joining.fence).unique().cloned().collect_vec();
        let added = fence.len() - clearance.fence.len();
        if fence.len() > self.max_fence || 2 * added > clearance.fence.len() {
            return None;
        }
        let first =
            if added == 0 { clearance.clone() } else { self.verdict(analysis, self.current, &[], &fence).ok()? };
        first.fence.iter().all(|node| fence.contains(node)).then_some((Clearance { fence, ..first }, joining.to))
    }

    fn verdict_after(
        &self,
        landings: &[(usize, NodeId)],
        place: usize,
        fence: &[NodeId],
        analysis: &Analysis,
    ) -> Option<Clearance> {
        let alloc = |place: &usize| -> Option<&AllocId> { Some(&self.moves.get(*place)?.planned.alloc) };
        let landed = analysis.edit(|cluster| {
            for (id, node) in landings.iter().filter_map(|(place, node)| Some((alloc(place)?, node))) {
                cluster.edit_alloc(id, |alloc| alloc.node = node.clone());
            }
        });
        self.verdict(&landed, place, &landings.iter().map(|(place, _)| *place).collect_vec(), fence).ok()
    }

    /// Begins the next move that shares the fence and is still valid under it. Returns false if there is none.
    pub(super) fn begin_shared_move(&mut self, now: Timestamp) -> bool {
        let Some((analysis, watch)) = self.mind.bystanders.baseline().cloned().zip(self.current().map(|it| &it.watch))
        else {
            return false;
        };
        let (cluster, fenced_at, fence_index) = (analysis.cluster(), watch.fenced_at, watch.fence_index);
        let fence = self.fence.iter().map(|post| post.node.clone()).collect_vec();
        let nodes = fence.iter().filter_map(|id| cluster.nodes.get(id)).map(|node| &**node).collect_vec();
        let is_in_time = now.since(fenced_at) < LONGEST_SHARED && launches::too_close(cluster, &nodes, now).is_none();
        if !is_in_time || self.pause.is_some() || self.ending.is_some() || self.curfew(now).is_some() {
            return false;
        }
        let behind_it = self.moves.iter().enumerate().filter(|(_, record)| record.watch.fenced_at == fenced_at);
        let landings =
            behind_it.filter_map(|(place, it)| Some((place, it.replacement.as_ref()?.node.clone()))).collect_vec();
        while let Some(place) = self.mind.sharing.pop_front() {
            let is_ours =
                |planned: &Move| self.fence.iter().any(|it| it.node == planned.from_id && it.mark != Mark::NotOurs);
            let clearance = self.verdict_after(&landings, place, &fence, &analysis);
            if let Some(Clearance { sites, .. }) = clearance.filter(|clearance| clearance.fence.len() == 1)
                && self.moves.get(place).is_some_and(|record| is_ours(&record.planned))
            {
                self.current = place;
                self.reach(Stage::Checking);
                self.prepare(sites, cluster);
                if let Some(record) = self.moves.get_mut(place) {
                    (record.watch.fenced_at, record.watch.fence_index) = (fenced_at, fence_index);
                }
                self.enter(Phase::Stopping, now);
                return true;
            }
        }
        false
    }
}
