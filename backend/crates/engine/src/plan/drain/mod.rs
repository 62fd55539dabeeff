//! Forecasts what draining some nodes would do to their allocations, and to allocations on other nodes.

mod other_version;
mod pace;
mod trials;
mod waiting;

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::model::{Alloc, AllocStatus, Cluster, Deployment, DeploymentStatus, Job, JobKind, Node};
use plimsoll_shared::ids::NodeId;

pub use self::pace::Delay;
use self::trials::Forecast;
use self::waiting::Waiting;
use super::Options;
use super::placement::field::Field;
use super::search::paper;
use super::state::{Board, TenantId};

pub struct Evacuation {
    /// The allocations on the drained nodes, those that their replacements would preempt, and those at risk of that.
    pub displacements: Vec<Displacement>,
    /// One allocation of each service group that would have no working allocation, briefly or permanently.
    pub downtime: Vec<Arc<Alloc>>,
    /// One allocation of each service group that stays up in a drain, but goes down if the nodes are lost.
    pub downtime_if_lost: Vec<Arc<Alloc>>,
    /// The cluster afterwards: the nodes are draining and empty, and the replacements are on their new nodes.
    pub after: Analysis,
}

/// What most likely happens to one allocation.
pub struct Displacement {
    pub alloc: Arc<Alloc>,
    pub fate: Fate,
    /// The allocation whose replacement preempts this one.
    pub evicted_by: Option<Arc<Alloc>>,
    /// The group does worse if Nomad happens to use another order or other nodes.
    pub at_risk: bool,
    /// Why the drain waits for this allocation until the deadline.
    pub delay: Option<Delay>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fate {
    Moves(NodeId),
    /// The allocation is not on a drained node, and is only at risk of being preempted.
    Stays,
    NoNode,
    /// A batch allocation that is stopped at the deadline and never replaced.
    Killed,
    /// The job's deployment stops Nomad from placing a replacement.
    NotReplaced,
    /// A canary that is stopped together with every old allocation of its group. Nomad replaces only those,
    /// and the drain causes no further evaluation that would place the canary.
    CanaryDropped,
    /// The replacement would run this job version, whose deployment failed.
    FailedVersion(u64),
    /// The replacement would run this job version, which has a failing allocation.
    FailingVersion(u64),
    /// The replacement would run this job version, which has not had a healthy allocation yet.
    UnprovenVersion(u64),
    /// The replacement would only fit on a node where some constraint could not be checked.
    Doubtful,
    /// The job version of the replacement is not known.
    UnknownVersion,
}

impl Fate {
    /// Whether a service allocation ends up without a working replacement.
    pub fn is_loss(&self) -> bool {
        matches!(
            self,
            Self::NoNode | Self::NotReplaced | Self::CanaryDropped | Self::FailedVersion(_) | Self::FailingVersion(_)
        )
    }
}

/// Forecasts a drain of `nodes`. Nodes that are already draining are included, as their allocations need capacity too.
pub fn evacuate(analysis: &Analysis, nodes: &BTreeSet<NodeId>) -> Evacuation {
    let drained = analysis.edit(|cluster| {
        for node in nodes.iter().filter_map(|id| analysis.cluster().nodes.get(id)) {
            cluster.put_node(Node { draining: true, eligible: false, ..Node::clone(node) });
        }
    });
    let options = Options { goals: Some(BTreeSet::new()), ..Options::default() };
    let cluster = drained.cluster();
    let a_drained_node = cluster.nodes.values().find(|node| node.draining);
    let missing = a_drained_node.map(|node| waiting::missing_allocs(cluster, node)).unwrap_or_default();
    let with_missing = drained.edit(|cluster| missing.into_iter().for_each(|alloc| cluster.put_alloc(alloc)));
    let mut board = Board::new(&with_missing, &options);
    let on_draining = board.sites().filter(|site| board[*site].node.draining).flat_map(|site| board[site].residents());
    let (system, displaced): (Vec<_>, Vec<_>) =
        on_draining.partition(|tenant| board.team_of(*tenant).ask.job.kind == JobKind::System);
    let (displaced, missing): (Vec<_>, Vec<_>) =
        displaced.into_iter().partition(|tenant| cluster.alloc(&board[*tenant].alloc.id).is_some());
    missing.iter().for_each(|tenant| board.put(*tenant, None));
    let missing = waiting::blocked_now(&mut board, missing);
    displaced.iter().for_each(|tenant| board.put(*tenant, None));
    let sealed_fate = |tenant: TenantId| fate_anywhere(cluster, &board[tenant].alloc);
    let (sealed, unsealed): (Vec<_>, Vec<_>) =
        displaced.iter().map(|tenant| (*tenant, sealed_fate(*tenant))).partition(|(_, fate)| fate.is_some());
    // Nomad places a failed version like any other, so it takes up capacity.
    let placed_anyway = sealed.iter().filter(|(_, fate)| matches!(fate, Some(Fate::FailedVersion(_))));
    let placed = unsealed.iter().chain(placed_anyway).map(|(tenant, _)| *tenant).collect_vec();
    let not_replaced = sealed.iter().filter(|(_, fate)| *fate == Some(Fate::NotReplaced));
    let waiting = Waiting { missing, behind_canary: not_replaced.map(|(tenant, _)| *tenant).collect() };

    let Forecast { likeliest, at_risk } = trials::forecast(&mut board, &placed, &waiting);
    likeliest.places.iter().for_each(|(tenant, site)| board.put(*tenant, *site));
    let mut after = cluster.clone();
    let leaving = || displaced.iter().chain(likeliest.evictions.keys()).unique().copied();
    // An allocation with a volume stays until it is replaced, because its claim and its index are read from it.
    let unbound = leaving().filter(|tenant| board.team_of(*tenant).ask.group.volumes.is_empty());
    unbound.chain(system).for_each(|tenant| after.remove_alloc(&board[tenant].alloc.id));

    let displacement = |tenant: TenantId| {
        let alloc = board[tenant].alloc.clone();
        let evicted_by = likeliest.evictions.get(&tenant).map(|evictor| board[*evictor].alloc.clone());
        let new = board[tenant].at.and_then(|site| paper::fitted(&after, &alloc, board[site].node));
        let fate = match new {
            Some(ref new) => other_version::fate(cluster, &alloc).unwrap_or_else(|| Fate::Moves(new.node.clone())),
            None if evicted_by.is_some() && !cluster.is_placed_again(&alloc) => Fate::NotReplaced,
            None if !cluster.is_work(&alloc) => Fate::NoNode,
            None if board[tenant].at.is_some() || !Field::of(&board, tenant).contenders.is_empty() => Fate::Doubtful,
            None => Fate::NoNode,
        };
        match new {
            Some(new) => after.put_alloc(new),
            None => after.edit_alloc(&alloc.id, |alloc| (alloc.wanted, alloc.status) = (false, AllocStatus::Complete)),
        }
        let is_drained = board[board[tenant].home].node.draining;
        let fate = fate_anywhere(cluster, &alloc).filter(|_| is_drained).unwrap_or(fate);
        let at_risk = matches!(fate, Fate::Moves(_)) && at_risk.contains(&tenant);
        Displacement { alloc, fate, evicted_by, at_risk, delay: None }
    };
    // A preempted allocation with a volume must be removed before the one that preempts it is placed.
    let victims_first = leaving().sorted_by_key(|tenant| board.team_of(*tenant).ask.job.priority);
    let mut displacements = victims_first.map(displacement).collect_vec();
    let bystanders = at_risk.iter().filter(|tenant| !likeliest.places.contains_key(tenant));
    displacements.extend(bystanders.map(|it| Displacement { at_risk: true, ..plain(&board[*it].alloc, Fate::Stays) }));
    let drained_allocs =
        cluster.nodes.values().filter(|node| node.draining).flat_map(|node| cluster.allocs_on(&node.id));
    let of_unknown_jobs = drained_allocs.filter(|alloc| alloc.is_live() && !cluster.jobs.contains_key(&alloc.key));
    displacements.extend(of_unknown_jobs.map(|alloc| plain(alloc, Fate::UnknownVersion)));
    mark_single_attempts(cluster, &mut displacements);
    let [downtime, downtime_if_lost] = pace::apply(cluster, &mut displacements);
    Evacuation { displacements, downtime, downtime_if_lost, after: drained.advance(after) }
}

fn plain(alloc: &Arc<Alloc>, fate: Fate) -> Displacement {
    Displacement { alloc: alloc.clone(), fate, evicted_by: None, at_risk: false, delay: None }
}

/// The outcome for a drained allocation, if it is the same however much capacity is free.
fn fate_anywhere(cluster: &Cluster, alloc: &Alloc) -> Option<Fate> {
    let job = cluster.jobs.get(&alloc.key)?;
    match job.kind {
        JobKind::Service => {}
        JobKind::Batch if !cluster.facts.release().drains_kill_batch_work() => return None,
        _ => return Some(Fate::Killed),
    }
    let Some(replacement) = cluster.replacement_job(alloc) else { return Some(Fate::UnknownVersion) };
    let deployment = cluster.unfinished_deployment(job);
    let is_running = deployment.is_some_and(Deployment::is_running);
    if cluster.is_canarying(job, &alloc.group) {
        // While an old allocation stays, Nomad places a missing canary first. If that fails, it skips the group.
        let fails_first =
            || is_running && cluster.is_blocked(&job.key) && !all_old_leave_at_once(cluster, job, &alloc.group);
        if (alloc.canary && !is_running) || (!alloc.canary && fails_first()) {
            return Some(Fate::NotReplaced);
        }
        if alloc.canary && all_old_leave_at_once(cluster, job, &alloc.group) {
            return Some(Fate::CanaryDropped);
        }
    }
    let is_update = replacement.version == job.version && alloc.job_version.is_some_and(|own| own != job.version);
    let is_under_way = || cluster.is_blocked(&job.key) || cluster.has_pending_evaluation(&job.key);
    // Nomad garbage-collects a failed deployment after an hour, and leaves the old allocations running.
    let has_failed = deployment.map_or(!is_under_way(), |it| it.status == DeploymentStatus::Failed);
    (is_update && has_failed).then_some(Fate::FailedVersion(job.version))
}

/// Whether the drain's first batch holds all of the group's old allocations, and the canaries on the drained nodes
/// too. Each canary makes the batch one larger.
fn all_old_leave_at_once(cluster: &Cluster, job: &Job, group: &str) -> bool {
    let live = cluster.allocs_of(&job.key).filter(|alloc| alloc.group == group && alloc.is_live()).collect_vec();
    let is_drained = |alloc: &Alloc| cluster.nodes.get(&alloc.node).is_some_and(|node| node.draining);
    let staying = live.iter().filter(|alloc| !is_drained(alloc)).collect_vec();
    let canaries = live.iter().filter(|alloc| alloc.canary).count();
    let batch = job.group(group).map_or(0, |group| group.max_parallel().saturating_add(canaries));
    staying.iter().all(|alloc| alloc.canary) && live.len() - staying.len() <= batch
}

/// Marks allocations as at risk if Nomad gets only one attempt to replace them, as when a deployment suspends
/// placements. The attempt can fail for a temporary reason that the trials do not model: a canary and an old
/// allocation in one evaluation, or a preempted allocation that has not stopped yet.
fn mark_single_attempts(cluster: &Cluster, displacements: &mut [Displacement]) {
    let group_of = |it: &Displacement| (it.alloc.key.clone(), it.alloc.group.clone());
    let groups_with = |test: fn(&Displacement) -> bool| -> HashSet<_> {
        displacements.iter().filter(|it| it.fate != Fate::Stays && test(it)).map(group_of).collect()
    };
    let old_leaves = groups_with(|it| !it.alloc.canary);
    let canary_may_fail = groups_with(|it| {
        it.alloc.canary && (it.at_risk || it.evicted_by.is_some() || matches!(it.fate, Fate::NoNode | Fate::Doubtful))
    });
    let evictors: HashSet<_> = displacements.iter().filter_map(|it| Some(it.evicted_by.as_ref()?.id.clone())).collect();
    for it in displacements.iter_mut().filter(|it| matches!(it.fate, Fate::Moves(_))) {
        let is_mixed = if it.alloc.canary { &old_leaves } else { &canary_may_fail }.contains(&group_of(it));
        let another_evicts = evictors.iter().any(|evictor| *evictor != it.alloc.id);
        let has_one_attempt = !cluster.is_placed_again(&it.alloc);
        it.at_risk |= is_mixed || (has_one_attempt && another_evicts);
    }
}
