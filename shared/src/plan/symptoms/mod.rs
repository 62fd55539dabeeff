//! What is amiss with a placement, by the planner's own rules, so that the plan for it clears it.
//!
//! A plan mends every small fault, and Nomad's sampling leaves such faults in any cluster. So each
//! symptom has a threshold well beyond what a plan aims for.

mod drift;
mod headroom;
mod packing;
mod stacks;
mod unevenness;

use std::sync::Arc;

pub use self::drift::OffSpread;
pub use self::headroom::Fragile;
pub use self::packing::could_free;
pub use self::stacks::Stack;
pub use self::unevenness::{Outlier, Relief, Uneven};
use super::board::{Board, Hop, SiteId, TeamId, TenantId};
use super::{Limits, Obstacle, Options};
use crate::analysis::Analysis;
use crate::model::{Alloc, JobKind};
use crate::view::Goal;

/// Balance or packing alone would stack copies to gain a point or a node.
pub const EVEN_LOAD: [Goal; 2] = [Goal::Stacking, Goal::Balance];
pub const TIGHT_PACKING: [Goal; 2] = [Goal::Stacking, Goal::Pack];

#[derive(Default)]
pub struct Symptoms {
    pub stacks: Vec<Stack>,
    /// Copies whose constraints no longer hold, each with what will keep it in place.
    pub drifted: Vec<(Arc<Alloc>, Option<Obstacle>)>,
    pub off_spread: Vec<OffSpread>,
    pub uneven: Vec<Uneven>,
    pub fragile: Vec<Fragile>,
}

pub fn symptoms(analysis: &Analysis, limits: &Limits) -> Symptoms {
    let goals = Some([Goal::Stacking, Goal::Drift, Goal::Balance].into());
    let options = Options { goals, limits: limits.clone(), ..Options::default() };
    let mut board = Board::new(analysis, &options);
    Symptoms {
        stacks: stacks::all(&board),
        drifted: drift::drifted(&board),
        off_spread: drift::off_spread(&board),
        uneven: unevenness::all(&board),
        fragile: headroom::all(&mut board),
    }
}

fn of_kind(board: &Board, site: SiteId, kind: JobKind) -> impl Iterator<Item = TenantId> {
    board[site].residents().filter(move |tenant| board.team_of(*tenant).ask.job.kind == kind)
}

/// The move is open to a plan, and not against the wish of the job's author.
fn is_welcome(board: &Board, hop: Hop) -> bool {
    board.welcomes(hop) && !prefers(board, board[hop.tenant].team, board[hop.tenant].home, hop.to)
}

/// By its affinities.
fn prefers(board: &Board, team: TeamId, this: SiteId, that: SiteId) -> bool {
    let liking = |site: SiteId| {
        let met = board[team].ask.group.affinities.iter().filter(|it| it.rule.holds(board[site].node) == Some(true));
        met.map(|affinity| affinity.weight).fold(0, i64::saturating_add)
    };
    liking(this) > liking(that)
}

/// What keeps every copy of a team in place, and will go on doing so.
fn anchor(board: &Board, team: TeamId) -> Option<Obstacle> {
    let mut obstacles = board[team].copies().map(|copy| board[copy].obstacle.as_ref().filter(|it| it.is_lasting()));
    obstacles.next()?.filter(|_| obstacles.all(|obstacle| obstacle.is_some())).cloned()
}
