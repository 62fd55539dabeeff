//! The controls of a plan.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::str::FromStr;

use crate::link::{self, Request, Scope};
use crate::model::{Algorithm, Cluster, JobKind};
use crate::names::JobKey;
use crate::view::{Aims, Goal};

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
    let spreads = scope.algorithm(cluster) == Some(Algorithm::Spread);
    [Goal::Coverage, Goal::Unblock, Goal::Stacking, Goal::Drift]
        .into_iter()
        .chain(spreads.then_some(Goal::Balance))
        .collect()
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("“{typed}” is not {what}")]
pub struct BadControl {
    typed: String,
    what: &'static str,
    /// A clause that says what would do.
    pub advice: String,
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

    /// These options, with what a request sets. It can narrow the fence, and not widen it.
    pub fn adjusted(&self, request: &Request) -> Result<Self, BadControl> {
        let goals = request.goal.as_deref().map(|typed| {
            let goal =
                |word: &str| word.parse().map_err(|advice| BadControl { typed: word.into(), what: "a goal", advice });
            typed.split(',').map(goal).collect::<Result<_, _>>()
        });
        let widest = self.limits.max_fence;
        let tolerance = number(&request.tolerance, "a tolerance", Self::TOLERANCES, "give points from 0.1 to 100")?;
        let max_moves = number(&request.max_moves, "a number of moves", 0..=usize::MAX, "give a whole number")?;
        let advice = format!("give a number of nodes from 1 to {widest}, which is this server's --max-fence");
        let max_fence = number(&request.max_fence, "a size of fence", 1..=widest, &advice)?;
        Ok(Self {
            scope: request.scope.clone(),
            goals: goals.transpose()?.or_else(|| self.goals.clone()),
            tolerance: tolerance.unwrap_or(self.tolerance),
            max_moves: max_moves.unwrap_or(self.max_moves),
            exact: switch(&request.exact, "a value of exact")?.unwrap_or(self.exact),
            no_headroom: switch(&request.no_headroom, "a value of no_headroom")?.unwrap_or(self.no_headroom),
            exclude: [&self.exclude[..], &request.exclude].concat(),
            allow: [&self.allow[..], &request.allow].concat(),
            limits: Limits { max_fence: max_fence.unwrap_or(widest), ..self.limits.clone() },
        })
    }
}

fn switch(typed: &Option<String>, what: &'static str) -> Result<Option<bool>, BadControl> {
    let read = |typed: &String| {
        link::switch(typed).ok_or_else(|| BadControl {
            typed: typed.clone(),
            what,
            advice: "give true or false".into(),
        })
    };
    typed.as_ref().map(read).transpose()
}

fn number<T: FromStr + PartialOrd>(
    typed: &Option<String>,
    what: &'static str,
    range: RangeInclusive<T>,
    advice: &str,
) -> Result<Option<T>, BadControl> {
    let read = |typed: &String| {
        let number = typed.trim().parse().ok().filter(|number| range.contains(number));
        number.ok_or_else(|| BadControl { typed: typed.clone(), what, advice: advice.to_owned() })
    };
    typed.as_ref().map(read).transpose()
}
