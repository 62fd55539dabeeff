//! The problems that a plan leaves unfixed, and the reason for each.

use std::cmp::Reverse;
use std::sync::Arc;

use itertools::Itertools;
use plimsoll_cluster::model::{Alloc, Dimension};
use plimsoll_shared::domain::Goal;
use plimsoll_shared::ids::{JobKey, NodeId};

use super::proposal::service_groups;
use crate::plan::goals::{UnclosedGap, close_gap, pack, unblock};
use crate::plan::placement::destinations::serves_goal;
use crate::plan::search::draft::Draft;
use crate::plan::search::relocate::SearchFailure;
use crate::plan::state::{
    AllocIx, AllocRole, Amounts, CandidateMove, GroupIx, LoadRange, NodeIx, PERCENTAGE_POINT, PreemptionRisk,
    SearchState,
};
use crate::plan::{ConsentOffer, Obstacle};

/// How many unfixed problems of one goal are searched again, to see whether more moves or consent would help.
const MAX_RETRIED_SEARCHES: usize = 20;
/// How many moves that need consent are offered for one imbalanced node.
const MAX_OFFERS_PER_NODE: usize = 6;
const DIMENSIONS: [Dimension; 3] = [Dimension::Cpu, Dimension::Memory, Dimension::Disk];

