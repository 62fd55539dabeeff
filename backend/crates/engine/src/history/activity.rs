//! A log of recent placements, stops and drains, found by comparing two revisions of the cluster. It is kept in
//! memory only, and has a fixed maximum size.

use std::cmp::Reverse;
use std::sync::Arc;

use imbl::Vector;
use itertools::Itertools;
use plimsoll_cluster::model::{Alloc, AllocStatus, Cluster, Node, NodeEvent, NodeEventKind};
use plimsoll_shared::domain::HappeningKind;
use plimsoll_shared::ids::NodeId;
use plimsoll_shared::time::Timestamp;

/// How many entries are kept.
pub const KEPT: usize = 1_000;

#[derive(Clone, Debug, Default)]
pub struct Log {
    /// The entries, newest first.
    entries: Vector<Arc<Entry>>,
    noted: u64,
    pub since: Option<Timestamp>,
}

#[derive(Debug)]
pub struct Entry {
    /// A number that is unique, and increases with each entry.
    pub number: u64,
    pub at: Timestamp,
    pub exact: bool,
    pub kind: HappeningKind,
    pub node: NodeId,
    /// The node's name, kept here because the node may be removed later.
    pub node_name: String,
    pub subject: Subject,
}

#[derive(Debug)]
pub enum Subject {
    Node,
    /// The allocation as it was at the time of the entry.
    Alloc(Arc<Alloc>),
    /// A step of a drain.
    Drain(NodeEvent),
}

/// What happened, on which node, to what, and at what time if Nomad recorded one.
type Change<'a> = (HappeningKind, &'a NodeId, Subject, Option<Timestamp>);

impl Log {
    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().map(|entry| &**entry)
    }

    /// Whether this is the oldest entry kept, and earlier ones have been dropped.
    pub fn is_cut_at(&self, entry: &Entry) -> bool {
        entry.number > 1 && self.entries.last().is_some_and(|last| last.number == entry.number)
    }

    /// Returns the log with the changes from `old` to `new` added. `watched` means that Plimsoll was connected the
    /// entire time between the two revisions, so the changes happened just now.
    pub fn advance(&self, old: &Cluster, new: &Cluster, now: Timestamp, watched: bool) -> Self {
        let is_first = self.since.is_none();
        let nodes = new.changed_nodes(old).flat_map(|(before, after)| of_node(before, after, is_first));
        let allocs = new.changed_allocs(old).filter_map(|(before, after)| of_alloc(before, after));
        // Changes at the same time are logged in causal order: a drain, then a stop, then a placement.
        let changes = nodes.chain(allocs).filter(|(.., at)| at.is_some() || !is_first);
        let when = |at: &Option<Timestamp>| at.filter(|_| !watched).map_or(now, |at| at.min(now));
        let order = |(kind, .., at): &Change| Reverse((when(at), *kind == HappeningKind::Placed));
        let latest =
            changes.enumerate().k_smallest_by_key(KEPT + 1, |(place, change)| (order(change), Reverse(*place)));

        let mut log = Self { since: self.since.or(Some(now)), ..self.clone() };
        for (_, (kind, node, subject, at)) in latest.rev() {
            log.noted += 1;
            // An allocation may be marked lost only after its node is gone, so also look for the name in older entries.
            let known = new.nodes.get(node).or(old.nodes.get(node)).map(|node| node.name.as_str());
            let recalled = || self.entries().find(|entry| entry.node == *node).map(|entry| entry.node_name.as_str());
            log.entries.push_front(Arc::new(Entry {
                number: log.noted,
                at: when(&at),
                exact: watched || at.is_some(),
                kind,
                node: node.clone(),
                node_name: known.or_else(recalled).unwrap_or(node.short()).to_owned(),
                subject,
            }));
        }
        log.entries.truncate(log.entries.len().min(KEPT));
        log
    }
}

fn of_node<'a>(before: Option<&'a Arc<Node>>, after: Option<&'a Arc<Node>>, is_first: bool) -> Vec<Change<'a>> {
    let Some(node) = after else {
        return before.map(|node| (HappeningKind::Removed, &node.id, Subject::Node, None)).into_iter().collect();
    };
    let joined = (before.is_none() && !is_first).then_some((HappeningKind::Joined, &node.id, Subject::Node, None));
    let is_new = |event: &&_| before.is_none_or(|before| !before.events.contains(event));
    let drains = node.events.iter().filter(|event| event.kind == NodeEventKind::Drain).filter(is_new);
    let drains = drains.map(|it| (HappeningKind::Drain, &node.id, Subject::Drain(it.clone()), Some(it.at)));
    joined.into_iter().chain(drains).collect()
}

fn of_alloc<'a>(before: Option<&Arc<Alloc>>, after: Option<&'a Arc<Alloc>>) -> Option<Change<'a>> {
    let alloc = after?;
    let kind = match (before, alloc.status) {
        (None, _) => HappeningKind::Placed,
        (Some(before), _) if !before.is_live() || alloc.is_live() => return None,
        _ if alloc.preempted_by.is_some() => HappeningKind::Preempted,
        (_, AllocStatus::Lost) => HappeningKind::Lost,
        (_, AllocStatus::Failed) => HappeningKind::Failed,
        _ if !alloc.wanted => HappeningKind::Stopped,
        // A batch allocation that completes normally is not worth an entry.
        _ => return None,
    };
    let at = alloc.created_at.filter(|_| kind == HappeningKind::Placed);
    Some((kind, &alloc.node, Subject::Alloc(alloc.clone()), at))
}
