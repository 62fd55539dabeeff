//! Removes from plans what belongs to namespaces that the audience cannot read. This happens on typed data,
//! before any wording. A hidden allocation keeps only its size and its node.

use std::sync::Arc;

use itertools::Itertools;
use plimsoll_cluster::model::Alloc;
use plimsoll_engine::plan::{
    AlternativeMove, ImmovableAllocs, MovePurpose, MoveRisks, Obstacle, PlacementProblem, PlannedMove, PreemptionRisk,
    Proposal, UnmetGoal, UnmetReason,
};
use plimsoll_shared::domain::Gap;
use plimsoll_shared::ids::JobKey;

use crate::Audience;

impl Audience {
    pub(crate) fn filter_alloc(&self, alloc: &Arc<Alloc>) -> Arc<Alloc> {
        if self.sees(&alloc.key) {
            return alloc.clone();
        }
        let key = JobKey::hidden();
        Arc::new(Alloc { name: key.to_string(), key, node: alloc.node.clone(), size: alloc.size, ..Alloc::default() })
    }

    pub(crate) fn filter_proposal(&self, proposal: Proposal) -> Proposal {
        if self.sees_all() {
            return proposal;
        }
        let unmet_goals = proposal.unmet.into_iter().filter(|unmet| match &unmet.problem {
            PlacementProblem::Gap(job, _)
            | PlacementProblem::Blocked { job, .. }
            | PlacementProblem::Stacked { job, .. } => self.sees(job),
            PlacementProblem::Drifted(alloc) => self.sees(&alloc.key),
            PlacementProblem::Imbalanced { .. } | PlacementProblem::NotEmptied(_) => true,
        });
        let immovable = proposal
            .immovable
            .into_iter()
            .filter(|immovable| immovable.allocs.iter().all(|alloc| self.sees(&alloc.key)));
        Proposal {
            moves: proposal.moves.into_iter().map(|planned| self.filter_move(planned)).collect(),
            closed_gaps: proposal.closed_gaps.into_iter().map(|gap| self.filter_gap(gap)).collect(),
            unblocked: proposal.unblocked.iter().map(|job| self.visible_key(job)).unique().collect(),
            last_feasible_nodes: proposal
                .last_feasible_nodes
                .iter()
                .map(|(node, job)| (node.clone(), self.visible_key(job)))
                .collect(),
            unmet: unmet_goals.map(|unmet| self.filter_unmet(unmet)).collect(),
            immovable: immovable
                .map(|immovable| ImmovableAllocs { obstacle: self.filter_obstacle(immovable.obstacle), ..immovable })
                .collect(),
            ..proposal
        }
    }

    /// Hides the jobs named in the reason and the offer. The problem itself must be visible to the audience.
    pub(crate) fn filter_unmet(&self, UnmetGoal { problem, reason, mut offer }: UnmetGoal) -> UnmetGoal {
        let filter_immovable = |(alloc, obstacle): (Arc<Alloc>, Obstacle)| {
            (
                self.filter_alloc(&alloc),
                if self.sees(&alloc.key) { self.filter_obstacle(obstacle) } else { Obstacle::Hidden },
            )
        };
        let reason = match reason {
            UnmetReason::Immovable(all) => UnmetReason::Immovable(all.into_iter().map(filter_immovable).collect()),
            UnmetReason::FitsNowhereElse(alloc) => UnmetReason::FitsNowhereElse(self.filter_alloc(&alloc)),
            UnmetReason::LeavesDatacenter(alloc) => UnmetReason::LeavesDatacenter(self.filter_alloc(&alloc)),
            UnmetReason::StacksEntireGroup(alloc) => UnmetReason::StacksEntireGroup(self.filter_alloc(&alloc)),
            UnmetReason::WouldPreempt(PreemptionRisk { job, victim }) => UnmetReason::WouldPreempt(PreemptionRisk {
                job: self.visible_key(&job),
                victim: self.filter_alloc(&victim),
            }),
            names_no_job => names_no_job,
        };
        // Consent for only the visible allocations would not be enough, so offer none.
        if offer.iter().any(|(alloc, _)| !self.sees(&alloc.key)) {
            offer.clear();
        }
        UnmetGoal { problem, reason, offer }
    }

    fn filter_move(&self, planned: PlannedMove) -> PlannedMove {
        let is_visible = self.sees(&planned.alloc.key);
        let purpose = match planned.purpose {
            MovePurpose::FreesCapacity(jobs) => {
                MovePurpose::FreesCapacity(jobs.iter().map(|job| self.visible_key(job)).unique().collect())
            }
            MovePurpose::PreparesLaterMove(next) => {
                MovePurpose::PreparesLaterMove(next.map(|next| self.filter_alloc(&next)))
            }
            MovePurpose::RestoresSpread(_) if !is_visible => MovePurpose::RestoresSpread("the nodes".to_owned()),
            names_no_job => names_no_job,
        };
        let is_offered = |other: &AlternativeMove| is_visible && self.sees(&other.alloc.key);
        let lowers_affinity = is_visible && planned.lowers_affinity;
        let is_below_memory_max = is_visible && planned.is_below_memory_max;
        PlannedMove {
            alloc: self.filter_alloc(&planned.alloc),
            purpose,
            sticky_neighbours: planned.sticky_neighbours.iter().map(|job| self.visible_key(job)).collect(),
            lowers_affinity,
            is_below_memory_max,
            fallback: planned.fallback.filter(|_| is_visible),
            risks: if is_visible { planned.risks } else { MoveRisks::default() },
            alternatives: planned.alternatives.into_iter().filter(is_offered).collect(),
            ..planned
        }
    }

    fn filter_gap(&self, gap: Gap) -> Gap {
        if self.sees(&gap.key) { gap } else { Gap { key: JobKey::hidden(), groups: Vec::new(), ..gap } }
    }

    pub(crate) fn filter_obstacle(&self, obstacle: Obstacle) -> Obstacle {
        match obstacle {
            Obstacle::Rollout { job, node } => Obstacle::Rollout { job: self.visible_key(&job), node },
            Obstacle::SideEffect(effect) if !self.sees(&effect.job) => Obstacle::Hidden,
            names_no_job => names_no_job,
        }
    }
}
