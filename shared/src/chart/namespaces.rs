//! Gives each namespace on a map its colour.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;

use super::palette::NAMESPACE_COLOURS;
use crate::api::{AllocBlock, NodeCell};
use crate::ids::JobKey;

/// Each namespace's index into the palette's colours. If there are too many, only the largest have one.
pub(super) struct NamespaceColours<'a>(BTreeMap<&'a str, usize>);

impl<'a> NamespaceColours<'a> {
    /// The palette's first colours differ the most, so they are used first.
    pub fn new(cells: &[&'a NodeCell]) -> Self {
        let blocks = cells.iter().flat_map(|cell| cell.blocks.iter().flatten());
        let counts = blocks.filter_map(|block| Some(&*block.job.as_ref()?.namespace)).counts();
        let largest = counts.into_iter().k_smallest_by_key(NAMESPACE_COLOURS, |(name, count)| (Reverse(*count), *name));
        let names = largest.map(|(name, _)| name).sorted_by_key(|name| (*name != JobKey::DEFAULT_NAMESPACE, *name));
        Self(names.zip(0..).collect())
    }

    pub fn of(&self, block: &AllocBlock) -> Option<usize> {
        self.0.get(&*block.job.as_ref()?.namespace).copied()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&'a str, usize)> {
        self.0.iter().map(|(name, colour)| (*name, *colour))
    }
}
