//! Detects nodes whose load is far from the average of their comparable nodes, in pools that use `spread`.

use std::array::from_fn;
use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use plimsoll_cluster::model::{Algorithm, Alloc, Dimension, JobKind, VolumeKind, VolumeRequest};
use plimsoll_shared::domain::Goal;
use plimsoll_shared::ids::{JobKey, NodeId};

use super::anchor;
use crate::plan::Obstacle;
use crate::plan::state::{Amounts, Board, Hop, POINT, Role, SiteId, Suit, TeamId, TenantId};

/// How many nodes on each side of the average are examined. Each one needs a pass over all allocations of its set.
const EXAMINED: usize = 40;
/// Moves are offered if they bring a node closer to the average by this share, and by a quarter of its distance.
const NOTICEABLE: f64 = 0.05;
/// With this many allocations per node on average, `spread` leaves no node empty by chance, whatever their size.
const EMPTY_BY_CHANCE_BELOW: usize = 4;
/// The resources that balance is measured in, in the order of [`Amounts`].
const DIMENSIONS: [Dimension; 2] = [Dimension::Cpu, Dimension::Memory];

/// A set of comparable nodes that has outliers. Each list of outliers starts with the furthest from average.
#[derive(Clone, Debug)]
pub struct Uneven {
    pub pool: String,
    /// All nodes of the set, sorted by name.
    pub peers: Vec<NodeId>,
    /// The live service allocations on those nodes.
    pub work: Vec<Arc<Alloc>>,
    pub cold: Vec<Outlier>,
    pub hot: Vec<Outlier>,
    /// How many more nodes are far from average, but were not examined.
    pub unexamined: usize,
}

#[derive(Clone, Debug)]
pub struct Outlier {
    pub node: NodeId,
    /// The resource in which the node is furthest from average.
    pub dimension: Dimension,
    pub share: f64,
    pub mean: f64,
    pub relief: Relief,
    /// The jobs whose rules keep most of the load on this node, or off it. The largest comes first.
    pub tied: Vec<JobKey>,
}

/// Whether moves would bring a node noticeably closer to the average. Better cases compare as greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Relief {
    None,
    WithConsent,
    Free,
}

impl Outlier {
    pub fn is_curable(&self) -> bool {
        self.relief > Relief::None
    }
}

pub fn all(board: &Board) -> Vec<Uneven> {
    let facts = &board.analysis.cluster().facts;
    let spreads = |sites: &&Vec<SiteId>| facts.algorithm_in(&board[sites[0]].node.pool) == Some(Algorithm::Spread);
    board.bands.peers.iter().filter(spreads).filter_map(|sites| Peers::new(board, sites).uneven()).collect()
}

struct Peers<'b, 'a> {
    board: &'b Board<'a>,
    sites: &'b [SiteId],
    services: Vec<TenantId>,
    lots: OnceCell<Vec<Lot>>,
    /// The groups that a plan could move between these nodes.
    movable: HashSet<TeamId>,
    /// The typical size of all service allocations.
    grain: Grain,
    movable_grain: Grain,
    /// The share of the set's CPU and memory that batch allocations hold.
    batch: [f64; 2],
}

/// The mean CPU and memory of an allocation, weighted by size, so that many tiny allocations do not hide large ones.
type Grain = [f64; 2];

/// Allocations that the same rules keep off the same nodes, with their total size.
struct Lot {
    team: TeamId,
    home: SiteId,
    size: Amounts,
}

/// A test of whether a job's own rules keep these allocations off a node.
type Bar = fn(&Board, &Lot, SiteId) -> bool;

/// How far one node is from the average, in shares of what it can allocate.
#[derive(Clone, Copy)]
struct Position {
    site: SiteId,
    part: usize,
    mean: f64,
    /// The distance from the average, which is negative below it.
    distance: f64,
}

impl<'b, 'a> Peers<'b, 'a> {
    fn new(board: &'b Board<'a>, sites: &'b [SiteId]) -> Self {
        let services = sites.iter().flat_map(|site| board.of_kind(*site, JobKind::Service)).collect_vec();
        let can_move = |tenant: &TenantId| {
            let mut hosts = sites.iter().filter(|site| board.may_host(board[*tenant].team, **site));
            !board[*tenant].obstacle.as_ref().is_some_and(Obstacle::is_lasting) && hosts.nth(1).is_some()
        };
        let one_of_each = services.iter().copied().unique_by(|tenant| board[*tenant].team);
        let movable: HashSet<_> = one_of_each.filter(can_move).map(|tenant| board[tenant].team).collect();
        let movable_grain = grain(board, services.iter().copied().filter(|it| movable.contains(&board[*it].team)));
        let grain = grain(board, services.iter().copied());
        let batch = weight(board, sites.iter().flat_map(|site| board.of_kind(*site, JobKind::Batch)));
        let capacity: Amounts = sites.iter().map(|site| board[*site].capacity).sum();
        let batch = from_fn(|part| batch.0[part] as f64 / capacity.0[part] as f64);
        Self { board, sites, services, lots: OnceCell::new(), movable, grain, movable_grain, batch }
    }

