//! Nodes that lie far from the mean of their peers, in pools that are meant to be even.

use std::array::from_fn;
use std::cell::OnceCell;
use std::cmp::Reverse;
use std::sync::Arc;

use itertools::Itertools;

use super::{is_welcome, of_kind, prefers};
use crate::model::{Algorithm, Alloc, Dimension, JobKind, VolumeKind, VolumeRequest};
use crate::names::{JobKey, NodeId};
use crate::plan::board::{Amounts, Board, Hop, POINT, Role, SiteId, Suit, TeamId, TenantId};
use crate::view::Goal;

/// How many nodes on each side are looked into. Each takes a look at all the work of its peers.
const EXAMINED: usize = 40;
/// In the order of [`Amounts`].
const DIMENSIONS: [Dimension; 2] = [Dimension::Cpu, Dimension::Memory];

/// One set of peers. Each list has the furthest node first.
#[derive(Clone, Debug)]
pub struct Uneven {
    pub pool: String,
    /// By name.
    pub peers: Vec<NodeId>,
    /// The live copies of services on them.
    pub work: Vec<Arc<Alloc>>,
    pub cold: Vec<Outlier>,
    pub hot: Vec<Outlier>,
    /// How many more nodes are that far out.
    pub unexamined: usize,
}

#[derive(Clone, Debug)]
pub struct Outlier {
    pub node: NodeId,
    /// The one in which it lies further out.
    pub dimension: Dimension,
    pub share: f64,
    pub mean: f64,
    pub relief: Relief,
    /// The jobs whose rules keep most of the work on it, or off it. The largest first.
    pub tied: Vec<JobKey>,
}

/// Whether some move would bring a node nearer to the mean. The best is the greatest.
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
    /// The size of the service that an average MHz, and an average MB, belongs to.
    grain: [f64; 2],
    /// The share of all their capacity that batch work holds.
    batch: [f64; 2],
}

/// Copies that the same rules keep off the same nodes.
struct Lot {
    team: TeamId,
    home: SiteId,
    size: Amounts,
}

/// Whether a job's own rules keep these copies from going to a site.
type Bar = fn(&Board, &Lot, SiteId) -> bool;

/// Where one site lies, in shares of what it can allocate.
#[derive(Clone, Copy)]
struct Position {
    site: SiteId,
    part: usize,
    mean: f64,
    /// Negative below the mean.
    distance: f64,
}

impl<'b, 'a> Peers<'b, 'a> {
    fn new(board: &'b Board<'a>, sites: &'b [SiteId]) -> Self {
        let services = sites.iter().flat_map(|site| of_kind(board, *site, JobKind::Service)).collect_vec();
        let grain = from_fn(|part| {
            let sizes = || services.iter().map(|tenant| board[*tenant].size.0[part] as f64);
            sizes().map(|size| size * size).sum::<f64>() / sizes().sum::<f64>().max(1.0)
        });
        let batch = weight(board, sites.iter().flat_map(|site| of_kind(board, *site, JobKind::Batch)));
        let capacity: Amounts = sites.iter().map(|site| board[*site].capacity).sum();
        let batch = from_fn(|part| batch.0[part] as f64 / capacity.0[part] as f64);
        Self { board, sites, services, lots: OnceCell::new(), grain, batch }
    }

