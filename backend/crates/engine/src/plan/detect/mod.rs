//! Detects placement problems for the findings. It uses the planner's own rules, so a plan clears what it reports.
//!
//! A plan fixes even small problems, and Nomad's random sampling leaves those in every cluster. So each detector has a
//! threshold well beyond what a plan aims for.

mod concentration;
mod drift;
mod stacks;
mod unevenness;

use plimsoll_cluster::analysis::Analysis;
use plimsoll_shared::domain::Goal;

pub use self::concentration::{OneDatacenter, OneValue};
pub use self::drift::{Drifted, OffSpread};
pub use self::stacks::Stack;
pub use self::unevenness::{Outlier, Relief, Uneven};
use super::explain::account::services;
use super::headroom::{self, Fragile};
use super::state::{Board, TeamId};
use super::{Limits, Obstacle, Options};

/// The goals to suggest for evening out load. Without `stacking`, a plan would stack allocations for a small gain.
pub const EVEN_LOAD: [Goal; 2] = [Goal::Stacking, Goal::Balance];
/// The goals to suggest for emptying nodes. They include `stacking` for the same reason as [`BALANCE_GOALS`].
pub const TIGHT_PACKING: [Goal; 2] = [Goal::Stacking, Goal::Pack];

#[derive(Default)]
pub struct Symptoms {
    pub stacks: Vec<Stack>,
    pub in_one_datacenter: Vec<OneDatacenter>,
    pub on_one_value: Vec<OneValue>,
    /// Allocations whose node no longer meets their constraints.
    pub drifted: Vec<Drifted>,
    /// Allocations that would fit on a node that their job clearly prefers.
    pub off_affinity: Vec<Drifted>,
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
        in_one_datacenter: concentration::in_one_datacenter(&board),
        on_one_value: concentration::on_one_value(&board),
        drifted: drift::all(&board, Board::breaks_constraints),
        off_affinity: drift::all(&board, |board, copy| {
            board[copy].has_preferred_site && !board.breaks_constraints(copy)
        }),
        off_spread: drift::off_spread(&board),
        uneven: unevenness::all(&board),
        fragile: headroom::fragile_pools(&mut board),
    }
}

/// The obstacle that permanently keeps every allocation of a group in place, if there is one.
fn anchor(board: &Board, team: TeamId) -> Option<Obstacle> {
    let mut obstacles = board[team].copies().map(|copy| board[copy].obstacle.as_ref().filter(|it| it.is_lasting()));
    obstacles.next()?.filter(|_| obstacles.all(|obstacle| obstacle.is_some())).cloned()
}

/// The service groups with no deployment under way. During one, Nomad is replacing the allocations anyway.
fn at_rest(board: &Board) -> impl Iterator<Item = TeamId> {
    services(board).filter(|team| !board.analysis.cluster().is_deploying(&board[*team].ask.job.key))
}
