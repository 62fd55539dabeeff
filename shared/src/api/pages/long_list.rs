//! The lists of which a view has only the first rows, unless its URL asks for all.

use serde::{Deserialize, Serialize};

use crate::api::{DisplacedAlloc, FitStatus};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LongList {
    /// The nodes that run a job.
    Hosts,
    /// The nodes that a task group fits on, or does not for the same reasons.
    Fit {
        group: String,
        status: FitStatus,
        labels: String,
    },
    GapsLeftOpen,
    UnmetGoals,
    /// The task groups that may not move for this reason.
    Immovable(String),
    LostAllocs,
    AllocsAtRisk,
    PlacedAllocs,
}

impl LongList {
    /// The lists of the what-if page that show this allocation.
    pub fn of_displaced(row: &DisplacedAlloc) -> impl Iterator<Item = Self> + use<> {
        let is_lost = row.outcome.is_loss();
        let lists = [
            is_lost.then_some(Self::LostAllocs),
            (!is_lost && !row.remarks().is_empty()).then_some(Self::AllocsAtRisk),
            row.to.is_some().then_some(Self::PlacedAllocs),
        ];
        lists.into_iter().flatten()
    }
}
