//! An expanded cell, or tile: a header in the node's colour above a treemap of its allocations. The area of each
//! allocation is proportional to its size. Free capacity is the empty area on the right.

use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::Resource;
use super::layout::{Piece, Rect};
use super::pen::{Drawn, Pen, fitted, ink_on};
use crate::api::{Block, Cell};

pub const GAP: i32 = 1;
const BAND: i32 = 28;
const PAD: i32 = 4;
/// The preferred ratio of a block's width to its height. Wide blocks fit their labels better.
const ASPECT: f64 = 2.2;

pub fn band(tile: Rect) -> Rect {
    Rect { height: BAND, ..tile }
}

fn body(tile: Rect) -> Rect {
    Rect { y: tile.y + BAND, height: tile.height - BAND, ..tile }.grown(-PAD)
}

/// The part of the tile's body that the allocations fill.
fn taken(cell: &Cell, tile: Rect, resource: Resource) -> Rect {
    let (body, gauge) = (body(tile), resource.of(cell));
    let share = gauge.share().unwrap_or(f64::from(gauge.used > 0)).clamp(0.0, 1.0);
    Rect { width: (f64::from(body.width) * share).ceil() as i32, ..body }
}

pub fn blocks(cell: &Cell, tile: Rect, resource: Resource) -> Vec<(Piece, Rect)> {
    let blocks = cell.blocks.iter().flatten().filter(|block| resource.held_by(block) > 0);
    let (ids, sizes): (Vec<_>, Vec<_>) = blocks.map(|block| (&block.id, resource.held_by(block) as f64)).unzip();
    let mut rects = Vec::new();
    let taken = taken(cell, tile, resource);
    divide(Rect { width: taken.width + GAP, height: taken.height + GAP, ..taken }, &sizes, &mut rects);
    let inset = |rect: Rect| Rect { width: (rect.width - GAP).max(1), height: (rect.height - GAP).max(1), ..rect };
    ids.into_iter().zip(rects).map(|(id, rect)| (Piece::Block(cell.id.clone(), id.clone()), inset(rect))).collect()
}

/// Splits `area` into a treemap. The order of `sizes` is kept, so that a job's allocations stay next to each other.
fn divide(area: Rect, sizes: &[f64], rects: &mut Vec<Rect>) {
    if sizes.len() <= 1 {
        return rects.extend(sizes.iter().map(|_| area));
    }
    let whole: f64 = sizes.iter().sum();
    let sums = sizes[..sizes.len() - 1].iter().scan(0.0, |sum, size| {
        *sum += size;
        Some(*sum / whole)
    });
    let evenest = (1..).zip(sums).min_by(|(_, a), (_, b)| (a - 0.5).abs().total_cmp(&(b - 0.5).abs()));
    let Some((cut, share)) = evenest else { return };
    let part = |length: i32| (f64::from(length) * share).round() as i32;
    let (first, second) = if f64::from(area.width) > ASPECT * f64::from(area.height) {
        let width = part(area.width);
        (Rect { width, ..area }, Rect { x: area.x + width, width: area.width - width, ..area })
    } else {
        let height = part(area.height);
        (Rect { height, ..area }, Rect { y: area.y + height, height: area.height - height, ..area })
    };
    divide(first, &sizes[..cut], rects);
    divide(second, &sizes[cut..], rects);
}

impl<B: DrawingBackend> Pen<'_, B> {
    /// Draws a tile's background and the label for its free capacity.
    pub(super) fn tile(&self, cell: &Cell, tile: Rect, resource: Resource) -> Drawn<B> {
        self.fill(tile, self.palette.well)?;
        let (body, taken) = (body(tile), taken(cell, tile, resource));
        let rest = Rect { x: taken.right(), width: body.right() - taken.right(), ..body };
        let free = resource.amount(resource.of(cell).free().max(0));
        let lines = match cell.standing.is_open() {
            true if cell.uncertain => [format!("≤ {free}"), "free".to_owned()],
            true => [free, "free".to_owned()],
            false => [cell.standing.word().to_owned(), String::new()],
        };
        let (x, y) = rest.centre();
        let top = if lines[1].is_empty() { y } else { y - 7 };
        (0..).zip(&lines).filter(|_| rest.width >= 8 + 7 * lines[0].chars().count() as i32).try_for_each(
            |(line, text)| {
                self.text(text, (x, top + 15 * line), (12, FontStyle::Normal), self.palette.muted, HPos::Center)
            },
        )
    }

    /// `highlighted` is `None` if no job is highlighted at all.
    pub(super) fn block(
        &self,
        block: &Block,
        rect: Rect,
        resource: Resource,
        lit: Option<bool>,
        tint: Option<RGBColor>,
    ) -> Drawn<B> {
        let fill = match (lit, tint) {
            (Some(true), _) => self.palette.accent,
            (Some(false), _) | (None, None) => self.palette.line,
            (None, Some(tint)) => tint,
        };
        let ink = if lit == Some(false) { self.palette.muted } else { ink_on(fill) };
        self.fill(rect, fill)?;
        if !block.settled {
            self.hatch(rect, ink.mix(0.22))?;
        }
        if rect.width < 34 || rect.height < 14 {
            return Ok(());
        }
        let name = block.job.as_ref().map_or(block.name.as_str(), |job| &job.job);
        let (style, is_tall) = (if lit == Some(true) { FontStyle::Bold } else { FontStyle::Normal }, rect.height >= 36);
        let (x, y) = (rect.x + 4, rect.y + (rect.height / 2 + 1).min(11));
        self.text(&fitted(name, rect.width - 7, 11), (x, y), (11, style), ink, HPos::Left)?;
        let amount = Some(resource.amount(resource.held_by(block))).filter(|_| is_tall && rect.width >= 54);
        amount.map_or(Ok(()), |amount| self.text(&amount, (x, y + 14), (10, FontStyle::Normal), ink, HPos::Left))
    }
}
