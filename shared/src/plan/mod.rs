//! The planner: the fewest moves that reach the operator's goals. Pure and deterministic.
//!
//! ```text
//! board ─▶ goals ─▶ errand, leveller ─▶ order ─▶ steering ─▶ draft ─▶ rounds ─▶ account
//! ```

mod account;
mod approval;
mod board;
mod draft;
mod drain;
mod errand;
mod fencing;
mod field;
mod goals;
mod headroom;
mod hitch;
mod obstacle;
mod options;
mod order;
mod paper;
mod placer;
mod recheck;
mod reroute;
mod rounds;
mod shortcomings;
mod steering;
mod symptoms;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

pub use self::account::{Purpose, Step};
pub use self::approval::{Approved, Rejection};
use self::board::Board;
pub use self::board::Eviction;
use self::draft::Draft;
pub use self::drain::{Delay, Displacement, Evacuation, Fate, evacuate};
pub use self::field::Odds;
pub use self::headroom::Fragile;
pub use self::hitch::{Cause, Course, Hitch};
pub use self::obstacle::Obstacle;
pub use self::options::{BadControl, Limits, Options};
pub use self::recheck::{Clearance, LOOKAHEAD, Sites, recheck};
pub use self::shortcomings::{Held, Shortcoming, Stuck, Trouble};
pub use self::symptoms::{
    Drifted, EVEN_LOAD, OffSpread, OneDatacenter, OneValue, Outlier, Relief, Stack, Symptoms, TIGHT_PACKING, Uneven,
    symptoms,
};
use crate::analysis::Analysis;
use crate::model::{Alloc, Cluster, Sight};
use crate::names::{JobKey, NodeId};
use crate::view::{Aims, Consent, Curve, Figures, Gap, Goal};

/// How many sites the searches of one round may look at, beyond their first attempts.
const EFFORT: usize = 4_000_000;

#[derive(Debug)]
pub struct Proposal {
    pub aims: Aims,
    pub steps: Vec<Step>,
    pub closed: Vec<Gap>,
    /// The blocked services that get capacity for one allocation or more.
    pub unblocked: Vec<JobKey>,
    /// With `pack`: the nodes that then run only system jobs, and can be switched off.
    pub empty: Vec<NodeId>,
    /// The same that must stay on, so that the largest node can be lost.
    pub spares: Vec<NodeId>,
    /// The same that must stay on, because no other could run the job.
    pub last_hosts: Vec<(NodeId, JobKey)>,
    pub curves: Vec<Curve>,
    /// Before and after.
    pub figures: [Figures; 2],
    pub shortcomings: Vec<Shortcoming>,
    pub held: Vec<Held>,
    /// The goals that more moves would take further.
    pub capped: BTreeSet<Goal>,
    /// Another plan could gain more, by moving some allocation a second time.
    pub has_sequel: bool,
    /// The cluster once every move has landed as previewed, and the system jobs have started.
    pub after: Analysis,
}

/// An allocation that could move, with consent to all of these.
pub type Waiting = (Arc<Alloc>, Vec<Consent>);

/// Why nothing may be planned on a picture.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unsound {
    #[error("NOMAD_TOKEN sees only part of the cluster, so nodes may be fuller than they look")]
    Partial,
    #[error("part of Nomad's answer could not be read, so nodes may be fuller than they look")]
    Unreadable,
    #[error("Nomad's scheduler is paused (PauseEvalBroker), so a stopped allocation would not be replaced")]
    Paused,
}

pub fn soundness(cluster: &Cluster) -> Result<(), Unsound> {
    let facts = &cluster.facts;
    if facts.sight == Sight::Partial {
        Err(Unsound::Partial)
    } else if !facts.unreadable.is_empty() {
        Err(Unsound::Unreadable)
    } else if cluster.is_paused() {
        Err(Unsound::Paused)
    } else {
        Ok(())
    }
}

pub fn propose(analysis: &Analysis, options: &Options) -> Result<Proposal, Unsound> {
    soundness(analysis.cluster())?;
    Ok(rounds::plan(analysis, options))
}

/// How the nodes and jobs that some aims cover stand now.
pub fn survey(analysis: &Analysis, aims: &Aims) -> Figures {
    account::figures(&Board::new(analysis, &Options::pursuing(aims, &Limits::default())))
}

/// How far the nodes that some aims cover lie outside their bands, in all. Only its order has a meaning.
pub fn imbalance(analysis: &Analysis, aims: &Aims) -> i64 {
    let options = Options::pursuing(aims, &Limits::default());
    let board = Board::new(analysis, &options);
    board.sites().map(|site| board.excess(site)).sum()
}

/// The same number for the nodes that a plan for balance compares with each other.
pub fn peers(analysis: &Analysis) -> HashMap<NodeId, usize> {
    let options = Options { goals: Some([Goal::Balance].into()), ..Options::default() };
    let board = Board::new(analysis, &options);
    board.sites().filter_map(|site| Some((board[site].node.id.clone(), board.bands.of(site)?.peers))).collect()
}

/// How many moves one goal that frees capacity takes, and the first job that stays without it.
/// It is quick, and makes no plan.
pub fn moves_to_free(
    analysis: &Analysis,
    goal: Goal,
    options: &Options,
) -> Result<(usize, Option<Shortcoming>), Unsound> {
    soundness(analysis.cluster())?;
    let options = Options { goals: Some([goal].into()), ..options.clone() };
    let mut draft = Draft::new(Board::new(analysis, &options), options.max_moves, EFFORT / 40);
    let open = goals::pursue(&mut draft);
    let shortcoming = shortcomings::all(&mut draft, open).into_iter().next();
    Ok((draft.legs.len(), shortcoming))
}
