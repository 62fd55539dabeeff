//! The goal `coverage`: free capacity for system jobs on the nodes where they do not fit.

use std::cmp::Reverse;

use itertools::Itertools;
use plimsoll_shared::domain::Goal;

use crate::plan::search::draft::Draft;
use crate::plan::search::relocate::{Relocation, SearchFailure};
use crate::plan::state::{AllocIx, AllocRole, NodeIx, SearchState};

/// The gaps of up to this many nodes are solved as one problem.
const MAX_NODES_SOLVED_TOGETHER: usize = 8;
const MAX_EXTRA_DEPTH: usize = 8;
/// How many times a round's budget may be spent on shortening a plan that closes every gap. Few plans need it.
const SHORTENING_BUDGET_FACTOR: usize = 4;

/// A system job that does not fit on a node, with a placeholder for each of its groups.
#[derive(Clone)]
pub struct CapacityGap {
    pub node: NodeIx,
    pub placeholders: Vec<AllocIx>,
}

pub type UnclosedGap = (CapacityGap, SearchFailure);

pub fn add_moves(draft: &mut Draft) -> Vec<UnclosedGap> {
    let gaps =
        find_gaps(&draft.state).into_iter().map(|gap| (relocation_for([&gap]).min_moves(draft), gap)).collect_vec();
    let priority =
        |gap: &CapacityGap| gap.placeholders.first().map(|seat| draft.state.group_of(*seat).request.job.priority);
    let gaps = gaps.into_iter().sorted_by_key(|(least, gap)| (Reverse(priority(gap)), *least));
    let (hopeful, hopeless): (Vec<_>, Vec<_>) = gaps.partition(|(least, _)| least.is_some());
    let [hopeful, hopeless] = [hopeful, hopeless].map(|gaps| gaps.into_iter().map(|(_, gap)| gap).collect_vec());

    let start = draft.checkpoint();
    let most = draft.moves_left();
    let effort = draft.budget;
    let is_small = hopeful.iter().map(|gap| gap.node).unique().count() <= MAX_NODES_SOLVED_TOGETHER;
    let mut open = Vec::new();
    if hopeful.len() < 2 || !is_small || relocation_for(&hopeful).run(draft, most).is_err() {
        open = close_node_by_node(draft, &hopeful);
    }
    if is_small && (draft.budget_exhausted || !open.is_empty()) {
        // One node's moves may have taken capacity that the next node needed. Or the only free capacity may be on
        // nodes that keep a gap.
        let closed = |draft: &Draft| hopeful.iter().filter(|gap| !is_open(&draft.state, gap)).collect_vec();
        for (gap, _) in &open {
            let all = Relocation { may_use_gap_nodes: true, ..relocation_for(closed(draft).into_iter().chain([gap])) };
            if is_open(&draft.state, gap) {
                draft.try_alternative(start, |draft| all.run(draft, most).is_ok());
            }
        }
        let all = relocation_for(closed(draft));
        let made = most - draft.moves_left();
        if made > 1 {
            if draft.budget_exhausted && closed(draft).len() == hopeful.len() {
                draft.budget = SHORTENING_BUDGET_FACTOR * effort;
            }
            draft.try_alternative(start, |draft| all.run(draft, made - 1).is_ok());
        }
    }
    open.extend(hopeless.into_iter().map(|gap| (gap, SearchFailure::NoSolution)));
    open.retain(|(gap, _)| is_open(&draft.state, gap));
    open
}

/// Closes all the gaps of each node together. If that fails, closes as many as possible, by priority.
fn close_node_by_node(draft: &mut Draft, gaps: &[CapacityGap]) -> Vec<UnclosedGap> {
    let mut open = Vec::new();
    for site in gaps.iter().map(|gap| gap.node).unique() {
        let here = gaps.iter().filter(|gap| gap.node == site && is_open(&draft.state, gap)).collect_vec();
        if here.len() > 1 && relocation_for(here.iter().copied()).run(draft, draft.moves_left()).is_ok() {
            continue;
        }
        for gap in here {
            if is_open(&draft.state, gap)
                && let Err(failure) = relocation_for([gap]).run(draft, draft.moves_left())
            {
                open.push((gap.clone(), failure));
            }
        }
    }
    open
}

/// Adds the moves that close one gap to the draft, ignoring the move limit.
pub fn close_gap(draft: &mut Draft, gap: &CapacityGap) -> Result<(), SearchFailure> {
    Relocation { may_use_gap_nodes: true, ..relocation_for([gap]) }.run(draft, usize::MAX)
}

fn relocation_for<'g>(gaps: impl IntoIterator<Item = &'g CapacityGap>) -> Relocation {
    let placeholders = gaps.into_iter().flat_map(|gap| gap.placeholders.iter().copied()).collect();
    Relocation { goal: Goal::Coverage, placeholders, extra_depth: MAX_EXTRA_DEPTH, ..Relocation::default() }
}

fn is_open(board: &SearchState, gap: &CapacityGap) -> bool {
    gap.placeholders.iter().any(|seat| board.is_waiting(*seat))
}

fn find_gaps(board: &SearchState) -> Vec<CapacityGap> {
    let on_site = |node: NodeIx| {
        let seats = board.waiting_on(node).filter(|seat| board[*seat].role == AllocRole::GapPlaceholder);
        let seats = seats.filter(|seat| board.group_of(*seat).in_scope).collect_vec();
        let jobs = seats.chunk_by(|a, b| board.group_of(*a).is_same_job(board[*b].group));
        jobs.map(|seats| CapacityGap { node, placeholders: seats.to_vec() }).collect_vec()
    };
    board.nodes().filter(|node| board[*node].in_scope).flat_map(on_site).collect()
}
