//! Turns a finished draft into a [`Proposal`]: the purpose of each move, and the metrics of the plan.

use std::collections::BTreeSet;
use std::sync::Arc;

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::model::{Alloc, JobKind};
use plimsoll_shared::domain::{Consent, Curve, Figures, Gap, Goal, State};
use plimsoll_shared::ids::{JobKey, NodeId};

use super::shortcomings;
use crate::plan::placement::field::{Field, Odds};
use crate::plan::placement::steering::{Aim, steer};
use crate::plan::search::draft::{Draft, Leg};
use crate::plan::state::{Board, Gain, Hop, Role, SiteId, TeamId, TenantId};
use crate::plan::{Proposal, headroom};

/// How many later moves are taken into account when a move's acceptable nodes are narrowed.
const HORIZON: usize = 32;
/// Only the first moves of a plan are narrowed, because a run looks no further ahead.
const NARROWED: usize = 128;

/// A move of a finished plan, with its fence and the reason for it.
#[derive(Clone, Debug)]
pub struct Step {
    pub alloc: Arc<Alloc>,
    pub to: NodeId,
    /// The nodes to fence, starting with the source.
    pub fence: Vec<NodeId>,
    pub odds: Odds,
    pub goal: Goal,
    pub purpose: Purpose,
    pub consent: Vec<Consent>,
    /// The destination will have more allocations of the group than the source had.
    pub stacks: bool,
    pub lowers_affinity: bool,
    pub is_below_memory_max: bool,
}

/// Why a plan makes a move.
#[derive(Clone, Debug, PartialEq)]
pub enum Purpose {
    /// The move frees capacity on the source for these system jobs or blocked services.
    Frees(Vec<JobKey>),
    /// The move frees capacity, or a `distinct_property` value, for a later move.
    GivesWay(Option<Arc<Alloc>>),
    /// The move separates the allocation from this many others of its group on the source.
    Parts(usize),
    /// The move brings the group closer to its `spread` on this attribute.
    Spreads(String),
    Drifted,
    /// The move evens out memory or CPU. `from` and `to` hold each node's allocated share, before and after.
    Evens {
        memory: bool,
        from: [f64; 2],
        to: [f64; 2],
    },
    Empties {
        last: bool,
    },
}

impl Step {
    /// Finds this move in another search state of the same cluster.
    pub(crate) fn hop(&self, board: &Board) -> Option<Hop> {
        let tenant = board.tenants().find(|tenant| board[*tenant].alloc.id == self.alloc.id)?;
        Some(Hop { tenant, to: board.sites().find(|site| board[*site].node.id == self.to)?, goal: self.goal })
    }
}

/// Builds the proposal. Afterwards the draft's state has every move of the plan applied.
pub fn proposal(plan: &mut Draft, figures: [Figures; 2], after: Analysis) -> Proposal {
    let (board, legs) = (&mut plan.board, std::mem::take(&mut plan.legs));
    let held = shortcomings::held(board);
    let hops = legs.iter().map(|leg| leg.hop).collect_vec();
    let sources = hops.iter().map(|hop| board[hop.tenant].home).sorted().dedup().collect_vec();
    let (seated, unblocked): (BTreeSet<_>, Vec<_>) = board.suppose(|board| {
        hops.iter().for_each(|hop| _ = board.make(*hop));
        let seats = sources.iter().flat_map(|site| board[*site].seats.iter().copied());
        // A gap is closed once every group of its job is placed.
        let is_closed = |seat: &TenantId| board.fellow_seats(*seat).all(|fellow| board[fellow].at.is_some());
        let unblocked = board.sought_seats().filter_map(|seat| Some((board[seat].alloc.key.clone(), board[seat].at?)));
        (seats.filter(|seat| board[*seat].role == Role::StarvedSeat && is_closed(seat)).collect(), unblocked.collect())
    });

    let (wanted, mut gains) = (wanted(board), vec![Gain::NONE]);
    let steps = legs.into_iter().enumerate().map(|(place, leg)| {
        let later = &hops[place + 1..];
        let Leg { hop, fence, odds } = if place < NARROWED { narrowed(board, leg, later) } else { leg };
        let (goal, purpose) = purpose(board, hop, later, &seated, &unblocked);
        let Hop { tenant, to, .. } = hop;
        let stacks = board.partings(tenant, board[tenant].home, to).next().is_some_and(|pairs| pairs < 0);
        let gain = board.make(hop);
        gains.push(gains[place] + gain);
        let id = |site: SiteId| board[site].node.id.clone();
        Step {
            alloc: board[tenant].alloc.clone(),
            to: id(to),
            fence: fence.into_iter().map(id).collect(),
            odds,
            goal,
            purpose,
            consent: board.consents(tenant),
            stacks,
            lowers_affinity: board.lowers_affinity(tenant, to),
            is_below_memory_max: board.is_below_memory_max(tenant, to),
        }
    });
    let steps = steps.collect();
    let mut empty = board.idle_sites().filter(|_| board.pursues(Goal::Pack)).collect_vec();
    let last_hosts = headroom::take_last_hosts(board, &mut empty);
    let spares = if board.aims.no_headroom { Vec::new() } else { headroom::take_spares(board, &mut empty) };
    let ids = |sites: Vec<SiteId>| sites.into_iter().map(|site| board[site].node.id.clone()).collect();

    Proposal {
        aims: board.aims.clone(),
        steps,
        closed: closed(board, &seated),
        unblocked: unblocked.into_iter().map(|(job, _)| job).unique().collect(),
        empty: ids(empty),
        spares: ids(spares),
        last_hosts,
        curves: board.aims.goals.iter().filter_map(|goal| curve(*goal, wanted, &gains)).collect(),
        figures,
        shortcomings: Vec::new(),
        held,
        capped: BTreeSet::new(),
        has_sequel: false,
        after,
    }
}

