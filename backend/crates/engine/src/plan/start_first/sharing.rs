//! Arranges a finished plan's start-first moves into pins. Each pin costs a job two versions, so moves share one
//! wherever Nomad is then still certain to replace the planned allocations on the planned nodes.

use std::collections::HashMap;

use itertools::Itertools;
use plimsoll_shared::domain::Method;

use super::build_pin;
use crate::plan::draft_move::DraftMove;
use crate::plan::state::{Gain, SearchState};

/// A run makes a move that gains nothing by itself only if it can see the later move that needs it. In a plan longer
/// than a run looks ahead, such a move therefore keeps its place.
const MAX_FREELY_REORDERED_MOVES: usize = 128;

/// Makes the moves of each group off each node take the allocations with the lowest indexes, in order, because those
/// are the ones that a pin replaces. The searches treat such allocations as interchangeable.
pub fn move_lowest_indexes(state: &SearchState, moves: &mut [DraftMove]) {
    let may_start_first =
        moves.iter_mut().map(|drafted| &mut drafted.candidate.alloc).filter(|alloc| state.may_start_first(**alloc));
    for ((group, source), moved) in
        may_start_first.into_group_map_by(|alloc| (state[**alloc].group, state[**alloc].source))
    {
        let lowest = state[group].allocs().filter(|alloc| state[*alloc].source == source);
        moved.into_iter().zip(lowest).for_each(|(alloc, lowest)| *alloc = lowest);
    }
}

/// Numbers the pins, and moves each start-first move up to the pin that it shares. No move may be applied to `state`.
pub fn share_pins(state: &mut SearchState, moves: &[DraftMove]) -> Vec<DraftMove> {
    let reordered = into_pins(state, moves, true);
    let candidates = reordered.iter().map(|drafted| drafted.candidate).collect_vec();
    if state.gain_if_permitted(&candidates).is_some() { reordered } else { into_pins(state, moves, false) }
}

fn into_pins(state: &mut SearchState, moves: &[DraftMove], may_reorder: bool) -> Vec<DraftMove> {
    // Each step is one stop-first move, or the moves of one pin.
    let mut steps: Vec<Vec<&DraftMove>> = Vec::new();
    let mut last_step_of_job = HashMap::new();
    let mut last_step_off_node = HashMap::new();
    state.try_then_undo(|state| {
        for drafted in moves {
            let mv = drafted.candidate;
            let job = &state.job_of(mv.alloc).key;
            let may_move_up = may_reorder
                && (moves.len() <= MAX_FREELY_REORDERED_MOVES
                    || state.for_chosen_goals(state.move_gain(mv.alloc, mv.to)) > Gain::ZERO);
            let can_join = |step: &usize| {
                let joined = steps[*step].iter().chain([&drafted]);
                // A move that left the destination since then may have freed the capacity that this one needs.
                (may_move_up || *step + 1 == steps.len())
                    && last_step_off_node.get(&mv.to).is_none_or(|departure| departure < step)
                    && joined.clone().all(|member| member.method == Method::StartFirst)
                    && build_pin(state, &joined.map(|member| member.candidate).collect_vec()).is_some()
            };
            let step = last_step_of_job.get(job).copied().filter(can_join).unwrap_or(steps.len());
            steps.resize(steps.len().max(step + 1), Vec::new());
            steps[step].push(drafted);
            last_step_of_job.insert(job, step);
            let departure = last_step_off_node.entry(state[mv.alloc].source).or_insert(step);
            *departure = step.max(*departure);
            state.apply(mv);
        }
    });
    let mut pins = 1..;
    let numbered = steps.into_iter().flat_map(|step| {
        let pin = if step[0].method == Method::StartFirst { pins.next() } else { None };
        step.into_iter().map(move |drafted| DraftMove { pin, ..drafted.clone() })
    });
    numbered.collect()
}
