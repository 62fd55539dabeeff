//! Decides whether a node is ineligible because a run fenced it. Nomad does not record who changed a node's
//! eligibility, so the run's write is matched against the node's events.

use std::time::Duration;

use plimsoll_shared::ids::NodeId;
use plimsoll_shared::time::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Alloc, Node, NodeEventKind};

/// A fence write that got no reply is assumed to take effect within this time after its journal entry, or never.
const INTENT_TIMEOUT: Duration = Duration::from_secs(30);
/// An older fence is lifted only when an operator confirms. By this age somebody may have marked the fenced node
/// ineligible on purpose, which leaves no event.
pub const MAX_AUTO_LIFT_AGE: Duration = Duration::from_secs(180);

/// How long ago a fenced node was made ineligible.
pub fn fence_age(node: &Node, now: Timestamp) -> Duration {
    let fenced = node.events.iter().rfind(|event| event.kind == NodeEventKind::Ineligible);
    fenced.map_or(Duration::ZERO, |event| now.since(event.at))
}

/// One node of a fence. This type is part of the stored journal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FencedNode {
    pub node: NodeId,
    pub name: String,
    #[serde(rename = "mark")]
    pub write: FenceWrite,
    /// The fence has been lifted from this node, or there was nothing to lift.
    #[serde(rename = "down")]
    pub lifted: bool,
}

/// What is known about the write that makes a node ineligible for a fence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FenceWrite {
    /// The write may or may not have happened. The index is that of the journal write just before it.
    Intended(Option<WriteIndex>),
    /// The write happened, at this Raft index.
    Set(u64),
    /// The write was refused, the node was already ineligible, or an operator has chosen to keep it ineligible.
    NotOurs,
}

/// When a write happened: its Raft index, and the time by Nomad's clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WriteIndex {
    pub index: u64,
    pub at: Timestamp,
}

impl FenceWrite {
    /// The write that a journal would hold if a run had fenced this node. Returns `None` if the node's events rule
    /// out a fence, as a drain does.
    pub fn from_node_events(node: &Node) -> Option<Self> {
        let event = node.events.iter().rfind(|event| event.kind == NodeEventKind::Ineligible)?;
        Some(Self::Set(event.index)).filter(|write| write.is_in_effect_on(node))
    }

    pub fn index(self) -> Option<u64> {
        match self {
            Self::Set(index) => Some(index),
            Self::Intended(_) | Self::NotOurs => None,
        }
    }

    /// Whether this write is the reason that the node is ineligible, so that the run may make it eligible again.
    pub fn is_in_effect_on(self, node: &Node) -> bool {
        let events = node.events.iter().rev();
        let mut changes = events.filter(|event| event.kind != NodeEventKind::Other || event.is_plan_rejection());
        let Some(newest) = changes.next().filter(|event| event.kind == NodeEventKind::Ineligible) else { return false };
        let is_our_write = match self {
            Self::Set(index) => newest.index == index,
            Self::Intended(Some(journal_write)) => {
                let is_only_change = changes.next().is_none_or(|earlier| earlier.index <= journal_write.index);
                newest.index > journal_write.index
                    && is_only_change
                    && newest.at.since(journal_write.at) <= INTENT_TIMEOUT
            }
            Self::Intended(None) | Self::NotOurs => false,
        };
        is_our_write && !node.eligible && !node.draining
    }
}

impl WriteIndex {
    /// Whether this write came after the allocation was created. Raft's order is used if it is known, because some of
    /// Nomad's times are cut to whole seconds.
    pub fn is_after_placement_of(self, alloc: &Alloc) -> bool {
        if self.index > 0 { alloc.create_index < self.index } else { alloc.created_at.is_some_and(|at| at < self.at) }
    }
}
