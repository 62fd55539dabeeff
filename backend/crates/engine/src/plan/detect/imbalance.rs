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

use super::permanent_obstacle;
use crate::plan::Obstacle;
use crate::plan::state::{
    AllocIx, AllocRole, Amounts, CandidateMove, Feasibility, GroupIx, NodeIx, PERCENTAGE_POINT, SearchState,
};

/// How many nodes on each side of the average are examined. Each one needs a pass over all allocations of its set.
const MAX_EXAMINED_NODES: usize = 40;
/// Moves are offered if they bring a node closer to the average by this share, and by a quarter of its distance.
const MIN_NOTICEABLE_GAIN: f64 = 0.05;
/// With this many allocations per node on average, `spread` leaves no node empty by chance, whatever their size.
const MIN_ALLOCS_TO_FILL_EVERY_NODE: usize = 4;
/// The resources that balance is measured in, in the order of [`Amounts`].
const DIMENSIONS: [Dimension; 2] = [Dimension::Cpu, Dimension::Memory];

/// A set of comparable nodes that has outliers. Each list of outliers starts with the furthest from average.
#[derive(Clone, Debug)]
pub struct ImbalancedNodes {
    pub pool: String,
    /// All nodes of the set, sorted by name.
    pub nodes: Vec<NodeId>,
    /// The live service allocations on those nodes.
    pub service_allocs: Vec<Arc<Alloc>>,
    pub underloaded: Vec<Outlier>,
    pub overloaded: Vec<Outlier>,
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
    pub fixability: Fixability,
    /// The jobs whose rules keep most of the load on this node, or off it. The largest comes first.
    pub restricted_jobs: Vec<JobKey>,
}

/// Whether moves would bring a node noticeably closer to the average. Better cases compare as greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fixability {
    NotByMoves,
    WithConsent,
    WithoutConsent,
}

impl Outlier {
    pub fn is_fixable(&self) -> bool {
        self.fixability > Fixability::NotByMoves
    }
}

pub fn imbalanced_sets(board: &SearchState) -> Vec<ImbalancedNodes> {
    let facts = &board.analysis.cluster().region_info;
    let spreads = |sites: &&Vec<NodeIx>| facts.algorithm_in(&board[sites[0]].node.pool) == Some(Algorithm::Spread);
    board
        .load_ranges
        .comparable_sets
        .iter()
        .filter(spreads)
        .filter_map(|sites| ComparableSet::new(board, sites).find_outliers())
        .collect()
}

struct ComparableSet<'b, 'a> {
    state: &'b SearchState<'a>,
    nodes: &'b [NodeIx],
    services: Vec<AllocIx>,
    buckets: OnceCell<Vec<AllocBucket>>,
    /// The groups that a plan could move between these nodes.
    movable: HashSet<GroupIx>,
    /// The typical size of all service allocations.
    typical_size: TypicalSize,
    typical_movable_size: TypicalSize,
    /// The share of the set's CPU and memory that batch allocations hold.
    batch_share: [f64; 2],
}

/// The mean CPU and memory of an allocation, weighted by size, so that many tiny allocations do not hide large ones.
type TypicalSize = [f64; 2];

/// Allocations that the same rules keep off the same nodes, with their total size.
struct AllocBucket {
    group: GroupIx,
    source: NodeIx,
    size: Amounts,
}

/// A test of whether a job's own rules keep these allocations off a node.
type Restriction = fn(&SearchState, &AllocBucket, NodeIx) -> bool;

/// How far one node is from the average, in shares of what it can allocate.
#[derive(Clone, Copy)]
struct Deviation {
    node: NodeIx,
    resource: usize,
    mean: f64,
    /// The distance from the average, which is negative below it.
    distance: f64,
}

