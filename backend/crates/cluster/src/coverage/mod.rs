//! The state of each node for one system or sysbatch job.

mod judge;

use std::time::Duration;

use imbl::OrdMap;
use itertools::Itertools;
use plimsoll_shared::domain::{ReasonKind, State};
use plimsoll_shared::ids::NodeId;
use plimsoll_shared::time::Timestamp;

pub(crate) use self::judge::Judge;
use crate::fit::{Reason, Unjudged};

/// For this long after a job, a node or a copy appears, a gap with nothing in its way is "starting".
pub const GRACE: Duration = Duration::from_secs(120);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verdict {
    pub state: State,
    /// Why the node is not covered.
    pub causes: Vec<Cause>,
    /// Why a covered node would not take the job again.
    pub risks: Vec<Cause>,
    /// The oldest version that covers the node, unless that is the job's current one.
    pub outdated: Option<u64>,
    /// Until when the gap counts as starting.
    pub grace_ends: Option<Timestamp>,
    /// A time at which, by Nomad's own records, the node lacked the job already.
    pub missing_at: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cause {
    /// Unset where the reason has nothing to do with any one group.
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

    /// Some group of the job is absent, and nothing but an evaluation stands between it and the node.
    pub fn fits_now(&self) -> bool {
        let awaits_evaluation = |reason: &Reason| matches!(reason, Reason::NotPlaced | Reason::Failed { .. });
        let mut groups = self.causes.chunk_by(|a, b| a.group == b.group);
        groups.any(|causes| causes.iter().all(|cause| awaits_evaluation(&cause.reason)))
    }

    /// The job is missing, and moving other work away could cure that.
    pub fn is_starved(&self) -> bool {
        self.reasons().any(Reason::is_exhaustion)
            && self.reasons().all(|reason| reason.is_exhaustion() || *reason == Reason::NotPlaced)
    }

    /// The job is missing, could run here, and more work on the node would be in its way.
    pub fn wants_room(&self) -> bool {
        self.state == State::Missing
            && self.reasons().all(|reason| match reason {
                Reason::Short { .. } => !reason.is_oversize(),
                other => other.is_exhaustion() || matches!(other, Reason::NotPlaced | Reason::Failed { .. }),
            })
    }

    /// Whether the node is missing at all depends on a rule that was not judged.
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

/// A verdict for every node. Nodes are filed by state, so counts and gaps cost nothing to find.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Coverage {
    by_state: [OrdMap<NodeId, Verdict>; 4],
}

impl Coverage {
    pub fn nodes(&self, state: State) -> &OrdMap<NodeId, Verdict> {
        &self.by_state[state as usize]
    }

    /// Missing nodes first.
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
