//! Coverage: whether a system or sysbatch job runs on each node, and why not.

mod checker;
mod update;

use std::sync::Arc;
use std::time::Duration;

use imbl::OrdMap;
use itertools::Itertools;
use plimsoll_shared::domain::{CoverageState, ReasonKind};
use plimsoll_shared::ids::NodeId;
use plimsoll_shared::time::Timestamp;

pub(crate) use self::update::CoverageUpdate;
use crate::fit::{Reason, UnknownCause};

/// A gap that nothing blocks counts as "starting" for this long after a job, node or allocation appears.
pub const STARTUP_GRACE_PERIOD: Duration = Duration::from_secs(120);
/// The grace period on a node that is returning from maintenance, where every image may have to be pulled again.
const MAINTENANCE_GRACE_PERIOD: Duration = Duration::from_secs(900);

/// The coverage of one job on one node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CoverageVerdict {
    pub state: CoverageState,
    /// Why the node is not covered.
    pub causes: Vec<CoverageCause>,
    /// For a covered node: why the job could not be placed there again.
    pub risks: Vec<CoverageCause>,
    /// The oldest job version that runs on the node, if it is not the current version.
    pub outdated_version: Option<u64>,
    /// When the gap stops counting as "starting".
    pub grace_ends: Option<Timestamp>,
    /// A time at which Nomad's own records show that the job was already missing from the node.
    pub missing_at: Option<Timestamp>,
}

/// A reason why a job is not on a node, with the task group that it applies to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CoverageCause {
    /// The group's name, or `None` if the reason applies to the entire job.
    pub group: Option<String>,
    pub reason: Reason,
}

impl CoverageVerdict {
    fn new(state: CoverageState, causes: Vec<CoverageCause>) -> Self {
        Self { state, causes, risks: Vec::new(), outdated_version: None, grace_ends: None, missing_at: None }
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
    pub fn is_blocked_by_capacity(&self) -> bool {
        self.reasons().any(Reason::is_fixable_by_moving)
            && self.reasons().all(|reason| reason.is_fixable_by_moving() || *reason == Reason::NotPlaced)
    }

    /// Whether the job is missing but could run here, so that new allocations would compete with it for capacity.
    pub fn needs_capacity(&self) -> bool {
        self.state == CoverageState::Missing
            && self.reasons().all(|reason| match reason {
                Reason::Insufficient { .. } => !reason.exceeds_node_capacity(),
                other => other.is_fixable_by_moving() || matches!(other, Reason::NotPlaced | Reason::Failed { .. }),
            })
    }

    /// Whether a constraint could not be checked, so that the node may be excluded rather than missing.
    pub fn is_uncertain(&self) -> bool {
        self.reasons().any(|reason| matches!(reason, Reason::Unknown(UnknownCause::Constraint(_))))
    }

    /// For a missing node: the job has had its time to start, and no rule that could not be checked may exclude it.
    pub fn is_certain_gap(&self, now: Timestamp) -> bool {
        !self.is_starting(now) && !self.is_uncertain()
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
    by_state: [OrdMap<NodeId, Arc<CoverageVerdict>>; 4],
    /// The covered nodes that run an older version, or have a risk.
    outdated_or_at_risk: OrdMap<NodeId, Arc<CoverageVerdict>>,
}

impl Coverage {
    pub fn nodes(&self, state: CoverageState) -> &OrdMap<NodeId, Arc<CoverageVerdict>> {
        &self.by_state[state as usize]
    }

    /// Iterates over all nodes, starting with those where the job is missing.
    pub fn all(&self) -> impl Iterator<Item = (&NodeId, &CoverageVerdict)> {
        self.by_state.iter().flatten().map(|(node, verdict)| (node, &**verdict))
    }

    pub fn outdated_or_at_risk(&self) -> impl Iterator<Item = (&NodeId, &CoverageVerdict)> {
        self.outdated_or_at_risk.iter().map(|(node, verdict)| (node, &**verdict))
    }

    pub fn of_node(&self, node: &NodeId) -> Option<&CoverageVerdict> {
        self.by_state.iter().find_map(|nodes| nodes.get(node)).map(|verdict| &**verdict)
    }

    /// The coverage on these nodes alone.
    pub fn only<'a>(&self, nodes: impl Iterator<Item = &'a NodeId>) -> Self {
        let mut coverage = Self::default();
        for (node, verdict) in nodes.filter_map(|node| Some((node, self.of_node(node)?))) {
            coverage.insert(node, Arc::new(verdict.clone()));
        }
        coverage
    }

    pub fn count(&self, state: CoverageState) -> usize {
        self.nodes(state).len()
    }

    pub fn expected(&self) -> usize {
        self.count(CoverageState::Covered) + self.count(CoverageState::Missing)
    }

    fn insert(&mut self, node: &NodeId, verdict: Arc<CoverageVerdict>) {
        if verdict.outdated_version.is_some() || !verdict.risks.is_empty() {
            self.outdated_or_at_risk.insert(node.clone(), verdict.clone());
        }
        self.by_state[verdict.state as usize].insert(node.clone(), verdict);
    }

    fn remove(&mut self, node: &NodeId, state: CoverageState) {
        self.outdated_or_at_risk.remove(node);
        self.by_state[state as usize].remove(node);
    }
}
