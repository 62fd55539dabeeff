//! The goal `manual`: make the move that an operator has asked for. No search looks for such a move.

use plimsoll_shared::domain::Goal;

use super::GoalSpec;
use crate::plan::explain::purpose::MovePurpose;
use crate::plan::state::GoalRules;

pub(super) static SPEC: GoalSpec = GoalSpec {
    rules: GoalRules {
        move_gain: |state, _, _, _| state.has_goal(Goal::Manual).into(),
        allows_destination: |_, _, _| true,
        is_served_by: |_, _, _| true,
        balance_slack: |_, _| 0,
    },
    is_planned_last: false,
    add_moves: |_| {},
    possible_gain: |_| 0,
    purpose: |_, _, _| Some(MovePurpose::Requested),
    explain_unmet: |_| Vec::new(),
};
