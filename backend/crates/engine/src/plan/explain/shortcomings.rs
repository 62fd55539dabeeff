//! The problems that a plan leaves unfixed, and the reason for each.

use std::cmp::Reverse;
use std::sync::Arc;

use itertools::Itertools;
use plimsoll_cluster::model::{Alloc, Dimension};
use plimsoll_shared::domain::Goal;
use plimsoll_shared::ids::{JobKey, NodeId};

use super::account::services;
use crate::plan::goals::{Open, close, pack, unblock};
use crate::plan::placement::steering::serves;
use crate::plan::search::draft::Draft;
use crate::plan::search::errand::Failure;
use crate::plan::state::{Amounts, Band, Board, Eviction, Hop, POINT, Role, SiteId, TeamId, TenantId};
use crate::plan::{Obstacle, Waiting};

/// How many unfixed problems of one goal are searched again, to see whether more moves or consent would help.
const RETRIED: usize = 20;
/// How many moves that need consent are offered for one imbalanced node.
const OFFERED: usize = 6;
const DIMENSIONS: [Dimension; 3] = [Dimension::Cpu, Dimension::Memory, Dimension::Disk];

/// A problem that is still there after the plan.
#[derive(Clone, Debug)]
pub struct Shortcoming {
    pub trouble: Trouble,
    pub why: Stuck,
    /// The moves that would help, but need consent.
    pub offer: Vec<Waiting>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Trouble {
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
    OutOfBand {
        node: NodeId,
        memory: bool,
        points: f64,
    },
    /// This node is the closest to being emptied, but is not.
    Occupied(NodeId),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Stuck {
    /// The job would not fit even if the node ran only its system jobs.
    NodeTooSmall,
    /// Too few allocations are allowed to move and have a destination. These are the ones that stay.
    Staying(Vec<(Arc<Alloc>, Obstacle)>),
    /// All the usable nodes together are missing this amount of the resource.
    ClusterShort(Dimension, i64),
    /// There is enough free capacity in total, but not enough on any single node.
    NoRoomElsewhere,
    /// The search ran out of budget before it found a solution or ruled one out.
    Undecided,
    /// This allocation fits on no other node that stays in use.
    Homeless(Arc<Alloc>),
    WouldEvict(Eviction),
    WouldWorsen(Goal),
    /// No allocation has a size that would improve the balance.
    TooCoarse,
    /// No movable allocation is able to run on the node.
    NothingSuits,
    /// The allocations that could move there prefer other nodes, or have a `memory_max` that is too large.
    NotPreferred,
    /// The only destinations for this allocation are in another datacenter.
    LeavesDatacenter(Arc<Alloc>),
    /// The only destination for this allocation already has all the rest of its group.
    GathersGroup(Arc<Alloc>),
    /// The nodes that would stay in use could not afford to lose one of them.
    NoHeadroom,
    /// The node is missing a system job, so no allocation is moved to it.
    Starved,
    /// The node has more comparable nodes than one fence can cover.
    Unsteerable,
    OutOfMoves,
}

/// The allocations of one group that cannot be moved, all for the same reason.
#[derive(Clone, Debug)]
pub struct Held {
    pub allocs: Vec<Arc<Alloc>>,
    pub obstacle: Obstacle,
    pub offer: Vec<Waiting>,
}

pub fn held(board: &Board) -> Vec<Held> {
    let of_group = |teams: &[TeamId]| {
        let copies = teams.iter().flat_map(|team| board[*team].copies());
        let copies = copies.filter(|copy| board[board[*copy].home].node.is_in(&board.aims.scope));
        let copies = copies.filter_map(|copy| Some((board[copy].obstacle.as_ref()?, copy))).collect_vec();
        let obstacles = copies.iter().map(|(obstacle, _)| *obstacle).unique().collect_vec();
        obstacles.into_iter().map(move |obstacle| {
            let alike = || copies.iter().filter(|(own, _)| *own == obstacle).map(|(_, copy)| *copy);
            let allocs = alike().map(|copy| board[copy].alloc.clone()).collect();
            let could_leave = alike().filter(|copy| needs_consent(board, *copy) && has_other_node(board, *copy));
            Held { allocs, obstacle: obstacle.clone(), offer: offers(board, could_leave) }
        })
    };
    let teams = board.teams().filter(|team| board[*team].wanted).collect_vec();
    teams.chunk_by(|a, b| board[*a].is_same_group(*b)).flat_map(of_group).collect()
}

/// Lists everything that is unfixed. No goal may have any moves left to add to `draft`.
pub fn all(draft: &mut Draft, open: Vec<Open>) -> Vec<Shortcoming> {
    let gaps = open.into_iter().enumerate().filter_map(|(place, (gap, failure))| {
        // The search stopped at the move limit, but there may be no solution with any number of moves.
        let failure = match failure {
            Failure::OutOfMoves if place < RETRIED => {
                draft.suppose(|draft| close(draft, &gap)).err().unwrap_or(Failure::OutOfMoves)
            }
            failure => failure,
        };
        let why = why_starved(draft, gap.site, &gap.seats, failure);
        let may_help = !matches!(why, Stuck::OutOfMoves | Stuck::NodeTooSmall | Stuck::ClusterShort(..));
        draft.capped.extend((why == Stuck::OutOfMoves).then_some(Goal::Coverage));
        let is_retried = may_help && place < RETRIED;
        let offer = if is_retried { with_consent(draft, |draft| close(draft, &gap)) } else { Vec::new() };
        let (board, seat) = (&draft.board, *gap.seats.first()?);
        let trouble = Trouble::Gap(board.team_of(seat).ask.job.key.clone(), board[gap.site].node.id.clone());
        Some(Shortcoming { trouble, why, offer: offers(board, offer.into_iter()) })
    });
    let mut all = gaps.collect_vec();
    for goal in draft.board.aims.goals.clone() {
        match goal {
            Goal::Coverage => all.extend(oversize(&draft.board)),
            Goal::Unblock => all.extend(blocked(draft)),
            Goal::Stacking => all.extend(stacked(draft)),
            Goal::Drift => all.extend(drifted(draft)),
            Goal::Balance => all.extend(out_of_band(draft)),
            Goal::Pack => all.extend(occupied(draft)),
        }
    }
    all
}

/// The allocations that `search` would move if all consent were given.
fn with_consent(draft: &mut Draft, search: impl FnOnce(&mut Draft) -> Result<(), Failure>) -> Vec<TenantId> {
    draft.board.offering = true;
    let moved = draft.suppose(search);
    draft.board.offering = false;
    moved.unwrap_or_default()
}

/// Leaves out services that would stay blocked with any amount of free capacity, because no plan can help them.
fn blocked(draft: &mut Draft) -> Vec<Shortcoming> {
    let board = &draft.board;
    let seats = board.sought_seats().filter(|seat| board[*seat].at.is_none());
    let seats = seats.dedup_by_with_count(|a, b| board[*a].team == board[*b].team);
    let seats = seats.filter(|(_, seat)| unblock::candidates(board, *seat).next().is_some()).collect_vec();
    let shortcoming = |(place, (waiting, seat))| {
        let trouble = Trouble::Blocked { job: draft.board.team_of(seat).ask.job.key.clone(), waiting };
        let search = |draft: &mut Draft| unblock::place(draft, seat, usize::MAX);
        let (why, offer) = match (place < RETRIED).then(|| draft.suppose(search)) {
            None | Some(Err(Failure::OutOfEffort)) => (Stuck::Undecided, Vec::new()),
            Some(Ok(_)) => (Stuck::OutOfMoves, Vec::new()),
            Some(Err(Failure::Evicts(eviction))) => (Stuck::WouldEvict(eviction), Vec::new()),
            Some(Err(_)) => match with_consent(draft, search) {
                moved if moved.is_empty() => (Stuck::NoRoomElsewhere, moved),
                moved => (Stuck::Staying(staying(draft, moved.iter().copied(), Goal::Unblock)), moved),
            },
        };
        Shortcoming { trouble, why, offer: offers(&draft.board, offer.into_iter()) }
    };
    seats.into_iter().enumerate().map(shortcoming).collect()
}

/// A system job that is larger than its node has no placeholder there, so the coverage search never sees this gap.
fn oversize(board: &Board) -> impl Iterator<Item = Shortcoming> {
    board.sites().filter(|site| board[*site].wanted).map(|site| &board[site].node.id).flat_map(|node| {
        let gaps = board.analysis.gaps_on(node).filter(|(job, _)| board.aims.scope.has_job(&job.key));
        gaps.filter(|(_, verdict)| verdict.is_starved() && !verdict.wants_room()).map(|(job, _)| Shortcoming {
            trouble: Trouble::Gap(job.key.clone(), node.clone()),
            why: Stuck::NodeTooSmall,
            offer: Vec::new(),
        })
    })
}

fn why_starved(draft: &Draft, site: SiteId, seats: &[TenantId], failure: Failure) -> Stuck {
    let board = &draft.board;
    let staying = staying(draft, work(board, site), Goal::Coverage);
    let stays = |alloc: &Alloc| staying.iter().any(|(held, _)| held.id == alloc.id);
    let orphans =
        board[site].strays.iter().filter(|alloc| alloc.wanted).map(|alloc| (Arc::clone(alloc), Obstacle::Orphan));
    let needed: Amounts = seats.iter().map(|seat| board[*seat].size).sum();
    let others = board.sites().filter(|other| *other != site && board[*other].spare).map(|other| board[other].free());
    let short = board[site].used + needed - board[site].capacity - others.sum();
    match (shortage(short), failure) {
        _ if !board.seats_fit_beside(site, seats, |tenant| tenant.role != Role::Work, false) => Stuck::NodeTooSmall,
        (Some(short), _) => short,
        (_, Failure::OutOfMoves) => Stuck::OutOfMoves,
        (_, Failure::OutOfEffort) => Stuck::Undecided,
        (_, Failure::Evicts(eviction)) => Stuck::WouldEvict(eviction),
        _ if !board.seats_fit_beside(site, seats, |tenant| tenant.role != Role::Work || stays(&tenant.alloc), true) => {
            Stuck::Staying(staying.iter().cloned().chain(orphans).collect())
        }
        (_, Failure::NoWay | Failure::NoHeadroom) => Stuck::NoRoomElsewhere,
    }
}

fn stacked(draft: &Draft) -> impl Iterator<Item = Shortcoming> {
    let board = &draft.board;
    services(board).filter_map(move |team| {
        let (stacking, ask) = (board.stacking(team), &board[team].ask);
        let (stacked, off_spread) = (stacking.stacked, stacking.off_spread);
        if stacked + off_spread == 0 {
            return None;
        }
        let copies = board[team].copies().filter(|copy| board[*copy].role == Role::Work);
        let copies = copies.filter(|copy| off_spread > 0 || board[board[*copy].home].copies_of(team) > 1);
        let trouble = Trouble::Stacked { job: ask.job.key.clone(), group: ask.group.name.clone(), stacked, off_spread };
        Some(of_tenants(draft, trouble, &copies.collect_vec(), Goal::Stacking))
    })
}

fn drifted(draft: &Draft) -> impl Iterator<Item = Shortcoming> {
    let board = &draft.board;
    let copies = services(board).flat_map(|team| board[team].copies());
    let copies = copies.filter(|copy| board[board[*copy].home].wanted && board.has_drifted(*copy));
    copies.map(|copy| of_tenants(draft, Trouble::Drifted(board[copy].alloc.clone()), &[copy], Goal::Drift))
}

/// Explains a problem that moving any one of these allocations would reduce.
fn of_tenants(draft: &Draft, trouble: Trouble, tenants: &[TenantId], goal: Goal) -> Shortcoming {
    let board = &draft.board;
    let is_free = |tenant: &&TenantId| draft.obstacle(**tenant).is_none();
    let has_room = |tenant: &TenantId| has_destination(board, *tenant, Goal::Coverage);
    let why = match tenants.iter().find(is_free) {
        Some(_) if draft.capped.contains(&goal) => Stuck::OutOfMoves,
        Some(free) if goal > Goal::Stacking && has_room(free) && !has_destination(board, *free, goal) => {
            let suits = |to| {
                board.welcomes(Hop { tenant: *free, to, goal: Goal::Coverage }) && board.suits_job(*free, to, goal)
            };
            if board.sites().any(suits) { Stuck::WouldWorsen(Goal::Stacking) } else { Stuck::NotPreferred }
        }
        Some(free) if has_room(free) && tenants.iter().all(|tenant| draft.unsteerable(*tenant).is_none()) => {
            Stuck::NoRoomElsewhere
        }
        _ => Stuck::Staying(staying(draft, tenants.iter().copied(), goal)),
    };
    let would_help = |tenant: &TenantId| board.sites().any(|to| serves(board, Hop { tenant: *tenant, to, goal }, &[]));
    let waiting = tenants.iter().copied().filter(|tenant| needs_consent(board, *tenant));
    Shortcoming { trouble, why, offer: offers(board, waiting.filter(would_help)) }
}

/// Explains each imbalanced node, starting with the furthest from average.
fn out_of_band(draft: &Draft) -> impl Iterator<Item = Shortcoming> {
    let board = &draft.board;
    let waiting = services(board).flat_map(|team| board[team].copies());
    let waiting = waiting.filter(|tenant| needs_consent(board, *tenant));
    let waiting = waiting.filter(|tenant| board[board[*tenant].home].spare).collect_vec();
    let sites = board.sites().filter(|site| board.excess(*site) > 0).sorted_by_key(|site| Reverse(board.excess(*site)));
    sites.filter_map(move |site| {
        let band = board.bands.of(site)?;
        let [cpu, memory] = band.deviation(board[site].used);
        let points = 100.0 * if memory.abs() >= cpu.abs() { memory } else { cpu };
        let trouble =
            Trouble::OutOfBand { node: board[site].node.id.clone(), memory: memory.abs() >= cpu.abs(), points };
        if draft.capped.contains(&Goal::Balance) {
            return Some(Shortcoming { trouble, why: Stuck::OutOfMoves, offer: Vec::new() });
        }
        let helpers = waiting.iter().copied().filter(|tenant| would_relieve(board, *tenant, site));
        let helpers = helpers.take(OFFERED).collect_vec();
        let why = match helpers.is_empty() {
            true => why_outside(draft, site, band, points > 0.0),
            false => Stuck::Staying(staying(draft, helpers.iter().copied(), Goal::Balance)),
        };
        Some(Shortcoming { trouble, why, offer: offers(board, helpers.into_iter()) })
    })
}

/// Whether moving the allocation off the node, or onto it, could improve the node's balance.
fn would_relieve(board: &Board, tenant: TenantId, site: SiteId) -> bool {
    let hop = |to| Hop { tenant, to, goal: Goal::Balance };
    let is_worthwhile = |to| board.balancing(tenant, to) >= POINT && serves(board, hop(to), &[]);
    match board[tenant].home == site {
        true => board.relief_without(tenant) > 0 && board.sites().any(is_worthwhile),
        false => board.relief(site, board[tenant].size) > 0 && is_worthwhile(site),
    }
}

fn why_outside(draft: &Draft, site: SiteId, band: &Band, is_hot: bool) -> Stuck {
    let (board, peers) = (&draft.board, &draft.board.bands.peers[band.peers]);
    let staying = if is_hot { staying(draft, work(board, site), Goal::Balance) } else { Vec::new() };
    let system = board[site].residents().filter(|tenant| board[*tenant].role != Role::Work);
    let fixed = staying.iter().map(|(alloc, _)| Amounts::of(alloc.size)).chain(system.map(|tenant| board[tenant].size));
    let (sources, destinations) = if is_hot { (&[site][..], &peers[..]) } else { (&peers[..], &[site][..]) };
    // These moves are checked as `coverage` moves, so that no higher goal rules them out.
    let moves = || {
        let movers = sources.iter().flat_map(|source| board.movers(*source, Goal::Balance));
        let hops = movers.cartesian_product(destinations).map(|(tenant, &to)| Hop { tenant, to, goal: Goal::Coverage });
        hops.filter(|hop| !board.has_gap(hop.to) && board.would_have(*hop))
    };
    let helps = |hop: Hop| board.welcomes(hop) && board.effect(hop.tenant, hop.to)[Goal::Balance] >= POINT;
    if !staying.is_empty() && band.is_above(fixed.sum()) {
        Stuck::Staying(staying)
    } else if !is_hot && board.has_gap(site) {
        Stuck::Starved
    } else if peers.len() > board.options.limits.max_fence + 1 {
        Stuck::Unsteerable
    } else if let Some(hop) = moves().find(|hop| helps(*hop) && !board.goes_against_job(hop.tenant, hop.to)) {
        let unsteered = draft.unsteerable(hop.tenant).map(|why| vec![(board[hop.tenant].alloc.clone(), why.clone())]);
        let stacks = !board.spares_higher_goals(hop.tenant, hop.to, Goal::Balance);
        unsteered.map_or(if stacks { Stuck::WouldWorsen(Goal::Stacking) } else { Stuck::TooCoarse }, Stuck::Staying)
    } else if moves().any(helps) {
        Stuck::NotPreferred
    } else if !is_hot && moves().next().is_none() {
        Stuck::NothingSuits
    } else {
        Stuck::TooCoarse
    }
}

/// Explains one node that was not emptied: one that consent would empty, or else the one with the least in the way.
fn occupied(draft: &mut Draft) -> Option<Shortcoming> {
    let board = &draft.board;
    let sites = board.sites().filter(|site| board[*site].wanted && board[*site].open && board[*site].work > 0);
    let rank = |site: &SiteId| (!board.could_be_emptied(*site), board[*site].work, board[*site].used.0[1]);
    let sites = sites.sorted_by_key(rank).take(RETRIED).collect_vec();
    let empty = |site: SiteId| move |draft: &mut Draft| pack::evacuate(draft, &[site], &[], usize::MAX);
    let is_capped = draft.capped.contains(&Goal::Pack);
    let offered = sites.iter().filter(|_| !is_capped).find_map(|&site| {
        let moved = with_consent(draft, empty(site));
        moved.iter().any(|tenant| needs_consent(&draft.board, *tenant)).then_some((site, moved))
    });
    let (site, moved) = offered.or_else(|| Some((*sites.first()?, Vec::new())))?;
    draft.board.offering = true;
    let lacks_headroom = !is_capped && draft.suppose(empty(site)) == Err(Failure::NoHeadroom);
    draft.board.offering = false;
    let why = match (is_capped, lacks_headroom) {
        (true, _) => Stuck::OutOfMoves,
        (false, true) => Stuck::NoHeadroom,
        (false, false) => why_occupied(draft, site, !moved.is_empty()),
    };
    let (trouble, offer) =
        (Trouble::Occupied(draft.board[site].node.id.clone()), offers(&draft.board, moved.into_iter()));
    Some(Shortcoming { trouble, why, offer })
}

fn why_occupied(draft: &Draft, site: SiteId, consent_helps: bool) -> Stuck {
    let board = &draft.board;
    let takes = |tenant: TenantId, goal| {
        let hops = board.sites().filter(|to| board[*to].stays_in_use() && !board.has_gap(*to));
        hops.map(move |to| Hop { tenant, to, goal }).filter(|hop| board.welcomes(*hop))
    };
    let in_use = |tenant: TenantId, goal| takes(tenant, goal).next().is_some();
    let is_hindered =
        |tenant: &TenantId| draft.obstacle(*tenant).is_some() && (consent_helps || !needs_consent(board, *tenant));
    let hindered = work(board, site).filter(is_hindered).collect_vec();
    let refused = work(board, site).find(|tenant| !in_use(*tenant, Goal::Pack));
    match (shortage(board.shortfall_without(&[site])), refused) {
        (Some(short), _) => short,
        _ if !hindered.is_empty() => Stuck::Staying(staying(draft, hindered.into_iter(), Goal::Pack)),
        (None, None) => Stuck::NoRoomElsewhere,
        (None, Some(tenant)) if !in_use(tenant, Goal::Coverage) => Stuck::Homeless(board[tenant].alloc.clone()),
        (None, Some(tenant)) => match takes(tenant, Goal::Coverage)
            .find(|hop| board.suits_job(tenant, hop.to, Goal::Pack))
        {
            Some(hop) if board.spares_higher_goals(tenant, hop.to, Goal::Balance) => Stuck::WouldWorsen(Goal::Balance),
            Some(_) => Stuck::WouldWorsen(Goal::Stacking),
            None => why_unsuited(board, tenant, takes(tenant, Goal::Coverage).map(|hop| hop.to)),
        },
    }
}

/// Why `pack` uses none of these nodes, although the allocation fits on each of them.
fn why_unsuited(board: &Board, tenant: TenantId, sites: impl Iterator<Item = SiteId>) -> Stuck {
    let (alloc, sites) = (board[tenant].alloc.clone(), sites.filter(|to| !board.goes_against_job(tenant, *to)));
    match sites.map(|to| board.leaves_datacenter(tenant, to)).min() {
        None => Stuck::NotPreferred,
        Some(true) => Stuck::LeavesDatacenter(alloc),
        Some(false) => Stuck::GathersGroup(alloc),
    }
}

fn work(board: &Board, site: SiteId) -> impl Iterator<Item = TenantId> {
    board[site].residents().filter(|tenant| board[*tenant].role == Role::Work)
}

/// The allocations that may not move, have no fence, or have no destination, each with its obstacle.
fn staying(draft: &Draft, tenants: impl Iterator<Item = TenantId>, goal: Goal) -> Vec<(Arc<Alloc>, Obstacle)> {
    let board = &draft.board;
    let obstacle = |tenant: TenantId| {
        let is_tied = needs_consent(board, tenant) && !has_other_node(board, tenant);
        let known = if is_tied { Some(Obstacle::NoDestination) } else { draft.obstacle(tenant).cloned() };
        let known = known.or((!board.may_move(tenant, goal)).then_some(Obstacle::OutOfScope));
        known.or_else(|| (!has_destination(board, tenant, Goal::Coverage)).then_some(Obstacle::NoDestination))
    };
    tenants.filter_map(|tenant| Some((board[tenant].alloc.clone(), obstacle(tenant)?))).collect()
}

fn has_destination(board: &Board, tenant: TenantId, goal: Goal) -> bool {
    board.sites().any(|to| !board.has_gap(to) && board.welcomes(Hop { tenant, to, goal }))
}

/// Whether some other node meets the allocation's constraints, however full that node is.
fn has_other_node(board: &Board, tenant: TenantId) -> bool {
    board.sites().any(|to| board.would_have(Hop { tenant, to, goal: Goal::Coverage }))
}

fn needs_consent(board: &Board, tenant: TenantId) -> bool {
    matches!(board[tenant].obstacle, Some(Obstacle::NeedsConsent(_)))
}

fn offers(board: &Board, tenants: impl Iterator<Item = TenantId>) -> Vec<Waiting> {
    let waiting = tenants.filter(|tenant| needs_consent(board, *tenant));
    waiting.map(|tenant| (board[tenant].alloc.clone(), board.consents(tenant))).collect()
}

fn shortage(short: Amounts) -> Option<Stuck> {
    let parts = DIMENSIONS.into_iter().zip(short.0).filter(|(_, short)| *short > 0);
    parts
        .min_by_key(|(dimension, _)| *dimension != Dimension::Memory)
        .map(|(dimension, short)| Stuck::ClusterShort(dimension, short))
}
