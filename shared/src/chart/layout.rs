//! The position of each element of a heatmap. Drawing, hit testing and keyboard navigation all use it.

use std::collections::HashSet;
use std::sync::Arc;

use itertools::Itertools;

use super::scene::Group;
use super::{Mode, Scene, cells, grid, tiles};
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
pub enum Piece {
    Node(NodeId),
    /// An allocation inside a node.
    Block(NodeId, AllocId),
    /// The label of a row in the job grid.
    Row(Arc<str>),
    /// One cell of the job grid: a row's allocations on one node.
    Copies(Arc<str>, NodeId),
}

impl Piece {
    pub fn node(&self) -> Option<&NodeId> {
        match self {
            Self::Node(node) | Self::Block(node, _) | Self::Copies(_, node) => Some(node),
            Self::Row(_) => None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Layout {
    pub width: i32,
    pub height: i32,
    pub mode: Mode,
    pub(super) headings: Vec<Heading>,
    /// All elements, in reading order. A node's allocations come directly after the node.
    pub(super) pieces: Vec<(Piece, Rect)>,
    pub(super) gap: i32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Heading {
    pub name: String,
    pub area: Rect,
    pub members: Vec<NodeId>,
}

impl Heading {
    pub fn of(group: &Group, area: Rect) -> Self {
        Self { name: group.name.clone(), area, members: group.cells.iter().map(|cell| cell.id.clone()).collect() }
    }
}

impl Layout {
    /// Uses the largest cell size at which the map fits in `height`, or the smallest size if none fits.
    pub fn new(scene: &Scene, width: i32, height: i32) -> Self {
        let shown = scene.shown();
        match scene.lens.mode_for(shown.len()) {
            Mode::Jobs => grid::arrange(scene, width),
            mode => cells::arrange(&scene.groups(shown), mode, width, height).filled(scene),
        }
    }

    /// Updates this layout for new data while the user is pointing at the map. No node moves, and neither does any
    /// allocation of the `hovered` node. New nodes get their own group below the others.
    pub fn held(&self, scene: &Scene, pointed: Option<&NodeId>) -> Self {
        if self.mode == Mode::Jobs {
            return self.clone();
        }
        let stays = |piece: &Piece| matches!(piece, Piece::Node(_)) || piece.node() == pointed;
        let mut held =
            Self { pieces: self.pieces.iter().filter(|(piece, _)| stays(piece)).cloned().collect(), ..self.clone() };
        let placed: HashSet<_> = self.pieces.iter().filter_map(|(piece, _)| piece.node()).collect();
        cells::append(&mut held, &scene.shown().into_iter().filter(|cell| !placed.contains(&cell.id)).collect_vec());
        held.filled(scene)
    }

    /// Lays out the allocations of each expanded node that has none in the layout yet.
    fn filled(mut self, scene: &Scene) -> Self {
        if self.mode != Mode::Inside {
            return self;
        }
        let mut pieces = std::mem::take(&mut self.pieces).into_iter().peekable();
        while let Some((piece, rect)) = pieces.next() {
            let is_bare = !matches!(pieces.peek(), Some((Piece::Block(..), _)));
            let cell = if let Piece::Node(id) = &piece { scene.cell(id).filter(|_| is_bare) } else { None };
            self.pieces.push((piece, rect));
            self.pieces
                .extend(cell.into_iter().flat_map(|cell| tiles::blocks(cell, rect, scene.lens.metric.resource())));
        }
        self
    }

    pub fn pieces(&self) -> &[(Piece, Rect)] {
        &self.pieces
    }

    pub fn nodes(&self) -> usize {
        self.pieces.iter().filter(|(piece, _)| matches!(piece, Piece::Node(_))).count()
    }

    pub fn place(&self, wanted: &Piece) -> Option<Rect> {
        self.pieces.iter().find(|(piece, _)| piece == wanted).map(|(_, rect)| *rect)
    }

    /// The element under a point. The gap after an element counts as part of it, so that the tooltip does not flicker.
    pub fn hit(&self, x: i32, y: i32) -> Option<&Piece> {
        let reaches = |(piece, rect): &&(Piece, Rect)| {
            let gap = if matches!(piece, Piece::Block(..)) { tiles::GAP } else { self.gap };
            Rect { width: rect.width + gap, height: rect.height + gap, ..*rect }.contains(x, y)
        };
        self.pieces.iter().rfind(reaches).map(|(piece, _)| piece)
    }

    /// The element that an arrow key moves to, or the first element if there is no cursor.
    /// Up and down skip allocations.
    pub fn step(&self, from: Option<&Piece>, direction: Direction) -> Option<&Piece> {
        let Some(at) = self.pieces.iter().position(|(piece, _)| Some(piece) == from) else {
            return self.pieces.first().map(|(piece, _)| piece);
        };
        let outer = |(piece, _): &&(Piece, Rect)| !matches!(piece, Piece::Block(..));
        let (_, from) = self.pieces[..=at].iter().rfind(outer)?;
        let nearest = |(_, rect): &&(Piece, Rect)| ((rect.y - from.y).abs(), (rect.x - from.x).abs());
        let others = self.pieces.iter().filter(outer);
        let found = match direction {
            Direction::Left => self.pieces[..at].last(),
            Direction::Right => self.pieces.get(at + 1),
            Direction::Up => others.filter(|(_, rect)| rect.y < from.y).min_by_key(nearest),
            Direction::Down => others.filter(|(_, rect)| rect.y > from.y).min_by_key(nearest),
        };
        found.map(|(piece, _)| piece)
    }
}
