//! Lays out one cell per node, in groups. Cell sizes and positions depend only on the set of nodes and
//! their order, never on their load.

use itertools::Itertools;

use super::Mode;
use super::layout::{Heading, Layout, MARGIN, Piece, Rect};
use super::scene::Group;
use crate::api::Cell;

/// A cell's minimum width, its height, and the gap between cells, in pixels.
type Size = (i32, i32, i32);

/// The cell sizes to try, largest first.
const CLOSED: &[Size] = &[
    (150, 84, 8),
    (104, 62, 6),
    (84, 44, 5),
    (40, 30, 4),
    (24, 24, 3),
    (15, 15, 2),
    (10, 10, 1),
    (8, 8, 1),
    (6, 6, 1),
];
const OPEN: &[Size] = &[(340, 240, 14), (270, 190, 12), (220, 150, 10), (190, 124, 8), (148, 104, 6)];

/// The height of a group heading with one line, and with two lines.
pub(super) const HEADING: [i32; 2] = [28, 44];
/// A heading narrower than this needs two lines.
const WIDE: i32 = 520;
const NARROWEST_LANE: i32 = 250;
const BETWEEN_LANES: i32 = 24;
const BETWEEN_GROUPS: i32 = 16;
const NEWCOMERS: &str = "New nodes";

/// The dimensions of a layout. Groups are placed side by side, in lanes of equal width, if that makes the map shorter.
#[derive(Clone, Copy)]
struct Shape {
    lanes: usize,
    lane: i32,
    columns: i32,
    cell: (i32, i32),
    gap: i32,
}

impl Shape {
    fn new(width: i32, lanes: i32, (least_width, height, gap): Size) -> Self {
        let lane = (width - 2 * MARGIN + BETWEEN_LANES) / lanes - BETWEEN_LANES;
        let columns = ((lane + gap) / (least_width + gap)).max(1);
        let cell = (((lane + gap) / columns - gap).max(1), height);
        Self { lanes: lanes as usize, lane, columns, cell, gap }
    }

    fn heading(self) -> i32 {
        HEADING[usize::from(self.lane < WIDE)]
    }

    /// The height of one row of groups, including the gap below it.
    fn depth(self, band: &[Group]) -> i32 {
        let rows = band.iter().map(|group| group.cells.len().div_ceil(self.columns as usize)).max().unwrap_or(0);
        self.heading() + rows as i32 * (self.cell.1 + self.gap) - self.gap + BETWEEN_GROUPS
    }

    fn height(self, groups: &[Group]) -> i32 {
        (groups.chunks(self.lanes).map(|band| self.depth(band)).sum::<i32>() - BETWEEN_GROUPS + MARGIN).max(0)
    }

    fn place(self, layout: &mut Layout, group: &Group, x: i32, y: i32) {
        let (width, height) = self.cell;
        layout.headings.push(Heading::of(group, Rect { x, y, width: self.lane, height: self.heading() }));
        layout.pieces.extend((0..).zip(&group.cells).map(|(slot, cell)| {
            let x = x + slot % self.columns * (width + self.gap);
            let y = y + self.heading() + slot / self.columns * (height + self.gap);
            (Piece::Node(cell.id.clone()), Rect { x, y, width, height })
        }));
    }
}

/// Uses the largest cell size at which the map fits in `height`, or the smallest size if none fits.
pub fn arrange(groups: &[Group], mode: Mode, width: i32, height: i32) -> Layout {
    let most_lanes = ((width + BETWEEN_LANES) / (NARROWEST_LANE + BETWEEN_LANES)).min(groups.len() as i32).max(1);
    // Headings do not shrink with the cells. Allow extra height for many groups, or the cells would become tiny.
    let bands = groups.len().div_ceil(most_lanes as usize) as i32;
    let allowed = height + (bands - 3).max(0) * (HEADING[1] + BETWEEN_GROUPS + 24);
    let lowest = |size: &Size| {
        let shapes = (1..=most_lanes).map(|lanes| Shape::new(width, lanes, *size));
        shapes.filter(|shape| shape.lanes == 1 || shape.lane >= size.0).min_by_key(|shape| shape.height(groups))
    };
    let sizes = if mode == Mode::Inside { OPEN } else { CLOSED };
    let shape = sizes.iter().filter_map(lowest).find_or_last(|shape| shape.height(groups) <= allowed);
    let Some(shape) = shape else { return Layout::default() };

    let mut layout = Layout { width, height: shape.height(groups), mode, gap: shape.gap, ..Layout::default() };
    let mut top = 0;
    for band in groups.chunks(shape.lanes) {
        for (lane, group) in (0..).zip(band) {
            shape.place(&mut layout, group, MARGIN + lane * (shape.lane + BETWEEN_LANES), top);
        }
        top += shape.depth(band);
    }
    layout
}

/// Adds `cells` as a new group below the existing ones, at the same cell size.
pub fn append(layout: &mut Layout, cells: &[&Cell]) {
    let Some((_, like)) = layout.pieces.first().filter(|_| !cells.is_empty()) else { return };
    let shape = Shape::new(layout.width, 1, (like.width, like.height, layout.gap));
    let (group, top) = ([Group { name: NEWCOMERS.to_owned(), cells: cells.to_vec() }], layout.height + BETWEEN_GROUPS);
    shape.place(layout, &group[0], MARGIN, top);
    layout.height = top + shape.height(&group);
}
