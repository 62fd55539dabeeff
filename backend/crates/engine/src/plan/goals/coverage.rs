//! The goal `coverage`: free capacity for system jobs on the nodes where they do not fit.

use std::cmp::Reverse;

use itertools::Itertools;
use plimsoll_shared::domain::Goal;

use crate::plan::search::draft::Draft;
use crate::plan::search::errand::{Errand, Failure};
use crate::plan::state::{Board, Role, SiteId, TenantId};

/// The gaps of up to this many nodes are solved as one problem.
const TOGETHER: usize = 8;
const DETOURS: usize = 8;
/// How many times a round's budget may be spent on shortening a plan that closes every gap. Few plans need it.
const SECOND_LOOK: usize = 4;

/// A system job that does not fit on a node, with a placeholder for each of its groups.
#[derive(Clone)]
pub struct Gap {
    pub site: SiteId,
    pub seats: Vec<TenantId>,
}

pub type Open = (Gap, Failure);

pub fn pursue(draft: &mut Draft) -> Vec<Open> {
    let gaps = gaps(&draft.board).into_iter().map(|gap| (errand([&gap]).least(draft), gap)).collect_vec();
    let priority = |gap: &Gap| gap.seats.first().map(|seat| draft.board.team_of(*seat).ask.job.priority);
    let gaps = gaps.into_iter().sorted_by_key(|(least, gap)| (Reverse(priority(gap)), *least));
    let (hopeful, hopeless): (Vec<_>, Vec<_>) = gaps.partition(|(least, _)| least.is_some());
    let [hopeful, hopeless] = [hopeful, hopeless].map(|gaps| gaps.into_iter().map(|(_, gap)| gap).collect_vec());

    let (start, most, effort) = (draft.checkpoint(), draft.moves_left(), draft.effort);
    let is_small = hopeful.iter().map(|gap| gap.site).unique().count() <= TOGETHER;
    let mut open = Vec::new();
    if hopeful.len() < 2 || !is_small || errand(&hopeful).run(draft, most).is_err() {
        open = node_by_node(draft, &hopeful);
    }
    if is_small && (draft.hurried || !open.is_empty()) {
        // One node's moves may have taken capacity that the next node needed. Or the only free capacity may be on
        // nodes that keep a gap.
        let closed = |draft: &Draft| hopeful.iter().filter(|gap| !is_open(&draft.board, gap)).collect_vec();
        for (gap, _) in &open {
            let all = Errand { last_resort: true, ..errand(closed(draft).into_iter().chain([gap])) };
            if is_open(&draft.board, gap) {
                draft.reconsider(start, |draft| all.run(draft, most).is_ok());
            }
        }
        let (all, made) = (errand(closed(draft)), most - draft.moves_left());
        if made > 1 {
            if draft.hurried && closed(draft).len() == hopeful.len() {
                draft.effort = SECOND_LOOK * effort;
            }
            draft.reconsider(start, |draft| all.run(draft, made - 1).is_ok());
        }
    }
    open.extend(hopeless.into_iter().map(|gap| (gap, Failure::NoWay)));
    open.retain(|(gap, _)| is_open(&draft.board, gap));
    open
}

/// Closes all the gaps of each node together. If that fails, closes as many as possible, by priority.
fn node_by_node(draft: &mut Draft, gaps: &[Gap]) -> Vec<Open> {
    let mut open = Vec::new();
    for site in gaps.iter().map(|gap| gap.site).unique() {
        let here = gaps.iter().filter(|gap| gap.site == site && is_open(&draft.board, gap)).collect_vec();
        if here.len() > 1 && errand(here.iter().copied()).run(draft, draft.moves_left()).is_ok() {
            continue;
        }
        for gap in here {
            if is_open(&draft.board, gap)
                && let Err(failure) = errand([gap]).run(draft, draft.moves_left())
            {
                open.push((gap.clone(), failure));
            }
        }
    }
    open
}

/// Adds the moves that close one gap to the draft, ignoring the move limit.
pub fn close(draft: &mut Draft, gap: &Gap) -> Result<(), Failure> {
    Errand { last_resort: true, ..errand([gap]) }.run(draft, usize::MAX)
}

fn errand<'g>(gaps: impl IntoIterator<Item = &'g Gap>) -> Errand {
    let seats = gaps.into_iter().flat_map(|gap| gap.seats.iter().copied()).collect();
    Errand { goal: Goal::Coverage, seats, detours: DETOURS, ..Errand::default() }
}

fn is_open(board: &Board, gap: &Gap) -> bool {
    gap.seats.iter().any(|seat| board.is_waiting(*seat))
}

fn gaps(board: &Board) -> Vec<Gap> {
    let on_site = |site: SiteId| {
        let seats = board.waiting_on(site).filter(|seat| board[*seat].role == Role::StarvedSeat);
        let seats = seats.filter(|seat| board.team_of(*seat).wanted).collect_vec();
        let jobs = seats.chunk_by(|a, b| board.team_of(*a).is_kin(board[*b].team));
        jobs.map(|seats| Gap { site, seats: seats.to_vec() }).collect_vec()
    };
    board.sites().filter(|site| board[*site].wanted).flat_map(on_site).collect()
}
