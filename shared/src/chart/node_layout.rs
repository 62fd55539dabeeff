//! Lays out one cell per node, in groups. Cell sizes and positions depend only on the set of nodes and
//! their order, never on their load.

use itertools::Itertools;

use super::HeatmapMode;
use super::layout::{GroupHeading, HitTarget, Layout, MARGIN, MapHeight, Rect};
use super::scene::NodeGroup;
use crate::api::NodeCell;

/// A cell's minimum width, its height, and the gap between cells, in pixels.
type CellSize = (i32, i32, i32);

/// The cell sizes to try, largest first.
const PLAIN_CELL_SIZES: &[CellSize] = &[
    (150, 84, 8),
    (104, 62, 6),
    (94, 60, 5),
    (84, 44, 5),
    (68, 36, 4),
    (40, 30, 4),
    (34, 24, 3),
    (24, 24, 3),
    (19, 19, 2),
    (15, 15, 2),
    (12, 12, 2),
    (10, 10, 1),
    (8, 8, 1),
    (6, 6, 1),
];
const EXPANDED_CELL_SIZES: &[CellSize] =
    &[(340, 240, 14), (270, 190, 12), (220, 150, 10), (190, 124, 8), (148, 104, 6)];

/// The height of a group heading with one line, and with two lines.
pub(super) const HEADING_HEIGHTS: [i32; 2] = [26, 42];
/// A heading narrower than this needs two lines.
const MIN_ONE_LINE_HEADING_WIDTH: i32 = 520;
const MIN_LANE_WIDTH: i32 = 250;
const LANE_GAP: i32 = 24;
const GROUP_GAP: i32 = 12;
const NEW_NODES_HEADING: &str = "New nodes";

/// The dimensions of a layout. Groups are placed side by side, in lanes of equal width, if that makes the map shorter.
#[derive(Clone, Copy)]
struct Geometry {
    lanes: usize,
    lane_width: i32,
    columns: i32,
    cell_size: (i32, i32),
    gap: i32,
}

impl Geometry {
    fn new(width: i32, lanes: i32, (min_width, height, gap): CellSize) -> Self {
        let lane_width = (width - 2 * MARGIN + LANE_GAP) / lanes - LANE_GAP;
        let columns = ((lane_width + gap) / (min_width + gap)).max(1);
        let cell_size = (((lane_width + gap) / columns - gap).max(1), height);
        Self { lanes: lanes as usize, lane_width, columns, cell_size, gap }
    }

    fn heading_height(self) -> i32 {
        HEADING_HEIGHTS[usize::from(self.lane_width < MIN_ONE_LINE_HEADING_WIDTH)]
    }

    /// The height of one row of groups, including the gap below it.
    fn row_height(self, row: &[NodeGroup]) -> i32 {
        let rows = row.iter().map(|group| group.cells.len().div_ceil(self.columns as usize)).max().unwrap_or(0);
        self.heading_height() + rows as i32 * (self.cell_size.1 + self.gap) - self.gap + GROUP_GAP
    }

    fn total_height(self, groups: &[NodeGroup]) -> i32 {
        (groups.chunks(self.lanes).map(|row| self.row_height(row)).sum::<i32>() - GROUP_GAP + MARGIN).max(0)
    }

    /// Makes the cells higher, up to a square, so that the map uses more of `height`.
    fn stretched_to(self, height: i32, groups: &[NodeGroup]) -> Self {
        let (width, cell_height) = self.cell_size;
        let higher = (cell_height..=width).map(|cell_height| Self { cell_size: (width, cell_height), ..self });
        higher.take_while(|geometry| geometry.total_height(groups) <= height).last().unwrap_or(self)
    }

