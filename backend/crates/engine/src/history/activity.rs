//! A log of recent placements, stops and drains, found by comparing two revisions of the cluster. It is not
//! stored, and has a fixed maximum size.

use std::cmp::Reverse;
use std::sync::Arc;

use imbl::Vector;
use itertools::Itertools;
use plimsoll_cluster::model::{Alloc, AllocStatus, Cluster, Node, NodeEvent, NodeEventKind};
use plimsoll_shared::domain::ActivityEventKind;
use plimsoll_shared::ids::NodeId;
use plimsoll_shared::time::Timestamp;

/// How many entries are kept.
pub const MAX_ENTRIES: usize = 1_000;

#[derive(Clone, Debug, Default)]
pub struct ActivityLog {
    /// The entries, newest first.
    entries: Vector<Arc<ActivityEntry>>,
    last_sequence: u64,
    pub since: Option<Timestamp>,
}

#[derive(Debug)]
pub struct ActivityEntry {
    /// A number that is unique, and increases with each entry.
    pub sequence: u64,
    pub at: Timestamp,
    pub has_exact_time: bool,
    pub kind: ActivityEventKind,
    pub node: NodeId,
    /// The node's name, kept here because the node may be removed later.
    pub node_name: String,
    pub subject: ActivitySubject,
}

#[derive(Debug)]
pub enum ActivitySubject {
    Node,
    /// The allocation as it was at the time of the entry.
    Alloc(Arc<Alloc>),
    /// A step of a drain.
    Drain(NodeEvent),
}

/// What happened, on which node, to what, and at what time if Nomad recorded one.
type Change<'a> = (ActivityEventKind, &'a NodeId, ActivitySubject, Option<Timestamp>);

impl ActivityLog {
    pub fn entries(&self) -> impl Iterator<Item = &ActivityEntry> {
        self.entries.iter().map(|entry| &**entry)
    }

    /// Whether this is the oldest entry kept, and earlier ones have been dropped.
    pub fn is_truncated_at(&self, entry: &ActivityEntry) -> bool {
        entry.sequence > 1 && self.entries.last().is_some_and(|last| last.sequence == entry.sequence)
    }

    /// Returns the log with the changes from `old` to `new` added. `was_connected` means that Plimsoll was connected
    /// the entire time between the two revisions, so the changes happened just now.
    pub fn advance(&self, old: &Cluster, new: &Cluster, now: Timestamp, was_connected: bool) -> Self {
        let is_first = self.since.is_none();
        let nodes = new.changed_nodes(old).flat_map(|(before, after)| node_changes(before, after, is_first));
        let allocs = new.changed_allocs(old).filter_map(|(before, after)| alloc_change(before, after));
        // Changes at the same time are logged in causal order: a drain, then a stop, then a placement.
        let changes = nodes.chain(allocs).filter(|(.., at)| at.is_some() || !is_first);
        let when = |at: &Option<Timestamp>| at.filter(|_| !was_connected).map_or(now, |at| at.min(now));
        let order = |(kind, .., at): &Change| Reverse((when(at), *kind == ActivityEventKind::Placed));
        let latest =
            changes.enumerate().k_smallest_by_key(MAX_ENTRIES + 1, |(index, change)| (order(change), Reverse(*index)));

        let mut log = Self { since: self.since.or(Some(now)), ..self.clone() };
        for (_, (kind, node, subject, at)) in latest.rev() {
            log.last_sequence += 1;
            // An allocation may be marked lost only after its node is gone, so also look for the name in older entries.
            let known = new.nodes.get(node).or(old.nodes.get(node)).map(|node| node.name.as_str());
            let logged = || self.entries().find(|entry| entry.node == *node).map(|entry| entry.node_name.as_str());
            log.entries.push_front(Arc::new(ActivityEntry {
                sequence: log.last_sequence,
                at: when(&at),
                has_exact_time: was_connected || at.is_some(),
                kind,
                node: node.clone(),
                node_name: known.or_else(logged).unwrap_or(node.short()).to_owned(),
                subject,
            }));
        }
        log.entries.truncate(log.entries.len().min(MAX_ENTRIES));
        log
    }
}

fn node_changes<'a>(before: Option<&'a Arc<Node>>, after: Option<&'a Arc<Node>>, is_first: bool) -> Vec<Change<'a>> {
    let Some(node) = after else {
        return before
            .map(|node| (ActivityEventKind::Removed, &node.id, ActivitySubject::Node, None))
            .into_iter()
            .collect();
    };
    let joined =
        (before.is_none() && !is_first).then_some((ActivityEventKind::Joined, &node.id, ActivitySubject::Node, None));
    let is_new = |event: &&_| before.is_none_or(|before| !before.events.contains(event));
    let drains = node.events.iter().filter(|event| event.kind == NodeEventKind::Drain).filter(is_new);
    let drains =
        drains.map(|event| (ActivityEventKind::Drain, &node.id, ActivitySubject::Drain(event.clone()), Some(event.at)));
    joined.into_iter().chain(drains).collect()
}

fn alloc_change<'a>(before: Option<&Arc<Alloc>>, after: Option<&'a Arc<Alloc>>) -> Option<Change<'a>> {
    let alloc = after?;
    let kind = match (before, alloc.status) {
        (None, _) => ActivityEventKind::Placed,
        (Some(before), _) if !before.is_live() || alloc.is_live() => return None,
        _ if alloc.preempted_by.is_some() => ActivityEventKind::Preempted,
        (_, AllocStatus::Lost) => ActivityEventKind::Lost,
        (_, AllocStatus::Failed) => ActivityEventKind::Failed,
        _ if !alloc.desired_run => ActivityEventKind::Stopped,
        // A batch allocation that completes normally is not worth an entry.
        _ => return None,
    };
    let at = alloc.created_at.filter(|_| kind == ActivityEventKind::Placed);
    Some((kind, &alloc.node, ActivitySubject::Alloc(alloc.clone()), at))
}
