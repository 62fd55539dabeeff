//! Turns a finished draft into a [`Proposal`]: the purpose of each move, and the metrics of the plan.

use std::collections::BTreeSet;
use std::sync::Arc;

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::model::{Alloc, JobKind};
use plimsoll_shared::domain::{Consent, CoverageState, Gap, Goal, GoalProgress, PlanMetrics};
use plimsoll_shared::ids::{JobKey, NodeId};

use super::unmet;
use crate::plan::placement::candidates::{CandidateNodes, PlacementOdds};
use crate::plan::placement::destinations::{DestinationPolicy, choose_destination};
use crate::plan::search::draft::{Draft, FencedMove};
use crate::plan::state::{AllocIx, AllocRole, CandidateMove, Gain, GroupIx, NodeIx, SearchState};
use crate::plan::{Proposal, headroom};

/// How many later moves are taken into account when a move's acceptable nodes are narrowed.
const MAX_LATER_MOVES: usize = 32;
/// Only the first moves of a plan are narrowed, because a run looks no further ahead.
const MAX_NARROWED_MOVES: usize = 128;

/// A move of a finished plan, with its fence and the reason for it.
#[derive(Clone, Debug)]
pub struct PlannedMove {
    pub alloc: Arc<Alloc>,
    pub to: NodeId,
    /// The nodes to fence, starting with the source.
    pub fence: Vec<NodeId>,
    pub odds: PlacementOdds,
    pub goal: Goal,
    pub purpose: MovePurpose,
    pub consent: Vec<Consent>,
    /// The destination will have more allocations of the group than the source had.
    pub increases_stacking: bool,
    pub lowers_affinity: bool,
    pub is_below_memory_max: bool,
}

/// Why a plan makes a move.
#[derive(Clone, Debug, PartialEq)]
pub enum MovePurpose {
    /// The move frees capacity on the source for these system jobs or blocked services.
    FreesCapacity(Vec<JobKey>),
    /// The move frees capacity, or a `distinct_property` value, for a later move.
    PreparesLaterMove(Option<Arc<Alloc>>),
    /// The move separates the allocation from this many others of its group on the source.
    Unstacks(usize),
    /// The move brings the group closer to its `spread` on this attribute.
    RestoresSpread(String),
    FixesDrift,
    /// The move evens out memory or CPU. `from` and `to` hold each node's allocated share, before and after.
    Balances {
        memory: bool,
        from: [f64; 2],
        to: [f64; 2],
    },
    EmptiesNode {
        last: bool,
    },
}

impl PlannedMove {
    /// Finds this move in another search state of the same cluster.
    pub(crate) fn to_candidate(&self, board: &SearchState) -> Option<CandidateMove> {
        let alloc = board.allocs().find(|alloc| board[*alloc].alloc.id == self.alloc.id)?;
        Some(CandidateMove { alloc, to: board.nodes().find(|site| board[*site].node.id == self.to)?, goal: self.goal })
    }
}

/// Builds the proposal. Afterwards the draft's state has every move of the plan applied.
pub fn build_proposal(plan: &mut Draft, metrics: [PlanMetrics; 2], after: Analysis) -> Proposal {
    let board = &mut plan.state;
    let legs = std::mem::take(&mut plan.moves);
    let pinned = unmet::pinned_allocs(board);
    let hops = legs.iter().map(|leg| leg.candidate).collect_vec();
    let sources = hops.iter().map(|candidate| board[candidate.alloc].source).sorted().dedup().collect_vec();
    let (seated, unblocked): (BTreeSet<_>, Vec<_>) = board.try_then_undo(|board| {
        hops.iter().for_each(|candidate| _ = board.apply(*candidate));
        let seats = sources.iter().flat_map(|site| board[*site].placeholders.iter().copied());
        // A gap is closed once every group of its job is placed.
        let is_closed =
            |seat: &AllocIx| board.sibling_placeholders(*seat).all(|fellow| board[fellow].location.is_some());
        let unblocked = board
            .placeholders_to_unblock()
            .filter_map(|seat| Some((board[seat].alloc.key.clone(), board[seat].location?)));
        (
            seats.filter(|seat| board[*seat].role == AllocRole::GapPlaceholder && is_closed(seat)).collect(),
            unblocked.collect(),
        )
    });

    let wanted = possible_gain(board);
    let mut gains = vec![Gain::ZERO];
    let moves = legs.into_iter().enumerate().map(|(place, leg)| {
        let later = &hops[place + 1..];
        let FencedMove { candidate, fence, odds } =
            if place < MAX_NARROWED_MOVES { narrow_destinations(board, leg, later) } else { leg };
        let (goal, purpose) = move_purpose(board, candidate, later, &seated, &unblocked);
        let CandidateMove { alloc, to, .. } = candidate;
        let increases_stacking =
            board.stacking_gains(alloc, board[alloc].source, to).next().is_some_and(|pairs| pairs < 0);
        let gain = board.apply(candidate);
        gains.push(gains[place] + gain);
        let id = |site: NodeIx| board[site].node.id.clone();
        PlannedMove {
            alloc: board[alloc].alloc.clone(),
            to: id(to),
            fence: fence.into_iter().map(id).collect(),
            odds,
            goal,
            purpose,
            consent: board.consents(alloc),
            increases_stacking,
            lowers_affinity: board.lowers_affinity(alloc, to),
            is_below_memory_max: board.is_below_memory_max(alloc, to),
        }
    });
    let moves = moves.collect();
    let mut empty = board.idle_nodes().filter(|_| board.has_goal(Goal::Pack)).collect_vec();
    let last_feasible_nodes = headroom::take_last_feasible_nodes(board, &mut empty);
    let spares =
        if board.objective.no_headroom { Vec::new() } else { headroom::take_headroom_nodes(board, &mut empty) };
    let ids = |sites: Vec<NodeIx>| sites.into_iter().map(|site| board[site].node.id.clone()).collect();

    Proposal {
        objective: board.objective.clone(),
        moves,
        closed_gaps: closed_gaps(board, &seated),
        unblocked: unblocked.into_iter().map(|(job, _)| job).unique().collect(),
        empty_nodes: ids(empty),
        headroom_nodes: ids(spares),
        last_feasible_nodes,
        curves: board.objective.goals.iter().filter_map(|goal| gain_curve(*goal, wanted, &gains)).collect(),
        metrics,
        unmet: Vec::new(),
        pinned,
        capped_goals: BTreeSet::new(),
        replan_would_help: false,
        after,
    }
}