/// Chooses a move's fence again. It was first chosen before the later moves were known, so it may allow nodes that
/// would break them.
fn narrowed(board: &mut Board, leg: Leg, later: &[Hop]) -> Leg {
    let field = Field::of(board, leg.hop.tenant);
    let route = steer(board, &field, leg.hop, &later[..later.len().min(HORIZON)], Aim::Fixed);
    let tighter = route.ok().filter(|route| leg.odds.loose || !route.odds.loose);
    tighter.map(|route| Leg::new(leg.hop, route)).unwrap_or(leg)
}

/// Returns the goal that a move serves, and how it serves that goal.
fn purpose(
    board: &Board,
    hop: Hop,
    later: &[Hop],
    seated: &BTreeSet<TenantId>,
    unblocked: &[(JobKey, SiteId)],
) -> (Goal, Purpose) {
    let Hop { tenant, to, goal } = hop;
    let (from, team, size) = (board[tenant].home, board.team_of(tenant), board[tenant].size);
    let served = board.waiting_on(from).filter(|seat| seated.contains(seat));
    let served = served.map(|seat| board.team_of(seat).ask.job.key.clone()).unique().collect_vec();
    let unblocked =
        unblocked.iter().filter(|(_, site)| *site == from).map(|(job, _)| job.clone()).unique().collect_vec();
    let gives_way =
        || Purpose::GivesWay(later.iter().find(|next| next.to == from).map(|next| board[next.tenant].alloc.clone()));
    let purpose = match goal {
        _ if !served.is_empty() && board.pursues(Goal::Coverage) => return (Goal::Coverage, Purpose::Frees(served)),
        _ if !unblocked.is_empty() => return (Goal::Unblock, Purpose::Frees(unblocked)),
        Goal::Stacking => match team.quotas.iter().find(|quota| quota.gain(from, to) > 0) {
            Some(quota) => Purpose::Spreads(quota.attribute.clone()),
            None => Purpose::Parts(board[from].copies_of(board[tenant].team) - 1),
        },
        Goal::Drift if board.ends_drift(tenant, to) => Purpose::Drifted,
        Goal::Balance => {
            let off = |part: usize| {
                let deviation = |site| board.bands.of(site).map_or(0.0, |band| band.deviation(board[site].used)[part]);
                // A node can be far from average in a resource that the allocation hardly uses.
                let share = |site: SiteId| size.0[part] as f64 / board[site].capacity.0[part].max(1) as f64;
                deviation(from) * share(from) - deviation(to) * share(to)
            };
            let part = usize::from(off(1) >= off(0));
            let shares = |site: SiteId, change: i64| {
                [0, change].map(|change| {
                    (board[site].used.0[part] + change) as f64 / board[site].capacity.0[part].max(1) as f64
                })
            };
            Purpose::Evens { memory: part == 1, from: shares(from, -size.0[part]), to: shares(to, size.0[part]) }
        }
        Goal::Pack if later.iter().all(|next| next.to != from) => Purpose::Empties { last: board[from].work == 1 },
        _ => gives_way(),
    };
    (goal, purpose)
}