    fn uneven(&self) -> Option<Uneven> {
        let positions = self.sites.iter().filter_map(|site| self.position(*site));
        let positions = positions.sorted_by(|a, b| b.distance.abs().total_cmp(&a.distance.abs()));
        let (above, below): (Vec<_>, Vec<_>) = positions.partition(|position| position.distance > 0.0);
        let examine = |side: &[Position], other_side: &[Position]| {
            let mut far = side.iter().filter(|it| self.is_far(it, true) || self.is_far(it, false));
            let outliers = far.by_ref().take(EXAMINED).filter_map(|position| self.examine(position, other_side));
            (outliers.collect_vec(), far.count())
        };
        let ((hot, more_hot), (cold, more_cold)) = (examine(&above, &below), examine(&below, &above));
        if hot.is_empty() && cold.is_empty() {
            return None;
        }
        let pool = self.board[self.sites[0]].node.pool.clone();
        let peers = self.sites.iter().map(|site| self.board[*site].node.id.clone()).collect();
        let work = self.services.iter().map(|tenant| &self.board[*tenant].alloc).filter(|alloc| alloc.is_live());
        Some(Uneven { pool, peers, work: work.cloned().collect(), cold, hot, unexamined: more_hot + more_cold })
    }

    /// Nomad scores CPU and memory together, so less of one offsets more of the other. Batch allocations end by
    /// themselves, so they never add to the distance.
    fn position(&self, site: SiteId) -> Option<Position> {
        let band = self.board.bands.of(site)?;
        let deviation = band.deviation(self.board[site].used);
        let part = usize::from(deviation[1].abs() >= deviation[0].abs());
        let (side, other) = (deviation[part].signum(), deviation[1 - part]);
        let passing = match side > 0.0 {
            true => self.share(site, part, self.board.of_kind(site, JobKind::Batch)),
            false => self.batch[part],
        };
        let distance = (deviation[part].abs() + (other * side).min(0.0) - passing).max(0.0);
        Some(Position { site, part, mean: band.mean[part], distance: distance * side })
    }

    /// Chance alone leaves a node one or two allocations outside the tolerance, but rarely with half or twice its fair
    /// share. With `by_movable`, only the sizes of movable allocations are used for this.
    fn is_far(&self, &Position { site, part, mean, distance }: &Position, by_movable: bool) -> bool {
        let (board, tolerance) = (self.board, self.board.aims.tolerance / 100.0);
        let due = mean - self.share(site, part, board[site].residents().filter(|it| board[*it].role != Role::Work));
        let own =
            board.of_kind(site, JobKind::Service).filter(|it| !by_movable || self.movable.contains(&board[*it].team));
        let own = own.map(|tenant| board[tenant].size.0[part] as f64);
        let usual = if by_movable { self.movable_grain[part] } else { self.grain[part] };
        let (grain, lopsided) = match distance > 0.0 {
            true => (own.fold(usual, f64::max), distance > due),
            false => (usual, -distance > due / 2.0),
        };
        let is_passed_over = board[site].work == 0 && self.services.len() >= EMPTY_BY_CHANCE_BELOW * self.sites.len();
        let grain = if is_passed_over { 0.0 } else { grain } / board[site].capacity.0[part] as f64;
        // The more nodes there are, the further from average the furthest one is by chance.
        let by_chance = ((self.sites.len() as f64).ln() / 2.0).max(2.0);
        distance.abs() > if lopsided { tolerance.max(1.49 * grain) } else { tolerance + by_chance * grain }
    }

    /// `others` are the nodes on the other side of the average. Returns `None` for a node that is as close as the
    /// allocations' sizes allow, or that is in a datacenter of its own.
    fn examine(
        &self,
        position @ &Position { site, part, mean, .. }: &Position,
        others: &[Position],
    ) -> Option<Outlier> {
        let (board, others) = (self.board, || others.iter().map(|other| other.site));
        let helps = |tenant: TenantId, to: SiteId| {
            board.balancing(tenant, to) >= POINT && board.welcomes(Hop { tenant, to, goal: Goal::Balance })
        };
        let (is_hot, own) = (position.distance > 0.0, || board.of_kind(site, JobKind::Service));
        let relief = match is_hot {
            true => self.relief(position, own(), |tenant| others().any(|to| helps(tenant, to))),
            false => {
                let theirs = others().flat_map(|from| board.of_kind(from, JobKind::Service));
                self.relief(position, theirs, |tenant| helps(tenant, site))
            }
        };
        let tied_by = |bars: Bar| match is_hot {
            true => tied(board, lots(board, own()).iter(), part, |lot| others().all(|to| bars(board, lot, to))),
            false => {
                let theirs = self.lots.get_or_init(|| lots(board, self.services.iter().copied()));
                // If moves would help, what needs explaining is why the movable allocations are not on this node.
                let theirs = theirs.iter().filter(|lot| relief == Relief::None || self.movable.contains(&lot.team));
                tied(board, theirs, part, |lot| bars(board, lot, site))
            }
        };
        let (tied, site) =
            (tied_by(if relief == Relief::None { is_barred_or_pinned } else { is_barred }), &board[site]);
        let share = site.used.0[part] as f64 / site.capacity.0[part] as f64;
        let is_explained = || self.is_far(position, false) && !tied.is_empty() && tied_by(is_untargeted).is_empty();
        (relief > Relief::None || is_explained()).then(|| Outlier {
            node: site.node.id.clone(),
            dimension: DIMENSIONS[part],
            share,
            mean,
            relief,
            tied,
        })
    }

