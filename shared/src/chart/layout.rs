//! The position of each element of a heatmap. Drawing, hit testing and keyboard navigation all use it.

use std::collections::HashSet;
use std::sync::Arc;

use itertools::Itertools;

use super::scene::NodeGroup;
use super::{HeatmapMode, Scene, job_grid, node_layout, treemap};
use crate::ids::{AllocId, NodeId};

/// Leaves space for a ring around the outermost cells.
pub(super) const MARGIN: i32 = 3;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rect {
    pub x: i32,
    pub y: i32,
    pub width: i32,
    pub height: i32,
}

impl Rect {
    pub fn grown(self, by: i32) -> Self {
        Self { x: self.x - by, y: self.y - by, width: self.width + 2 * by, height: self.height + 2 * by }
    }

    pub fn right(self) -> i32 {
        self.x + self.width
    }

    pub fn bottom(self) -> i32 {
        self.y + self.height
    }

    pub(super) fn centre(self) -> (i32, i32) {
        (self.x + self.width / 2, self.y + self.height / 2)
    }

    fn contains(self, x: i32, y: i32) -> bool {
        (self.x..self.right()).contains(&x) && (self.y..self.bottom()).contains(&y)
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Direction {
    Left,
    Right,
    Up,
    Down,
}

/// An element that the user can point at. IDs identify it, so the cursor stays on it when the data changes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum HitTarget {
    Node(NodeId),
    /// An allocation inside a node.
    Alloc(NodeId, AllocId),
    /// The label of a row in the job grid.
    GridRow(Arc<str>),
    /// One cell of the job grid: a row's allocations on one node.
    GridCell(Arc<str>, NodeId),
}

impl HitTarget {
    pub fn node(&self) -> Option<&NodeId> {
        match self {
            Self::Node(node) | Self::Alloc(node, _) | Self::GridCell(_, node) => Some(node),
            Self::GridRow(_) => None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Layout {
    pub width: i32,
    pub height: i32,
    pub mode: HeatmapMode,
    pub(super) headings: Vec<GroupHeading>,
    /// All elements, in reading order. A node's allocations come directly after the node.
    pub(super) targets: Vec<(HitTarget, Rect)>,
    pub(super) gap: i32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct GroupHeading {
    pub name: String,
    pub area: Rect,
    pub members: Vec<NodeId>,
}

impl GroupHeading {
    pub fn new(group: &NodeGroup, area: Rect) -> Self {
        Self { name: group.name.clone(), area, members: group.cells.iter().map(|cell| cell.id.clone()).collect() }
    }
}

impl Layout {
    /// Uses the largest cell size at which the map fits in `height`, or the smallest size if none fits.
    pub fn new(scene: &Scene, width: i32, height: i32) -> Self {
        let shown = scene.filtered_cells();
        match scene.query.mode_for(shown.len()) {
            HeatmapMode::Jobs => job_grid::arrange(scene, width),
            mode => node_layout::arrange(&scene.groups(shown), mode, width, height).with_alloc_blocks(scene),
        }
    }

    /// Updates this layout for new data while the user is pointing at the map. No node moves, and neither does any
    /// allocation of the `hovered` node. New nodes get their own group below the others.
    pub fn update_in_place(&self, scene: &Scene, pointed: Option<&NodeId>) -> Self {
        if self.mode == HeatmapMode::Jobs {
            return self.clone();
        }
        let stays = |piece: &HitTarget| matches!(piece, HitTarget::Node(_)) || piece.node() == pointed;
        let mut held =
            Self { targets: self.targets.iter().filter(|(piece, _)| stays(piece)).cloned().collect(), ..self.clone() };
        let placed: HashSet<_> = self.targets.iter().filter_map(|(piece, _)| piece.node()).collect();
        node_layout::append_new_nodes(
            &mut held,
            &scene.filtered_cells().into_iter().filter(|cell| !placed.contains(&cell.id)).collect_vec(),
        );
        held.with_alloc_blocks(scene)
    }

    /// Lays out the allocations of each expanded node that has none in the layout yet.
    fn with_alloc_blocks(mut self, scene: &Scene) -> Self {
        if self.mode != HeatmapMode::Allocations {
            return self;
        }
        let mut pieces = std::mem::take(&mut self.targets).into_iter().peekable();
        while let Some((piece, rect)) = pieces.next() {
            let is_bare = !matches!(pieces.peek(), Some((HitTarget::Alloc(..), _)));
            let cell = if let HitTarget::Node(id) = &piece { scene.cell(id).filter(|_| is_bare) } else { None };
            self.targets.push((piece, rect));
            self.targets.extend(
                cell.into_iter().flat_map(|cell| treemap::alloc_blocks(cell, rect, scene.query.metric.resource())),
            );
        }
        self
    }

    pub fn targets(&self) -> &[(HitTarget, Rect)] {
        &self.targets
    }

    pub fn node_count(&self) -> usize {
        self.targets.iter().filter(|(piece, _)| matches!(piece, HitTarget::Node(_))).count()
    }

    pub fn rect_of(&self, wanted: &HitTarget) -> Option<Rect> {
        self.targets.iter().find(|(piece, _)| piece == wanted).map(|(_, rect)| *rect)
    }

    /// The element under a point. The gap after an element counts as part of it, so that the tooltip does not flicker.
    pub fn target_at(&self, x: i32, y: i32) -> Option<&HitTarget> {
        let reaches = |(piece, rect): &&(HitTarget, Rect)| {
            let gap = if matches!(piece, HitTarget::Alloc(..)) { treemap::GAP } else { self.gap };
            Rect { width: rect.width + gap, height: rect.height + gap, ..*rect }.contains(x, y)
        };
        self.targets.iter().rfind(reaches).map(|(piece, _)| piece)
    }

    /// The element that an arrow key moves to, or the first element if there is no cursor.
    /// Up and down skip allocations.
    pub fn neighbour(&self, from: Option<&HitTarget>, direction: Direction) -> Option<&HitTarget> {
        let Some(at) = self.targets.iter().position(|(piece, _)| Some(piece) == from) else {
            return self.targets.first().map(|(piece, _)| piece);
        };
        let outer = |(piece, _): &&(HitTarget, Rect)| !matches!(piece, HitTarget::Alloc(..));
        let (_, from) = self.targets[..=at].iter().rfind(outer)?;
        let nearest = |(_, rect): &&(HitTarget, Rect)| ((rect.y - from.y).abs(), (rect.x - from.x).abs());
        let others = self.targets.iter().filter(outer);
        let found = match direction {
            Direction::Left => self.targets[..at].last(),
            Direction::Right => self.targets.get(at + 1),
            Direction::Up => others.filter(|(_, rect)| rect.y < from.y).min_by_key(nearest),
            Direction::Down => others.filter(|(_, rect)| rect.y > from.y).min_by_key(nearest),
        };
        found.map(|(piece, _)| piece)
    }
}
