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
use crate::plan::obstacle::Obstacle;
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

pub fn imbalanced_sets(state: &SearchState) -> Vec<ImbalancedNodes> {
    let region_info = &state.analysis.cluster().region_info;
    let uses_spread =
        |nodes: &&Vec<NodeIx>| region_info.algorithm_in(&state[nodes[0]].node.pool) == Some(Algorithm::Spread);
    state
        .load_ranges
        .comparable_sets
        .iter()
        .filter(uses_spread)
        .filter_map(|nodes| ComparableSet::new(state, nodes).find_outliers())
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
        let services = nodes.iter().flat_map(|node| state.allocs_of_kind(*node, JobKind::Service)).collect_vec();
        let can_move = |alloc: &AllocIx| {
            let mut hosts = nodes.iter().filter(|node| state.may_host(state[*alloc].group, **node));
            !state[*alloc].obstacle.as_ref().is_some_and(Obstacle::is_permanent) && hosts.nth(1).is_some()
        };
        let one_of_each = services.iter().copied().unique_by(|alloc| state[*alloc].group);
        let movable: HashSet<_> = one_of_each.filter(can_move).map(|alloc| state[alloc].group).collect();
        let typical_movable_size =
            typical_size(state, services.iter().copied().filter(|alloc| movable.contains(&state[*alloc].group)));
        let typical = typical_size(state, services.iter().copied());
        let batch_share = total_size(state, nodes.iter().flat_map(|node| state.allocs_of_kind(*node, JobKind::Batch)));
        let capacity: Amounts = nodes.iter().map(|node| state[*node].capacity).sum();
        let batch_share = from_fn(|resource| batch_share.0[resource] as f64 / capacity.0[resource] as f64);
        Self {
            state,
            nodes,
            services,
            buckets: OnceCell::new(),
            movable,
            typical_size: typical,
            typical_movable_size,
            batch_share,
        }
    }

    fn find_outliers(&self) -> Option<ImbalancedNodes> {
        let deviations = self.nodes.iter().filter_map(|node| self.deviation(*node));
        let deviations = deviations.sorted_by(|a, b| b.distance.abs().total_cmp(&a.distance.abs()));
        let (above, below): (Vec<_>, Vec<_>) = deviations.partition(|deviation| deviation.distance > 0.0);
        let examine = |side: &[Deviation], other_side: &[Deviation]| {
            let mut far =
                side.iter().filter(|node| self.is_beyond_chance(node, true) || self.is_beyond_chance(node, false));
            let outliers =
                far.by_ref().take(MAX_EXAMINED_NODES).filter_map(|deviation| self.examine(deviation, other_side));
            (outliers.collect_vec(), far.count())
        };
        let (overloaded, more_overloaded) = examine(&above, &below);
        let (underloaded, more_underloaded) = examine(&below, &above);
        if overloaded.is_empty() && underloaded.is_empty() {
            return None;
        }
        let pool = self.state[self.nodes[0]].node.pool.clone();
        let nodes = self.nodes.iter().map(|node| self.state.node_id(*node)).collect();
        let service_allocs =
            self.services.iter().map(|alloc_ix| &self.state[*alloc_ix].alloc).filter(|alloc| alloc.is_live());
        Some(ImbalancedNodes {
            pool,
            nodes,
            service_allocs: service_allocs.cloned().collect(),
            underloaded,
            overloaded,
            unexamined: more_overloaded + more_underloaded,
        })
    }

    /// Nomad scores CPU and memory together, so less of one offsets more of the other. Batch allocations end by
    /// themselves, so they never add to the distance.
    fn deviation(&self, node: NodeIx) -> Option<Deviation> {
        let range = self.state.load_ranges.of(node)?;
        let deviation = range.deviation(self.state[node].allocated);
        let resource = usize::from(deviation[1].abs() >= deviation[0].abs());
        let side = deviation[resource].signum();
        let other = deviation[1 - resource];
        let batch = match side > 0.0 {
            true => self.share(node, resource, self.state.allocs_of_kind(node, JobKind::Batch)),
            false => self.batch_share[resource],
        };
        let distance = (deviation[resource].abs() + (other * side).min(0.0) - batch).max(0.0);
        Some(Deviation { node, resource, mean: range.mean[resource], distance: distance * side })
    }

    /// Chance alone leaves a node one or two allocations outside the tolerance, but rarely with half or twice its fair
    /// share. With `by_movable`, only the sizes of movable allocations are used for this.
    fn is_beyond_chance(&self, &Deviation { node, resource, mean, distance }: &Deviation, by_movable: bool) -> bool {
        let state = self.state;
        let tolerance = self.state.objective.tolerance / 100.0;
        let system = state[node].allocs().filter(|alloc| state[*alloc].role != AllocRole::ServiceOrBatch);
        let fair_share = mean - self.share(node, resource, system);
        let is_overloaded = distance > 0.0;
        let is_double_or_half = if is_overloaded { distance > fair_share } else { -distance > fair_share / 2.0 };

        // The size of one allocation sets how far off a node can be by chance.
        let typical = if by_movable { self.typical_movable_size[resource] } else { self.typical_size[resource] };
        let is_skipped_by_scheduler = state[node].non_system_count == 0
            && self.services.len() >= MIN_ALLOCS_TO_FILL_EVERY_NODE * self.nodes.len();
        let alloc_size = if is_skipped_by_scheduler {
            0.0
        } else if is_overloaded {
            let on_node = state.allocs_of_kind(node, JobKind::Service);
            let counted = on_node.filter(|alloc| !by_movable || self.movable.contains(&state[*alloc].group));
            counted.map(|alloc| state[alloc].size.0[resource] as f64).fold(typical, f64::max)
        } else {
            typical
        };
        let alloc_share = alloc_size / state[node].capacity.0[resource] as f64;

        let threshold = if is_double_or_half {
            // Just under one and a half allocations.
            tolerance.max(1.49 * alloc_share)
        } else {
            // The more nodes there are, the further from average the furthest one is by chance.
            let allocs_by_chance = ((self.nodes.len() as f64).ln() / 2.0).max(2.0);
            tolerance + allocs_by_chance * alloc_share
        };
        distance.abs() > threshold
    }

    /// `others` are the nodes on the other side of the average. Returns `None` for a node that is as close as the
    /// allocations' sizes allow, or that is in a datacenter of its own.
    fn examine(
        &self,
        deviation @ &Deviation { node, resource, mean, .. }: &Deviation,
        others: &[Deviation],
    ) -> Option<Outlier> {
        let state = self.state;
        let others = || others.iter().map(|other| other.node);
        let helps = |alloc: AllocIx, to: NodeIx| {
            state.balance_gain(alloc, to) >= PERCENTAGE_POINT
                && state.destination_accepts(CandidateMove { alloc, to, goal: Goal::Balance })
        };
        let is_overloaded = deviation.distance > 0.0;
        let own = || state.allocs_of_kind(node, JobKind::Service);
        let fixability = match is_overloaded {
            true => self.fixability(deviation, own(), |alloc| others().any(|to| helps(alloc, to))),
            false => {
                let elsewhere = others().flat_map(|from| state.allocs_of_kind(from, JobKind::Service));
                self.fixability(deviation, elsewhere, |alloc| helps(alloc, node))
            }
        };
        let restricted_by = |restricts: Restriction| match is_overloaded {
            true => restricted_jobs(state, bucket_allocs(state, own()).iter(), resource, |bucket| {
                others().all(|to| restricts(state, bucket, to))
            }),
            false => {
                let elsewhere = self.buckets.get_or_init(|| bucket_allocs(state, self.services.iter().copied()));
                // If moves would help, what needs explaining is why the movable allocations are not on this node.
                let elsewhere = elsewhere
                    .iter()
                    .filter(|bucket| fixability == Fixability::NotByMoves || self.movable.contains(&bucket.group));
                restricted_jobs(state, elsewhere, resource, |bucket| restricts(state, bucket, node))
            }
        };
        let restricted = restricted_by(if fixability == Fixability::NotByMoves {
            is_restricted_or_immovable
        } else {
            is_restricted
        });
        let node = &state[node];
        let share = node.allocated.0[resource] as f64 / node.capacity.0[resource] as f64;
        let is_explained = || {
            self.is_beyond_chance(deviation, false)
                && !restricted.is_empty()
                && restricted_by(is_not_targeted).is_empty()
        };
        (fixability > Fixability::NotByMoves || is_explained()).then(|| Outlier {
            node: node.node.id.clone(),
            dimension: DIMENSIONS[resource],
            share,
            mean,
            fixability,
            restricted_jobs: restricted,
        })
    }

    /// `allocs` are the allocations that could move off the node, or onto it.
    fn fixability(
        &self,
        &Deviation { node, resource, distance, .. }: &Deviation,
        allocs: impl Iterator<Item = AllocIx>,
        helps: impl Fn(AllocIx) -> bool,
    ) -> Fixability {
        let state = self.state;
        let enough = MIN_NOTICEABLE_GAIN.max(distance.abs() / 4.0);
        let mut without_consent = 0.0;
        let mut with_consent = 0.0;
        let mut counted = HashMap::new();
        for alloc in allocs.filter(|alloc| !state[*alloc].obstacle.as_ref().is_some_and(Obstacle::is_permanent)) {
            let needs_no_consent = state.consents(alloc).is_empty();
            let siblings = counted.entry(state[alloc].group).or_insert(0);
            // A node should get no more than its even share of a group.
            let would_stack =
                distance < 0.0 && *siblings >= state.group_of(alloc).allocs().len().div_ceil(self.nodes.len());
            if would_stack || (!needs_no_consent && with_consent >= enough) || !helps(alloc) {
                continue;
            }
            *siblings += 1;
            let share = self.share(node, resource, std::iter::once(alloc));
            with_consent += share;
            without_consent += if needs_no_consent { share } else { 0.0 };
            if without_consent >= enough {
                return Fixability::WithoutConsent;
            }
        }
        if with_consent >= enough { Fixability::WithConsent } else { Fixability::NotByMoves }
    }

    fn share(&self, node: NodeIx, resource: usize, allocs: impl Iterator<Item = AllocIx>) -> f64 {
        total_size(self.state, allocs).0[resource] as f64 / self.state[node].capacity.0[resource] as f64
    }
}

