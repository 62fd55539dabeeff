//! Whose doing it is that a node is ineligible. Eligibility has no owner in Nomad, so the proof is
//! the node's own events.

use std::time::Duration;

use plimsoll_shared::ids::NodeId;
use plimsoll_shared::time::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Alloc, Node, NodeEventKind};

/// How long after the journal entry a fence whose answer was never seen can have been set.
const INTENT_LASTS: Duration = Duration::from_secs(30);
/// An operator who marks a fenced node ineligible leaves no trace, and has had time to by now. So a
/// fence this old is lifted only when somebody says so.
pub const OLD_FENCE: Duration = Duration::from_secs(180);

/// For a node that some mark holds.
pub fn fence_age(node: &Node, now: Timestamp) -> Duration {
    let set = node.events.iter().rfind(|event| event.kind == NodeEventKind::Ineligible);
    set.map_or(Duration::ZERO, |event| now.since(event.at))
}

/// One node of a fence.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Post {
    pub node: NodeId,
    pub name: String,
    pub mark: Mark,
    /// It has been lifted, or found not to need it.
    pub down: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mark {
    /// The write may or may not have happened. The stamp is that of the journal entry before it.
    Intended(Option<Stamp>),
    /// The write happened, at this Raft index.
    Set(u64),
    /// The write was refused, somebody else got there first, or an operator has taken the node over.
    NotOurs,
}

/// When a write happened, by Nomad's own count and clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub index: u64,
    pub at: Timestamp,
}

impl Mark {
    /// The one that a journal would hold for this node. `None` if its events rule a fence out, as a drain does.
    pub fn if_fenced(node: &Node) -> Option<Self> {
        let event = node.events.iter().rfind(|event| event.kind == NodeEventKind::Ineligible)?;
        Some(Self::Set(event.index)).filter(|mark| mark.holds(node))
    }

    pub fn index(self) -> Option<u64> {
        match self {
            Self::Set(index) => Some(index),
            Self::Intended(_) | Self::NotOurs => None,
        }
    }

    /// Whether the node is ineligible by this mark's write, and so is ours to make eligible.
    pub fn holds(self, node: &Node) -> bool {
        let events = node.events.iter().rev();
        let mut changes = events.filter(|event| event.kind != NodeEventKind::Other || event.is_plan_rejection());
        let Some(newest) = changes.next().filter(|event| event.kind == NodeEventKind::Ineligible) else { return false };
        let ours = match self {
            Self::Set(index) => newest.index == index,
            Self::Intended(Some(entry)) => {
                let alone = changes.next().is_none_or(|earlier| earlier.index <= entry.index);
                newest.index > entry.index && alone && newest.at.since(entry.at) <= INTENT_LASTS
            }
            Self::Intended(None) | Self::NotOurs => false,
        };
        ours && !node.eligible && !node.draining
    }
}

impl Stamp {
    /// Whether this write came after the allocation was created. Raft's order is used if it is known, because some of
    /// Nomad's times are cut to whole seconds.
    pub fn follows(self, alloc: &Alloc) -> bool {
        if self.index > 0 { alloc.create_index < self.index } else { alloc.created_at.is_some_and(|at| at < self.at) }
    }
}
