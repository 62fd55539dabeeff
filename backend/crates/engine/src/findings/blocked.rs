//! Finds the service and batch jobs that Nomad cannot place, why not, and whether moves would help.

use std::cmp::Reverse;

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::fit::{Ask, Reason};
use plimsoll_cluster::model::{Cluster, Dimension, Group, Job, JobKind, Node};
use plimsoll_shared::domain::{Goal, Scope};
use plimsoll_shared::ids::JobKey;

use crate::plan::{Limits, Options, moves_to_free};

/// How many blocked jobs are checked against every node.
const EXAMINED: usize = 5;
/// For how many blocked jobs the planner searches for moves.
const SEARCHED: usize = 2;

pub struct Blocked<'a> {
    pub job: &'a Job,
    /// The group with the most waiting allocations.
    pub group: &'a Group,
    pub copies: usize,
    pub waiting: Waiting,
    /// Why the job is blocked. `None` if it was not examined.
    pub lack: Option<Lack>,
    /// The nodes on which the job would fit, but that are ineligible, draining, down or disconnected.
    pub unavailable: Vec<&'a Node>,
    pub moves: Option<Moves>,
}

/// What Nomad is trying to do for a blocked job.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Waiting {
    Placement,
    /// Every allocation is running, and some are waiting for their new version.
    Update,
    Canary,
}

pub enum Lack {
    Room,
    OnePiece(Fragments),
    /// The job's own allocations keep it off every suitable node, through a static port or a `distinct_*` constraint.
    OwnAllocations,
    /// No node could run the job, even if it were empty.
    Node,
}

/// Moves that would free enough capacity for a blocked job.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Moves {
    Free(usize),
    WithConsent,
}

/// The suitable nodes have enough of a resource in total, but no single node has enough.
pub struct Fragments {
    /// The resource that is exhausted on the most nodes.
    pub dimension: Dimension,
    pub needs: i64,
    pub free: i64,
    pub largest: i64,
    pub nodes: usize,
}

/// Returns the blocked jobs that `is_visible` accepts. Services with missing allocations come first, the worst at the top.
pub fn all<'a>(analysis: &'a Analysis, limits: &Limits, sees: &dyn Fn(&JobKey) -> bool) -> Vec<Blocked<'a>> {
    let cluster = analysis.cluster();
    let blocked = cluster.blocked_jobs().filter(|job| sees(&job.key)).filter_map(|job| {
        // While a deployment suspends placements, missing allocations are not the reason why the job is blocked.
        let unplaced = |group: &Group| {
            cluster.unplaced(job, group) * usize::from(!cluster.suspends_placements(&job.key, &group.name))
        };
        let canaries = |group: &Group| usize::from(cluster.is_canarying(job, &group.name));
        waiting(job, Waiting::Placement, unplaced)
            .or_else(|| waiting(job, Waiting::Canary, canaries))
            .or_else(|| waiting(job, Waiting::Update, |group| outdated(cluster, job, group)))
    });
    let mut blocked = blocked.sorted_by_key(|it| (!it.is_outage(), it.waiting, Reverse(it.copies))).collect_vec();
    for (place, each) in blocked.iter_mut().enumerate().take(EXAMINED).filter(|_| cluster.is_whole()) {
        let placing = analysis.while_placing(each.job, each.group);
        let ask = Ask::new(placing.cluster(), each.job, each.group);
        let lack = lack(&placing, &ask);
        if place < SEARCHED && each.is_outage() && matches!(lack, Lack::Room | Lack::OnePiece(_)) {
            each.moves = moves(analysis, limits, each.job);
        }
        (each.lack, each.unavailable) = (Some(lack), unavailable(analysis, &ask));
    }
    blocked
}

fn moves(analysis: &Analysis, limits: &Limits, job: &Job) -> Option<Moves> {
    let options = Options { scope: Scope::job(&job.key), limits: limits.clone(), ..Options::default() };
    match moves_to_free(analysis, Goal::Unblock, &options).ok()? {
        (0, shortcoming) => (!shortcoming?.offer.is_empty()).then_some(Moves::WithConsent),
        (moves, _) => Some(Moves::Free(moves)),
    }
}

