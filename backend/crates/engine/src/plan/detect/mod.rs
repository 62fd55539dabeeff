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
use super::explain::proposal::service_groups;
use super::headroom::{self, NoHeadroom};
use super::state::{GroupIx, SearchState};
use super::{MoveLimits, Obstacle, PlanOptions};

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
    let goals = Some([Goal::Stacking, Goal::Drift, Goal::Balance].into());
    let options = PlanOptions { goals, limits: limits.clone(), ..PlanOptions::default() };
    let mut board = SearchState::new(analysis, &options);
    DetectedProblems {
        stacks: stacking::stacked_groups(&board),
        in_one_datacenter: concentration::single_datacenter_groups(&board),
        ineffective_spreads: concentration::ineffective_spreads(&board),
        drifted: drift::drifted_allocs(&board, SearchState::breaks_constraints),
        off_affinity: drift::drifted_allocs(&board, |board, copy| {
            board[copy].has_preferred_node && !board.breaks_constraints(copy)
        }),
        off_spread: drift::off_spread(&board),
        imbalanced: imbalance::imbalanced_sets(&board),
        no_headroom: headroom::pools_without_headroom(&mut board),
    }
}

/// The obstacle that permanently keeps every allocation of a group in place, if there is one.
fn permanent_obstacle(board: &SearchState, team: GroupIx) -> Option<Obstacle> {
    let mut obstacles = board[team].allocs().map(|copy| board[copy].obstacle.as_ref().filter(|it| it.is_permanent()));
    obstacles.next()?.filter(|_| obstacles.all(|obstacle| obstacle.is_some())).cloned()
}

/// The service groups with no deployment under way. During one, Nomad is replacing the allocations anyway.
fn groups_not_deploying(board: &SearchState) -> impl Iterator<Item = GroupIx> {
    service_groups(board).filter(|team| !board.analysis.cluster().is_deploying(&board[*team].request.job.key))
}