/// Chooses a move's fence again. It was first chosen before the later moves were known, so it may allow nodes that
/// would break them.
fn narrow_destinations(board: &mut SearchState, leg: FencedMove, later: &[CandidateMove]) -> FencedMove {
    let field = CandidateNodes::of(board, leg.candidate.alloc);
    let route = choose_destination(
        board,
        &field,
        leg.candidate,
        &later[..later.len().min(MAX_LATER_MOVES)],
        DestinationPolicy::Fixed,
    );
    let tighter = route.ok().filter(|route| leg.odds.loose || !route.odds.loose);
    tighter.map(|route| FencedMove::new(leg.candidate, route)).unwrap_or(leg)
}

/// Returns the goal that a move serves, and how it serves that goal.
fn move_purpose(
    board: &SearchState,
    hop: CandidateMove,
    later: &[CandidateMove],
    seated: &BTreeSet<AllocIx>,
    unblocked: &[(JobKey, NodeIx)],
) -> (Goal, MovePurpose) {
    let CandidateMove { alloc, to, goal } = hop;
    let from = board[alloc].source;
    let team = board.group_of(alloc);
    let size = board[alloc].size;
    let served = board.waiting_on(from).filter(|seat| seated.contains(seat));
    let served = served.map(|seat| board.group_of(seat).request.job.key.clone()).unique().collect_vec();
    let unblocked =
        unblocked.iter().filter(|(_, site)| *site == from).map(|(job, _)| job.clone()).unique().collect_vec();
    let gives_way = || {
        MovePurpose::PreparesLaterMove(
            later.iter().find(|next| next.to == from).map(|next| board[next.alloc].alloc.clone()),
        )
    };
    let purpose = match goal {
        _ if !served.is_empty() && board.has_goal(Goal::Coverage) => {
            return (Goal::Coverage, MovePurpose::FreesCapacity(served));
        }
        _ if !unblocked.is_empty() => return (Goal::Unblock, MovePurpose::FreesCapacity(unblocked)),
        Goal::Stacking => match team.spread_targets.iter().find(|quota| quota.gain(from, to) > 0) {
            Some(quota) => MovePurpose::RestoresSpread(quota.attribute.clone()),
            None => MovePurpose::Unstacks(board[from].count_of(board[alloc].group) - 1),
        },
        Goal::Drift if board.fixes_drift(alloc, to) => MovePurpose::FixesDrift,
        Goal::Balance => {
            let off = |part: usize| {
                let deviation =
                    |site| board.load_ranges.of(site).map_or(0.0, |band| band.deviation(board[site].used)[part]);
                // A node can be far from average in a resource that the allocation hardly uses.
                let share = |site: NodeIx| size.0[part] as f64 / board[site].capacity.0[part].max(1) as f64;
                deviation(from) * share(from) - deviation(to) * share(to)
            };
            let part = usize::from(off(1) >= off(0));
            let shares = |site: NodeIx, change: i64| {
                [0, change].map(|change| {
                    (board[site].used.0[part] + change) as f64 / board[site].capacity.0[part].max(1) as f64
                })
            };
            MovePurpose::Balances { memory: part == 1, from: shares(from, -size.0[part]), to: shares(to, size.0[part]) }
        }
        Goal::Pack if later.iter().all(|next| next.to != from) => {
            MovePurpose::EmptiesNode { last: board[from].non_system_count == 1 }
        }
        _ => gives_way(),
    };
    (goal, purpose)
}

