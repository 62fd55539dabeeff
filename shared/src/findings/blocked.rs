//! Service and batch jobs that wait for room.

use std::cmp::Reverse;

use itertools::Itertools;

use crate::analysis::Analysis;
use crate::fit::{Ask, Reason};
use crate::model::{Dimension, Group, Job, JobKind};
use crate::names::JobKey;

/// For how many jobs every node is looked at.
const EXAMINED: usize = 5;

pub struct Blocked<'a> {
    pub job: &'a Job,
    /// The one with the most copies that wait.
    pub group: &'a Group,
    pub unplaced: usize,
    pub fragments: Option<Fragments>,
}

/// The nodes that suit a group have room for it between them, and none has by itself.
pub struct Fragments {
    /// The one that most of them are short of.
    pub dimension: Dimension,
    pub needs: i64,
    pub free: i64,
    pub largest: i64,
    pub nodes: usize,
}

/// Services first, and among them the one that lacks most.
pub fn all<'a>(analysis: &'a Analysis, sees: &dyn Fn(&JobKey) -> bool) -> Vec<Blocked<'a>> {
    let cluster = analysis.cluster();
    let blocked = cluster.blocked_jobs().filter(|job| sees(&job.key)).filter_map(|job| {
        let waiting = job.wanted_groups().map(|group| (cluster.unplaced(job, group), group)).collect_vec();
        let (_, group) = waiting.iter().filter(|(copies, _)| *copies > 0).min_by_key(|(copies, _)| Reverse(*copies))?;
        Some(Blocked { job, group, unplaced: waiting.iter().map(|(copies, _)| copies).sum(), fragments: None })
    });
    let mut blocked = blocked.sorted_by_key(|it| (it.job.kind != JobKind::Service, Reverse(it.unplaced))).collect_vec();
    for each in blocked.iter_mut().take(EXAMINED) {
        each.fragments = fragments(analysis, &Ask::new(cluster, each.job, each.group));
    }
    blocked
}

fn fragments(analysis: &Analysis, ask: &Ask) -> Option<Fragments> {
    let cluster = analysis.cluster();
    let open = cluster.nodes.values().filter(|node| cluster.is_whole() && cluster.standing(node).is_open());
    let judged = open.map(|node| (node, ask.fit(node, analysis.load(&node.id))));
    let suited =
        judged.filter(|(_, reasons)| reasons.iter().all(|it| matches!(it, Reason::Short { .. }))).collect_vec();
    // Moving work makes no node larger.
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
        Fragments { dimension, needs, largest, nodes: free.len(), free: free.into_iter().fold(0, i64::saturating_add) }
    });
    let each = each.collect_vec();
    each.iter().all(|it| it.free >= it.needs).then(|| each.into_iter().next())?
}
