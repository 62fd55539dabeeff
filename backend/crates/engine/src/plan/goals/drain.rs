//! The goal `drain`: empty a node that has been made ineligible. `plan::guided_drain` chooses its moves.

use plimsoll_shared::domain::Goal;

use super::{GoalSpec, manual};
use crate::plan::state::GoalRules;

pub(super) static SPEC: GoalSpec = GoalSpec {
    rules: GoalRules { move_gain: |state, _, _, _| state.has_goal(Goal::Drain).into(), ..manual::SPEC.rules },
    ..manual::SPEC
};
