//! The "Jobs × nodes" view: a row per task group and a column per node. One allocation is a muted square.
//! Stacked allocations are a bright square with their count.

use itertools::Itertools;
use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::cell::{CellPainter, Emphasis};
use super::layout::{GroupHeading, HitTarget, Layout, MARGIN, Rect};
use super::painter::{DrawResult, Painter, text_colour_on, text_width, truncate_to_width};
use super::scene::NodeGroup;
use super::{HeatmapMode, Scene};
use crate::api::{JobGridRow, NodeCell};
use crate::text;

const GAP: i32 = 2;
/// A column's width includes its gap. The minimum fits two digits.
const MIN_COLUMN_WIDTH: i32 = 16;
const MAX_COLUMN_WIDTH: i32 = 64;
const GROUP_HEADING_HEIGHT: i32 = 24;
const GROUP_GAP: i32 = 10;
const NAME_FONT_SIZE: i32 = 11;
/// The height of the row of node names when they are written horizontally.
const HORIZONTAL_NAMES_HEIGHT: i32 = 20;
const MAX_VERTICAL_NAMES_HEIGHT: i32 = 120;

/// Lays out as many columns as fit in `width`, in the order in which the server ranked them.
pub fn arrange(scene: &Scene, width: i32) -> Layout {
    let mut layout = Layout { width, mode: HeatmapMode::Jobs, gap: GAP, ..Layout::default() };
    let Some(grid) = scene.grid.as_ref().filter(|grid| !grid.rows.is_empty()) else { return layout };
    let widest_label = grid.rows.iter().map(|row| text_width(&row.label, 13)).max().unwrap_or(0);
    let label_width = (widest_label + 52).min(width * 2 / 5);
    let columns_width = width - 2 * MARGIN - label_width;

    let shown = scene.filtered_cells();
    let groups_of_first = |count: usize| {
        let columns = &grid.columns[..count];
        scene.groups(shown.iter().copied().filter(|cell| columns.contains(&cell.id)))
    };
    let columns_that_fit = |width: i32| grid.columns.len().min((width / MIN_COLUMN_WIDTH).max(1) as usize);
    let gaps_between = |groups: &[NodeGroup]| (groups.len() as i32 - 1).max(0) * GROUP_GAP;
    // The gaps between groups depend on which columns are shown, so the first pass estimates them.
    let estimated_gaps = gaps_between(&groups_of_first(columns_that_fit(columns_width)));
    let groups = groups_of_first(columns_that_fit(columns_width - estimated_gaps));
    let cells = groups.iter().flat_map(|group| &group.cells).collect_vec();
    let column_width =
        ((columns_width - gaps_between(&groups)) / cells.len().max(1) as i32).clamp(MIN_COLUMN_WIDTH, MAX_COLUMN_WIDTH);
    let cell_width = column_width - GAP;
    let row_height = column_width.min(30) - GAP;
    let names_height = match cells.iter().map(|cell| text_width(&cell.name, NAME_FONT_SIZE)).max().unwrap_or(0) {
        widest if widest <= cell_width => HORIZONTAL_NAMES_HEIGHT,
        widest => (widest + 8).min(MAX_VERTICAL_NAMES_HEIGHT),
    };

    let mut x = MARGIN + label_width;
    let mut columns = Vec::new();
    for group in &groups {
        let width = group.cells.len() as i32 * column_width - GAP;
        layout.headings.push(GroupHeading::new(group, Rect { x, y: 0, width, height: GROUP_HEADING_HEIGHT }));
        columns.extend((0..).zip(&group.cells).map(|(slot, cell)| (&cell.id, x + slot * column_width)));
        x += width + GAP + GROUP_GAP;
    }
    let cell_rect = |x, y| Rect { x, y, width: cell_width, height: row_height };
    let mut y = GROUP_HEADING_HEIGHT + names_height;
    layout.targets.extend(columns.iter().map(|(id, x)| (HitTarget::Node((*id).clone()), cell_rect(*x, y))));
    y += row_height + 4 * GAP;
    for row in grid.rows.iter().filter(|_| !columns.is_empty()) {
        layout
            .targets
            .push((HitTarget::GridRow(row.id.clone()), Rect { width: label_width - 2 * GAP, ..cell_rect(MARGIN, y) }));
        layout.targets.extend(
            columns.iter().map(|(id, x)| (HitTarget::GridCell(row.id.clone(), (*id).clone()), cell_rect(*x, y))),
        );
        y += row_height + GAP;
    }
    layout.height = y + MARGIN;
    layout
}

impl<B: DrawingBackend> CellPainter<'_, B> {
    /// Draws a node's cell, with its name above it: horizontally if all names fit, and vertically otherwise.
    pub(super) fn column_head(&self, cell: &NodeCell, rect: Rect) -> DrawResult<B> {
        self.cell(cell, rect, Emphasis::Normal)?;
        let x = rect.centre().0;
        let muted = self.painter.palette.muted;
        match rect.y - GROUP_HEADING_HEIGHT {
            HORIZONTAL_NAMES_HEIGHT => {
                let name = self.labels.fit(&cell.name, rect.width, NAME_FONT_SIZE);
                self.painter.text(&name, (x, rect.y - 9), (NAME_FONT_SIZE, FontStyle::Normal), muted, HPos::Center)
            }
            names_height => {
                let name = self.labels.fit(&cell.name, names_height - 6, NAME_FONT_SIZE);
                self.painter.vertical_text(&name, (x, rect.y - 5), NAME_FONT_SIZE, muted)
            }
        }
    }
}

impl<B: DrawingBackend> Painter<'_, B> {
    /// `highlighted` is `None` if no job is highlighted at all.
    pub(super) fn row_name(&self, row: &JobGridRow, rect: Rect, highlighted: Option<bool>) -> DrawResult<B> {
        let (style, text_colour) = match highlighted {
            Some(true) => (FontStyle::Bold, self.palette.accent),
            Some(false) => (FontStyle::Normal, self.palette.muted),
            None => (FontStyle::Normal, self.palette.text),
        };
        let total = text::number(row.total as i64);
        let y = rect.centre().1 + 1;
        let name = truncate_to_width(&row.label, rect.width - 14 - 7 * total.len() as i32, 12);
        self.text(&name, (rect.x, y), (12, style), text_colour, HPos::Left)?;
        self.text(&total, (rect.right() - 4, y), (11, FontStyle::Normal), self.palette.muted, HPos::Right)
    }

    pub(super) fn alloc_count(&self, count: usize, rect: Rect, highlighted: Option<bool>) -> DrawResult<B> {
        let fill = match (count, highlighted) {
            (0, _) => self.palette.well,
            (_, Some(false)) => self.palette.line,
            (1, Some(true)) => self.palette.highlight_colour(1),
            (1, None) => self.palette.namespace_colour(None),
            (2, _) => self.palette.warning,
            _ => self.palette.alarm,
        };
        self.fill(rect, fill)?;
        let (x, y) = rect.centre();
        let size = match count {
            _ if rect.width >= 24 => 13,
            ..10 => 11,
            _ => 9,
        };
        match count {
            0 => Ok(()),
            1 => self.fill(Rect { x: x - 1, y: y - 1, width: 3, height: 3 }, text_colour_on(fill)),
            2..100 => {
                self.text(&count.to_string(), (x, y + 1), (size, FontStyle::Bold), text_colour_on(fill), HPos::Center)
            }
            _ => self.text("99+", (x, y + 1), (8, FontStyle::Bold), text_colour_on(fill), HPos::Center),
        }
    }
}