/// A problem that is still there after the plan.
#[derive(Clone, Debug)]
pub struct UnmetGoal {
    pub problem: PlacementProblem,
    pub reason: UnmetReason,
    /// The moves that would help, but need consent.
    pub offer: Vec<ConsentOffer>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum PlacementProblem {
    Gap(JobKey, NodeId),
    Blocked {
        job: JobKey,
        waiting: usize,
    },
    Stacked {
        job: JobKey,
        group: String,
        stacked: usize,
        off_spread: usize,
    },
    Drifted(Arc<Alloc>),
    /// A node is `points` percentage points above average (below, if negative) in the resource that is furthest off.
    Imbalanced {
        node: NodeId,
        memory: bool,
        points: f64,
    },
    /// This node is the closest to being emptied, but is not.
    NotEmptied(NodeId),
}

#[derive(Clone, Debug, PartialEq)]
pub enum UnmetReason {
    /// The job would not fit even if the node ran only its system jobs.
    NodeTooSmall,
    /// Too few allocations are allowed to move and have a destination. These are the ones that stay.
    Immovable(Vec<(Arc<Alloc>, Obstacle)>),
    /// All the usable nodes together are missing this amount of the resource.
    ClusterOutOf(Dimension, i64),
    /// There is enough free capacity in total, but not enough on any single node.
    NoCapacityElsewhere,
    /// The search ran out of budget before it found a solution or ruled one out.
    BudgetExhausted,
    /// This allocation fits on no other node that stays in use.
    FitsNowhereElse(Arc<Alloc>),
    WouldPreempt(PreemptionRisk),
    WouldWorsen(Goal),
    /// No allocation has a size that would improve the balance.
    NoSuitableSize,
    /// No movable allocation is able to run on the node.
    NothingFeasible,
    /// The allocations that could move there prefer other nodes, or have a `memory_max` that is too large.
    NotPreferred,
    /// The only destinations for this allocation are in another datacenter.
    LeavesDatacenter(Arc<Alloc>),
    /// The only destination for this allocation already has all the rest of its group.
    StacksEntireGroup(Arc<Alloc>),
    /// The nodes that would stay in use could not afford to lose one of them.
    NoHeadroom,
    /// The node is missing a system job, so no allocation is moved to it.
    HasGap,
    /// The node has more comparable nodes than one fence can cover.
    FenceTooSmall,
    OutOfMoves,
}

/// The allocations of one group that cannot be moved, all for the same reason.
#[derive(Clone, Debug)]
pub struct PinnedAllocs {
    pub allocs: Vec<Arc<Alloc>>,
    pub obstacle: Obstacle,
    pub offer: Vec<ConsentOffer>,
}

pub fn pinned_allocs(board: &SearchState) -> Vec<PinnedAllocs> {
    let of_group = |teams: &[GroupIx]| {
        let copies = teams.iter().flat_map(|team| board[*team].allocs());
        let copies = copies.filter(|copy| board[board[*copy].source].node.is_in(&board.objective.scope));
        let copies = copies.filter_map(|copy| Some((board[copy].obstacle.as_ref()?, copy))).collect_vec();
        let obstacles = copies.iter().map(|(obstacle, _)| *obstacle).unique().collect_vec();
        obstacles.into_iter().map(move |obstacle| {
            let alike = || copies.iter().filter(|(own, _)| *own == obstacle).map(|(_, copy)| *copy);
            let allocs = alike().map(|copy| board[copy].alloc.clone()).collect();
            let could_leave =
                alike().filter(|copy| needs_consent(board, *copy) && has_other_feasible_node(board, *copy));
            PinnedAllocs { allocs, obstacle: obstacle.clone(), offer: consent_offers(board, could_leave) }
        })
    };
    let teams = board.groups().filter(|team| board[*team].in_scope).collect_vec();
    teams.chunk_by(|a, b| board[*a].is_same_group(*b)).flat_map(of_group).collect()
}

/// Lists everything that is unfixed. No goal may have any moves left to add to `draft`.
pub fn unmet_goals(draft: &mut Draft, open: Vec<UnclosedGap>) -> Vec<UnmetGoal> {
    let gaps = open.into_iter().enumerate().filter_map(|(place, (gap, failure))| {
        // The search stopped at the move limit, but there may be no solution with any number of moves.
        let failure = match failure {
            SearchFailure::OutOfMoves if place < MAX_RETRIED_SEARCHES => {
                draft.try_then_undo(|draft| close_gap(draft, &gap)).err().unwrap_or(SearchFailure::OutOfMoves)
            }
            failure => failure,
        };
        let reason = why_gap_stays_open(draft, gap.node, &gap.placeholders, failure);
        let may_help =
            !matches!(reason, UnmetReason::OutOfMoves | UnmetReason::NodeTooSmall | UnmetReason::ClusterOutOf(..));
        draft.capped_goals.extend((reason == UnmetReason::OutOfMoves).then_some(Goal::Coverage));
        let is_retried = may_help && place < MAX_RETRIED_SEARCHES;
        let offer = if is_retried { moved_with_consent(draft, |draft| close_gap(draft, &gap)) } else { Vec::new() };
        let board = &draft.state;
        let seat = *gap.placeholders.first()?;
        let problem =
            PlacementProblem::Gap(board.group_of(seat).request.job.key.clone(), board[gap.node].node.id.clone());
        Some(UnmetGoal { problem, reason, offer: consent_offers(board, offer.into_iter()) })
    });
    let mut all = gaps.collect_vec();
    for goal in draft.state.objective.goals.clone() {
        match goal {
            Goal::Coverage => all.extend(gaps_larger_than_node(&draft.state)),
            Goal::Unblock => all.extend(unmet_unblock(draft)),
            Goal::Stacking => all.extend(unmet_stacking(draft)),
            Goal::Drift => all.extend(unmet_drift(draft)),
            Goal::Balance => all.extend(unmet_balance(draft)),
            Goal::Pack => all.extend(unmet_pack(draft)),
        }
    }
    all
}

/// The allocations that `search` would move if all consent were given.
fn moved_with_consent(draft: &mut Draft, search: impl FnOnce(&mut Draft) -> Result<(), SearchFailure>) -> Vec<AllocIx> {
    draft.state.assume_consent = true;
    let moved = draft.try_then_undo(search);
    draft.state.assume_consent = false;
    moved.unwrap_or_default()
}

/// Leaves out services that would stay blocked with any amount of free capacity, because no plan can help them.
fn unmet_unblock(draft: &mut Draft) -> Vec<UnmetGoal> {
    let board = &draft.state;
    let seats = board.placeholders_to_unblock().filter(|seat| board[*seat].location.is_none());
    let seats = seats.dedup_by_with_count(|a, b| board[*a].group == board[*b].group);
    let seats = seats.filter(|(_, seat)| unblock::candidate_nodes(board, *seat).next().is_some()).collect_vec();
    let shortcoming = |(place, (waiting, seat))| {
        let problem = PlacementProblem::Blocked { job: draft.state.group_of(seat).request.job.key.clone(), waiting };
        let search = |draft: &mut Draft| unblock::free_capacity_for(draft, seat, usize::MAX);
        let (reason, offer) = match (place < MAX_RETRIED_SEARCHES).then(|| draft.try_then_undo(search)) {
            None | Some(Err(SearchFailure::BudgetExhausted)) => (UnmetReason::BudgetExhausted, Vec::new()),
            Some(Ok(_)) => (UnmetReason::OutOfMoves, Vec::new()),
            Some(Err(SearchFailure::WouldPreempt(eviction))) => (UnmetReason::WouldPreempt(eviction), Vec::new()),
            Some(Err(_)) => match moved_with_consent(draft, search) {
                moved if moved.is_empty() => (UnmetReason::NoCapacityElsewhere, moved),
                moved => (UnmetReason::Immovable(immovable_allocs(draft, moved.iter().copied(), Goal::Unblock)), moved),
            },
        };
        UnmetGoal { problem, reason, offer: consent_offers(&draft.state, offer.into_iter()) }
    };
    seats.into_iter().enumerate().map(shortcoming).collect()
}

/// A system job that is larger than its node has no placeholder there, so the coverage search never sees this gap.
fn gaps_larger_than_node(board: &SearchState) -> impl Iterator<Item = UnmetGoal> {
    board.nodes().filter(|site| board[*site].in_scope).map(|site| &board[site].node.id).flat_map(|node| {
        let gaps = board.analysis.gaps_on(node).filter(|(job, _)| board.objective.scope.includes_job(&job.key));
        gaps.filter(|(_, verdict)| verdict.is_blocked_by_capacity() && !verdict.needs_capacity()).map(|(job, _)| {
            UnmetGoal {
                problem: PlacementProblem::Gap(job.key.clone(), node.clone()),
                reason: UnmetReason::NodeTooSmall,
                offer: Vec::new(),
            }
        })
    })
}

fn why_gap_stays_open(draft: &Draft, site: NodeIx, seats: &[AllocIx], failure: SearchFailure) -> UnmetReason {
    let board = &draft.state;
    let staying = immovable_allocs(draft, non_system_allocs(board, site), Goal::Coverage);
    let stays = |alloc: &Alloc| staying.iter().any(|(held, _)| held.id == alloc.id);
    let orphans = board[site]
        .untracked
        .iter()
        .filter(|alloc| alloc.desired_run)
        .map(|alloc| (Arc::clone(alloc), Obstacle::UnknownJob));
    let needed: Amounts = seats.iter().map(|seat| board[*seat].size).sum();
    let others =
        board.nodes().filter(|other| *other != site && board[*other].is_destination).map(|other| board[other].free());
    let short = board[site].used + needed - board[site].capacity - others.sum();
    match (shortage_reason(short), failure) {
        _ if !board.placeholders_fit_beside(site, seats, |tenant| tenant.role != AllocRole::ServiceOrBatch, false) => {
            UnmetReason::NodeTooSmall
        }
        (Some(short), _) => short,
        (_, SearchFailure::OutOfMoves) => UnmetReason::OutOfMoves,
        (_, SearchFailure::BudgetExhausted) => UnmetReason::BudgetExhausted,
        (_, SearchFailure::WouldPreempt(eviction)) => UnmetReason::WouldPreempt(eviction),
        _ if !board.placeholders_fit_beside(
            site,
            seats,
            |tenant| tenant.role != AllocRole::ServiceOrBatch || stays(&tenant.alloc),
            true,
        ) =>
        {
            UnmetReason::Immovable(staying.iter().cloned().chain(orphans).collect())
        }
        (_, SearchFailure::NoSolution | SearchFailure::NoHeadroom) => UnmetReason::NoCapacityElsewhere,
    }
}

fn unmet_stacking(draft: &Draft) -> impl Iterator<Item = UnmetGoal> {
    let board = &draft.state;
    service_groups(board).filter_map(move |team| {
        let stacking = board.stacking(team);
        let ask = &board[team].request;
        let stacked = stacking.stacked;
        let off_spread = stacking.off_spread;
        if stacked + off_spread == 0 {
            return None;
        }
        let copies = board[team].allocs().filter(|copy| board[*copy].role == AllocRole::ServiceOrBatch);
        let copies = copies.filter(|copy| off_spread > 0 || board[board[*copy].source].count_of(team) > 1);
        let trouble =
            PlacementProblem::Stacked { job: ask.job.key.clone(), group: ask.group.name.clone(), stacked, off_spread };
        Some(unmet_for_allocs(draft, trouble, &copies.collect_vec(), Goal::Stacking))
    })
}

fn unmet_drift(draft: &Draft) -> impl Iterator<Item = UnmetGoal> {
    let board = &draft.state;
    let copies = service_groups(board).flat_map(|team| board[team].allocs());
    let copies = copies.filter(|copy| board[board[*copy].source].in_scope && board.has_drifted(*copy));
    copies
        .map(|copy| unmet_for_allocs(draft, PlacementProblem::Drifted(board[copy].alloc.clone()), &[copy], Goal::Drift))
}

/// Explains a problem that moving any one of these allocations would reduce.
fn unmet_for_allocs(draft: &Draft, problem: PlacementProblem, tenants: &[AllocIx], goal: Goal) -> UnmetGoal {
    let board = &draft.state;
    let is_free = |tenant: &&AllocIx| draft.obstacle(**tenant).is_none();
    let has_room = |tenant: &AllocIx| has_destination(board, *tenant, Goal::Coverage);
    let reason = match tenants.iter().find(is_free) {
        Some(_) if draft.capped_goals.contains(&goal) => UnmetReason::OutOfMoves,
        Some(free) if goal > Goal::Stacking && has_room(free) && !has_destination(board, *free, goal) => {
            let suits = |to| {
                board.destination_accepts(CandidateMove { alloc: *free, to, goal: Goal::Coverage })
                    && board.respects_preferences(*free, to, goal)
            };
            if board.nodes().any(suits) { UnmetReason::WouldWorsen(Goal::Stacking) } else { UnmetReason::NotPreferred }
        }
        Some(free) if has_room(free) && tenants.iter().all(|tenant| draft.fence_failure(*tenant).is_none()) => {
            UnmetReason::NoCapacityElsewhere
        }
        _ => UnmetReason::Immovable(immovable_allocs(draft, tenants.iter().copied(), goal)),
    };
    let would_help =
        |tenant: &AllocIx| board.nodes().any(|to| serves_goal(board, CandidateMove { alloc: *tenant, to, goal }, &[]));
    let waiting = tenants.iter().copied().filter(|tenant| needs_consent(board, *tenant));
    UnmetGoal { problem, reason, offer: consent_offers(board, waiting.filter(would_help)) }
}

/// Explains each imbalanced node, starting with the furthest from average.
fn unmet_balance(draft: &Draft) -> impl Iterator<Item = UnmetGoal> {
    let board = &draft.state;
    let waiting = service_groups(board).flat_map(|team| board[team].allocs());
    let waiting = waiting.filter(|tenant| needs_consent(board, *tenant));
    let waiting = waiting.filter(|tenant| board[board[*tenant].source].is_destination).collect_vec();
    let sites =
        board.nodes().filter(|site| board.imbalance(*site) > 0).sorted_by_key(|site| Reverse(board.imbalance(*site)));
    sites.filter_map(move |site| {
        let band = board.load_ranges.of(site)?;
        let [cpu, memory] = band.deviation(board[site].used);
        let points = 100.0 * if memory.abs() >= cpu.abs() { memory } else { cpu };
        let problem = PlacementProblem::Imbalanced {
            node: board[site].node.id.clone(),
            memory: memory.abs() >= cpu.abs(),
            points,
        };
        if draft.capped_goals.contains(&Goal::Balance) {
            return Some(UnmetGoal { problem, reason: UnmetReason::OutOfMoves, offer: Vec::new() });
        }
        let helpers = waiting.iter().copied().filter(|tenant| would_improve_balance(board, *tenant, site));
        let helpers = helpers.take(MAX_OFFERS_PER_NODE).collect_vec();
        let reason = match helpers.is_empty() {
            true => why_imbalanced(draft, site, band, points > 0.0),
            false => UnmetReason::Immovable(immovable_allocs(draft, helpers.iter().copied(), Goal::Balance)),
        };
        Some(UnmetGoal { problem, reason, offer: consent_offers(board, helpers.into_iter()) })
    })
}

/// Whether moving the allocation off the node, or onto it, could improve the node's balance.
fn would_improve_balance(board: &SearchState, alloc: AllocIx, site: NodeIx) -> bool {
    let hop = |to| CandidateMove { alloc, to, goal: Goal::Balance };
    let is_worthwhile = |to| board.balance_gain(alloc, to) >= PERCENTAGE_POINT && serves_goal(board, hop(to), &[]);
    match board[alloc].source == site {
        true => board.balance_gain_at_source(alloc) > 0 && board.nodes().any(is_worthwhile),
        false => board.balance_gain_at(site, board[alloc].size) > 0 && is_worthwhile(site),
    }
}

fn why_imbalanced(draft: &Draft, site: NodeIx, band: &LoadRange, is_hot: bool) -> UnmetReason {
    let board = &draft.state;
    let peers = &draft.state.load_ranges.comparable_sets[band.set_index];
    let staying =
        if is_hot { immovable_allocs(draft, non_system_allocs(board, site), Goal::Balance) } else { Vec::new() };
    let system = board[site].allocs().filter(|tenant| board[*tenant].role != AllocRole::ServiceOrBatch);
    let fixed = staying.iter().map(|(alloc, _)| Amounts::of(alloc.size)).chain(system.map(|tenant| board[tenant].size));
    let (sources, destinations) = if is_hot { (&[site][..], &peers[..]) } else { (&peers[..], &[site][..]) };
    // These moves are checked as `coverage` moves, so that no higher goal rules them out.
    let moves = || {
        let movers = sources.iter().flat_map(|source| board.movable_allocs(*source, Goal::Balance));
        let hops = movers.cartesian_product(destinations).map(|(tenant, &to)| CandidateMove {
            alloc: tenant,
            to,
            goal: Goal::Coverage,
        });
        hops.filter(|hop| !board.has_gap(hop.to) && board.accepts_ignoring_capacity(*hop))
    };
    let helps = |hop: CandidateMove| {
        board.destination_accepts(hop) && board.move_gain(hop.alloc, hop.to)[Goal::Balance] >= PERCENTAGE_POINT
    };
    if !staying.is_empty() && band.is_above(fixed.sum()) {
        UnmetReason::Immovable(staying)
    } else if !is_hot && board.has_gap(site) {
        UnmetReason::HasGap
    } else if peers.len() > board.options.limits.max_fence + 1 {
        UnmetReason::FenceTooSmall
    } else if let Some(hop) = moves().find(|hop| helps(*hop) && !board.violates_preferences(hop.alloc, hop.to)) {
        let unsteered = draft.fence_failure(hop.alloc).map(|why| vec![(board[hop.alloc].alloc.clone(), why.clone())]);
        let stacks = !board.preserves_higher_goals(hop.alloc, hop.to, Goal::Balance);
        unsteered.map_or(
            if stacks { UnmetReason::WouldWorsen(Goal::Stacking) } else { UnmetReason::NoSuitableSize },
            UnmetReason::Immovable,
        )
    } else if moves().any(helps) {
        UnmetReason::NotPreferred
    } else if !is_hot && moves().next().is_none() {
        UnmetReason::NothingFeasible
    } else {
        UnmetReason::NoSuitableSize
    }
}

/// Explains one node that was not emptied: one that consent would empty, or else the one with the least in the way.
fn unmet_pack(draft: &mut Draft) -> Option<UnmetGoal> {
    let board = &draft.state;
    let sites = board
        .nodes()
        .filter(|site| board[*site].in_scope && board[*site].schedulable && board[*site].non_system_count > 0);
    let rank = |site: &NodeIx| (!board.could_be_emptied(*site), board[*site].non_system_count, board[*site].used.0[1]);
    let sites = sites.sorted_by_key(rank).take(MAX_RETRIED_SEARCHES).collect_vec();
    let empty = |site: NodeIx| move |draft: &mut Draft| pack::empty_nodes(draft, &[site], &[], usize::MAX);
    let is_capped = draft.capped_goals.contains(&Goal::Pack);
    let offered = sites.iter().filter(|_| !is_capped).find_map(|&site| {
        let moved = moved_with_consent(draft, empty(site));
        moved.iter().any(|tenant| needs_consent(&draft.state, *tenant)).then_some((site, moved))
    });
    let (site, moved) = offered.or_else(|| Some((*sites.first()?, Vec::new())))?;
    draft.state.assume_consent = true;
    let lacks_headroom = !is_capped && draft.try_then_undo(empty(site)) == Err(SearchFailure::NoHeadroom);
    draft.state.assume_consent = false;
    let reason = match (is_capped, lacks_headroom) {
        (true, _) => UnmetReason::OutOfMoves,
        (false, true) => UnmetReason::NoHeadroom,
        (false, false) => why_not_emptied(draft, site, !moved.is_empty()),
    };
    let problem = PlacementProblem::NotEmptied(draft.state[site].node.id.clone());
    let offer = consent_offers(&draft.state, moved.into_iter());
    Some(UnmetGoal { problem, reason, offer })
}

fn why_not_emptied(draft: &Draft, site: NodeIx, consent_helps: bool) -> UnmetReason {
    let board = &draft.state;
    let takes = |alloc: AllocIx, goal| {
        let hops = board.nodes().filter(|to| board[*to].stays_in_use() && !board.has_gap(*to));
        hops.map(move |to| CandidateMove { alloc, to, goal }).filter(|hop| board.destination_accepts(*hop))
    };
    let in_use = |alloc: AllocIx, goal| takes(alloc, goal).next().is_some();
    let is_hindered =
        |alloc: &AllocIx| draft.obstacle(*alloc).is_some() && (consent_helps || !needs_consent(board, *alloc));
    let hindered = non_system_allocs(board, site).filter(is_hindered).collect_vec();
    let refused = non_system_allocs(board, site).find(|alloc| !in_use(*alloc, Goal::Pack));
    match (shortage_reason(board.shortfall_without(&[site])), refused) {
        (Some(short), _) => short,
        _ if !hindered.is_empty() => UnmetReason::Immovable(immovable_allocs(draft, hindered.into_iter(), Goal::Pack)),
        (None, None) => UnmetReason::NoCapacityElsewhere,
        (None, Some(alloc)) if !in_use(alloc, Goal::Coverage) => {
            UnmetReason::FitsNowhereElse(board[alloc].alloc.clone())
        }
        (None, Some(alloc)) => {
            match takes(alloc, Goal::Coverage).find(|hop| board.respects_preferences(alloc, hop.to, Goal::Pack)) {
                Some(hop) if board.preserves_higher_goals(alloc, hop.to, Goal::Balance) => {
                    UnmetReason::WouldWorsen(Goal::Balance)
                }
                Some(_) => UnmetReason::WouldWorsen(Goal::Stacking),
                None => why_pack_rejects(board, alloc, takes(alloc, Goal::Coverage).map(|hop| hop.to)),
            }
        }
    }
}

/// Why `pack` uses none of these nodes, although the allocation fits on each of them.
fn why_pack_rejects(board: &SearchState, tenant: AllocIx, sites: impl Iterator<Item = NodeIx>) -> UnmetReason {
    let alloc = board[tenant].alloc.clone();
    let sites = sites.filter(|to| !board.violates_preferences(tenant, *to));
    match sites.map(|to| board.leaves_datacenter(tenant, to)).min() {
        None => UnmetReason::NotPreferred,
        Some(true) => UnmetReason::LeavesDatacenter(alloc),
        Some(false) => UnmetReason::StacksEntireGroup(alloc),
    }
}

fn non_system_allocs(board: &SearchState, site: NodeIx) -> impl Iterator<Item = AllocIx> {
    board[site].allocs().filter(|tenant| board[*tenant].role == AllocRole::ServiceOrBatch)
}

/// The allocations that may not move, have no fence, or have no destination, each with its obstacle.
fn immovable_allocs(draft: &Draft, tenants: impl Iterator<Item = AllocIx>, goal: Goal) -> Vec<(Arc<Alloc>, Obstacle)> {
    let board = &draft.state;
    let obstacle = |tenant: AllocIx| {
        let is_tied = needs_consent(board, tenant) && !has_other_feasible_node(board, tenant);
        let known = if is_tied { Some(Obstacle::NoDestination) } else { draft.obstacle(tenant).cloned() };
        let known = known.or((!board.may_move(tenant, goal)).then_some(Obstacle::OutOfScope));
        known.or_else(|| (!has_destination(board, tenant, Goal::Coverage)).then_some(Obstacle::NoDestination))
    };
    tenants.filter_map(|tenant| Some((board[tenant].alloc.clone(), obstacle(tenant)?))).collect()
}

fn has_destination(board: &SearchState, alloc: AllocIx, goal: Goal) -> bool {
    board.nodes().any(|to| !board.has_gap(to) && board.destination_accepts(CandidateMove { alloc, to, goal }))
}

/// Whether some other node meets the allocation's constraints, however full that node is.
fn has_other_feasible_node(board: &SearchState, alloc: AllocIx) -> bool {
    board.nodes().any(|to| board.accepts_ignoring_capacity(CandidateMove { alloc, to, goal: Goal::Coverage }))
}

fn needs_consent(board: &SearchState, tenant: AllocIx) -> bool {
    matches!(board[tenant].obstacle, Some(Obstacle::NeedsConsent(_)))
}

fn consent_offers(board: &SearchState, tenants: impl Iterator<Item = AllocIx>) -> Vec<ConsentOffer> {
    let waiting = tenants.filter(|tenant| needs_consent(board, *tenant));
    waiting.map(|tenant| (board[tenant].alloc.clone(), board.consents(tenant))).collect()
}

fn shortage_reason(short: Amounts) -> Option<UnmetReason> {
    let parts = DIMENSIONS.into_iter().zip(short.0).filter(|(_, short)| *short > 0);
    parts
        .min_by_key(|(dimension, _)| *dimension != Dimension::Memory)
        .map(|(dimension, short)| UnmetReason::ClusterOutOf(dimension, short))
}