fn typical_size(state: &SearchState, allocs: impl Iterator<Item = AllocIx> + Clone) -> TypicalSize {
    from_fn(|resource| {
        let sizes = || allocs.clone().map(|alloc| state[alloc].size.0[resource] as f64);
        sizes().map(|size| size * size).sum::<f64>() / sizes().sum::<f64>().max(1.0)
    })
}

/// Buckets allocations by group. Their current node only matters if the group has affinities.
fn bucket_allocs(state: &SearchState, allocs: impl Iterator<Item = AllocIx>) -> Vec<AllocBucket> {
    let bucket_key = |alloc: &AllocIx| {
        (
            state[*alloc].group,
            (!state.group_of(*alloc).request.group.affinities.is_empty()).then_some(state[*alloc].source),
        )
    };
    let buckets = allocs.into_group_map_by(bucket_key).into_values().map(|members| AllocBucket {
        group: state[members[0]].group,
        source: state[members[0]].source,
        size: total_size(state, members.into_iter()),
    });
    buckets.collect()
}

/// The jobs of the restricted buckets, if those buckets are more than half of the load.
fn restricted_jobs<'l>(
    state: &SearchState,
    buckets: impl Iterator<Item = &'l AllocBucket> + Clone,
    resource: usize,
    is_restricted: impl Fn(&AllocBucket) -> bool,
) -> Vec<JobKey> {
    let restricted = buckets.clone().filter(|bucket| is_restricted(bucket));
    let jobs = restricted
        .map(|bucket| (&state[bucket.group].request.job.key, bucket.size.0[resource]))
        .into_grouping_map()
        .sum();
    let is_most = 2 * jobs.values().sum::<i64>() > buckets.map(|bucket| bucket.size.0[resource]).sum();
    let jobs = jobs.into_iter().filter(|_| is_most).sorted_by_key(|(job, amount)| (Reverse(*amount), *job));
    jobs.map(|(job, _)| job.clone()).collect()
}

fn is_restricted(state: &SearchState, &AllocBucket { group, source, .. }: &AllocBucket, to: NodeIx) -> bool {
    let is_missing = |volume: &VolumeRequest| {
        volume.kind == VolumeKind::Host && !state[to].node.host_volumes.contains_key(&volume.source)
    };
    state.feasibility(group, to) > Feasibility::Unknown
        || state.affinity(group, to) < state.affinity(group, source)
        || state[group].request.group.volumes.iter().any(is_missing)
}

/// Also true for allocations that no plan ever moves, such as those with a volume.
fn is_restricted_or_immovable(state: &SearchState, bucket: &AllocBucket, to: NodeIx) -> bool {
    is_restricted(state, bucket, to) || permanent_obstacle(state, bucket.group).is_some()
}

fn is_not_targeted(state: &SearchState, bucket: &AllocBucket, to: NodeIx) -> bool {
    state.feasibility(bucket.group, to) == Feasibility::NotTargeted
}

fn total_size(state: &SearchState, allocs: impl Iterator<Item = AllocIx>) -> Amounts {
    allocs.map(|alloc| state[alloc].size).sum()
}