impl<'b, 'a> ComparableSet<'b, 'a> {
    fn new(state: &'b SearchState<'a>, nodes: &'b [NodeIx]) -> Self {
        let services = nodes.iter().flat_map(|site| state.allocs_of_kind(*site, JobKind::Service)).collect_vec();
        let can_move = |tenant: &AllocIx| {
            let mut hosts = nodes.iter().filter(|site| state.may_host(state[*tenant].group, **site));
            !state[*tenant].obstacle.as_ref().is_some_and(Obstacle::is_permanent) && hosts.nth(1).is_some()
        };
        let one_of_each = services.iter().copied().unique_by(|tenant| state[*tenant].group);
        let movable: HashSet<_> = one_of_each.filter(can_move).map(|tenant| state[tenant].group).collect();
        let typical_movable_size =
            typical_size(state, services.iter().copied().filter(|it| movable.contains(&state[*it].group)));
        let grain = typical_size(state, services.iter().copied());
        let batch_share = total_size(state, nodes.iter().flat_map(|site| state.allocs_of_kind(*site, JobKind::Batch)));
        let capacity: Amounts = nodes.iter().map(|site| state[*site].capacity).sum();
        let batch_share = from_fn(|part| batch_share.0[part] as f64 / capacity.0[part] as f64);
        Self {
            state,
            nodes,
            services,
            buckets: OnceCell::new(),
            movable,
            typical_size: grain,
            typical_movable_size,
            batch_share,
        }
    }

    fn find_outliers(&self) -> Option<ImbalancedNodes> {
        let positions = self.nodes.iter().filter_map(|site| self.deviation(*site));
        let positions = positions.sorted_by(|a, b| b.distance.abs().total_cmp(&a.distance.abs()));
        let (above, below): (Vec<_>, Vec<_>) = positions.partition(|position| position.distance > 0.0);
        let examine = |side: &[Deviation], other_side: &[Deviation]| {
            let mut far = side.iter().filter(|it| self.is_beyond_chance(it, true) || self.is_beyond_chance(it, false));
            let outliers =
                far.by_ref().take(MAX_EXAMINED_NODES).filter_map(|position| self.examine(position, other_side));
            (outliers.collect_vec(), far.count())
        };
        let (overloaded, more_hot) = examine(&above, &below);
        let (underloaded, more_cold) = examine(&below, &above);
        if overloaded.is_empty() && underloaded.is_empty() {
            return None;
        }
        let pool = self.state[self.nodes[0]].node.pool.clone();
        let nodes = self.nodes.iter().map(|site| self.state[*site].node.id.clone()).collect();
        let work = self.services.iter().map(|tenant| &self.state[*tenant].alloc).filter(|alloc| alloc.is_live());
        Some(ImbalancedNodes {
            pool,
            nodes,
            service_allocs: work.cloned().collect(),
            underloaded,
            overloaded,
            unexamined: more_hot + more_cold,
        })
    }

    /// Nomad scores CPU and memory together, so less of one offsets more of the other. Batch allocations end by
    /// themselves, so they never add to the distance.
    fn deviation(&self, node: NodeIx) -> Option<Deviation> {
        let band = self.state.load_ranges.of(node)?;
        let deviation = band.deviation(self.state[node].used);
        let resource = usize::from(deviation[1].abs() >= deviation[0].abs());
        let side = deviation[resource].signum();
        let other = deviation[1 - resource];
        let passing = match side > 0.0 {
            true => self.share(node, resource, self.state.allocs_of_kind(node, JobKind::Batch)),
            false => self.batch_share[resource],
        };
        let distance = (deviation[resource].abs() + (other * side).min(0.0) - passing).max(0.0);
        Some(Deviation { node, resource, mean: band.mean[resource], distance: distance * side })
    }

