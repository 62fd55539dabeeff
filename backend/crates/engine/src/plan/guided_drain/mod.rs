//! Plans a guided drain: the moves that Plimsoll makes first, and what Nomad's own drain then does to the rest.

mod effects;
mod moves;

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::model::{Alloc, Node};
use plimsoll_shared::domain::{Consent, DrainEffect, MaintenanceOptions, Plan};
use plimsoll_shared::ids::{AllocId, NodeId};

pub use self::effects::AllocProblem;
use super::cancellation::Cancellation;
use super::drain::{DrainForecast, MAX_TRIALS, forecast_in_trials};
use super::obstacle::{Obstacle, StartFirstObstacle};
use super::options::MoveLimits;

pub struct DrainInput<'a> {
    pub nodes: &'a BTreeSet<NodeId>,
    /// The nodes that are still to be drained. An allocation that goes to one of them has to move again.
    pub later: &'a BTreeSet<NodeId>,
    pub options: &'a MaintenanceOptions,
    pub limits: &'a MoveLimits,
    pub cancellation: &'a Cancellation,
    /// The allocations that a run could not move, and that are left to Nomad's drain.
    pub unmovable: &'a [AllocId],
    /// The allocations whose tasks or checks fail now, although Nomad may call them healthy.
    pub failing: &'a HashSet<AllocId>,
    /// Skips the fences, the stored plan and the random trials, so that many nodes can be previewed.
    pub is_quick: bool,
}

pub struct DrainPlan {
    /// The moves that come before Nomad's drain, if there are any. A quick plan has none.
    pub moves: Option<Plan>,
    /// Every allocation that is stopped, worst first. System allocations are left out.
    pub allocs: Vec<DrainedAlloc>,
    /// What Nomad's drain does after the moves.
    pub rest: DrainForecast,
}

#[derive(Clone, Debug)]
pub struct DrainedAlloc {
    pub alloc: Arc<Alloc>,
    pub effect: DrainEffect,
    pub to: Option<NodeId>,
    /// Plimsoll makes the move, so `to` is certain.
    pub is_steered: bool,
    pub is_batch: bool,
    pub is_working: bool,
    /// The risks that the operator must accept, and those of them that have not been accepted.
    pub risks: Vec<Consent>,
    pub missing_consent: Vec<Consent>,
    /// What else forbids the drain, unless the operator has named the job.
    pub problem: Option<AllocProblem>,
    pub is_named: bool,
    pub fallback: Option<Fallback>,
    /// Nomad's drain would wait for it although waiting gains nothing, so it may be stopped by force.
    pub is_waited_for_in_vain: bool,
}

/// Why an allocation stops first, although `start-first` was chosen. Each message follows "because".
#[derive(Clone, Debug, thiserror::Error)]
pub enum Fallback {
    #[error("it {0}")]
    Obstacle(Obstacle),
    /// Unlike a move, a drain can migrate such a disk.
    #[error("it has a sticky disk")]
    StickyDisk,
    #[error("{0}")]
    CannotStartFirst(StartFirstObstacle),
    #[error("a task or a check of its job is failing")]
    JobFailing,
    #[error("a run has tried, and has had to skip it")]
    Skipped,
}

impl Fallback {
    pub fn is_temporary(&self) -> bool {
        use StartFirstObstacle::{GroupStarting, NotStable};
        match self {
            Self::Obstacle(obstacle) => obstacle.is_temporary(),
            // Nomad marks a version stable a moment after its deployment has succeeded.
            Self::CannotStartFirst(why) => matches!(why, GroupStarting | NotStable),
            Self::JobFailing => true,
            Self::StickyDisk | Self::Skipped => false,
        }
    }
}

impl DrainedAlloc {
    pub fn is_permitted(&self) -> bool {
        self.missing_consent.is_empty() && self.open_problem().is_none()
    }

    pub fn open_problem(&self) -> Option<AllocProblem> {
        self.problem.filter(|problem| !(problem.can_be_allowed() && self.is_named))
    }

    /// Whether only naming the job can give the consent that it needs.
    pub fn needs_name(&self) -> bool {
        self.problem.is_some_and(AllocProblem::can_be_allowed) || self.risks.iter().any(|risk| !risk.is_plan_wide())
    }
}

impl DrainInput<'_> {
    fn is_allowed(&self, alloc: &Alloc) -> bool {
        self.options.allow.iter().any(|name| alloc.matches_alloc_or_job(name))
    }

    fn missing_consent(&self, alloc: &Alloc, risks: &[Consent]) -> Vec<Consent> {
        risks.iter().copied().filter(|risk| !self.options.accept.contains(risk) && !self.is_allowed(alloc)).collect()
    }
}

/// Plans as if all consent were given, and lists what is missing.
pub fn plan_drain(analysis: &Analysis, input: &DrainInput) -> DrainPlan {
    let start = analysis.edit(|cluster| {
        for node in input.nodes.iter().filter_map(|id| analysis.cluster().nodes.get(id)) {
            cluster.put_node(Node { eligible: false, ..Node::clone(node) });
        }
    });
    let moves = moves::choose(&start, input);
    let rest =
        forecast_in_trials(&moves.after, input.nodes, if input.is_quick { 1 } else { MAX_TRIALS }, input.cancellation);
    let left_to_nomad = effects::of_rest(&moves, &rest, input);
    let allocs = moves.allocs.into_iter().chain(left_to_nomad);
    let allocs = allocs.sorted_by_cached_key(|drained| (drained.is_permitted(), drained.effect, drained.alloc.label()));
    DrainPlan { moves: moves.plan, allocs: allocs.collect(), rest }
}