    fn place_group(self, layout: &mut Layout, group: &NodeGroup, x: i32, y: i32) {
        let (width, height) = self.cell_size;
        layout
            .headings
            .push(GroupHeading::new(group, Rect { x, y, width: self.lane_width, height: self.heading_height() }));
        layout.targets.extend((0..).zip(&group.cells).map(|(slot, cell)| {
            let x = x + slot % self.columns * (width + self.gap);
            let y = y + self.heading_height() + slot / self.columns * (height + self.gap);
            (HitTarget::Node(cell.id.clone()), Rect { x, y, width, height })
        }));
    }
}

/// The cell sizes to try, largest first. To fill a screen, there are more and larger ones.
fn cell_sizes(mode: HeatmapMode, height: MapHeight) -> Vec<CellSize> {
    let usual = if mode == HeatmapMode::Allocations { EXPANDED_CELL_SIZES } else { PLAIN_CELL_SIZES };
    let (width, cell_height, gap) = usual[0];
    let scaled = |percent| (width * percent / 100, cell_height * percent / 100, gap);
    match height {
        MapHeight::About(_) => usual.to_vec(),
        MapHeight::Fill(_) => {
            [400, 300, 240, 200, 170, 145, 120].map(scaled).into_iter().chain(usual.to_vec()).collect()
        }
    }
}

/// Uses the largest cell size at which the map fits in `height`, or the smallest size if none fits.
pub fn arrange(groups: &[NodeGroup], mode: HeatmapMode, width: i32, height: MapHeight) -> Layout {
    let max_lanes = ((width + LANE_GAP) / (MIN_LANE_WIDTH + LANE_GAP)).min(groups.len() as i32).max(1);
    // Headings do not shrink with the cells. Allow extra height for many groups, or the cells would become tiny.
    let row_count = groups.len().div_ceil(max_lanes as usize) as i32;
    let max_height = match height {
        MapHeight::About(height) => height + (row_count - 3).max(0) * (HEADING_HEIGHTS[1] + GROUP_GAP + 24),
        MapHeight::Fill(height) => height,
    };
    let shortest_for = |size: CellSize| {
        let candidates = (1..=max_lanes).map(|lanes| Geometry::new(width, lanes, size));
        candidates
            .filter(|geometry| geometry.lanes == 1 || geometry.lane_width >= size.0)
            .min_by_key(|geometry| geometry.total_height(groups))
    };
    let geometries = cell_sizes(mode, height).into_iter().filter_map(shortest_for);
    let fits = |geometry: &Geometry| geometry.total_height(groups) <= max_height;
    let largest_stretched = matches!(height, MapHeight::Fill(_)).then(|| {
        let stretched = geometries.clone().filter(fits).map(|geometry| geometry.stretched_to(max_height, groups));
        stretched.max_by_key(|geometry| geometry.cell_size.0 * geometry.cell_size.1)
    });
    let Some(geometry) = largest_stretched.flatten().or_else(|| geometries.find_or_last(fits)) else {
        return Layout::default();
    };

    let mut layout =
        Layout { width, height: geometry.total_height(groups), mode, gap: geometry.gap, ..Layout::default() };
    let mut top = 0;
    for row in groups.chunks(geometry.lanes) {
        for (lane, group) in (0..).zip(row) {
            geometry.place_group(&mut layout, group, MARGIN + lane * (geometry.lane_width + LANE_GAP), top);
        }
        top += geometry.row_height(row);
    }
    layout
}

/// Adds `cells` as a new group below the existing ones, at the same cell size.
pub fn append_new_nodes(layout: &mut Layout, cells: &[&NodeCell]) {
    let first_node = layout.targets.iter().find(|(target, _)| target.node().is_some());
    let Some((_, existing)) = first_node.filter(|_| !cells.is_empty()) else { return };
    let geometry = Geometry::new(layout.width, 1, (existing.width, existing.height, layout.gap));
    let group = [NodeGroup { name: NEW_NODES_HEADING.to_owned(), cells: cells.to_vec() }];
    let top = layout.height + GROUP_GAP;
    geometry.place_group(layout, &group[0], MARGIN, top);
    layout.height = top + geometry.total_height(&group);
}
