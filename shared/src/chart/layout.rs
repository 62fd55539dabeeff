//! The position of each element of a heatmap. Drawing, hit testing and keyboard navigation all use it.

use std::sync::Arc;

use super::HeatmapMode;
use super::scene::NodeGroup;
use crate::ids::{AllocId, NodeId};

/// Leaves space for a ring around the outermost cells.
pub(super) const MARGIN: i32 = 3;
/// The gap between the allocations in an expanded cell.
pub(super) const ALLOC_GAP: i32 = 1;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rect {
    pub x: i32,
    pub y: i32,
    pub width: i32,
    pub height: i32,
}

impl Rect {
    /// This rectangle with every edge moved outwards. A negative value shrinks it.
    pub fn grown(self, by: i32) -> Self {
        Self { x: self.x - by, y: self.y - by, width: self.width + 2 * by, height: self.height + 2 * by }
    }

    pub fn right(self) -> i32 {
        self.x + self.width
    }

    pub fn bottom(self) -> i32 {
        self.y + self.height
    }

    pub fn centre(self) -> (i32, i32) {
        (self.x + self.width / 2, self.y + self.height / 2)
    }

    fn contains(self, x: i32, y: i32) -> bool {
        (self.x..self.right()).contains(&x) && (self.y..self.bottom()).contains(&y)
    }
}

/// The height that a map may have, in pixels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MapHeight {
    /// The cells have one of the usual sizes. A map with very many nodes or groups is higher.
    About(i32),
    /// The cells grow until the map has this height.
    Fill(i32),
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
    /// The heading of a group of nodes.
    Group(String),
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
            Self::Group(_) | Self::GridRow(_) => None,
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
    pub fn targets(&self) -> &[(HitTarget, Rect)] {
        &self.targets
    }

    pub fn node_count(&self) -> usize {
        self.targets.iter().filter(|(target, _)| matches!(target, HitTarget::Node(_))).count()
    }

    /// The nodes under a group's heading.
    pub fn members_of(&self, group: &str) -> &[NodeId] {
        self.headings.iter().find(|heading| heading.name == group).map_or(&[], |heading| &heading.members)
    }

    pub fn rect_of(&self, wanted: &HitTarget) -> Option<Rect> {
        self.targets.iter().find(|(target, _)| target == wanted).map(|(_, rect)| *rect)
    }

    /// The element under a point. The gap after an element counts as part of it, so that the tooltip does not flicker.
    pub fn target_at(&self, x: i32, y: i32) -> Option<&HitTarget> {
        let contains_point = |(target, rect): &&(HitTarget, Rect)| {
            let gap = if matches!(target, HitTarget::Alloc(..)) { ALLOC_GAP } else { self.gap };
            Rect { width: rect.width + gap, height: rect.height + gap, ..*rect }.contains(x, y)
        };
        self.targets.iter().rfind(contains_point).map(|(target, _)| target)
    }

    /// The element that an arrow key moves to, or the first element if there is no cursor.
    /// Up and down skip allocations.
    pub fn neighbour(&self, from: Option<&HitTarget>, direction: Direction) -> Option<&HitTarget> {
        let Some(index) = self.targets.iter().position(|(target, _)| Some(target) == from) else {
            return self.targets.first().map(|(target, _)| target);
        };
        let is_not_alloc = |(target, _): &&(HitTarget, Rect)| !matches!(target, HitTarget::Alloc(..));
        let (_, from) = self.targets[..=index].iter().rfind(is_not_alloc)?;
        let distance = |(_, rect): &&(HitTarget, Rect)| ((rect.y - from.y).abs(), (rect.x - from.x).abs());
        let others = self.targets.iter().filter(is_not_alloc);
        let found = match direction {
            Direction::Left => self.targets[..index].last(),
            Direction::Right => self.targets.get(index + 1),
            Direction::Up => others.filter(|(_, rect)| rect.y < from.y).min_by_key(distance),
            Direction::Down => others.filter(|(_, rect)| rect.y > from.y).min_by_key(distance),
        };
        found.map(|(target, _)| target)
    }
}
