//! The options of a plan, and their defaults.

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use plimsoll_cluster::model::{Algorithm, Cluster, JobKind};
use plimsoll_shared::domain::{Consent, Goal, Method, Objective, SchedulingStatus, Scope};
use plimsoll_shared::ids::{AllocId, JobKey};

use super::cancellation::Cancellation;

#[derive(Clone, Debug)]
pub struct PlanOptions {
    pub scope: Scope,
    /// The goals to plan for. `None` chooses the defaults for the scheduler's algorithm.
    pub goals: Option<BTreeSet<Goal>>,
    /// How far from average a node's load may be, in percentage points.
    pub tolerance: f64,
    pub max_moves: usize,
    /// The highest `max_moves` that a query can ask for.
    pub max_moves_limit: usize,
    /// Fence every other eligible node, so that each replacement is placed on the previewed node.
    pub exact: bool,
    /// Let `pack` use up the headroom, and move allocations to other datacenters.
    pub no_headroom: bool,
    /// The allocations and jobs that must not be moved.
    pub exclude: Vec<String>,
    /// The allocations and jobs whose every risk the operator accepts.
    pub allow: Vec<String>,
    /// The risks that the operator accepts for every allocation.
    pub accept: BTreeSet<Consent>,
    pub method: Method,
    /// The moves to replace once the plan is made, in order.
    pub swaps: Vec<Swap>,
    /// If this is not empty, only these allocations may move. `Some` is the only method that one may use.
    pub only: HashMap<AllocId, Option<Method>>,
    pub limits: MoveLimits,
    pub cancellation: Cancellation,
}

/// Replaces the move of one allocation with a move of the same or another one. Written as `ALLOC:ALLOC:NODE`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Swap {
    pub replaced: AllocId,
    pub alloc: AllocId,
    /// The destination's name or ID.
    pub to: String,
}

impl FromStr for Swap {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim().splitn(3, ':').collect::<Vec<_>>()[..] {
            [replaced, alloc, to] if ![replaced, alloc, to].contains(&"") => {
                Ok(Self { replaced: replaced.into(), alloc: alloc.into(), to: to.to_owned() })
            }
            _ => Err("give the ID of the allocation that the plan moves, the ID of the one to move instead, and its \
                      destination, as ID:ID:NODE"),
        }
    }
}

impl fmt::Display for Swap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.replaced, self.alloc, self.to)
    }
}

/// The limits that apply to a move both when it is planned and when a run makes it.
#[derive(Clone, Debug)]
pub struct MoveLimits {
    pub max_fence: usize,
    /// The job that Plimsoll itself runs in. If it were moved, nothing would be left to finish the move.
    pub own_job: Option<JobKey>,
}

impl Default for PlanOptions {
    fn default() -> Self {
        Self {
            scope: Scope::default(),
            goals: None,
            tolerance: Objective::default().tolerance,
            max_moves: 20,
            max_moves_limit: usize::MAX,
            exact: false,
            no_headroom: false,
            exclude: Vec::new(),
            allow: Vec::new(),
            accept: BTreeSet::new(),
            method: Method::default(),
            swaps: Vec::new(),
            only: HashMap::new(),
            limits: MoveLimits::default(),
            cancellation: Cancellation::default(),
        }
    }
}

impl MoveLimits {
    pub const DEFAULT_MAX_FENCE: u8 = 64;
    /// A larger fence would not fit in a journal's header.
    pub const MAX_FENCE_LIMIT: u8 = 200;
}

impl Default for MoveLimits {
    fn default() -> Self {
        Self { max_fence: Self::DEFAULT_MAX_FENCE.into(), own_job: None }
    }
}

/// A scope of only system jobs has only the goal `coverage`. Any other scope has every goal that is on by default.
fn default_goals(cluster: &Cluster, scope: &Scope) -> BTreeSet<Goal> {
    let mut jobs_in_scope = cluster.jobs.values().filter(|job| scope.includes_job(&job.key));
    if scope.job.is_some() && jobs_in_scope.all(|job| job.kind == JobKind::System) {
        return [Goal::Coverage].into();
    }
    let uses_spread = cluster.algorithm_in(scope) == Some(Algorithm::Spread);
    Goal::SELECTABLE.into_iter().filter(|goal| goal.is_on_by_default(uses_spread)).collect()
}

impl PlanOptions {
    pub const TOLERANCE_RANGE: RangeInclusive<f64> = 0.1..=100.0;

    /// Only a drain moves allocations off an ineligible node.
    pub(super) fn may_move_off(&self, source: SchedulingStatus) -> bool {
        let is_drain = || self.goals.as_ref().is_some_and(|goals| goals.contains(&Goal::Drain));
        source.is_schedulable() || (source == SchedulingStatus::Ineligible && is_drain())
    }

    pub fn objective(&self, cluster: &Cluster) -> Objective {
        Objective {
            goals: self.goals.clone().unwrap_or_else(|| default_goals(cluster, &self.scope)),
            tolerance: self.tolerance,
            scope: self.scope.clone(),
            method: self.method,
            exclude: self.exclude.clone(),
            exact: self.exact,
            no_headroom: self.no_headroom,
            max_moves: (self.max_moves != Self::default().max_moves).then_some(self.max_moves),
        }
    }

    /// Rebuilds the options that a plan was made with, as far as its objective records them.
    pub fn for_objective(objective: &Objective, limits: &MoveLimits) -> Self {
        let Objective { goals, tolerance, scope, method, exclude, no_headroom, .. } = objective.clone();
        Self {
            scope,
            goals: Some(goals),
            tolerance,
            method,
            exclude,
            no_headroom,
            limits: limits.clone(),
            ..Self::default()
        }
    }
}
