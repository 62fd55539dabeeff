//! Chooses the moves that come before Nomad's drain, and a destination for each.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::model::JobKind;
use plimsoll_shared::domain::{DrainEffect, Goal, Method, Plan};
use plimsoll_shared::ids::{AllocId, JobKey};

use super::{DrainInput, DrainedAlloc, Fallback};
use crate::plan::draft_move::DraftMove;
use crate::plan::headroom::needs_only_capacity;
use crate::plan::metrics::{measure, plan_metrics};
use crate::plan::obstacle::Obstacle;
use crate::plan::options::PlanOptions;
use crate::plan::proposal::build_proposal;
use crate::plan::search::draft::{Draft, draft_move};
use crate::plan::search::simulate;
use crate::plan::state::{AllocIx, CandidateMove, NodeIx, SearchState};
use crate::plan::stop_first::DestinationPolicy;
use crate::plan::{goals, start_first};

/// A stop-first move needs a fence of most other nodes. That is only worth it while at least one in this many of them
/// is still to be drained, so that Nomad may well choose one.
const FENCE_IF_LATER_IS_ONE_IN: usize = 10;

pub struct Moves {
    pub plan: Option<Plan>,
    pub allocs: Vec<DrainedAlloc>,
    pub after: Analysis,
    pub fallbacks: HashMap<AllocId, Fallback>,
    /// The allocations that no other node could run, however much capacity it had free.
    pub tied: HashSet<AllocId>,
}

/// In `start`, the nodes to drain are already ineligible.
pub fn choose(start: &Analysis, input: &DrainInput) -> Moves {
    let options = options_with_all_consent(start, input);
    let mut draft = Draft::new(goals::search_state(start, &options), usize::MAX, 0);
    let state = &mut draft.state;
    let leaving = leaving_allocs(state, input);
    let id_of = |state: &SearchState, alloc: AllocIx| state[alloc].alloc.id.clone();
    let tied = leaving.iter().filter(|alloc| !needs_only_capacity(state, **alloc));
    let tied = tied.map(|alloc| id_of(state, *alloc)).collect();
    let failing_jobs: HashSet<_> =
        input.failing.iter().filter_map(|id| Some(&start.cluster().alloc(id)?.key)).collect();
    let schedulable = state.nodes().filter(|node| state[*node].schedulable).count();
    let may_fence = !input.is_quick && input.later.len() * FENCE_IF_LATER_IS_ONE_IN >= schedulable;

    let mut fallbacks = HashMap::new();
    let drafted = state.try_then_undo(|state| {
        let mut drafted = Vec::new();
        for &alloc in &leaving {
            let found = find_move(state, alloc, input, &failing_jobs, may_fence);
            if input.options.method == Method::StartFirst {
                fallbacks.extend(found.fallback.map(|why| (id_of(state, alloc), why)));
            }
            if let Some(found) = found.drafted {
                state.apply(found.candidate);
                drafted.push(found);
            }
        }
        drafted
    });
    let drafted = start_first::share_pins(state, &drafted);
    let Some(after) = simulate::apply_moves(state, drafted.iter().map(|drafted| drafted.candidate)) else {
        return Moves { plan: None, allocs: Vec::new(), after: start.clone(), fallbacks, tied };
    };
    let allocs = drafted.iter().map(|drafted| describe(state, drafted, input, &fallbacks)).collect();
    let plan = (!drafted.is_empty() && !input.is_quick).then(|| {
        let metrics = [plan_metrics(&draft.state), measure(&after, &draft.state.objective)];
        draft.moves = drafted;
        build_proposal(&mut draft, metrics, after.clone()).to_plan(start)
    });
    Moves { plan, allocs, after, fallbacks, tied }
}

/// The consent that was given decides each allocation's method. One that it allows no method for is planned as if it
/// had been named.
fn options_with_all_consent(start: &Analysis, input: &DrainInput) -> PlanOptions {
    let on_nodes = input.nodes.iter().flat_map(|node| start.cluster().allocs_on(node));
    let mut options = PlanOptions {
        goals: Some([Goal::Drain].into()),
        method: input.options.method,
        accept: input.options.accept.clone(),
        allow: input.options.allow.clone(),
        only: on_nodes.map(|alloc| (alloc.id.clone(), None)).collect(),
        limits: input.limits.clone(),
        cancellation: input.cancellation.clone(),
        ..PlanOptions::default()
    };
    let state = goals::search_state(start, &options);
    let waiting = leaving_allocs(&state, input).into_iter().map(|alloc| &state[alloc]);
    let waiting = waiting.filter(|alloc| matches!(alloc.obstacle, Some(Obstacle::NeedsConsent(..))));
    let ids = waiting.map(|alloc| alloc.alloc.id.to_string()).collect_vec();
    drop(state);
    options.allow.extend(ids);
    options
}

