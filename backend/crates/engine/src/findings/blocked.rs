//! Finds the service and batch jobs that Nomad cannot place, why not, and whether moves would help.

use std::cmp::Reverse;

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::fit::{PlacementRequest, Reason};
use plimsoll_cluster::model::{Cluster, Dimension, Group, Job, JobKind, Node};
use plimsoll_shared::domain::{Goal, Scope};
use plimsoll_shared::ids::JobKey;

use crate::plan::{MoveLimits, PlanOptions, moves_to_free};

/// How many blocked jobs are checked against every node.
const MAX_JOBS_EXAMINED: usize = 5;
/// For how many blocked jobs the planner searches for moves.
const MAX_JOBS_PLANNED: usize = 2;

pub struct BlockedJobDiagnosis<'a> {
    pub job: &'a Job,
    /// The group with the most waiting allocations.
    pub group: &'a Group,
    pub waiting_allocs: usize,
    pub waiting_for: BlockedAction,
    /// Why the job is blocked. `None` if it was not examined.
    pub cause: Option<BlockedCause>,
    /// The nodes on which the job would fit, but that are ineligible, draining, down or disconnected.
    pub unavailable_nodes: Vec<&'a Node>,
    pub moves: Option<UnblockingMoves>,
}

/// What Nomad is trying to do for a blocked job.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum BlockedAction {
    Placement,
    /// Every allocation is running, and some are waiting for their new version.
    Update,
    Canary,
}

pub enum BlockedCause {
    NoCapacity,
    Fragmented(Fragmentation),
    /// The job's own allocations keep it off every suitable node, through a static port or a `distinct_*` constraint.
    OwnAllocations,
    /// No node could run the job, even if it were empty.
    NoSuitableNode,
}

/// Moves that would free enough capacity for a blocked job.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum UnblockingMoves {
    WithoutConsent(usize),
    WithConsent,
}

/// The suitable nodes have enough of a resource in total, but no single node has enough.
pub struct Fragmentation {
    /// The resource that is exhausted on the most nodes.
    pub dimension: Dimension,
    pub needs: i64,
    pub total_free: i64,
    pub largest_free: i64,
    pub nodes: usize,
}

/// Returns the blocked jobs that `is_visible` accepts, without their causes. Services with missing allocations come
/// first, worst first.
pub fn blocked_jobs<'a>(cluster: &'a Cluster, is_visible: &dyn Fn(&JobKey) -> bool) -> Vec<BlockedJobDiagnosis<'a>> {
    let blocked = cluster.blocked_jobs().filter(|job| is_visible(&job.key)).filter_map(|job| {
        // While a deployment suspends placements, missing allocations are not the reason why the job is blocked.
        let unplaced = |group: &Group| {
            if cluster.suspends_placements(&job.key, &group.name) { 0 } else { cluster.unplaced_count(job, group) }
        };
        let canaries = |group: &Group| usize::from(cluster.awaits_promotion(job, &group.name));
        blocked_on(job, BlockedAction::Placement, unplaced)
            .or_else(|| blocked_on(job, BlockedAction::Canary, canaries))
            .or_else(|| blocked_on(job, BlockedAction::Update, |group| count_outdated_allocs(cluster, job, group)))
    });
    blocked.sorted_by_key(|job| (!job.is_outage(), job.waiting_for, Reverse(job.waiting_allocs))).collect()
}

/// Like [`blocked_jobs`], and with the causes of the first few.
pub fn diagnose_blocked_jobs<'a>(
    analysis: &'a Analysis,
    limits: &MoveLimits,
    is_visible: &dyn Fn(&JobKey) -> bool,
) -> Vec<BlockedJobDiagnosis<'a>> {
    let cluster = analysis.cluster();
    let mut blocked = blocked_jobs(cluster, is_visible);
    if !cluster.is_complete() {
        return blocked;
    }
    for (rank, diagnosis) in blocked.iter_mut().enumerate().take(MAX_JOBS_EXAMINED) {
        let placing = analysis.while_placing(diagnosis.job, diagnosis.group);
        let request = PlacementRequest::new(placing.cluster(), diagnosis.job, diagnosis.group);
        let cause = find_cause(&placing, &request);
        let needs_capacity = matches!(cause, BlockedCause::NoCapacity | BlockedCause::Fragmented(_));
        if rank < MAX_JOBS_PLANNED && diagnosis.is_outage() && needs_capacity {
            diagnosis.moves = find_unblocking_moves(analysis, limits, diagnosis.job);
        }
        diagnosis.cause = Some(cause);
        diagnosis.unavailable_nodes = unavailable_nodes_that_fit(analysis, &request);
    }
    blocked
}

fn find_unblocking_moves(analysis: &Analysis, limits: &MoveLimits, job: &Job) -> Option<UnblockingMoves> {
    let options = PlanOptions { scope: Scope::job(&job.key), limits: limits.clone(), ..PlanOptions::default() };
    match moves_to_free(analysis, Goal::Unblock, &options).ok()? {
        (0, unmet) => (!unmet?.offer.is_empty()).then_some(UnblockingMoves::WithConsent),
        (moves, _) => Some(UnblockingMoves::WithoutConsent(moves)),
    }
}