    /// `allocs` are the allocations that could move off the node, or onto it.
    fn relief(
        &self,
        &Position { site, part, distance, .. }: &Position,
        tenants: impl Iterator<Item = TenantId>,
        helps: impl Fn(TenantId) -> bool,
    ) -> Relief {
        let (board, enough) = (self.board, NOTICEABLE.max(distance.abs() / 4.0));
        let (mut free, mut with_consent, mut counted) = (0.0, 0.0, HashMap::new());
        for tenant in tenants.filter(|tenant| !board[*tenant].obstacle.as_ref().is_some_and(Obstacle::is_lasting)) {
            let (is_free, siblings) =
                (board.consents(tenant).is_empty(), counted.entry(board[tenant].team).or_insert(0));
            // A node should get no more than its even share of a group.
            let would_stack =
                distance < 0.0 && *siblings >= board.team_of(tenant).copies().len().div_ceil(self.sites.len());
            if would_stack || (!is_free && with_consent >= enough) || !helps(tenant) {
                continue;
            }
            *siblings += 1;
            let share = self.share(site, part, std::iter::once(tenant));
            with_consent += share;
            free += if is_free { share } else { 0.0 };
            if free >= enough {
                return Relief::Free;
            }
        }
        if with_consent >= enough { Relief::WithConsent } else { Relief::None }
    }

    fn share(&self, site: SiteId, part: usize, tenants: impl Iterator<Item = TenantId>) -> f64 {
        weight(self.board, tenants).0[part] as f64 / self.board[site].capacity.0[part] as f64
    }
}

fn grain(board: &Board, tenants: impl Iterator<Item = TenantId> + Clone) -> Grain {
    from_fn(|part| {
        let sizes = || tenants.clone().map(|tenant| board[tenant].size.0[part] as f64);
        sizes().map(|size| size * size).sum::<f64>() / sizes().sum::<f64>().max(1.0)
    })
}

/// Buckets allocations by group. Their current node only matters if the group has affinities.
fn lots(board: &Board, tenants: impl Iterator<Item = TenantId>) -> Vec<Lot> {
    let likeness = |tenant: &TenantId| {
        (board[*tenant].team, (!board.team_of(*tenant).ask.group.affinities.is_empty()).then_some(board[*tenant].home))
    };
    let lots = tenants.into_group_map_by(likeness).into_values().map(|alike| Lot {
        team: board[alike[0]].team,
        home: board[alike[0]].home,
        size: weight(board, alike.into_iter()),
    });
    lots.collect()
}

/// The jobs of the restricted buckets, if those buckets are more than half of the load.
fn tied<'l>(
    board: &Board,
    lots: impl Iterator<Item = &'l Lot> + Clone,
    part: usize,
    is_bound: impl Fn(&Lot) -> bool,
) -> Vec<JobKey> {
    let bound = lots.clone().filter(|lot| is_bound(lot));
    let jobs = bound.map(|lot| (&board[lot.team].ask.job.key, lot.size.0[part])).into_grouping_map().sum();
    let is_most = 2 * jobs.values().sum::<i64>() > lots.map(|lot| lot.size.0[part]).sum();
    let jobs = jobs.into_iter().filter(|_| is_most).sorted_by_key(|(job, amount)| (Reverse(*amount), *job));
    jobs.map(|(job, _)| job.clone()).collect()
}

fn is_barred(board: &Board, &Lot { team, home, .. }: &Lot, to: SiteId) -> bool {
    let lacks = |volume: &VolumeRequest| {
        volume.kind == VolumeKind::Host && !board[to].node.host_volumes.contains_key(&volume.source)
    };
    board.suit(team, to) > Suit::Doubtful
        || board.affinity(team, to) < board.affinity(team, home)
        || board[team].ask.group.volumes.iter().any(lacks)
}

/// Also true for allocations that no plan ever moves, such as those with a volume.
fn is_barred_or_pinned(board: &Board, lot: &Lot, to: SiteId) -> bool {
    is_barred(board, lot, to) || anchor(board, lot.team).is_some()
}

fn is_untargeted(board: &Board, lot: &Lot, to: SiteId) -> bool {
    board.suit(lot.team, to) == Suit::Untargeted
}

fn weight(board: &Board, tenants: impl Iterator<Item = TenantId>) -> Amounts {
    tenants.map(|tenant| board[tenant].size).sum()
}
