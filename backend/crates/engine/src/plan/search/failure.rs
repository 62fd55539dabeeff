//! Why a search found no moves, and the gaps that stay open because of it.

use crate::plan::state::{AllocIx, NodeIx, PreemptionRisk};

#[derive(Clone, Debug, PartialEq)]
pub enum SearchFailure {
    NoSolution,
    OutOfMoves,
    BudgetExhausted,
    WouldPreempt(PreemptionRisk),
    /// The nodes that stay in use could not afford to lose one of them.
    NoHeadroom,
}

/// A system job that does not fit on a node, with a placeholder for each of its groups.
#[derive(Clone)]
pub struct CapacityGap {
    pub node: NodeIx,
    pub placeholders: Vec<AllocIx>,
}

pub type UnclosedGap = (CapacityGap, SearchFailure);