/// The service allocations on the nodes, largest first. Within a group the lowest index is first, as a pin requires.
fn leaving_allocs(state: &SearchState, input: &DrainInput) -> Vec<AllocIx> {
    let nodes = state.nodes().filter(|node| input.nodes.contains(&state[*node].node.id));
    let services = nodes.flat_map(|node| state.allocs_of_kind(node, JobKind::Service));
    let size = |alloc: AllocIx| state.group_of(alloc).size.resources();
    let placed = services.filter(|alloc| !state[*alloc].is_placeholder());
    placed.sorted_by_key(|alloc| (Reverse((size(*alloc).memory, size(*alloc).cpu)), *alloc)).collect()
}

struct FoundMove {
    drafted: Option<DraftMove>,
    fallback: Option<Fallback>,
}

fn find_move(
    state: &mut SearchState,
    alloc: AllocIx,
    input: &DrainInput,
    failing_jobs: &HashSet<&JobKey>,
    may_fence: bool,
) -> FoundMove {
    let left_to_nomad = |why| FoundMove { drafted: None, fallback: Some(why) };
    if let Some(obstacle) = state[alloc].obstacle.clone() {
        return left_to_nomad(match obstacle {
            Obstacle::StickyDisk => Fallback::StickyDisk,
            other => Fallback::Obstacle(other),
        });
    } else if input.unmovable.contains(&state[alloc].alloc.id) {
        return left_to_nomad(Fallback::Skipped);
    } else if failing_jobs.contains(&state[alloc].alloc.key) {
        return left_to_nomad(Fallback::JobFailing);
    }
    let moves = state.nodes().map(|to| CandidateMove { alloc, to, goal: Goal::Drain });
    let Some(best) = moves.filter(|mv| state.permits(*mv)).min_by_key(|mv| rank(state, alloc, mv.to, input)) else {
        return left_to_nomad(Fallback::Obstacle(Obstacle::NoDestination));
    };
    let fallback = state.check_start_first(alloc, best.to).err().map(Fallback::CannotStartFirst);
    let is_worthwhile = fallback.is_none() || (may_fence && !input.later.contains(&state[best.to].node.id));
    let drafted = is_worthwhile.then(|| draft_move(state, best, &mut [], DestinationPolicy::Exact).ok()).flatten();
    FoundMove { drafted: drafted.map(|drafted| DraftMove { has_chosen_destination: true, ..drafted }), fallback }
}

/// The best destination allows a start-first move and harms nothing. Of those, it is one that will not be drained
/// later, and then the least full.
fn rank(state: &SearchState, alloc: AllocIx, to: NodeIx, input: &DrainInput) -> impl Ord + use<> {
    let node = &state[to];
    let harms = (
        state.check_start_first(alloc, to).is_err(),
        state.has_gap(to),
        node.count_of(state[alloc].group),
        state.stacking_gains(alloc, state[alloc].source, to).any(|gain| gain < 0),
        state.violates_preferences(alloc, to),
    );
    let fullness = (node.allocated + state.group_of(alloc).size).largest_share_of(node.capacity);
    (harms, input.later.contains(&node.node.id), (fullness * 1e6) as i64)
}

fn describe(
    state: &SearchState,
    DraftMove { candidate, method, .. }: &DraftMove,
    input: &DrainInput,
    fallbacks: &HashMap<AllocId, Fallback>,
) -> DrainedAlloc {
    let alloc = state[candidate.alloc].alloc.clone();
    let risks = state.risks(candidate.alloc, *method).for_operator;
    DrainedAlloc {
        effect: if *method == Method::StartFirst { DrainEffect::NoDowntime } else { DrainEffect::Dip },
        to: Some(state.node_id(candidate.to)),
        is_steered: true,
        is_batch: false,
        is_working: true,
        missing_consent: input.missing_consent(&alloc, &risks),
        risks,
        problem: None,
        is_named: input.is_allowed(&alloc),
        fallback: fallbacks.get(&alloc.id).cloned(),
        is_waited_for_in_vain: false,
        alloc,
    }
}
