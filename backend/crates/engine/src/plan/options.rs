//! The controls of a plan.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use plimsoll_cluster::model::{Algorithm, Cluster, JobKind};
use plimsoll_shared::domain::{Aims, Goal, Scope};
use plimsoll_shared::ids::JobKey;

#[derive(Clone, Debug)]
pub struct Options {
    pub scope: Scope,
    /// Unset: those that suit the scheduler's algorithm.
    pub goals: Option<BTreeSet<Goal>>,
    /// Half the width of the band, in points.
    pub tolerance: f64,
    pub max_moves: usize,
    /// Fence every rival of each destination.
    pub exact: bool,
    /// Packing need not keep enough capacity to lose a node, nor keep allocations in their datacenter.
    pub no_headroom: bool,
    /// Allocations and jobs that stay.
    pub exclude: Vec<String>,
    /// Allocations that may move although that takes consent.
    pub allow: Vec<String>,
    pub limits: Limits,
}

/// What binds a move both when it is planned and when it is made.
#[derive(Clone, Debug)]
pub struct Limits {
    pub max_fence: usize,
    /// The job that Plimsoll itself runs in. If it moved, nobody would lift the fence.
    pub own_job: Option<JobKey>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            scope: Scope::default(),
            goals: None,
            tolerance: Aims::default().tolerance,
            max_moves: 20,
            exact: false,
            no_headroom: false,
            exclude: Vec::new(),
            allow: Vec::new(),
            limits: Limits::default(),
        }
    }
}

impl Limits {
    pub const USUAL_FENCE: u8 = 64;
    /// A larger one would not fit the head of a journal.
    pub const LARGEST_FENCE: u8 = 200;
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_fence: Self::USUAL_FENCE.into(), own_job: None }
    }
}

/// Under any algorithm but `spread`, uneven load is what was asked for. A system job has only coverage.
fn default_goals(cluster: &Cluster, scope: &Scope) -> BTreeSet<Goal> {
    if scope.job.is_some() && cluster.jobs.values().all(|job| job.kind == JobKind::System || !scope.has_job(&job.key)) {
        return [Goal::Coverage].into();
    }
    let spreads = cluster.algorithm_in(&scope) == Some(Algorithm::Spread);
    [Goal::Coverage, Goal::Unblock, Goal::Stacking, Goal::Drift]
        .into_iter()
        .chain(spreads.then_some(Goal::Balance))
        .collect()
}

impl Options {
    pub const TOLERANCES: RangeInclusive<f64> = 0.1..=100.0;

    pub fn aims(&self, cluster: &Cluster) -> Aims {
        let goals = self.goals.clone().unwrap_or_else(|| default_goals(cluster, &self.scope));
        let (scope, exclude) = (self.scope.clone(), self.exclude.clone());
        let max_moves = Some(self.max_moves).filter(|most| *most != Self::default().max_moves);
        Aims {
            goals,
            tolerance: self.tolerance,
            scope,
            exclude,
            exact: self.exact,
            no_headroom: self.no_headroom,
            max_moves,
        }
    }

    /// Those with which a plan for these aims was made, as far as the aims tell.
    pub fn pursuing(aims: &Aims, limits: &Limits) -> Self {
        let Aims { goals, tolerance, scope, exclude, no_headroom, .. } = aims.clone();
        Self { scope, goals: Some(goals), tolerance, exclude, no_headroom, limits: limits.clone(), ..Self::default() }
    }
}
