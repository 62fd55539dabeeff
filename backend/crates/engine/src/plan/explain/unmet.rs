//! The problems that a plan leaves unfixed, and the reason for each. Each goal's module finds its own.

use std::sync::Arc;

use plimsoll_cluster::model::{Alloc, Dimension};
use plimsoll_shared::domain::Goal;
use plimsoll_shared::ids::{JobKey, NodeId};

use super::immovable::{
    ConsentOffer, MOST_PERMISSIVE_GOAL, consent_offers, has_destination, immovable_allocs, needs_consent,
    without_last_resort,
};
use crate::plan::obstacle::Obstacle;
use crate::plan::search::draft::Draft;
use crate::plan::state::{AllocIx, Amounts, CandidateMove, PreemptionRisk};

/// How many unfixed problems of one goal are searched again, to see whether more moves or consent would help.
pub const MAX_RETRIED_SEARCHES: usize = 20;

/// A problem that is still there after the plan.
#[derive(Clone, Debug)]
pub struct UnmetGoal {
    pub problem: PlacementProblem,
    pub reason: UnmetReason,
    /// The moves that would help, but need consent.
    pub offer: Vec<ConsentOffer>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum PlacementProblem {
    Gap(JobKey, NodeId),
    Blocked {
        job: JobKey,
        waiting: usize,
    },
    Stacked {
        job: JobKey,
        group: String,
        stacked: usize,
        off_spread: usize,
    },
    Drifted(Arc<Alloc>),
    /// A node is `points` percentage points above average (below, if negative) in the resource that is furthest off.
    Imbalanced {
        node: NodeId,
        memory: bool,
        points: f64,
    },
    /// This node is the closest to being emptied, but is not.
    NotEmptied(NodeId),
}

#[derive(Clone, Debug, PartialEq)]
pub enum UnmetReason {
    /// The job would not fit even if the node ran only its system jobs.
    NodeTooSmall,
    /// Too few allocations are allowed to move and have a destination. These are the ones that stay.
    Immovable(Vec<(Arc<Alloc>, Obstacle)>),
    /// All the usable nodes together are missing this amount of the resource.
    ClusterOutOf(Dimension, i64),
    /// There is enough free capacity in total, but not enough on any single node.
    NoCapacityElsewhere,
    /// The search ran out of budget before it found a solution or ruled one out.
    BudgetExhausted,
    /// This allocation fits on no other node that stays in use.
    FitsNowhereElse(Arc<Alloc>),
    WouldPreempt(PreemptionRisk),
    WouldWorsen(Goal),
    /// No allocation has a size that would improve the balance.
    NoSuitableSize,
    /// No movable allocation is able to run on the node.
    NothingFeasible,
    /// The allocations that could move there prefer other nodes, or have a `memory_max` that is too large.
    NotPreferred,
    /// The only destinations for this allocation are in another datacenter.
    LeavesDatacenter(Arc<Alloc>),
    /// The only destination for this allocation already has all the rest of its group.
    StacksEntireGroup(Arc<Alloc>),
    /// The nodes that would stay in use could not afford to lose one of them.
    NoHeadroom,
    /// The node is missing a system job, so no allocation is moved to it.
    HasGap,
    /// The node has more comparable nodes than one fence can cover.
    FenceTooSmall,
    OutOfMoves,
}

impl UnmetReason {
    /// The reason for a shortfall of resources, if any amount is positive. Memory is reported first.
    pub(crate) fn for_shortfall(shortfall: Amounts) -> Option<Self> {
        let missing = shortfall.resources();
        [(Dimension::Memory, missing.memory), (Dimension::Cpu, missing.cpu), (Dimension::Disk, missing.disk)]
            .into_iter()
            .find(|(_, amount)| *amount > 0)
            .map(|(dimension, amount)| Self::ClusterOutOf(dimension, amount))
    }
}

/// Explains a problem that moving any one of these allocations would reduce. If one of them may move and fits
/// elsewhere, `why_goal_rejects` can say why the goal does not accept those nodes.
pub fn unmet_for_allocs(
    draft: &Draft,
    problem: PlacementProblem,
    allocs: &[AllocIx],
    goal: Goal,
    why_goal_rejects: impl Fn(AllocIx) -> Option<UnmetReason>,
) -> UnmetGoal {
    let state = &draft.state;
    let immovable = || UnmetReason::Immovable(immovable_allocs(draft, allocs.iter().copied(), goal));
    let reason = match allocs.iter().find(|alloc| draft.obstacle(**alloc).is_none()) {
        Some(_) if draft.capped_goals.contains(&goal) => UnmetReason::OutOfMoves,
        Some(&movable) if has_destination(state, movable, MOST_PERMISSIVE_GOAL) => why_goal_rejects(movable)
            .unwrap_or_else(|| {
                let has_fence_failure = allocs.iter().any(|alloc| draft.fence_failure(*alloc).is_some());
                if has_fence_failure { immovable() } else { UnmetReason::NoCapacityElsewhere }
            }),
        _ => immovable(),
    };
    let would_help = |alloc: AllocIx| state.nodes().any(|to| state.serves_goal(CandidateMove { alloc, to, goal }, &[]));
    let offered = allocs.iter().copied().filter(|alloc| needs_consent(state, *alloc) && would_help(*alloc));
    UnmetGoal { problem, reason, offer: consent_offers(state, without_last_resort(state, offered).into_iter()) }
}
