//! Data that is not mirrored, and is read from Nomad only while a page shows it: usage and placement scores.
//!
//! None of it is part of the cluster model, so it can never influence a plan.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use imbl::OrdMap;
use plimsoll_shared::domain::Score;
use plimsoll_shared::ids::{AllocId, NodeId};
use plimsoll_shared::time::Timestamp;

/// How far back a host's sample remembers earlier ones.
const HOST_HISTORY_LENGTH: Duration = Duration::from_secs(90);

/// Something to read from Nomad: an allocation's placement scores, a host's usage, or an allocation's usage.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Probe {
    Scores(AllocId),
    Host(NodeId),
    Alloc(AllocId),
}

/// The latest sample for each probe that a page needs. Cheap to clone.
pub type Readings = OrdMap<Probe, Sample>;

#[derive(Clone, Debug, PartialEq)]
pub enum Sample {
    /// The usage of a host or an allocation. Only a host has a `memory_total` and a `history`.
    Used {
        used: MeasuredUsage,
        memory_total: Option<i64>,
        /// The latest samples without a break, oldest first, including this one.
        history: Vec<(Timestamp, MeasuredUsage)>,
    },
    /// The client reported only zeros. That is normal once, for a task that has just started, but not twice in a row.
    AllZero {
        repeated: bool,
    },
    Scores(Arc<AllocMetrics>),
    /// The read failed. The text is a clause that says why.
    Failed(Arc<str>),
}

impl Sample {
    pub fn used(used: MeasuredUsage, memory_total: Option<i64>) -> Self {
        Self::Used { used, memory_total, history: Vec::new() }
    }

    /// Adds a host's sample, taken at `now`, to the history of the previous one.
    pub fn with_history(self, previous: Option<&Self>, now: Timestamp) -> Self {
        let Self::Used { used, memory_total, .. } = self else { return self };
        let earlier = previous.map_or(&[][..], Self::history).iter().copied();
        let history = earlier.filter(|(at, _)| now.since(*at) <= HOST_HISTORY_LENGTH).chain([(now, used)]).collect();
        Self::Used { used, memory_total, history }
    }

    pub fn history(&self) -> &[(Timestamp, MeasuredUsage)] {
        if let Self::Used { history, .. } = self { history } else { &[] }
    }

    /// Whether a second sample is needed to interpret this one.
    pub fn is_provisional(&self) -> bool {
        *self == Self::AllZero { repeated: false }
    }

    /// Marks an all-zero sample as repeated if the previous sample was all zeros too.
    pub fn with_previous(self, previous: Option<&Self>) -> Self {
        match self {
            Self::AllZero { .. } => Self::AllZero { repeated: matches!(previous, Some(Self::AllZero { .. })) },
            other => other,
        }
    }
}

/// Reported usage in MHz and MB. A field is `None` if it was not measured or is not a finite number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MeasuredUsage {
    pub cpu: Option<i64>,
    pub memory: Option<i64>,
}

/// The metrics that the scheduler recorded when it placed an allocation.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AllocMetrics {
    pub evaluated: usize,
    pub filtered: usize,
    pub exhausted: usize,
    /// The scored nodes, best first.
    pub nodes: Vec<NodeScore>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct NodeScore {
    pub node: NodeId,
    pub score: Score,
    pub parts: BTreeMap<String, Score>,
}

/// The probes that a page has looked up, which the server must therefore poll.
pub type Probes = BTreeSet<Probe>;
