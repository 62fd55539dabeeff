//! The state of each node for one system job.

use imbl::OrdMap;
use itertools::Itertools;

use crate::fit::{Load, Reason, Unjudged, fit};
use crate::model::{AllocStatus, Cluster, Group, Job, Node, NodeStatus};
use crate::names::NodeId;
use crate::view::{ReasonKind, State};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verdict {
    pub state: State,
    pub causes: Vec<Cause>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cause {
    /// Unset where the reason has nothing to do with any one group.
    pub group: Option<String>,
    pub reason: Reason,
}

impl Verdict {
    /// The job is missing, and moving other work away could cure that.
    pub fn is_starved(&self) -> bool {
        self.reasons().any(Reason::is_exhaustion)
            && self.reasons().all(|reason| reason.is_exhaustion() || *reason == Reason::NotPlaced)
    }

    /// The job is missing, could run here, and more work on the node would be in its way.
    pub fn wants_room(&self) -> bool {
        self.state == State::Missing
            && self.reasons().all(|reason| match reason {
                Reason::Short { needs, allocatable, .. } => needs <= allocatable,
                other => other.is_exhaustion() || matches!(other, Reason::NotPlaced | Reason::Failed),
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

    pub(crate) fn set(&mut self, node: &NodeId, verdict: Option<Verdict>) {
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

/// Reads nothing of the cluster but this node, its allocations, its fence and whether the picture
/// is whole. [`crate::analysis`] relies on that.
pub(crate) fn judge(cluster: &Cluster, job: &Job, node: &Node, load: &Load) -> Verdict {
    // The allocations of a lost node go on saying "running" until the scheduler gets to them.
    let in_touch = !matches!(node.status, NodeStatus::Down | NodeStatus::Disconnected);
    let runs = |group: &&Group| {
        in_touch && load.allocs().any(|a| a.status == AllocStatus::Running && a.is_copy_of(&job.key, &group.name))
    };
    let (running, absent): (Vec<_>, Vec<_>) = job.wanted_groups().partition(runs);
    let (ruled_out, selected): (Vec<_>, Vec<_>) = absent
        .into_iter()
        .map(|group| (group, fit(job, group, node, load)))
        .partition(|(_, reasons)| reasons.iter().any(Reason::excludes));

    let standing = cluster.standing(node);
    let (state, causes) = if selected.is_empty() && !running.is_empty() {
        (State::Covered, Vec::new())
    } else if selected.is_empty() {
        (State::Excluded, exclusions(job, ruled_out))
    } else if !standing.is_open() {
        (State::Unavailable, vec![Cause { group: None, reason: Reason::Unavailable(standing) }])
    } else {
        let causes = selected.into_iter().flat_map(|(group, reasons)| {
            let reasons = why_absent(cluster, job, group, node, reasons);
            reasons.into_iter().map(|reason| Cause { group: Some(group.name.clone()), reason })
        });
        (State::Missing, causes.collect())
    };
    Verdict { state, causes }
}

/// A rule of the job is given once, not for each group.
fn exclusions(job: &Job, ruled_out: Vec<(&Group, Vec<Reason>)>) -> Vec<Cause> {
    let mut causes = Vec::new();
    for (group, reasons) in ruled_out {
        for reason in reasons.into_iter().filter(Reason::excludes) {
            let of_group = matches!(&reason, Reason::Constraint(rule) if !job.constraints.contains(rule));
            let cause = Cause { group: of_group.then(|| group.name.clone()), reason };
            if !causes.contains(&cause) {
                causes.push(cause);
            }
        }
    }
    causes
}

fn why_absent(cluster: &Cluster, job: &Job, group: &Group, node: &Node, mut unfit: Vec<Reason>) -> Vec<Reason> {
    let copies = cluster.allocs_on(&node.id).filter(|alloc| alloc.is_copy_of(&job.key, &group.name));
    match copies.max_by_key(|alloc| alloc.create_index) {
        // It already holds its room, which would otherwise be counted against it.
        Some(newest) if newest.wanted && newest.holds_room() => return vec![Reason::Pending],
        Some(newest) if newest.status == AllocStatus::Failed => unfit.insert(0, Reason::Failed),
        _ => {}
    }
    if unfit.is_empty() {
        unfit.push(if cluster.is_whole() { Reason::NotPlaced } else { Reason::Unknown(Unjudged::HiddenLoad) });
    }
    unfit
}