fn closed_gaps(board: &SearchState, seated: &BTreeSet<AllocIx>) -> Vec<Gap> {
    let firsts = seated.iter().copied().unique_by(|seat| (board[*seat].source, &board.group_of(*seat).request.job.key));
    let gaps = firsts.sorted_by_key(|seat| board[*seat].source).map(|first| {
        let node = board[board[first].source].node;
        let groups =
            board.sibling_placeholders(first).map(|seat| board.group_of(seat).request.group.name.clone()).collect();
        Gap {
            key: board.group_of(first).request.job.key.clone(),
            groups,
            node: node.name.clone(),
            node_id: node.id.clone(),
        }
    });
    gaps.collect()
}

/// The total gain that is possible for each goal. It is zero for `pack`, where it is not known in advance.
fn possible_gain(board: &SearchState) -> Gain {
    let mut wanted = Gain::ZERO;
    let in_scope = |tenant: &AllocIx| board.group_of(*tenant).in_scope && board[board[*tenant].source].in_scope;
    let tenants = || board.allocs().filter(in_scope);
    wanted[Goal::Coverage] = tenants().filter(|tenant| board[*tenant].role == AllocRole::GapPlaceholder).count() as i64;
    wanted[Goal::Unblock] = board.placeholders_to_unblock().count() as i64;
    wanted[Goal::Stacking] = service_groups(board).map(|team| board.stacking(team).possible_gain).sum();
    wanted[Goal::Drift] = tenants().filter(|tenant| board.has_drifted(*tenant)).count() as i64;
    wanted[Goal::Balance] = board.nodes().map(|site| board.imbalance(site)).sum();
    wanted
}

fn gain_curve(goal: Goal, wanted: Gain, gains: &[Gain]) -> Option<GoalProgress> {
    let most = gains.iter().map(|gain| gain[goal]).max().filter(|most| *most > 0)?;
    let share = |gain: &Gain| (gain[goal].max(0) as f64 / wanted[goal].max(most) as f64 * 1e3).floor() / 1e3;
    Some(GoalProgress { goal, reached: gains.iter().map(share).collect() })
}

/// The groups of the service jobs that are in scope.
pub fn service_groups(board: &SearchState) -> impl Iterator<Item = GroupIx> {
    board.groups().filter(|team| board[*team].in_scope && board[*team].request.job.kind == JobKind::Service)
}

pub fn plan_metrics(board: &SearchState) -> PlanMetrics {
    let scope = &board.objective.scope;
    let cluster = board.analysis.cluster();
    let jobs = || board.analysis.system_jobs().filter(|(job, _)| scope.includes_job(&job.key));
    let nodes = |state| {
        let all = jobs().flat_map(move |(_, coverage)| coverage.nodes(state).keys());
        all.filter(|id| cluster.nodes.get(*id).is_some_and(|node| node.is_in(&scope))).count()
    };
    let stacking = service_groups(board).map(|team| board.stacking(team)).collect_vec();
    let sites = || board.nodes().filter(|site| board[*site].in_scope);
    let deviations = sites().filter_map(|site| Some(board.load_ranges.of(site)?.deviation(board[site].used))).flatten();
    let drifted = service_groups(board).flat_map(|team| board[team].allocs());
    let covered = nodes(CoverageState::Covered);
    let balances = board.has_goal(Goal::Balance);
    let blocked = cluster.blocked_jobs().filter(|job| job.kind == JobKind::Service && scope.includes_job(&job.key));
    let blocked = blocked.flat_map(|job| job.active_groups().map(move |group| cluster.unplaced_count(job, group)));
    PlanMetrics {
        blocked: board.has_goal(Goal::Unblock).then(|| blocked.sum()),
        covered,
        expected: covered + nodes(CoverageState::Missing),
        stacked: stacking.iter().map(|team| team.stacked).sum(),
        off_spread: stacking.iter().map(|team| team.off_spread).sum(),
        drifted: drifted.filter(|copy| board[board[*copy].source].in_scope && board.has_drifted(*copy)).count(),
        outside_tolerance: balances.then(|| sites().filter(|site| board.imbalance(*site) > 0).count()),
        deviation: balances.then(|| (deviations.map(f64::abs).fold(0.0, f64::max) * 1e3).round() / 10.0),
        empty_nodes: board.has_goal(Goal::Pack).then(|| board.idle_nodes().count()),
    }
}