fn unavailable<'a>(analysis: &'a Analysis, ask: &Ask) -> Vec<&'a Node> {
    let cluster = analysis.cluster();
    let closed = cluster.nodes.values().map(|node| &**node).filter(|node| !cluster.standing(node).is_open());
    let fitting = closed.filter(|node| ask.fit(node, analysis.load(&node.id)).is_empty());
    fitting.sorted_by_key(|node| (cluster.standing(node), &node.name)).collect()
}

impl Blocked<'_> {
    /// Whether a service is missing allocations. A blocked batch job is no outage, since it is often meant to queue.
    pub fn is_outage(&self) -> bool {
        self.job.kind == JobKind::Service && self.waiting == Waiting::Placement
    }
}

fn waiting<'a>(job: &'a Job, waiting: Waiting, count: impl Fn(&Group) -> usize) -> Option<Blocked<'a>> {
    let groups = job.wanted_groups().map(|group| (count(group), group)).collect_vec();
    let (_, group) = groups.iter().filter(|(copies, _)| *copies > 0).min_by_key(|(copies, _)| Reverse(*copies))?;
    let copies = groups.iter().map(|(copies, _)| copies).sum();
    Some(Blocked { job, group, copies, waiting, lack: None, unavailable: Vec::new(), moves: None })
}

fn outdated(cluster: &Cluster, job: &Job, group: &Group) -> usize {
    let copies = cluster.allocs_of(&job.key).filter(|copy| copy.group == group.name && copy.is_live());
    copies.filter(|copy| copy.job_version.is_some_and(|version| version != job.version)).count()
}

fn lack(analysis: &Analysis, ask: &Ask) -> Lack {
    let cluster = analysis.cluster();
    let open = cluster.nodes.values().filter(|node| cluster.standing(node).is_open());
    let judged = open.map(|node| (&**node, ask.fit(node, analysis.load(&node.id)))).collect_vec();
    // Moves can free capacity, but they cannot help on a node that is too small even when empty.
    let may_pass = |reason: &Reason| reason.is_unknown() || (reason.is_exhaustion() && !reason.is_oversize());
    let is_own = |reason: &Reason| reason.is_held_by(&ask.job.key);
    let any_node = |passes: &dyn Fn(&Reason) -> bool| judged.iter().any(|(_, reasons)| reasons.iter().all(passes));
    if !any_node(&|reason| may_pass(reason) && !is_own(reason)) {
        return if any_node(&|reason| may_pass(reason) || is_own(reason)) { Lack::OwnAllocations } else { Lack::Node };
    }
    let suited = judged.into_iter().filter(|(_, reasons)| reasons.iter().all(|it| matches!(it, Reason::Short { .. })));
    fragments(analysis, &suited.collect_vec()).map_or(Lack::Room, Lack::OnePiece)
}

/// Checks whether the free capacity is enough in total. `suited` are the nodes that fail only on resource amounts.
fn fragments(analysis: &Analysis, suited: &[(&Node, Vec<Reason>)]) -> Option<Fragments> {
    let could_hold = |reasons: &[Reason]| !reasons.iter().any(Reason::is_oversize);
    if suited.iter().any(|(_, reasons)| reasons.is_empty()) || !suited.iter().any(|(_, reasons)| could_hold(reasons)) {
        return None;
    }
    let shortages = suited.iter().flat_map(|(_, reasons)| reasons).filter_map(|reason| match reason {
        Reason::Short { dimension, needs, .. } => Some((*dimension, *needs)),
        _ => None,
    });
    let shortages = shortages.into_group_map().into_iter().sorted_by_key(|(it, nodes)| (Reverse(nodes.len()), *it));
    let each = shortages.map(|(dimension, needs)| {
        let free = suited.iter().map(|(node, _)| analysis.load(&node.id).free(node, dimension).max(0)).collect_vec();
        let (needs, largest) = (needs.into_iter().min().unwrap_or(0), free.iter().copied().max().unwrap_or(0));
        let (nodes, free) = (free.len(), free.into_iter().fold(0, i64::saturating_add));
        Fragments { dimension, needs, largest, nodes, free }
    });
    let each = each.collect_vec();
    each.iter().all(|it| it.free >= it.needs).then(|| each.into_iter().next())?
}
