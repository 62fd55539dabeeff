//! The planner, which finds the fewest moves that reach the operator's goals. It is pure and deterministic.

mod detect;
mod drain;
mod explain;
mod fence_rules;
mod goals;
mod headroom;
mod obstacle;
mod options;
mod placement;
mod reroute;
mod scheduler_model;
mod search;
mod state;
mod validate;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::model::{Alloc, NotPlannable};
use plimsoll_shared::domain::{Consent, Gap, Goal, GoalProgress, Objective, PlanMetrics};
use plimsoll_shared::ids::{JobKey, NodeId};

pub use self::detect::{
    BALANCE_GOALS, DetectedProblems, DriftedAlloc, Fixability, ImbalancedNodes, IneffectiveSpread, OffSpread, Outlier,
    PACK_GOALS, SingleDatacenterGroup, StackedGroup, detect_problems,
};
pub use self::drain::{AllocForecast, AllocOutcome, DrainDelay, DrainForecast, forecast_drain};
pub use self::explain::proposal::{MovePurpose, PlannedMove};
pub use self::explain::unmet::{PinnedAllocs, PlacementProblem, UnmetGoal, UnmetReason};
use self::explain::{proposal, unmet};
pub use self::headroom::NoHeadroom;
pub use self::obstacle::Obstacle;
pub use self::options::{MoveLimits, PlanOptions};
pub use self::placement::candidates::PlacementOdds;
use self::search::draft::Draft;
use self::search::rounds;
pub use self::state::PreemptionRisk;
use self::state::SearchState;
pub use self::validate::approval::{Approved, PlanRejection};
pub use self::validate::blocker::{BlockerCause, MoveBlocker, OnBlocked};
pub use self::validate::recheck::{MAX_LOOKAHEAD, NodeOutcomes, ValidatedMove, recheck};

/// How many nodes the searches of one round may examine after their first attempts.
const ROUND_BUDGET_LIMIT: usize = 4_000_000;

/// The planner's result as typed data, before anything is hidden from a viewer or put into words.
#[derive(Debug)]
pub struct Proposal {
    pub objective: Objective,
    pub moves: Vec<PlannedMove>,
    pub closed_gaps: Vec<Gap>,
    /// The blocked services that get capacity for at least one allocation.
    pub unblocked: Vec<JobKey>,
    /// With `pack`: the nodes that will run only system jobs, and can be switched off.
    pub empty_nodes: Vec<NodeId>,
    /// With `pack`: the empty nodes that must stay on, so that the cluster can lose its largest node.
    pub headroom_nodes: Vec<NodeId>,
    /// With `pack`: the empty nodes that must stay on, because no other node could run this job.
    pub last_feasible_nodes: Vec<(NodeId, JobKey)>,
    pub curves: Vec<GoalProgress>,
    /// The metrics before and after the plan.
    pub metrics: [PlanMetrics; 2],
    pub unmet: Vec<UnmetGoal>,
    pub pinned: Vec<PinnedAllocs>,
    /// The goals that more moves would improve further.
    pub capped_goals: BTreeSet<Goal>,
    /// A second plan could gain more, by moving an allocation that this plan has already moved.
    pub replan_would_help: bool,
    /// The cluster once every replacement is on its previewed node and the system jobs have started.
    pub after: Analysis,
}

/// An allocation that could move if the operator consented to all of these risks.
pub type ConsentOffer = (Arc<Alloc>, Vec<Consent>);

pub fn propose(analysis: &Analysis, options: &PlanOptions) -> Result<Proposal, NotPlannable> {
    analysis.cluster().check_plannable()?;
    Ok(rounds::plan(analysis, options))
}

/// Measures the nodes and jobs in an objective's scope as they are now.
pub fn measure(analysis: &Analysis, aims: &Objective) -> PlanMetrics {
    proposal::plan_metrics(&SearchState::new(analysis, &PlanOptions::for_objective(aims, &MoveLimits::default())))
}

/// The total imbalance of the nodes in an objective's scope. The number is only meaningful in comparisons.
pub fn imbalance(analysis: &Analysis, aims: &Objective) -> i64 {
    let options = PlanOptions::for_objective(aims, &MoveLimits::default());
    let board = SearchState::new(analysis, &options);
    board.nodes().map(|site| board.imbalance(site)).sum()
}

/// Numbers each set of comparable nodes, and returns the number for each node. Balance is measured within a set.
pub fn comparable_node_sets(analysis: &Analysis) -> HashMap<NodeId, usize> {
    let options = PlanOptions { goals: Some([Goal::Balance].into()), ..PlanOptions::default() };
    let board = SearchState::new(analysis, &options);
    board
        .nodes()
        .filter_map(|site| Some((board[site].node.id.clone(), board.load_ranges.of(site)?.set_index)))
        .collect()
}

/// Counts the moves needed for one goal that frees capacity, and returns the first job that still does not fit.
/// This is much faster than making a plan.
pub fn moves_to_free(
    analysis: &Analysis,
    goal: Goal,
    options: &PlanOptions,
) -> Result<(usize, Option<UnmetGoal>), NotPlannable> {
    analysis.cluster().check_plannable()?;
    let options = PlanOptions { goals: Some([goal].into()), ..options.clone() };
    let mut draft = Draft::new(SearchState::new(analysis, &options), options.max_moves, ROUND_BUDGET_LIMIT / 40);
    let open = goals::add_moves(&mut draft);
    let shortcoming = unmet::unmet_goals(&mut draft, open).into_iter().next();
    Ok((draft.moves.len(), shortcoming))
}
