//! Detects placement problems for the findings. It uses the planner's own rules, so a plan clears what it reports.
//!
//! A plan fixes even small problems, and Nomad's random sampling leaves those in every cluster. So each detector has a
//! threshold well beyond what a plan aims for.

mod concentration;
mod drift;
mod imbalance;
mod stacking;

use plimsoll_cluster::analysis::Analysis;
use plimsoll_shared::domain::Goal;

pub use self::concentration::{IneffectiveSpread, SingleDatacenterGroup};
pub use self::drift::{DriftedAlloc, OffSpread};
pub use self::imbalance::{Fixability, ImbalancedNodes, Outlier};
pub use self::stacking::StackedGroup;
use super::goals;
use super::headroom::{self, NoHeadroom};
use super::obstacle::Obstacle;
use super::options::{MoveLimits, PlanOptions};
use super::state::{GroupIx, SearchState};

/// The goals to suggest for evening out load. Without `stacking`, a plan would stack allocations for a small gain.
pub const BALANCE_GOALS: [Goal; 2] = [Goal::Stacking, Goal::Balance];
/// The goals to suggest for emptying nodes. They include `stacking` for the same reason as [`BALANCE_GOALS`].
pub const PACK_GOALS: [Goal; 2] = [Goal::Stacking, Goal::Pack];

#[derive(Default)]
pub struct DetectedProblems {
    pub stacks: Vec<StackedGroup>,
    pub in_one_datacenter: Vec<SingleDatacenterGroup>,
    pub ineffective_spreads: Vec<IneffectiveSpread>,
    /// Allocations whose node no longer meets their constraints.
    pub drifted: Vec<DriftedAlloc>,
    /// Allocations that would fit on a node that their job clearly prefers.
    pub off_affinity: Vec<DriftedAlloc>,
    pub off_spread: Vec<OffSpread>,
    pub imbalanced: Vec<ImbalancedNodes>,
    pub no_headroom: Vec<NoHeadroom>,
}

pub fn detect_problems(analysis: &Analysis, limits: &MoveLimits) -> DetectedProblems {
    let checked_goals = [Goal::Stacking, Goal::Drift, Goal::Balance].into();
    let options = PlanOptions { goals: Some(checked_goals), limits: limits.clone(), ..PlanOptions::default() };
    let mut state = goals::search_state(analysis, &options);
    DetectedProblems {
        stacks: stacking::stacked_groups(&state),
        in_one_datacenter: concentration::single_datacenter_groups(&state),
        ineffective_spreads: concentration::ineffective_spreads(&state),
        drifted: drift::drifted_allocs(&state, SearchState::breaks_constraints),
        off_affinity: drift::drifted_allocs(&state, |state, alloc| {
            state[alloc].has_preferred_node && !state.breaks_constraints(alloc)
        }),
        off_spread: drift::off_spread(&state),
        imbalanced: imbalance::imbalanced_sets(&state),
        no_headroom: headroom::pools_without_headroom(&mut state),
    }
}

/// The obstacle that permanently keeps every allocation of a group in place, if there is one.
fn permanent_obstacle(state: &SearchState, group: GroupIx) -> Option<Obstacle> {
    let mut obstacles =
        state[group].allocs().map(|alloc| state[alloc].obstacle.as_ref().filter(|obstacle| obstacle.is_permanent()));
    let first = obstacles.next()??;
    obstacles.all(|obstacle| obstacle.is_some()).then(|| first.clone())
}

/// The service groups with no deployment under way. During one, Nomad is replacing the allocations anyway.
fn groups_not_deploying(state: &SearchState) -> impl Iterator<Item = GroupIx> {
    state.service_groups().filter(|group| !state.analysis.cluster().is_deploying(&state[*group].request.job.key))
}
