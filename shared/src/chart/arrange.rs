//! Builds the [`Layout`] of a scene, and updates it when the data changes.

use std::collections::HashSet;

use itertools::Itertools;

use super::{HeatmapMode, HitTarget, Layout, MapHeight, Rect, Scene, Selectable, job_grid, node_layout, treemap};
use crate::ids::NodeId;

impl Layout {
    /// Uses the largest cell size at which the map fits in `height`, or the smallest size if none fits.
    pub fn new(scene: &Scene, width: i32, height: MapHeight) -> Self {
        let shown = scene.filtered_cells();
        match scene.query.mode_for(shown.len()) {
            HeatmapMode::Jobs => job_grid::arrange(scene, width),
            mode => {
                let layout = node_layout::arrange(&scene.groups(shown), mode, width, height);
                layout.with_group_targets(scene).with_alloc_blocks(scene)
            }
        }
    }

    /// Updates this layout for new data while the user is pointing at the map. No node moves, and neither does any
    /// allocation of the `hovered` node. New nodes get their own group below the others.
    pub fn update_in_place(&self, scene: &Scene, hovered: Option<&NodeId>) -> Self {
        let mut updated = self.clone();
        if self.mode == HeatmapMode::Jobs {
            return updated;
        }
        updated.targets.retain(|(target, _)| !matches!(target, HitTarget::Alloc(..)) || target.node() == hovered);
        let known: HashSet<_> = self.targets.iter().filter_map(|(target, _)| target.node()).collect();
        let new_nodes = scene.filtered_cells().into_iter().filter(|cell| !known.contains(&cell.id)).collect_vec();
        node_layout::append_new_nodes(&mut updated, &new_nodes);
        updated.with_alloc_blocks(scene)
    }

    /// Puts each heading before its first node, if groups can be selected.
    fn with_group_targets(mut self, scene: &Scene) -> Self {
        let mut index = 0;
        for heading in self.headings.iter().filter(|_| scene.selectable == Selectable::NodesAndGroups) {
            let area = Rect { height: heading.area.height - self.gap, ..heading.area };
            self.targets.insert(index, (HitTarget::Group(heading.name.clone()), area));
            index += 1 + heading.members.len();
        }
        self
    }

    /// Lays out the allocations of each expanded node that has none in the layout yet.
    fn with_alloc_blocks(mut self, scene: &Scene) -> Self {
        if self.mode != HeatmapMode::Allocations {
            return self;
        }
        let mut targets = std::mem::take(&mut self.targets).into_iter().peekable();
        while let Some((target, rect)) = targets.next() {
            let has_allocs = matches!(targets.peek(), Some((HitTarget::Alloc(..), _)));
            let cell = match &target {
                HitTarget::Node(id) if !has_allocs => scene.cell(id),
                _ => None,
            };
            self.targets.push((target, rect));
            if let Some(cell) = cell {
                self.targets.extend(treemap::alloc_blocks(cell, rect, scene.query.metric));
            }
        }
        self
    }
}
