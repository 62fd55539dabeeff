//! The score that Nomad would give a node for a replacement, with the moves so far applied.

use plimsoll_cluster::scoring::Scorer;

use super::{AllocIx, NodeIx, SearchState};

impl<'a> SearchState<'a> {
    /// Builds the scorer that Nomad would use for the allocation's replacement.
    pub fn scorer(&self, alloc: AllocIx) -> Scorer<'a> {
        let siblings = self.group_of(alloc).allocs().filter(|member| *member != alloc);
        let hosts = siblings.filter_map(|member| self[member].location).map(|node| self[node].node);
        let source = self.source_of(alloc).node;
        Scorer::new(self.analysis.cluster(), &self.group_of(alloc).request, hosts, Some(source))
            .penalizing(&self[alloc].alloc.failed_on)
    }

    pub fn score(&self, scorer: &Scorer, alloc: AllocIx, id: NodeIx) -> f64 {
        let node = &self[id];
        let group = self[alloc].group;
        let allocated = (node.allocated + node.stopping - node.held_for_placeholders + self[group].size).resources();
        scorer.score(node.node, node.capacity.resources(), allocated, node.count_of(group))
    }
}