fn closed(board: &Board, seated: &BTreeSet<TenantId>) -> Vec<Gap> {
    let firsts = seated.iter().copied().unique_by(|seat| (board[*seat].home, &board.team_of(*seat).ask.job.key));
    let gaps = firsts.sorted_by_key(|seat| board[*seat].home).map(|first| {
        let node = board[board[first].home].node;
        let groups = board.fellow_seats(first).map(|seat| board.team_of(seat).ask.group.name.clone()).collect();
        Gap { key: board.team_of(first).ask.job.key.clone(), groups, node: node.name.clone(), node_id: node.id.clone() }
    });
    gaps.collect()
}

/// The total gain that is possible for each goal. It is zero for `pack`, where it is not known in advance.
fn wanted(board: &Board) -> Gain {
    let mut wanted = Gain::NONE;
    let in_scope = |tenant: &TenantId| board.team_of(*tenant).wanted && board[board[*tenant].home].wanted;
    let tenants = || board.tenants().filter(in_scope);
    wanted[Goal::Coverage] = tenants().filter(|tenant| board[*tenant].role == Role::StarvedSeat).count() as i64;
    wanted[Goal::Unblock] = board.sought_seats().count() as i64;
    wanted[Goal::Stacking] = services(board).map(|team| board.stacking(team).steps).sum();
    wanted[Goal::Drift] = tenants().filter(|tenant| board.has_drifted(*tenant)).count() as i64;
    wanted[Goal::Balance] = board.sites().map(|site| board.excess(site)).sum();
    wanted
}

fn curve(goal: Goal, wanted: Gain, gains: &[Gain]) -> Option<Curve> {
    let most = gains.iter().map(|gain| gain[goal]).max().filter(|most| *most > 0)?;
    let share = |gain: &Gain| (gain[goal].max(0) as f64 / wanted[goal].max(most) as f64 * 1e3).floor() / 1e3;
    Some(Curve { goal, reached: gains.iter().map(share).collect() })
}

/// The groups of the service jobs that are in scope.
pub fn services(board: &Board) -> impl Iterator<Item = TeamId> {
    board.teams().filter(|team| board[*team].wanted && board[*team].ask.job.kind == JobKind::Service)
}

pub fn figures(board: &Board) -> Figures {
    let (scope, cluster) = (&board.aims.scope, board.analysis.cluster());
    let jobs = || board.analysis.system_jobs().filter(|(job, _)| scope.has_job(&job.key));
    let nodes = |state| {
        let all = jobs().flat_map(move |(_, coverage)| coverage.nodes(state).keys());
        all.filter(|id| cluster.nodes.get(*id).is_some_and(|node| node.is_in(&scope))).count()
    };
    let stacking = services(board).map(|team| board.stacking(team)).collect_vec();
    let sites = || board.sites().filter(|site| board[*site].wanted);
    let deviations = sites().filter_map(|site| Some(board.bands.of(site)?.deviation(board[site].used))).flatten();
    let drifted = services(board).flat_map(|team| board[team].copies());
    let (covered, balances) = (nodes(State::Covered), board.pursues(Goal::Balance));
    let blocked = cluster.blocked_jobs().filter(|job| job.kind == JobKind::Service && scope.has_job(&job.key));
    let blocked = blocked.flat_map(|job| job.wanted_groups().map(move |group| cluster.unplaced(job, group)));
    Figures {
        blocked: board.pursues(Goal::Unblock).then(|| blocked.sum()),
        covered,
        expected: covered + nodes(State::Missing),
        stacked: stacking.iter().map(|team| team.stacked).sum(),
        off_spread: stacking.iter().map(|team| team.off_spread).sum(),
        drifted: drifted.filter(|copy| board[board[*copy].home].wanted && board.has_drifted(*copy)).count(),
        out_of_band: balances.then(|| sites().filter(|site| board.excess(*site) > 0).count()),
        deviation: balances.then(|| (deviations.map(f64::abs).fold(0.0, f64::max) * 1e3).round() / 10.0),
        empty_nodes: board.pursues(Goal::Pack).then(|| board.idle_sites().count()),
    }
}
