//! Nodes that lie far from the mean of their peers, in pools that are meant to be even.

use std::array::from_fn;
use std::cmp::Reverse;

use itertools::Itertools;

use super::{is_welcome, prefers};
use crate::model::{Algorithm, Dimension, JobKind, VolumeKind, VolumeRequest};
use crate::names::{JobKey, NodeId};
use crate::plan::Obstacle;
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
    /// Some move would bring it nearer.
    pub curable: bool,
    /// The jobs whose rules keep most of the work on it, or off it. The largest first.
    pub tied: Vec<JobKey>,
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
    /// The size of the service that an average MHz, and an average MB, belongs to.
    grain: [f64; 2],
    /// The share of all their capacity that batch work holds.
    batch: [f64; 2],
}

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
        Self { board, sites, services, grain, batch: from_fn(|part| batch.0[part] as f64 / capacity.0[part] as f64) }
    }

    fn uneven(&self) -> Option<Uneven> {
        let positions = self.sites.iter().filter_map(|site| self.position(*site));
        let positions = positions.sorted_by(|a, b| b.distance.abs().total_cmp(&a.distance.abs()));
        let (above, below): (Vec<_>, Vec<_>) = positions.partition(|position| position.distance > 0.0);
        let examine = |side: &[Position], other_side: &[Position]| {
            let mut far = side.iter().filter(|position| self.is_far(position));
            let outliers = far.by_ref().take(EXAMINED).map(|position| self.examine(position, other_side));
            // Any other is as near as the sizes of the allocations allow.
            (outliers.filter(|outlier| outlier.curable || !outlier.tied.is_empty()).collect_vec(), far.count())
        };
        let ((hot, more_hot), (cold, more_cold)) = (examine(&above, &below), examine(&below, &above));
        if hot.is_empty() && cold.is_empty() {
            return None;
        }
        let pool = self.board[self.sites[0]].node.pool.clone();
        let peers = self.sites.iter().map(|site| self.board[*site].node.id.clone()).collect();
        Some(Uneven { pool, peers, cold, hot, unexamined: more_hot + more_cold })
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

    /// `others` lie on the other side of the mean.
    fn examine(&self, position: &Position, others: &[Position]) -> Outlier {
        let (board, site, others) = (self.board, position.site, || others.iter().map(|other| other.site));
        let helps = |tenant: TenantId, to: SiteId| {
            !board[tenant].obstacle.as_ref().is_some_and(Obstacle::is_lasting)
                && board.balancing(tenant, to) >= POINT
                && is_welcome(board, Hop { tenant, to, goal: Goal::Balance })
        };
        if position.distance > 0.0 {
            let own = of_kind(board, site, JobKind::Service).collect_vec();
            let curable = own.iter().any(|tenant| others().any(|to| helps(*tenant, to)));
            let tied = self.tied(&own, position.part, |team, home| others().all(|to| is_barred(board, team, home, to)));
            self.outlier(position, curable, tied)
        } else {
            let curable = others().flat_map(|from| of_kind(board, from, JobKind::Service)).any(|it| helps(it, site));
            let tied = self.tied(&self.services, position.part, |team, home| is_barred(board, team, home, site));
            self.outlier(position, curable, tied)
        }
    }

    /// The jobs of the tenants that are bound, if those weigh more than the rest.
    fn tied(&self, tenants: &[TenantId], part: usize, is_bound: impl Fn(TeamId, SiteId) -> bool) -> Vec<JobKey> {
        let board = self.board;
        let bound = tenants.iter().map(|tenant| &board[*tenant]).filter(|tenant| is_bound(tenant.team, tenant.home));
        let jobs = bound.map(|tenant| (&tenant.alloc.key, tenant.size.0[part])).into_grouping_map().sum();
        let is_most = 2 * jobs.values().sum::<i64>() > weight(board, tenants.iter().copied()).0[part];
        let jobs = jobs.into_iter().filter(|_| is_most).sorted_by_key(|(job, amount)| (Reverse(*amount), *job));
        jobs.map(|(job, _)| job.clone()).collect()
    }

    fn outlier(&self, &Position { site, part, mean, .. }: &Position, curable: bool, tied: Vec<JobKey>) -> Outlier {
        let site = &self.board[site];
        let share = site.used.0[part] as f64 / site.capacity.0[part] as f64;
        Outlier { node: site.node.id.clone(), dimension: DIMENSIONS[part], share, mean, curable, tied }
    }

    fn share(&self, site: SiteId, part: usize, tenants: impl Iterator<Item = TenantId>) -> f64 {
        weight(self.board, tenants).0[part] as f64 / self.board[site].capacity.0[part] as f64
    }
}

/// The job's own rules keep a copy from going there.
fn is_barred(board: &Board, team: TeamId, home: SiteId, to: SiteId) -> bool {
    let lacks = |volume: &VolumeRequest| {
        volume.kind == VolumeKind::Host && !board[to].node.host_volumes.contains_key(&volume.source)
    };
    board.suit(team, to) > Suit::Doubtful
        || prefers(board, team, home, to)
        || board[team].ask.group.volumes.iter().any(lacks)
}

fn of_kind(board: &Board, site: SiteId, kind: JobKind) -> impl Iterator<Item = TenantId> {
    board[site].residents().filter(move |tenant| board.team_of(*tenant).ask.job.kind == kind)
}

fn weight(board: &Board, tenants: impl Iterator<Item = TenantId>) -> Amounts {
    tenants.map(|tenant| board[tenant].size).sum()
}
