//! The "Jobs × nodes" view: a row per task group and a column per node. One allocation is a muted square.
//! Stacked allocations are a bright square with their count.

use itertools::Itertools;
use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::layout::{Heading, Layout, MARGIN, Piece, Rect};
use super::pen::{Drawn, Pen, fitted, ink_on, width_of};
use super::{Mode, Scene};
use crate::api::{Cell, GridRow};
use crate::text;

const GAP: i32 = 2;
/// The minimum and maximum width of a column, including its gap. The minimum fits two digits.
const PITCH: (i32, i32) = (16, 64);
const GROUP_NAMES: i32 = 24;
const BETWEEN_GROUPS: i32 = 10;
const NAME_SIZE: i32 = 11;
/// The height of the row of node names when they are written horizontally.
const LEVEL_NAMES: i32 = 20;
const LONGEST_NAME: i32 = 120;

/// Lays out as many columns as fit in `width`, in the order in which the server ranked them.
pub fn arrange(scene: &Scene, width: i32) -> Layout {
    let mut layout = Layout { width, mode: Mode::Jobs, gap: GAP, ..Layout::default() };
    let Some(grid) = scene.grid.as_ref().filter(|grid| !grid.rows.is_empty()) else { return layout };
    let longest = grid.rows.iter().map(|row| width_of(&row.label, 13)).max().unwrap_or(0);
    let labels = (longest + 52).min(width * 2 / 5);
    let room = width - 2 * MARGIN - labels;

    let shown = scene.shown();
    let groups_of = |count: usize| {
        let columns = &grid.columns[..count];
        scene.groups(shown.iter().copied().filter(|cell| columns.contains(&cell.id)))
    };
    let most = grid.columns.len().min((room / PITCH.0).max(1) as usize);
    let spare = |groups: usize| room - (groups as i32 - 1) * BETWEEN_GROUPS;
    let fewer = (groups_of(most).len() as i32 - 1).max(0) * BETWEEN_GROUPS;
    let groups = groups_of(most.min(((room - fewer) / PITCH.0).max(1) as usize));
    let cells = groups.iter().flat_map(|group| &group.cells).collect_vec();
    let pitch = (spare(groups.len()) / cells.len().max(1) as i32).clamp(PITCH.0, PITCH.1);
    let (side, row_height) = (pitch - GAP, pitch.min(30) - GAP);
    let names = match cells.iter().map(|cell| width_of(&cell.name, NAME_SIZE)).max().unwrap_or(0) {
        widest if widest <= side => LEVEL_NAMES,
        widest => (widest + 8).min(LONGEST_NAME),
    };

    let (mut x, mut columns) = (MARGIN + labels, Vec::new());
    for group in &groups {
        let width = group.cells.len() as i32 * pitch - GAP;
        layout.headings.push(Heading::of(group, Rect { x, y: 0, width, height: GROUP_NAMES }));
        columns.extend((0..).zip(&group.cells).map(|(slot, cell)| (&cell.id, x + slot * pitch)));
        x += width + GAP + BETWEEN_GROUPS;
    }
    let at = |x, y| Rect { x, y, width: side, height: row_height };
    let mut y = GROUP_NAMES + names;
    layout.pieces.extend(columns.iter().map(|(id, x)| (Piece::Node((*id).clone()), at(*x, y))));
    y += row_height + 4 * GAP;
    for row in grid.rows.iter().filter(|_| !columns.is_empty()) {
        layout.pieces.push((Piece::Row(row.id.clone()), Rect { width: labels - 2 * GAP, ..at(MARGIN, y) }));
        layout.pieces.extend(columns.iter().map(|(id, x)| (Piece::Copies(row.id.clone(), (*id).clone()), at(*x, y))));
        y += row_height + GAP;
    }
    layout.height = y + MARGIN;
    layout
}

impl<B: DrawingBackend> Pen<'_, B> {
    /// Draws a node's name above its cell: horizontally if all names fit, and vertically otherwise.
    pub(super) fn column_name(&self, cell: &Cell, rect: Rect) -> Drawn<B> {
        let (x, muted) = (rect.centre().0, self.palette.muted);
        match rect.y - GROUP_NAMES {
            LEVEL_NAMES => {
                let name = fitted(&cell.name, rect.width, NAME_SIZE);
                self.text(&name, (x, rect.y - 9), (NAME_SIZE, FontStyle::Normal), muted, HPos::Center)
            }
            room => self.upright(&fitted(&cell.name, room - 6, NAME_SIZE), (x, rect.y - 5), NAME_SIZE, muted),
        }
    }

    /// `highlighted` is `None` if no job is highlighted at all.
    pub(super) fn row_name(&self, row: &GridRow, rect: Rect, lit: Option<bool>) -> Drawn<B> {
        let (style, ink) = match lit {
            Some(true) => (FontStyle::Bold, self.palette.accent),
            Some(false) => (FontStyle::Normal, self.palette.muted),
            None => (FontStyle::Normal, self.palette.text),
        };
        let (total, y) = (text::number(row.total as i64), rect.centre().1 + 1);
        let name = fitted(&row.label, rect.width - 14 - 7 * total.len() as i32, 12);
        self.text(&name, (rect.x, y), (12, style), ink, HPos::Left)?;
        self.text(&total, (rect.right() - 4, y), (11, FontStyle::Normal), self.palette.muted, HPos::Right)
    }

    pub(super) fn copies(&self, copies: usize, rect: Rect, lit: Option<bool>) -> Drawn<B> {
        let fill = match (copies, lit) {
            (0, _) => self.palette.well,
            (_, Some(false)) => self.palette.line,
            (1, Some(true)) => self.palette.accent,
            (1, None) => self.palette.load(0.42),
            (2, _) => self.palette.warm,
            _ => self.palette.alarm,
        };
        self.fill(rect, fill)?;
        let ((x, y), size) = (rect.centre(), if rect.width >= 24 { 13 } else { 11 - 2 * i32::from(copies > 9) });
        match copies {
            0 => Ok(()),
            1 => self.fill(Rect { x: x - 1, y: y - 1, width: 3, height: 3 }, ink_on(fill)),
            2..100 => self.text(&copies.to_string(), (x, y + 1), (size, FontStyle::Bold), ink_on(fill), HPos::Center),
            _ => self.text("99+", (x, y + 1), (8, FontStyle::Bold), ink_on(fill), HPos::Center),
        }
    }
}