    /// Chance alone leaves a node one or two allocations outside the tolerance, but rarely with half or twice its fair
    /// share. With `by_movable`, only the sizes of movable allocations are used for this.
    fn is_beyond_chance(&self, &Deviation { node, resource, mean, distance }: &Deviation, by_movable: bool) -> bool {
        let board = self.state;
        let tolerance = self.state.objective.tolerance / 100.0;
        let due = mean
            - self.share(
                node,
                resource,
                board[node].allocs().filter(|it| board[*it].role != AllocRole::ServiceOrBatch),
            );
        let own = board
            .allocs_of_kind(node, JobKind::Service)
            .filter(|it| !by_movable || self.movable.contains(&board[*it].group));
        let own = own.map(|tenant| board[tenant].size.0[resource] as f64);
        let usual = if by_movable { self.typical_movable_size[resource] } else { self.typical_size[resource] };
        let (grain, lopsided) = match distance > 0.0 {
            true => (own.fold(usual, f64::max), distance > due),
            false => (usual, -distance > due / 2.0),
        };
        let is_passed_over = board[node].non_system_count == 0
            && self.services.len() >= MIN_ALLOCS_TO_FILL_EVERY_NODE * self.nodes.len();
        let grain = if is_passed_over { 0.0 } else { grain } / board[node].capacity.0[resource] as f64;
        // The more nodes there are, the further from average the furthest one is by chance.
        let by_chance = ((self.nodes.len() as f64).ln() / 2.0).max(2.0);
        distance.abs() > if lopsided { tolerance.max(1.49 * grain) } else { tolerance + by_chance * grain }
    }

    /// `others` are the nodes on the other side of the average. Returns `None` for a node that is as close as the
    /// allocations' sizes allow, or that is in a datacenter of its own.
    fn examine(
        &self,
        position @ &Deviation { node, resource, mean, .. }: &Deviation,
        others: &[Deviation],
    ) -> Option<Outlier> {
        let board = self.state;
        let others = || others.iter().map(|other| other.node);
        let helps = |alloc: AllocIx, to: NodeIx| {
            board.balance_gain(alloc, to) >= PERCENTAGE_POINT
                && board.destination_accepts(CandidateMove { alloc, to, goal: Goal::Balance })
        };
        let is_hot = position.distance > 0.0;
        let own = || board.allocs_of_kind(node, JobKind::Service);
        let fixability = match is_hot {
            true => self.fixability(position, own(), |alloc| others().any(|to| helps(alloc, to))),
            false => {
                let theirs = others().flat_map(|from| board.allocs_of_kind(from, JobKind::Service));
                self.fixability(position, theirs, |alloc| helps(alloc, node))
            }
        };
        let tied_by = |bars: Restriction| match is_hot {
            true => restricted_jobs(board, bucket_allocs(board, own()).iter(), resource, |lot| {
                others().all(|to| bars(board, lot, to))
            }),
            false => {
                let theirs = self.buckets.get_or_init(|| bucket_allocs(board, self.services.iter().copied()));
                // If moves would help, what needs explaining is why the movable allocations are not on this node.
                let theirs = theirs
                    .iter()
                    .filter(|lot| fixability == Fixability::NotByMoves || self.movable.contains(&lot.group));
                restricted_jobs(board, theirs, resource, |lot| bars(board, lot, node))
            }
        };
        let tied = tied_by(if fixability == Fixability::NotByMoves { is_restricted_or_pinned } else { is_restricted });
        let node = &board[node];
        let share = node.used.0[resource] as f64 / node.capacity.0[resource] as f64;
        let is_explained =
            || self.is_beyond_chance(position, false) && !tied.is_empty() && tied_by(is_not_targeted).is_empty();
        (fixability > Fixability::NotByMoves || is_explained()).then(|| Outlier {
            node: node.node.id.clone(),
            dimension: DIMENSIONS[resource],
            share,
            mean,
            fixability,
            restricted_jobs: tied,
        })
    }

