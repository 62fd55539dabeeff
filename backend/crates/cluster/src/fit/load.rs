//! The allocations on one node and the resources allocated to them.

use std::sync::Arc;

use crate::model::{Alloc, Dimension, Node, Resources};

/// The allocations that hold resources on one node, and the sum of those resources.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Load {
    allocs: Vec<Arc<Alloc>>,
    allocated: Resources,
}

impl Load {
    pub const EMPTY: &Self = &Self { allocs: Vec::new(), allocated: Resources { cpu: 0, memory: 0, disk: 0 } };

    pub fn of<'a>(allocs: impl IntoIterator<Item = &'a Arc<Alloc>>) -> Self {
        let allocs: Vec<_> = allocs.into_iter().filter(|alloc| alloc.holds_resources()).cloned().collect();
        Self { allocated: allocs.iter().map(|alloc| alloc.size).sum(), allocs }
    }

    pub fn allocs(&self) -> std::slice::Iter<'_, Arc<Alloc>> {
        self.allocs.iter()
    }

    pub fn allocated(&self) -> Resources {
        self.allocated
    }

    /// Returns the unallocated amount of a resource. It is negative if the node's capacity has shrunk below its load.
    pub fn free(&self, node: &Node, dimension: Dimension) -> i64 {
        self.allocs().map(|alloc| alloc.allocated(dimension)).fold(node.capacity(dimension), i64::saturating_sub)
    }

    pub fn without(&self, is_removed: impl Fn(&Alloc) -> bool) -> Self {
        Self::of(self.allocs().filter(|alloc| !is_removed(alloc)))
    }

    pub fn with(&self, alloc: Alloc) -> Self {
        Self::of(self.allocs().chain([&Arc::new(alloc)]))
    }
}