fn unavailable_nodes_that_fit<'a>(analysis: &'a Analysis, request: &PlacementRequest) -> Vec<&'a Node> {
    let cluster = analysis.cluster();
    let unavailable =
        cluster.nodes.values().map(|node| &**node).filter(|node| !cluster.scheduling_status(node).is_schedulable());
    let fitting = unavailable.filter(|node| request.fit(node, analysis.load(&node.id)).is_empty());
    fitting.sorted_by_key(|node| (cluster.scheduling_status(node), &node.name)).collect()
}

impl BlockedJobDiagnosis<'_> {
    /// Whether a service is missing allocations. A blocked batch job is no outage, since it is often meant to queue.
    pub fn is_outage(&self) -> bool {
        self.job.kind == JobKind::Service && self.waiting_for == BlockedAction::Placement
    }
}

fn blocked_on<'a>(
    job: &'a Job,
    waiting_for: BlockedAction,
    count: impl Fn(&Group) -> usize,
) -> Option<BlockedJobDiagnosis<'a>> {
    let groups = job.active_groups().map(|group| (count(group), group)).collect_vec();
    let (_, group) = groups
        .iter()
        .filter(|(waiting_allocs, _)| *waiting_allocs > 0)
        .min_by_key(|(waiting_allocs, _)| Reverse(*waiting_allocs))?;
    let waiting_allocs = groups.iter().map(|(waiting_allocs, _)| waiting_allocs).sum();
    Some(BlockedJobDiagnosis {
        job,
        group,
        waiting_allocs,
        waiting_for,
        cause: None,
        unavailable_nodes: Vec::new(),
        moves: None,
    })
}

fn count_outdated_allocs(cluster: &Cluster, job: &Job, group: &Group) -> usize {
    let allocs = cluster.allocs_of_group(&job.key, &group.name).filter(|alloc| alloc.is_live());
    allocs.filter(|alloc| alloc.job_version.is_some_and(|version| version != job.version)).count()
}

fn find_cause(analysis: &Analysis, request: &PlacementRequest) -> BlockedCause {
    let cluster = analysis.cluster();
    let schedulable = cluster.nodes.values().filter(|node| cluster.scheduling_status(node).is_schedulable());
    let checked = schedulable.map(|node| (&**node, request.fit(node, analysis.load(&node.id)))).collect_vec();
    // Moves can free capacity, but they cannot help on a node that is too small even when empty.
    let is_fixable =
        |reason: &Reason| reason.is_unknown() || (reason.is_fixable_by_moving() && !reason.exceeds_node_capacity());
    let is_own = |reason: &Reason| reason.is_caused_by_job(&request.job.key);
    let any_node = |passes: &dyn Fn(&Reason) -> bool| checked.iter().any(|(_, reasons)| reasons.iter().all(passes));
    if !any_node(&|reason| is_fixable(reason) && !is_own(reason)) {
        return if any_node(&|reason| is_fixable(reason) || is_own(reason)) {
            BlockedCause::OwnAllocations
        } else {
            BlockedCause::NoSuitableNode
        };
    }
    let suitable = checked
        .into_iter()
        .filter(|(_, reasons)| reasons.iter().all(|reason| matches!(reason, Reason::Insufficient { .. })));
    find_fragmentation(analysis, &suitable.collect_vec()).map_or(BlockedCause::NoCapacity, BlockedCause::Fragmented)
}

/// Checks whether the free capacity is enough in total. `suitable` are the nodes that fail only on resource amounts.
fn find_fragmentation(analysis: &Analysis, suitable: &[(&Node, Vec<Reason>)]) -> Option<Fragmentation> {
    let fits_somewhere = suitable.iter().any(|(_, reasons)| reasons.is_empty());
    let is_too_large = suitable.iter().all(|(_, reasons)| reasons.iter().any(Reason::exceeds_node_capacity));
    if fits_somewhere || is_too_large {
        return None;
    }
    let shortages = suitable.iter().flat_map(|(_, reasons)| reasons).filter_map(|reason| match reason {
        Reason::Insufficient { dimension, needs, .. } => Some((*dimension, *needs)),
        _ => None,
    });
    let by_resource = shortages
        .into_group_map()
        .into_iter()
        .sorted_by_key(|(dimension, needs)| (Reverse(needs.len()), *dimension))
        .map(|(dimension, needs)| {
            let free = suitable.iter().map(|(node, _)| analysis.load(&node.id).free(node, dimension).max(0));
            let free = free.collect_vec();
            Fragmentation {
                dimension,
                needs: needs.into_iter().min().unwrap_or(0),
                total_free: free.iter().copied().fold(0, i64::saturating_add),
                largest_free: free.iter().copied().max().unwrap_or(0),
                nodes: free.len(),
            }
        })
        .collect_vec();
    let has_enough_in_total = by_resource.iter().all(|resource| resource.total_free >= resource.needs);
    by_resource.into_iter().next().filter(|_| has_enough_in_total)
}
