//! Gives each namespace on a map its colour.

use std::cmp::Reverse;

use itertools::Itertools;

use super::palette::NAMESPACE_COLOURS;
use crate::api::{AllocBlock, NodeCell};
use crate::ids::JobKey;

/// The namespaces, in the order of the palette's colours. If there are too many, only the largest have a colour.
pub(super) struct NamespaceColours<'a>(Vec<&'a str>);

impl<'a> NamespaceColours<'a> {
    /// The palette's first colours differ the most, so they are used first.
    pub fn new(cells: &[&'a NodeCell]) -> Self {
        let blocks = cells.iter().flat_map(|cell| cell.blocks.iter().flatten());
        let counts = blocks.filter_map(|block| Some(&*block.job.as_ref()?.namespace)).counts();
        let largest = counts.into_iter().k_smallest_by_key(NAMESPACE_COLOURS, |(name, count)| (Reverse(*count), *name));
        let names = largest.map(|(name, _)| name);
        Self(names.k_smallest_by_key(NAMESPACE_COLOURS, |name| (*name != JobKey::DEFAULT_NAMESPACE, *name)).collect())
    }

    pub fn of(&self, block: &AllocBlock) -> Option<usize> {
        let namespace = &*block.job.as_ref()?.namespace;
        self.0.iter().position(|name| *name == namespace)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&'a str, usize)> {
        self.0.iter().copied().zip(0..)
    }
}
