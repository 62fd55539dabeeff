//! What is not mirrored, and is read only while somebody looks at it: usage, and placement scores.
//!
//! Nothing here is part of the cluster's model, so no reading can ever reach a plan.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use imbl::OrdMap;
use plimsoll_shared::domain::Score;
use plimsoll_shared::ids::{AllocId, NodeId};

/// One question for Nomad.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Probe {
    Scores(AllocId),
    Host(NodeId),
    Alloc(AllocId),
}

/// The latest answer to each probe that is wanted. Cheap to clone.
pub type Readings = OrdMap<Probe, Sample>;

#[derive(Clone, Debug, PartialEq)]
pub enum Sample {
    /// Of a host, with the memory that it has; or of an allocation.
    Used {
        used: Used,
        memory_total: Option<i64>,
    },
    /// All zeros, with nothing measured. A task that has just started looks so, but not twice.
    Blank {
        again: bool,
    },
    Scores(Arc<Scoring>),
    /// With a clause that says why.
    Failed(Arc<str>),
}

impl Sample {
    /// It takes a second one to know what it means.
    pub fn is_provisional(&self) -> bool {
        *self == Self::Blank { again: false }
    }

    pub fn after(self, previous: Option<&Self>) -> Self {
        match self {
            Self::Blank { .. } => Self::Blank { again: matches!(previous, Some(Self::Blank { .. })) },
            other => other,
        }
    }
}

/// In MHz and MB, as reported. Unset where it was not measured, or is not a finite number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Used {
    pub cpu: Option<i64>,
    pub memory: Option<i64>,
}

/// What the scheduler noted when it placed an allocation.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scoring {
    pub evaluated: usize,
    pub filtered: usize,
    pub exhausted: usize,
    /// The best first.
    pub nodes: Vec<NodeScore>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct NodeScore {
    pub node: NodeId,
    pub score: Score,
    pub parts: BTreeMap<String, Score>,
}

/// What a view has looked up among the readings, and so needs to have polled.
pub type Probes = BTreeSet<Probe>;
