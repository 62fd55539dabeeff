//! A *pin* is a temporary version of a job that makes Nomad start canaries on chosen nodes.
//!
//! It limits a group to the destinations and the nodes that it stays on. The allocations on the sources then need
//! replacing, and Nomad starts canaries for those with the lowest indexes. Every other allocation is updated in place.

use std::fmt;

use itertools::Itertools;
use plimsoll_shared::ids::{NodeId, RunId};
use serde::{Deserialize, Serialize};

use super::{Affinity, Cluster, Constraint, Job};

const NODE_ID: &str = "${node.unique.id}";

/// The changes that turn a job into its pin.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pin {
    pub marker: PinMarker,
    pub groups: Vec<GroupPin>,
}

/// Identifies a pin. It is written as a constraint that every node meets, because a change to `meta` restarts tasks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PinMarker {
    pub run: RunId,
    /// The version that the pin was made from.
    pub version: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupPin {
    pub group: String,
    /// One node for each canary.
    pub destinations: Vec<NodeId>,
    /// The node of each allocation that is not on a source.
    pub staying: Vec<NodeId>,
    pub steering: Steering,
}

/// How a pin keeps canaries off the nodes that the group already runs on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Steering {
    /// The destination is the only node that the pin allows.
    OnlyNode,
    /// A node may have at most this many allocations of the group, and all but the destinations already do.
    Limit(usize),
    /// The group's affinities and spreads are replaced by an affinity for the destination.
    Affinity,
}

/// Why `job plan` shows that a pin must not be registered. Each message continues "… cannot be moved start-first: ".
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum RehearsalProblem {
    #[error("the job has just been changed")]
    JobChanged,
    #[error("Nomad would change the job if it were registered again")]
    WouldDiffer,
    #[error("a new version would restart allocations of the group {group}")]
    WouldRestart { group: String },
    #[error("Nomad would not place the replacement")]
    WouldNotPlace,
    #[error("Nomad would preempt another allocation for the replacement")]
    WouldPreempt,
}

impl PinMarker {
    const PREFIX: &str = "plimsoll:run=";
    /// Starts a second constraint that every node meets. It holds the blocks that the pin replaced, so that a pin can
    /// be undone without a journal, and after its original has left the job's history.
    pub const UNDO_PREFIX: &str = "plimsoll:undo=";

    /// A constraint that every node meets, and that carries `text`.
    pub fn constraint_with(text: &str) -> Constraint {
        Constraint::new(NODE_ID, "!=", text)
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (run, version) = text.strip_prefix(Self::PREFIX)?.rsplit_once(":restore=")?;
        Some(Self { run: run.into(), version: version.parse().ok()? })
    }

    /// The version that the pin itself gets.
    pub fn pin_version(&self) -> u64 {
        self.version.saturating_add(1)
    }

    /// The version that undoes the pin, unless somebody else changes the job first.
    pub fn restored_version(&self) -> u64 {
        self.version.saturating_add(2)
    }
}

impl fmt::Display for PinMarker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}:restore={}", Self::PREFIX, self.run, self.version)
    }
}

impl GroupPin {
    /// The constraints that the pin adds to the group.
    pub fn constraints(&self, marker: &PinMarker) -> Vec<Constraint> {
        let nodes = self.staying.iter().chain(&self.destinations).unique().join(",");
        let mut constraints =
            vec![PinMarker::constraint_with(&marker.to_string()), Constraint::new(NODE_ID, "set_contains_any", &nodes)];
        if let Steering::Limit(limit) = self.steering {
            constraints.push(Constraint::new(NODE_ID, "distinct_property", &limit.to_string()));
        }
        constraints
    }

    /// The affinity that replaces the group's affinities and spreads, if the pin needs one.
    pub fn affinity(&self) -> Option<Affinity> {
        let destination = self.destinations.first().filter(|_| self.steering == Steering::Affinity)?;
        Some(Affinity { rule: Constraint::new(NODE_ID, "=", destination.as_str()), weight: 100 })
    }
}

impl Job {
    /// The marker, if this version is a pin or a copy of one. Scaling, stopping or reverting a job copies a version.
    pub fn pin_marker(&self) -> Option<PinMarker> {
        self.groups.iter().flat_map(|group| &group.constraints).find_map(|rule| PinMarker::parse(&rule.right))
    }
}

impl Cluster {
    pub fn pinned_jobs(&self) -> impl Iterator<Item = (&Job, PinMarker)> {
        self.jobs.values().filter_map(|job| Some((&**job, job.pin_marker()?)))
    }
}