    fn uneven(&self) -> Option<Uneven> {
        let positions = self.sites.iter().filter_map(|site| self.position(*site));
        let positions = positions.sorted_by(|a, b| b.distance.abs().total_cmp(&a.distance.abs()));
        let (above, below): (Vec<_>, Vec<_>) = positions.partition(|position| position.distance > 0.0);
        let examine = |side: &[Position], other_side: &[Position]| {
            let mut far = side.iter().filter(|position| self.is_far(position));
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

    /// Nomad scores CPU and memory together, so less of one makes up for more of the other. Batch
    /// work passes by itself, so it never puts a node further out.
    fn position(&self, site: SiteId) -> Option<Position> {
        let band = self.board.bands.of(site)?;
        let deviation = band.deviation(self.board[site].used);
        let part = usize::from(deviation[1].abs() >= deviation[0].abs());
        let (side, other) = (deviation[part].signum(), deviation[1 - part]);
        let passing = match side > 0.0 {
            true => self.share(site, part, of_kind(self.board, site, JobKind::Batch)),
            false => self.batch[part],
        };
        let distance = (deviation[part].abs() + (other * side).min(0.0) - passing).max(0.0);
        Some(Position { site, part, mean: band.mean[part], distance: distance * side })
    }

    /// Chance alone leaves a node an allocation or two outside the band, but seldom with half or twice its due.
    fn is_far(&self, &Position { site, part, mean, distance }: &Position) -> bool {
        let (board, tolerance) = (self.board, self.board.aims.tolerance / 100.0);
        let due = mean - self.share(site, part, board[site].residents().filter(|it| board[*it].role != Role::Work));
        let own = of_kind(board, site, JobKind::Service).map(|tenant| board[tenant].size.0[part] as f64);
        let (grain, lopsided) = match distance > 0.0 {
            true => (own.fold(self.grain[part], f64::max), distance > due),
            false => (self.grain[part], -distance > due / 2.0),
        };
        let grain = grain / board[site].capacity.0[part] as f64;
        distance.abs() > if lopsided { tolerance.max(1.49 * grain) } else { tolerance + 2.0 * grain }
    }

    /// `others` lie on the other side of the mean. Unset for a node that is as near as the sizes of the allocations
    /// allow, or that lies in a datacenter of its own.
    fn examine(
        &self,
        position @ &Position { site, part, mean, .. }: &Position,
        others: &[Position],
    ) -> Option<Outlier> {
        let (board, others) = (self.board, || others.iter().map(|other| other.site));
        let helps = |tenant: TenantId, to: SiteId| {
            board.balancing(tenant, to) >= POINT && is_welcome(board, Hop { tenant, to, goal: Goal::Balance })
        };
        let (is_hot, own) = (position.distance > 0.0, || of_kind(board, site, JobKind::Service));
        let relief = match is_hot {
            true => relief(board, own(), |tenant| others().any(|to| helps(tenant, to))),
            false => {
                let theirs = others().flat_map(|from| of_kind(board, from, JobKind::Service));
                relief(board, theirs, |tenant| helps(tenant, site))
            }
        };
        let tied_by = |bars: Bar| match is_hot {
            true => tied(board, &lots(board, own()), part, |lot| others().all(|to| bars(board, lot, to))),
            false => {
                let theirs = self.lots.get_or_init(|| lots(board, self.services.iter().copied()));
                tied(board, theirs, part, |lot| bars(board, lot, site))
            }
        };
        let (tied, site) = (tied_by(is_barred), &board[site]);
        let share = site.used.0[part] as f64 / site.capacity.0[part] as f64;
        (relief > Relief::None || (!tied.is_empty() && tied_by(is_untargeted).is_empty())).then(|| Outlier {
            node: site.node.id.clone(),
            dimension: DIMENSIONS[part],
            share,
            mean,
            relief,
            tied,
        })
    }

    fn share(&self, site: SiteId, part: usize, tenants: impl Iterator<Item = TenantId>) -> f64 {
        weight(self.board, tenants).0[part] as f64 / self.board[site].capacity.0[part] as f64
    }
}

fn relief(board: &Board, tenants: impl Iterator<Item = TenantId>, helps: impl Fn(TenantId) -> bool) -> Relief {
    let mut best = Relief::None;
    for tenant in tenants {
        let offer = match &board[tenant].obstacle {
            Some(obstacle) if obstacle.is_lasting() => Relief::None,
            _ if board.consents(tenant).is_empty() => Relief::Free,
            _ => Relief::WithConsent,
        };
        if offer > best && helps(tenant) {
            best = offer;
        }
        if best == Relief::Free {
            break;
        }
    }
    best
}

/// Where a copy is now matters only to its affinities.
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

/// The jobs of the lots that are bound, if those weigh more than the rest.
fn tied(board: &Board, lots: &[Lot], part: usize, is_bound: impl Fn(&Lot) -> bool) -> Vec<JobKey> {
    let bound = lots.iter().filter(|lot| is_bound(lot));
    let jobs = bound.map(|lot| (&board[lot.team].ask.job.key, lot.size.0[part])).into_grouping_map().sum();
    let is_most = 2 * jobs.values().sum::<i64>() > lots.iter().map(|lot| lot.size.0[part]).sum();
    let jobs = jobs.into_iter().filter(|_| is_most).sorted_by_key(|(job, amount)| (Reverse(*amount), *job));
    jobs.map(|(job, _)| job.clone()).collect()
}

fn is_barred(board: &Board, &Lot { team, home, .. }: &Lot, to: SiteId) -> bool {
    let lacks = |volume: &VolumeRequest| {
        volume.kind == VolumeKind::Host && !board[to].node.host_volumes.contains_key(&volume.source)
    };
    board.suit(team, to) > Suit::Doubtful
        || prefers(board, team, home, to)
        || board[team].ask.group.volumes.iter().any(lacks)
}

fn is_untargeted(board: &Board, lot: &Lot, to: SiteId) -> bool {
    board.suit(lot.team, to) == Suit::Untargeted
}

fn weight(board: &Board, tenants: impl Iterator<Item = TenantId>) -> Amounts {
    tenants.map(|tenant| board[tenant].size).sum()
}
