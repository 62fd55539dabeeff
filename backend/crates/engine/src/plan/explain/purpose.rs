//! Why a plan makes a move.

use std::sync::Arc;

use plimsoll_cluster::model::Alloc;
use plimsoll_shared::ids::JobKey;

/// Why a plan makes a move.
#[derive(Clone, Debug, PartialEq)]
pub enum MovePurpose {
    /// The move frees capacity on the source for these system jobs or blocked services.
    FreesCapacity(Vec<JobKey>),
    /// The move frees capacity, or a `distinct_property` value, for a later move.
    PreparesLaterMove(Option<Arc<Alloc>>),
    /// The move separates the allocation from this many others of its group on the source.
    Unstacks(usize),
    /// The move brings the group closer to its `spread` on this attribute.
    RestoresSpread(String),
    FixesDrift,
    /// The move evens out memory or CPU. `from` and `to` hold each node's allocated share, before and after.
    Balances {
        memory: bool,
        from: [f64; 2],
        to: [f64; 2],
    },
    EmptiesNode {
        last: bool,
    },
    /// An operator has asked for the move.
    Requested,
}
