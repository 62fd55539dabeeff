//! Service and batch jobs that wait for room.

use std::cmp::Reverse;

use itertools::Itertools;

use crate::analysis::Analysis;
use crate::fit::{Ask, Reason};
use crate::model::{Alloc, Cluster, Dimension, Group, Job, JobKind, Node};
use crate::names::JobKey;
use crate::plan::{Limits, could_free};

/// For how many jobs every node is looked at.
const EXAMINED: usize = 5;

pub struct Blocked<'a> {
    pub job: &'a Job,
    /// The one with the most copies that wait.
    pub group: &'a Group,
    pub copies: usize,
    /// Every copy runs, and these wait for their new version.
    pub is_update: bool,
    pub lack: Lack,
}

pub enum Lack {
    Room,
    /// No node would take it however much were free.
    Node,
    OnePiece(Fragments),
}

/// The nodes that suit a group have room for it between them, and none has by itself.
pub struct Fragments {
    /// The one that most of them are short of.
    pub dimension: Dimension,
    pub needs: i64,
    pub free: i64,
    pub largest: i64,
    pub nodes: usize,
    /// Packing would free a node that could take it. Told only for the first job.
    pub yields_to_packing: bool,
}

/// Services that lack a copy first, and among them the one that lacks most.
pub fn all<'a>(analysis: &'a Analysis, limits: &Limits, sees: &dyn Fn(&JobKey) -> bool) -> Vec<Blocked<'a>> {
    let cluster = analysis.cluster();
    let blocked = cluster.blocked_jobs().filter(|job| sees(&job.key)).filter_map(|job| {
        waiting(job, |group| cluster.unplaced(job, group))
            .or_else(|| Some(Blocked { is_update: true, ..waiting(job, |group| outdated(cluster, job, group))? }))
    });
    let mut blocked = blocked.sorted_by_key(|it| (!it.is_outage(), it.is_update, Reverse(it.copies))).collect_vec();
    for (place, each) in blocked.iter_mut().enumerate().take(EXAMINED).filter(|_| cluster.is_whole()) {
        let ask = Ask::new(cluster, each.job, each.group);
        each.lack = lack(analysis, &ask);
        if let (0, Lack::OnePiece(fragments)) = (place, &mut each.lack) {
            let is_work = |alloc: &Alloc| cluster.is_work(alloc);
            let suits = |node: &Node| ask.fit(node, &analysis.load(&node.id).without(is_work)).is_empty();
            fragments.yields_to_packing = could_free(analysis, limits, suits);
        }
    }
    blocked
}

impl Blocked<'_> {
    /// Batch work is often meant to queue.
    pub fn is_outage(&self) -> bool {
        self.job.kind == JobKind::Service && !self.is_update
    }
}

fn waiting<'a>(job: &'a Job, count: impl Fn(&Group) -> usize) -> Option<Blocked<'a>> {
    let waiting = job.wanted_groups().map(|group| (count(group), group)).collect_vec();
    let (_, group) = waiting.iter().filter(|(copies, _)| *copies > 0).min_by_key(|(copies, _)| Reverse(*copies))?;
    let copies = waiting.iter().map(|(copies, _)| copies).sum();
    Some(Blocked { job, group, copies, is_update: false, lack: Lack::Room })
}

fn outdated(cluster: &Cluster, job: &Job, group: &Group) -> usize {
    let copies = cluster.allocs_of(&job.key).filter(|copy| copy.group == group.name && copy.is_live());
    copies.filter(|copy| copy.job_version.is_some_and(|version| version != job.version)).count()
}

fn lack(analysis: &Analysis, ask: &Ask) -> Lack {
    let cluster = analysis.cluster();
    let open = cluster.nodes.values().filter(|node| cluster.standing(node).is_open());
    let judged = open.map(|node| (&**node, ask.fit(node, analysis.load(&node.id)))).collect_vec();
    // Moving work makes no node larger.
    let may_pass = |reason: &Reason| reason.is_unknown() || (reason.is_lack_of_room() && !reason.is_oversize());
    if !judged.iter().any(|(_, reasons)| reasons.iter().all(may_pass)) {
        return Lack::Node;
    }
    let suited = judged.into_iter().filter(|(_, reasons)| reasons.iter().all(|it| matches!(it, Reason::Short { .. })));
    fragments(analysis, &suited.collect_vec()).map_or(Lack::Room, Lack::OnePiece)
}

/// `suited` are the nodes that lack nothing but some amount.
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
        Fragments { dimension, needs, largest, nodes, free, yields_to_packing: false }
    });
    let each = each.collect_vec();
    each.iter().all(|it| it.free >= it.needs).then(|| each.into_iter().next())?
}