    /// `allocs` are the allocations that could move off the node, or onto it.
    fn fixability(
        &self,
        &Deviation { node, resource, distance, .. }: &Deviation,
        tenants: impl Iterator<Item = AllocIx>,
        helps: impl Fn(AllocIx) -> bool,
    ) -> Fixability {
        let board = self.state;
        let enough = MIN_NOTICEABLE_GAIN.max(distance.abs() / 4.0);
        let mut free = 0.0;
        let mut with_consent = 0.0;
        let mut counted = HashMap::new();
        for tenant in tenants.filter(|tenant| !board[*tenant].obstacle.as_ref().is_some_and(Obstacle::is_permanent)) {
            let is_free = board.consents(tenant).is_empty();
            let siblings = counted.entry(board[tenant].group).or_insert(0);
            // A node should get no more than its even share of a group.
            let would_stack =
                distance < 0.0 && *siblings >= board.group_of(tenant).allocs().len().div_ceil(self.nodes.len());
            if would_stack || (!is_free && with_consent >= enough) || !helps(tenant) {
                continue;
            }
            *siblings += 1;
            let share = self.share(node, resource, std::iter::once(tenant));
            with_consent += share;
            free += if is_free { share } else { 0.0 };
            if free >= enough {
                return Fixability::WithoutConsent;
            }
        }
        if with_consent >= enough { Fixability::WithConsent } else { Fixability::NotByMoves }
    }

    fn share(&self, site: NodeIx, part: usize, tenants: impl Iterator<Item = AllocIx>) -> f64 {
        total_size(self.state, tenants).0[part] as f64 / self.state[site].capacity.0[part] as f64
    }
}

fn typical_size(board: &SearchState, tenants: impl Iterator<Item = AllocIx> + Clone) -> TypicalSize {
    from_fn(|part| {
        let sizes = || tenants.clone().map(|tenant| board[tenant].size.0[part] as f64);
        sizes().map(|size| size * size).sum::<f64>() / sizes().sum::<f64>().max(1.0)
    })
}

/// Buckets allocations by group. Their current node only matters if the group has affinities.
fn bucket_allocs(board: &SearchState, tenants: impl Iterator<Item = AllocIx>) -> Vec<AllocBucket> {
    let likeness = |tenant: &AllocIx| {
        (
            board[*tenant].group,
            (!board.group_of(*tenant).request.group.affinities.is_empty()).then_some(board[*tenant].source),
        )
    };
    let lots = tenants.into_group_map_by(likeness).into_values().map(|alike| AllocBucket {
        group: board[alike[0]].group,
        source: board[alike[0]].source,
        size: total_size(board, alike.into_iter()),
    });
    lots.collect()
}

/// The jobs of the restricted buckets, if those buckets are more than half of the load.
fn restricted_jobs<'l>(
    board: &SearchState,
    lots: impl Iterator<Item = &'l AllocBucket> + Clone,
    part: usize,
    is_bound: impl Fn(&AllocBucket) -> bool,
) -> Vec<JobKey> {
    let bound = lots.clone().filter(|lot| is_bound(lot));
    let jobs = bound.map(|lot| (&board[lot.group].request.job.key, lot.size.0[part])).into_grouping_map().sum();
    let is_most = 2 * jobs.values().sum::<i64>() > lots.map(|lot| lot.size.0[part]).sum();
    let jobs = jobs.into_iter().filter(|_| is_most).sorted_by_key(|(job, amount)| (Reverse(*amount), *job));
    jobs.map(|(job, _)| job.clone()).collect()
}

fn is_restricted(board: &SearchState, &AllocBucket { group, source, .. }: &AllocBucket, to: NodeIx) -> bool {
    let lacks = |volume: &VolumeRequest| {
        volume.kind == VolumeKind::Host && !board[to].node.host_volumes.contains_key(&volume.source)
    };
    board.feasibility(group, to) > Feasibility::Unknown
        || board.affinity(group, to) < board.affinity(group, source)
        || board[group].request.group.volumes.iter().any(lacks)
}

/// Also true for allocations that no plan ever moves, such as those with a volume.
fn is_restricted_or_pinned(board: &SearchState, lot: &AllocBucket, to: NodeIx) -> bool {
    is_restricted(board, lot, to) || permanent_obstacle(board, lot.group).is_some()
}

fn is_not_targeted(board: &SearchState, lot: &AllocBucket, to: NodeIx) -> bool {
    board.feasibility(lot.group, to) == Feasibility::NotTargeted
}

fn total_size(board: &SearchState, tenants: impl Iterator<Item = AllocIx>) -> Amounts {
    tenants.map(|tenant| board[tenant].size).sum()
}
