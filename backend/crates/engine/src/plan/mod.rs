//! The planner, which finds the fewest moves that reach the operator's goals. It is pure and deterministic.

mod detect;
mod drain;
mod explain;
mod fencing;
mod goals;
mod headroom;
mod obstacle;
mod options;
mod placement;
mod placer;
mod reroute;
mod search;
mod state;
mod validate;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::model::{Alloc, Unsound};
use plimsoll_shared::domain::{Aims, Consent, Curve, Figures, Gap, Goal};
use plimsoll_shared::ids::{JobKey, NodeId};

pub use self::detect::{
    Drifted, EVEN_LOAD, OffSpread, OneDatacenter, OneValue, Outlier, Relief, Stack, Symptoms, TIGHT_PACKING, Uneven,
    symptoms,
};
pub use self::drain::{Delay, Displacement, Evacuation, Fate, evacuate};
pub use self::explain::account::{Purpose, Step};
pub use self::explain::shortcomings::{Held, Shortcoming, Stuck, Trouble};
use self::explain::{account, shortcomings};
pub use self::headroom::Fragile;
pub use self::obstacle::Obstacle;
pub use self::options::{Limits, Options};
pub use self::placement::field::Odds;
use self::search::draft::Draft;
use self::search::rounds;
use self::state::Board;
pub use self::state::Eviction;
pub use self::validate::approval::{Approved, Rejection};
pub use self::validate::hitch::{Cause, Course, Hitch};
pub use self::validate::recheck::{Clearance, LOOKAHEAD, Sites, recheck};

/// How many nodes the searches of one round may examine after their first attempts.
const EFFORT: usize = 4_000_000;

/// The planner's result as typed data, before anything is hidden from a viewer or put into words.
#[derive(Debug)]
pub struct Proposal {
    pub aims: Aims,
    pub steps: Vec<Step>,
    pub closed: Vec<Gap>,
    /// The blocked services that get capacity for at least one allocation.
    pub unblocked: Vec<JobKey>,
    /// With `pack`: the nodes that will run only system jobs, and can be switched off.
    pub empty: Vec<NodeId>,
    /// With `pack`: the empty nodes that must stay on, so that the cluster can lose its largest node.
    pub spares: Vec<NodeId>,
    /// With `pack`: the empty nodes that must stay on, because no other node could run this job.
    pub last_hosts: Vec<(NodeId, JobKey)>,
    pub curves: Vec<Curve>,
    /// The metrics before and after the plan.
    pub figures: [Figures; 2],
    pub shortcomings: Vec<Shortcoming>,
    pub held: Vec<Held>,
    /// The goals that more moves would improve further.
    pub capped: BTreeSet<Goal>,
    /// A second plan could gain more, by moving an allocation that this plan has already moved.
    pub has_sequel: bool,
    /// The cluster once every replacement is on its previewed node and the system jobs have started.
    pub after: Analysis,
}

/// An allocation that could move if the operator consented to all of these risks.
pub type Waiting = (Arc<Alloc>, Vec<Consent>);

pub fn propose(analysis: &Analysis, options: &Options) -> Result<Proposal, Unsound> {
    analysis.cluster().soundness()?;
    Ok(rounds::plan(analysis, options))
}

/// Measures the nodes and jobs in an objective's scope as they are now.
pub fn survey(analysis: &Analysis, aims: &Aims) -> Figures {
    account::figures(&Board::new(analysis, &Options::pursuing(aims, &Limits::default())))
}

/// The total imbalance of the nodes in an objective's scope. The number is only meaningful in comparisons.
pub fn imbalance(analysis: &Analysis, aims: &Aims) -> i64 {
    let options = Options::pursuing(aims, &Limits::default());
    let board = Board::new(analysis, &options);
    board.sites().map(|site| board.excess(site)).sum()
}

/// Numbers each set of comparable nodes, and returns the number for each node. Balance is measured within a set.
pub fn peers(analysis: &Analysis) -> HashMap<NodeId, usize> {
    let options = Options { goals: Some([Goal::Balance].into()), ..Options::default() };
    let board = Board::new(analysis, &options);
    board.sites().filter_map(|site| Some((board[site].node.id.clone(), board.bands.of(site)?.peers))).collect()
}

/// Counts the moves needed for one goal that frees capacity, and returns the first job that still does not fit.
/// This is much faster than making a plan.
pub fn moves_to_free(
    analysis: &Analysis,
    goal: Goal,
    options: &Options,
) -> Result<(usize, Option<Shortcoming>), Unsound> {
    analysis.cluster().soundness()?;
    let options = Options { goals: Some([goal].into()), ..options.clone() };
    let mut draft = Draft::new(Board::new(analysis, &options), options.max_moves, EFFORT / 40);
    let open = goals::pursue(&mut draft);
    let shortcoming = shortcomings::all(&mut draft, open).into_iter().next();
    Ok((draft.legs.len(), shortcoming))
}
