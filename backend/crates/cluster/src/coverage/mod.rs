//! Coverage: whether a system or sysbatch job runs on each node, and why not.

mod judge;

use std::time::Duration;

use imbl::OrdMap;
use itertools::Itertools;
use plimsoll_shared::domain::{ReasonKind, State};
use plimsoll_shared::ids::NodeId;
use plimsoll_shared::time::Timestamp;

pub(crate) use self::judge::Judge;
use crate::fit::{Reason, Unjudged};

/// A gap that nothing blocks counts as "starting" for this long after a job, node or allocation appears.
pub const GRACE: Duration = Duration::from_secs(120);

/// The coverage of one job on one node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verdict {
    pub state: State,
    /// Why the node is not covered.
    pub causes: Vec<Cause>,
    /// For a covered node: why the job could not be placed there again.
    pub risks: Vec<Cause>,
    /// The oldest job version that runs on the node, if it is not the current version.
    pub outdated: Option<u64>,
    /// When the gap stops counting as "starting".
    pub grace_ends: Option<Timestamp>,
    /// A time at which Nomad's own records show that the job was already missing from the node.
    pub missing_at: Option<Timestamp>,
}

/// A reason why a job is not on a node, with the task group that it applies to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cause {
    /// The group's name, or `None` if the reason applies to the entire job.
    pub group: Option<String>,
    pub reason: Reason,
}

impl Verdict {
    fn new(state: State, causes: Vec<Cause>) -> Self {
        Self { state, causes, risks: Vec::new(), outdated: None, grace_ends: None, missing_at: None }
    }

    pub fn is_starting(&self, now: Timestamp) -> bool {
        self.grace_ends.is_some_and(|end| now < end)
    }

    /// Whether some missing group fits on the node and only needs a new evaluation.
    pub fn fits_now(&self) -> bool {
        let awaits_evaluation = |reason: &Reason| matches!(reason, Reason::NotPlaced | Reason::Failed { .. });
        let mut groups = self.causes.chunk_by(|a, b| a.group == b.group);
        groups.any(|causes| causes.iter().all(|cause| awaits_evaluation(&cause.reason)))
    }

    /// Whether the job is missing for a reason that moving other allocations away could fix.
    pub fn is_starved(&self) -> bool {
        self.reasons().any(Reason::is_exhaustion)
            && self.reasons().all(|reason| reason.is_exhaustion() || *reason == Reason::NotPlaced)
    }

    /// Whether the job is missing but could run here, so that new allocations would compete with it for capacity.
    pub fn wants_room(&self) -> bool {
        self.state == State::Missing
            && self.reasons().all(|reason| match reason {
                Reason::Short { .. } => !reason.is_oversize(),
                other => other.is_exhaustion() || matches!(other, Reason::NotPlaced | Reason::Failed { .. }),
            })
    }

    /// Whether a constraint could not be checked, so that the node may be excluded rather than missing.
    pub fn is_doubtful(&self) -> bool {
        self.reasons().any(|reason| matches!(reason, Reason::Unknown(Unjudged::Constraint(_))))
    }

    /// The groups that should run on the node and have no allocation there.
    pub fn unplaced_groups(&self) -> impl Iterator<Item = &str> {
        let unplaced = self.causes.iter().filter(|cause| cause.reason.kind() != ReasonKind::Pending);
        unplaced.filter_map(|cause| cause.group.as_deref()).unique()
    }

    pub fn reasons(&self) -> impl Iterator<Item = &Reason> {
        self.causes.iter().map(|cause| &cause.reason)
    }
}

/// The coverage of one job on every node. Nodes are indexed by state, so counting them and listing gaps is cheap.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Coverage {
    by_state: [OrdMap<NodeId, Verdict>; 4],
}

impl Coverage {
    pub fn nodes(&self, state: State) -> &OrdMap<NodeId, Verdict> {
        &self.by_state[state as usize]
    }

    /// Iterates over all nodes, starting with those where the job is missing.
    pub fn all(&self) -> impl Iterator<Item = (&NodeId, &Verdict)> {
        self.by_state.iter().flatten()
    }

    pub fn verdict(&self, node: &NodeId) -> Option<&Verdict> {
        self.by_state.iter().find_map(|nodes| nodes.get(node))
    }

    pub fn count(&self, state: State) -> usize {
        self.nodes(state).len()
    }

    pub fn expected(&self) -> usize {
        self.count(State::Covered) + self.count(State::Missing)
    }

    pub fn set(&mut self, node: &NodeId, verdict: Option<Verdict>) {
        let held = self.verdict(node);
        if held == verdict.as_ref() {
            return;
        }
        if let Some(state) = held.map(|held| held.state) {
            self.by_state[state as usize].remove(node);
        }
        if let Some(verdict) = verdict {
            self.by_state[verdict.state as usize].insert(node.clone(), verdict);
        }
    }
}
