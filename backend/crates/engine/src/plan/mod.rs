//! The planner, which finds the fewest moves that reach the operator's goals. It is pure and deterministic, except
//! that a search unwinds if its [`Cancellation`] is set.
//!
//! [`propose`] is the entry point. Each module below uses only those after it:
//!
//! | Module | Job |
//! |---|---|
//! | `offer`, `manual` | The decision that would let a plan fix more; the one move that an operator has picked |
//! | `guided_drain` | The moves that empty a node, and what Nomad's drain does to the rest |
//! | `rounds` | The outer loop: plans again on the result until no goal finds a move |
//! | `proposal` | The result, and the stored [`Plan`] made from it |
//! | `swap` | Other moves that serve a plan as well |
//! | `goals` | One module for each goal |
//! | `explain` | Why a move is made, and why a problem stays |
//! | `search` | The draft plan, and the searches that several goals share |
//! | `stop_first`, `start_first` | The two methods: a stop behind a fence, and a canary of a pinned job |
//! | `state` | The cluster in a form that can try a move and undo it |
//!
//! `validate` (checks before and during a run), `detect` (findings) and `drain` (what-if) use the same rules.

mod cancellation;
mod detect;
mod draft_move;
mod drain;
mod explain;
mod goals;
mod guided_drain;
mod headroom;
mod manual;
mod metrics;
mod obstacle;
mod offer;
mod options;
mod proposal;
mod rounds;
mod scheduler_model;
mod search;
mod start_first;
mod state;
mod stop_first;
mod swap;
mod validate;

use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::model::NotPlannable;
use plimsoll_shared::domain::{Goal, Plan};

pub use self::cancellation::{CancelOnDrop, Cancellation, Cancelled};
pub use self::detect::{
    BALANCE_GOALS, DetectedProblems, DriftedAlloc, Fixability, ImbalancedNodes, IneffectiveSpread, OffSpread, Outlier,
    PACK_GOALS, SingleDatacenterGroup, StackedGroup, detect_problems,
};
pub use self::draft_move::PlacementOdds;
pub use self::drain::{AllocForecast, AllocOutcome, DrainDelay, DrainForecast, forecast_drain};
pub use self::explain::immovable::{ConsentOffer, ImmovableAllocs};
pub use self::explain::purpose::MovePurpose;
pub use self::explain::unmet::{PlacementProblem, UnmetGoal, UnmetReason};
pub use self::guided_drain::{AllocProblem, DrainInput, DrainPlan, DrainedAlloc, Fallback, plan_drain};
pub use self::headroom::NoHeadroom;
pub use self::manual::{Destination, DestinationFit, ManualMove, ManualMoveError, NodeRefusal, plan_move};
pub use self::metrics::{comparable_node_sets, measure, total_imbalance};
pub use self::obstacle::{Obstacle, StartFirstObstacle};
pub use self::offer::{Offer, best_offer};
pub use self::options::{MoveLimits, PlanOptions, Swap};
pub use self::proposal::{PlannedMove, Proposal};
use self::search::draft::Draft;
pub use self::start_first::ValidatedPin;
pub use self::state::{MoveRisks, PreemptionRisk, group_mobility};
pub use self::stop_first::{NodeOutcomes, ValidatedMove};
pub use self::swap::AlternativeMove;
pub use self::validate::approval::{Approved, PlanRejection};
pub use self::validate::blocker::{BlockReason, BlockerCause, MoveBlocker, OnBlocked};
pub use self::validate::recheck::{MAX_LOOKAHEAD, Validated, recheck};

/// The search budget of [`moves_to_free`], which runs for many findings and so must be fast.
const QUICK_BUDGET_LIMIT: usize = rounds::ROUND_BUDGET_LIMIT / 40;

/// Runs the planner.
pub fn propose(analysis: &Analysis, options: &PlanOptions) -> Result<Proposal, NotPlannable> {
    analysis.cluster().check_plannable()?;
    Ok(rounds::plan(analysis, options))
}

/// Makes a plan that can be approved and run. It has no explanations: see [`Proposal::to_plan`].
pub fn make_plan(analysis: &Analysis, options: &PlanOptions) -> Result<Plan, NotPlannable> {
    Ok(propose(analysis, options)?.to_plan(analysis))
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
    let mut draft = Draft::new(goals::search_state(analysis, &options), options.max_moves, QUICK_BUDGET_LIMIT);
    goals::add_moves(&mut draft);
    let first_unmet = goals::explain_unmet(&mut draft).into_iter().next();
    Ok((draft.moves.len(), first_unmet))
}

pub fn pools_that_cannot_lose_a_node(analysis: &Analysis, cancellation: &Cancellation) -> Vec<String> {
    let options = PlanOptions { goals: Some([].into()), cancellation: cancellation.clone(), ..PlanOptions::default() };
    let pools = headroom::pools_without_headroom(&mut goals::search_state(analysis, &options));
    pools.iter().filter_map(|found| Some(analysis.cluster().nodes.get(&found.node)?.pool.clone())).collect()
}
